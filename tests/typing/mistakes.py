"""Both type checkers must find a mistake on each line that is marked, and on no other. It is never run."""

from rolecall import Event, Hook, Limits, Message, Role, RunContext, Step, Team, run
from tests.typing.valid import Audit, Doorman, Judge, Shop, Verdict, price

Role(name=3)  # wrong
Role(goal=["Greet"])  # wrong
Role(tools=3)  # wrong
Role(actions=[len])  # wrong
Role(mode="reakt")  # wrong
Role(mode=object())  # wrong
Role(llm="gpt-4o")  # wrong
Role(limits={"max_steps": 3})  # wrong
Role(hooks=[Audit])  # wrong
Role(system_prompt=lambda: "No context.")  # wrong
Doorman("Bob", memory_tokens="many")  # wrong
Doorman().visitors  # wrong  # noqa: B018
Team([Doorman])  # wrong
Message("Hi.", sendto="Bob")  # wrong
Step(id="a", promt="Go.")  # wrong
Limits(max_step=3)  # wrong
price(3)  # wrong
price("fig", grams=3)  # wrong
name: str = price("fig")  # wrong


class Forgetful(Hook):
    def on_input(self, message: Message, context: RunContext) -> Message:  # wrong
        return message


def uses(context: RunContext[Shop], event: Event) -> None:
    print(context.deps.manager)  # wrong
    if event.kind == "tool_cal":  # wrong
        return


async def main() -> None:
    result = await run(Role(output=Verdict), "Go.")
    print(result.output.approve)  # wrong
    if result.output:
        print(result.output.approved)  # wrong
    await run(Judge, "Go.")  # wrong
    await run(Judge(), 3)  # wrong
    await run(Judge(), "Go.", llm="gpt-4o")  # wrong
    await run(Judge(), "Go.", jornal="runs.db")  # wrong
