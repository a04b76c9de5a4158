"""One small program for each way to think, written against the first release. Their model is scripted.

Each pauses for a person on its way. Never change one: the samples beside this file were recorded from it.
"""

import json

from pydantic import BaseModel

from rolecall import (
    SOP,
    Action,
    Approve,
    Executor,
    Limits,
    PlanExecute,
    Planner,
    ReAct,
    Repeat,
    Replanner,
    Reply,
    Role,
    Step,
    Team,
    ToolError,
    tool,
)
from rolecall.testing import ScriptedLLM, call

PLAN = json.dumps(
    [
        {"id": "1", "task": "Look it up", "tool": "price", "args": {"fruit": "fig"}},
        {"id": "2", "task": "Pay ${1}", "needs": ["1"]},
    ]
)


class Verdict(BaseModel):
    good: bool


@tool
async def price(fruit: str) -> dict:
    """The price of a fruit."""
    if fruit == "stone":
        raise ToolError("That is no fruit.")
    return {"fruit": fruit, "price": len(fruit)}


@tool(approval=True)
async def pay(amount: int) -> str:
    """Pay."""
    return f"paid {amount}"


TOOLS = [price, pay]


def person(question):
    return Reply("Go ahead.") if question.kind == "human" else Approve()


def steps(*replies):
    """Gives the reply whose number is that of the model's own messages in the prompt."""
    return lambda request: replies[sum(m["role"] == "assistant" for m in request.messages)]


def shopping():
    looks = [call("price", fruit="fig"), call("price", fruit="stone")]
    return steps(looks, call("pay", amount=3), "Bought.")


def in_text(action, arguments, final):
    look, buy = f'{action}price\n{arguments}{{"fruit": "fig"}}', f'{action}pay\n{arguments}{{"amount": 3}}'
    return steps(look, buy, f"{final}Bought.")


def planning(request):
    text = str(request.messages)
    if "Make a short plan" in text or "制定一个简短的计划" in text:
        return PLAN
    if "review the progress" in text or "检查任务的进展" in text:
        return "FINISH: Bought." if "Paid." in text else json.dumps(json.loads(PLAN)[1:])
    return steps(call("pay", amount=3), "Paid.")(request)


def writing(request):
    text = str(request.messages)
    return Verdict(good="Draft 2" in text) if request.output_schema else f"Draft {1 + ('again' in text)}"


def workflow(writer=None, judge=None):
    inner = SOP("inner", [Step(id="look", tool=price, args={"fruit": "${input}"})])
    return SOP(
        "article",
        [
            Step(id="prices", sop=inner, for_each=["fig", "plum"]),
            Step(id="write", role=writer, prompt="Write on ${input}: ${prices}"),
            Step(
                id="judge",
                role=judge,
                prompt="Judge ${write}",
                output=Verdict,
                repeat=Repeat(back_to="write", until="judge.good", max=3),
            ),
            Step(id="sign", approve="Publish ${write}?", needs="judge"),
            Step(id="pay", tool=pay, args={"amount": 3}, needs="sign"),
        ],
        result="${write}",
    )


def then_a_person(role):
    return Team([role, Role(name="Owner", is_human=True, watch=role.name)])


class Chair(Role):
    tally: list[bool] = []

    async def _act(self):
        votes = await self.ask("Is it good?", to=["A", "B"], output=Verdict)
        self.tally += [vote.instruct_content.good for vote in votes.values()]
        try:
            await price.run("stone")
        except ToolError as error:
            self.publish_message(str(error))
        self.rc.run.now()
        return f"{self.tally} {await self.rc.run.effect(len, 'abc')} {await pay.run(3)}"


def long_story(request):
    if "Summarise" in str(request.messages[-1]):
        return "Prices were looked up."
    last = request.messages[-1]["content"]
    if last.startswith("paid"):
        return "Bought."
    length = json.loads(last)["price"] if last.startswith("{") else 99
    return call("pay", amount=3) if length == 103 else call("price", fruit="f" * (length + 1))


def bare_actions():
    actions = [
        Action(name="Outline", instruction="Outline it."),
        Action(name="Draft", instruction="Draft it."),
    ]
    return Role(name="Writer", profile="author", goal="Be brief", actions=actions, mode="by_order")


# By name: a function that makes the target, and the model's script.
PROGRAMS = {
    "react": (lambda: Role(name="Clerk", goal="Buy fruit", tools=TOOLS), shopping()),
    "react_text": (
        lambda: Role(tools=TOOLS, mode=ReAct(protocol="text", examples="An example.")),
        in_text("Thought: Next.\nAction: ", "Action Input: ", "Final Answer: "),
    ),
    "react_chinese": (
        lambda: Role(name="店员", tools=TOOLS, mode=ReAct(protocol="text", language="zh")),
        in_text("思考：下一步。\n行动：", "输入：", "最终答案："),
    ),
    "react_typed": (
        lambda: Role(tools=TOOLS, output=Verdict),
        steps(call("pay", amount=3), "Fine.", '{"good": true}'),
    ),
    "react_out_of_steps": (
        lambda: Role(tools=TOOLS, limits=Limits(max_steps=2)),
        shopping(),
    ),
    "react_shortened": (lambda: Role(tools=TOOLS, memory_tokens=300), long_story),
    "act_only": (lambda: Role(tools=TOOLS, mode="act_only"), shopping()),
    "direct": (lambda: then_a_person(Role(name="Clerk", mode="direct")), steps("Three.")),
    "cot": (lambda: then_a_person(Role(name="Clerk", mode="cot")), steps("1 + 2.\nFinal Answer: 3")),
    "by_order": (lambda: then_a_person(bare_actions()), steps("An outline.", "A draft.")),
    "plan_and_act": (lambda: Role(tools=TOOLS, mode="plan_and_act"), planning),
    "plan_chinese": (
        lambda: Role(tools=TOOLS, mode=PlanExecute(language="zh", approval=True, replan="each_step")),
        planning,
    ),
    "plan_team": (lambda: Team([Planner(), Executor(tools=TOOLS), Replanner()]), planning),
    "sop": (lambda: workflow(Role(name="Writer"), Role(name="Judge")), writing),
    "sop_as_mode": (lambda: Role(name="Editor", mode=workflow()), writing),
    "own_loop": (
        lambda: Team([Chair(), Role(name="A", watch=[]), Role(name="B", watch=[])]),
        lambda request: Verdict(good=request.role == "A"),
    ),
    "delegate": (
        lambda: Role(name="Lead", tools=[Role(name="Clerk", goal="Buy fruit", tools=TOOLS).as_tool()]),
        {"Lead": steps(call("Clerk", task="Buy a fig."), "It is bought."), "Clerk": shopping()},
    ),
}


def build(name):
    make, script = PROGRAMS[name]
    return make(), ScriptedLLM(script)


def golden(result, llm):
    """What must stay the same, in an order that does not depend on timing."""
    prompts = [
        {"role": r.role, "messages": r.messages, "tools": r.tools, "schema": r.output_schema, "stop": r.stop}
        for r in llm.requests
    ]
    return {
        "answer": result.answer,
        "stop": result.stop.value,
        "keys": sorted(f"{event.key} {event.kind} {event.role}" for event in result.events),
        "prompts": sorted(json.loads(json.dumps(prompts)), key=json.dumps),
    }
