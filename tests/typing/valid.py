"""Programs that both type checkers must accept. It is never run."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, assert_type

from pydantic import BaseModel

from rolecall import (
    SOP,
    Action,
    Environment,
    Executor,
    FinalAnswer,
    Hook,
    Limits,
    LongTermMemory,
    Message,
    ModelRequest,
    ModelResponse,
    OpenAIChat,
    PlanExecute,
    Planner,
    Policy,
    ProceedToModel,
    ReAct,
    Repeat,
    Role,
    RoleReactMode,
    RunContext,
    RunResult,
    Step,
    Team,
    Tool,
    ToolCall,
    Turn,
    resume,
    run,
    run_sync,
    stream,
    tool,
)
from rolecall.actions.builtin import calculate, files
from rolecall.testing import ScriptedLLM


class Verdict(BaseModel):
    approve: bool


@dataclass
class Shop:
    owner: str


@tool
def price(fruit: str, kilos: int = 1) -> float:
    return kilos * len(fruit)


@tool(approval=True, retries=1)
async def owner(context: RunContext[Shop]) -> str:
    assert_type(context.deps, Shop)
    assert_type(context.role, str)
    return context.deps.owner


class Greet(Action):
    async def run(self, who: str) -> str:
        assert_type(await self._aask(who, output=Verdict), Verdict)
        return await self._aask(who)


class World(Environment):
    day: int = 0


class Doorman(Role):
    name: str = "Doorman"
    guests: list[str] = []
    mode: str = "by_order"

    @tool
    def admit(self, guest: str) -> int:
        return len(guest)

    async def _think(self) -> bool:
        self.rc.todo = Greet()
        day: int = self.rc.env.day
        return day > len(self.rc.env.history)

    async def _act(self) -> Message:
        assert_type(self.admit("Ada"), int)
        self.publish_message(Message("Hello.", send_to=[self], cause_by=Greet))
        return Message(await self.rc.todo.run(self.rc.news[-1].content))


class Judge(Role[Verdict]):
    output: type[Verdict] = Verdict


class Audit(Hook):
    async def on_model(
        self, request: ModelRequest, context: RunContext[Shop], proceed: ProceedToModel
    ) -> ModelResponse:
        return await proceed(replace(request, temperature=0), llm=OpenAIChat("other"))

    async def on_tool(
        self, call: ToolCall, context: RunContext, proceed: Callable[[ToolCall], Awaitable[Any]]
    ) -> Any:
        return await proceed(call)

    async def on_output(self, message: Message, context: RunContext) -> Message:
        return message


class Once(Policy):
    def __init__(self, turn: Turn) -> None:
        self.turn = turn

    async def next(self) -> FinalAnswer:
        verdict = assert_type(await self.turn.ask("Well?", output=Verdict), Verdict)
        return FinalAnswer(answer=verdict)


class OwnMode:
    def policy(self, turn: Turn) -> Policy:
        return Once(turn)


assert_type(price("fig", kilos=2), float)
any_tool: Tool = price
Doorman("Bob")
Doorman("Bob", guests=["Ada"], tools=[price, len, calculate, files(".")], goal="Greet", hooks=[Audit()])
Role(mode="cot", permissions={"price": "ask"}, watch=[Greet, "Doorman"], limits=Limits(max_steps=3))
Role(mode=OwnMode(), system_prompt=lambda context: context.role, long_term=LongTermMemory("memory.db"))
Role(mode=RoleReactMode.BY_ORDER, actions=[Greet, Action(name="Bare", instruction="Go.")], own_attribute=1)
Role(mode=PlanExecute(react=ReAct(language="zh")), llm=ScriptedLLM(["Hi."]), output=Literal["yes", "no"])
Role(output=Verdict | None)
Role(output=Annotated[int, "a count"])
World("A town", [Doorman()], day=1)
team = Team([Planner(max_replans=2), Executor("Hands", tools=[price]), Judge()], env=World(), hooks=[Audit()])
first = Step(id="a", tool=price, args={"fruit": "fig"}, needs="b", when=True)
flow = SOP("flow", [first, Step(id=2, role=Judge(), prompt="Go.", needs=[first], repeat=Repeat(max=2))])
Role(mode=flow)


async def main() -> None:
    assert_type((await run(Role(output=Verdict), "Go.")).output, Verdict | None)
    assert_type(run_sync(Role(output=list[int]).clone(), "Go."), RunResult[list[int]])
    assert_type((await resume(Judge(), "id", journal="runs.db", answers={"q": True})).output, Verdict | None)
    assert_type((await run(team, "Go.", hooks=[Audit()], deps=Shop("Ada"))).answer, str | None)
    async with stream(Judge(), "Go.") as events:
        async for event in events:
            if event.kind == "text":
                print(event.text)
    assert_type(events.result.output, Verdict | None)
    await run(flow, Message("Go."), llm=OpenAIChat())
