"""Code that catches the cancellation of its run has not finished its work. Models are scripted."""

from contextlib import suppress

import anyio
import pytest

from rolecall import (
    SOP,
    Action,
    Limits,
    ModelError,
    Role,
    RunContext,
    RunError,
    Step,
    Team,
    replay,
    resume,
    run,
    tool,
)
from rolecall.testing import ScriptedLLM
from tests.runtime.replay.cutting import JOURNAL
from tests.slow import slow_after

pytestmark = pytest.mark.anyio
TARGETS = {
    "a step": lambda role: SOP(
        "flow",
        [Step(id="a", role=role, prompt="Go.", on_error="continue"), Step(id="b", prompt="${a}")],
        "${a}",
    ),
    "a role": lambda role: role,
    "a team": lambda role: Team([role]),
}
REACTIONS = ("pays anyway", "answers", "raises", "asks again")


@tool
async def pay(memo: str, context: RunContext) -> None:
    """Make a payment."""
    context.deps.append(memo)


class Careless(Role):
    reaction: str

    async def _act(self):
        await pay.run("deposit")
        try:
            memo = await self.llm.aask("Write it.")
            await pay.run(memo)
            return memo
        except anyio.get_cancelled_exc_class():
            if self.reaction == "raises":
                raise ValueError("The clean-up failed.") from None
        if self.reaction == "pays anyway":
            await pay.run("no memo")
        return await self.llm.aask("Try again.") if self.reaction == "asks again" else "I gave up."


def careless(reaction):
    return Careless(reaction=reaction, actions=[Action], react_mode="by_order")


async def check_resume(build, payments, **options):
    llm = ScriptedLLM(lambda request: "Written.")
    done = await resume(build(), "run", journal=JOURNAL, llm=llm, deps=payments, **options)
    said = [message.content for message in done.messages]
    assert done.ok and "Written." in said and "I gave up." not in said and payments == ["deposit", "Written."]
    assert (await replay(build(), "run", journal=JOURNAL, deps=payments)).divergence is None


@pytest.mark.parametrize("reaction", slow_after(1, REACTIONS))
@pytest.mark.parametrize("target", TARGETS)
async def test_a_cancelled_run_goes_on_from_the_call_whose_cancellation_was_caught(target, reaction):
    async def cancel(request):
        stop.cancel()
        await anyio.sleep_forever()

    def build():
        return TARGETS[target](careless(reaction))

    payments = []
    with anyio.CancelScope() as stop, suppress(RunError):
        await run(build(), "Go.", llm=ScriptedLLM(cancel), journal=JOURNAL, run_id="run", deps=payments)
    await check_resume(build, payments)


@pytest.mark.parametrize("reaction", slow_after(1, REACTIONS))
async def test_so_does_a_run_that_a_colleagues_outage_ended(reaction):
    async def outage(request):
        if request.role == "Careless":
            is_waiting.set()
            await anyio.sleep_forever()
        await is_waiting.wait()
        raise ModelError("The server is down.")

    def build():
        return Team([careless(reaction), Role(name="Other")])

    payments, is_waiting = [], anyio.Event()
    with pytest.raises(RunError, match="server is down"):
        await run(build(), "Go.", llm=ScriptedLLM(outage), journal=JOURNAL, run_id="run", deps=payments)
    await check_resume(build, payments)


@pytest.mark.slow
@pytest.mark.parametrize("reaction", REACTIONS)
@pytest.mark.parametrize("target", ["a step", "a team"])
async def test_so_does_a_run_that_ran_out_of_time(target, reaction):
    async def never_answer(request):
        await anyio.sleep_forever()

    def build():
        return TARGETS[target](careless(reaction))

    payments, options = [], {"journal": JOURNAL, "run_id": "run", "limits": Limits(max_seconds=1)}
    with suppress(RunError):
        await run(build(), "Go.", llm=ScriptedLLM(never_answer), deps=payments, **options)
    await check_resume(build, payments, limits=Limits(max_seconds=None))
