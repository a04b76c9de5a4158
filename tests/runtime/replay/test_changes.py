"""What tools change in roles and the environment is there after a resume."""

import anyio
import pytest
from pydantic import BaseModel

from rolecall import SOP, Environment, Hook, Reply, Role, Step, Team, replay, resume, run, tool
from rolecall.testing import ScriptedLLM, call
from tests.kit import doing
from tests.runtime.replay.cutting import JOURNAL, cut
from tests.runtime.replay.pausing import confirm, with_and_without_pauses

pytestmark = pytest.mark.anyio


def answer(target, result):
    return result.answer


async def test_a_tool_s_change_to_set_up_and_the_role_that_it_hires_are_kept():
    class Clerk(Role):
        @tool
        def prepare(self) -> str:
            self.constraints = "Speak French."
            self.rc.env.add_role(Role(name="Auditor", watch=["Clerk"]))
            return "Ready."

    def build():
        clerk = Clerk(name="Clerk")
        clerk.tools = [clerk.prepare, confirm]
        return Team([clerk])

    def model():
        return ScriptedLLM({"Clerk": [call("prepare"), call(confirm), "Done."], "Auditor": ["Audited."]})

    def facts(team, result):
        return team.roles["Clerk"].constraints, list(team.roles), result.answer

    found = await with_and_without_pauses(build, model, facts)
    assert found == ("Speak French.", ["Clerk", "Auditor"], "Audited.")


@pytest.mark.slow
async def test_a_change_to_the_environment_is_kept_while_another_role_is_in_a_wait_of_its_own():
    class Shop(Environment):
        total: int = 0

        @tool
        async def add(self, amount: int) -> str:
            self.total += amount
            return "Added."

        @tool(approval=True)
        async def invoice(self) -> str:
            return f"Invoiced {self.total}."

    def build():
        shop, poller = Shop(), doing(lambda role: anyio.sleep(0.1))
        return Team([poller, Role(name="Clerk", tools=[shop.add, shop.invoice])], env=shop)

    def model():
        return ScriptedLLM([call("add", amount=5), call("invoice"), lambda r: r.messages[-1]["content"]])

    assert await with_and_without_pauses(build, model, answer) == "Invoiced 5."


async def test_a_reference_to_an_item_still_points_into_the_restored_list():
    class Clerk(Role):
        orders: list[dict] = []

        @tool
        def stamp(self) -> None:
            self.orders[-1]["stamped"] = True

        async def _act(self):
            self.orders.append(order := {"id": 1})
            await self.stamp.run()
            order["paid"] = True
            await confirm.run()
            return str(self.orders)

    found = await with_and_without_pauses(Clerk, ScriptedLLM, answer)
    assert found == "[{'id': 1, 'stamped': True, 'paid': True}]"


async def test_model_post_init_does_not_act_again_on_a_stored_model():
    class Quote(BaseModel):
        total: int

        def model_post_init(self, context):
            self.total += 5

    @tool
    def quote() -> Quote:
        return Quote(total=20)

    async def job(role):
        offer = await quote.run()
        await confirm.run()
        return str(offer.total)

    assert await with_and_without_pauses(lambda: doing(job), ScriptedLLM, answer) == "25"


@pytest.mark.parametrize("kind", ["tool_changes", "effect_call"])
@pytest.mark.parametrize("verdict", [True, Reply("It ran.")])
async def test_a_change_counts_once_after_a_crash_in_the_hook_around_its_tool(kind, verdict):
    class Audit(Hook):
        async def on_tool(self, call, context, proceed):
            value = await proceed(call)
            await context.effect(len, "audit", idempotent=True)
            return value

    class Clerk(Role):
        notes: list[str] = []

        @tool
        def note(self) -> None:
            self.notes.append("noted")

        async def _act(self):
            await self.note.run()
            return str(self.notes)

    whole = await run(Clerk(hooks=[Audit()]), "Go.", journal=JOURNAL)
    crashed = cut(whole.run_id, kind)
    result = await resume(Clerk(hooks=[Audit()]), crashed, journal=JOURNAL, on_question=lambda _: verdict)
    assert result.answer == whole.answer == "['noted']"


@pytest.mark.parametrize("inner", ["a team", "an SOP"])
async def test_the_code_after_a_nested_run_reads_what_it_read_the_first_time(inner):
    """Effects count up, three in each turn of the loop, just as the nested run is ending."""

    class Counter(Environment):
        count: int = 0

    async def count_up(role):
        async def after(turns):
            await is_ending.wait()
            for _ in range(turns):
                await anyio.lowlevel.checkpoint()
            role.rc.env.count += 1

        async with anyio.create_task_group() as tasks:
            for number in range(24):
                tasks.start_soon(role.rc.run.effect, after, number % 8)

    async def read_afterwards(role):
        helper = Role(name="Helper")
        target = (
            Team([helper]) if inner == "a team" else SOP("job", [Step(id="a", role=helper, prompt="Do.")])
        )
        await run(target, "Help.")
        return str(role.rc.env.count)

    def build():
        return Team([doing(count_up, name="Counter"), doing(read_afterwards)], env=Counter())

    def hear(event):
        if event.kind == "turn_finished" and event.role == "Helper":
            is_ending.set()

    is_ending = anyio.Event()
    result = await run(build(), "Go.", llm=ScriptedLLM(["Done."]), journal=JOURNAL, on_event=hear)
    assert (await replay(build(), result.run_id, journal=JOURNAL)).divergence is None
