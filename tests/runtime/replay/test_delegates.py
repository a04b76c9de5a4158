"""Roles that work inside a call or a step are resumed by the same rules as any other."""

import textwrap
from pathlib import Path

import anyio
import pytest

from rolecall import SOP, Diverged, ModelError, Role, RunError, Step, Team, resume, run, tool
from rolecall.testing import ScriptedLLM, assert_resumable, call
from tests.kit import doing
from tests.runtime.replay.cutting import JOURNAL
from tests.runtime.replay.pausing import approved, confirm, with_and_without_pauses

pytestmark = pytest.mark.anyio


async def test_a_delegate_whose_prompt_changed_diverges_or_is_reworded_and_never_starts_over():
    refunds = []

    def refund(note: str) -> str:
        refunds.append(note)
        return "Refunded."

    def build(today):
        clerk = Role(name="Clerk", system_prompt=f"Today is {today}.", tools=[refund, confirm])
        return Role(name="Boss", tools=[clerk.as_tool()])

    llm = ScriptedLLM(
        [call("Clerk", task="Refund."), call(refund, note="Sorry"), call(confirm), "Ok.", "Done."]
    )
    paused = await run(build("Monday"), "Go.", llm=llm, journal=JOURNAL)
    with pytest.raises(Diverged, match=r"Tuesday.*reworded=True"):
        await approved(build("Tuesday"), paused, llm=llm)
    result = await approved(build("Tuesday"), paused, llm=llm, reworded=True)
    assert (result.answer, refunds, len(llm.requests)) == ("Done.", ["Sorry"], 5)


class Buyer(Role):
    name: str = "Buyer"
    cart: list[str] = []
    last_item: str = ""

    def __init__(self, **fields):
        super().__init__(**fields)
        self.tools = [self.add, self.check_out]

    @tool
    def add(self, item: str) -> str:
        self.cart.append(item)
        self.last_item = item
        return "Added."

    @tool(approval=True)
    def check_out(self) -> str:
        return f"Bought {self.cart}, last {self.last_item}."


def echo(request):
    return request.messages[-1]["content"]


def model():
    buyer = [call("add", item="pen"), call("add", item="ink"), call("check_out"), echo]
    return ScriptedLLM({"Boss": [call("Buyer", task="Buy."), echo], "Buyer": buyer})


def as_a_delegate():
    return Role(name="Boss", tools=[Buyer().as_tool()])


def made_in_a_tool():
    @tool(name="Buyer", idempotent=True)
    async def buy(task: str) -> str:
        return (await run(Buyer(), task)).answer

    return Role(name="Boss", tools=[buy])


def made_in_a_turn():
    async def job(role):
        return (await run(Buyer(), "Buy.")).answer

    return doing(job)


def from_outside_the_target():
    buyer = Buyer()

    async def job(role):
        return (await run(buyer, "Buy.")).answer

    return doing(job)


def hired_by_a_tool():
    @tool
    def hire() -> str:
        team.env.add_roles([Buyer(watch="Doer")])
        return "Hired."

    async def job(role):
        return await hire.run()

    team = Team([doing(job)])
    return team


def as_a_step():
    return SOP(steps=[Step(id="buy", role=Buyer(), prompt="${input}")])


def from_yaml():
    text = f"""
        roles:
          Buyer: {{class: "{__name__}:Buyer"}}
        steps:
          - {{id: buy, role: Buyer, prompt: Buy.}}
    """
    Path("flow.yaml").write_text(textwrap.dedent(text), encoding="utf-8")
    return SOP.load("flow.yaml")


WAYS = [
    as_a_delegate,
    made_in_a_tool,
    made_in_a_turn,
    from_outside_the_target,
    hired_by_a_tool,
    as_a_step,
    from_yaml,
]


@pytest.mark.parametrize("build", WAYS)
async def test_every_role_that_takes_part_keeps_its_fields_over_a_pause(build):
    answer = await with_and_without_pauses(build, model, lambda _, result: result.answer)
    assert answer == "Bought ['pen', 'ink'], last ink."


@pytest.mark.slow
@pytest.mark.parametrize("build", WAYS)
async def test_every_role_that_takes_part_keeps_its_fields_over_a_crash_at_any_event(build):
    assert (await assert_resumable(build, "Go.", llm=model)).answer == "Bought ['pen', 'ink'], last ink."


async def test_an_outage_in_a_delegate_that_ended_the_run_is_got_over_by_a_resume():
    paid = []

    def pay() -> None:
        paid.append(1)

    async def job(role):
        return await Role(name="Teller", tools=[pay]).as_tool().run("Pay.")

    with pytest.raises(RunError):
        await run(
            doing(job), "Go.", llm=ScriptedLLM([call(pay), ModelError("Down.")]), journal=JOURNAL, run_id="r"
        )
    assert (await resume(doing(job), "r", llm=ScriptedLLM(["Paid."]), journal=JOURNAL)).answer == "Paid."
    assert paid == [1]


@pytest.mark.parametrize("is_nested", [False, True])
async def test_a_step_does_not_see_what_a_paused_step_beside_it_has_done(is_nested):
    class Clerk(Role):
        topic: str = "nothing"

        async def _act(self):
            if "first" not in self.rc.news[-1].content:
                return await self.llm.aask(f"Sum up {self.topic}, in {len(self.rc.history)} words.")
            self.topic = "the first step"
            return "Noted." if is_nested else await confirm.run()

    async def wait() -> None:
        await anyio.sleep(0.05)

    def build():
        clerk = Clerk(name="Clerk")
        inner = SOP(
            steps=[Step(id="note", role=clerk, prompt="The first."), Step(id="ok", approve="${note}")]
        )
        first = (
            Step(id="first", sop=inner) if is_nested else Step(id="first", role=clerk, prompt="The first.")
        )
        later = Step(id="later", role=clerk, prompt="After ${wait}.")
        return SOP(steps=[first, Step(id="wait", tool=tool(wait)), later])

    paused = await run(build(), "Go.", llm=ScriptedLLM(["Summed up."]), journal=JOURNAL)
    assert (await approved(build(), paused, llm=ScriptedLLM())).answer == "Summed up."
