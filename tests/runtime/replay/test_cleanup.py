"""A `finally` block runs when its work is paused or cancelled, and again after the resume. Models are scripted."""

import anyio
import pytest

from rolecall import Diverged, Hook, Limits, Message, Role, Team, replay, resume, run, tool
from rolecall.testing import ScriptedLLM, call
from tests.kit import contents, doing
from tests.runtime.replay.cutting import JOURNAL
from tests.runtime.replay.pausing import approved, confirm
from tests.slow import slow_after

pytestmark = pytest.mark.anyio
CLEANUPS = ["a tool", "the clock", "a message", "a model"]


class Clerk(Role):
    """Does its `work`, and then its clean-up whatever happens. `deps` lists the times that it unlocked."""

    cleanup: str = ""
    work: str = "confirm"
    endings: int = 0

    @tool
    async def unlock(self) -> None:
        self.rc.run.deps.append("unlocked")

    async def _act(self):
        try:
            await getattr(self, self.work)()
            self.rc.run.now()
            return await self.llm.aask("Report.")
        finally:
            self.endings += 1
            with anyio.CancelScope(shield=True):
                await self.clean_up()

    @tool(idempotent=True)
    async def close_up(self) -> None:
        await self.unlock.run()

    async def confirm(self):
        await confirm.run()

    async def confirm_in_a_task(self):
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(confirm.run)

    async def think(self):
        await self.llm.aask("Take your time.")

    async def think_in_a_task(self):
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self.think)

    async def consult(self):
        await self.ask("Take your time.", to="Expert")

    async def clean_up(self):
        match self.cleanup:
            case "a tool":
                await self.unlock.run()
            case "the clock":
                self.rc.run.now()
            case "a message":
                self.publish_message(Message("Leaving.", wake=False))
            case "a tool in a tool":
                await self.close_up.run()
            case "an effect":
                await self.rc.run.effect(self.rc.run.deps.append, "unlocked")
            case "a colleague":
                await self.ask("Any last words?", to="Expert")
            case "a run":
                await run(Role(name="Sweeper"), "Sweep.")
            case "a person":
                await confirm.run()
            case "a model":
                await self.llm.aask("Say goodbye.")


class Audit(Hook):
    async def on_model(self, request, context, proceed):
        return await proceed(request)

    async def on_tool(self, call, context, proceed):
        return await proceed(call)


def model(is_slow=False):
    async def reply(request):
        if is_slow and "your time" in request.messages[-1]["content"]:
            await anyio.sleep_forever()
        return "Done."

    return ScriptedLLM(reply)


async def work_meanwhile(role):  # while an effect runs, the journal records what changes in any role
    await role.rc.run.effect(anyio.sleep, 0.05, idempotent=True)


@pytest.mark.slow
@pytest.mark.parametrize("work", ["confirm", "confirm_in_a_task"])
@pytest.mark.parametrize("cleanup", CLEANUPS)
async def test_the_clean_up_of_paused_work_waits_for_its_end(cleanup, work):
    def build():
        return Team([doing(work_meanwhile), Clerk(name="Clerk", cleanup=cleanup, work=work)])

    options = {"llm": model(), "deps": (unlocked := [])}
    paused = await run(build(), "Go.", journal=JOURNAL, **options)
    assert not unlocked and not options["llm"].requests and contents(paused.messages) == ["Go."]
    assert (await replay(build(), paused.run_id, journal=JOURNAL)).divergence is None

    result = await approved(team := build(), paused, **options)
    assert result.ok and team.env.roles["Clerk"].endings == 1
    assert len(unlocked) == (cleanup == "a tool")
    assert contents(result.messages).count("Leaving.") == (cleanup == "a message")


@pytest.mark.slow
@pytest.mark.parametrize("cleanup", [*CLEANUPS, "a tool in a tool"])
async def test_a_run_that_was_cancelled_resumes_whatever_its_clean_up_did(cleanup):
    def build():
        return Team([Clerk(name="Clerk", cleanup=cleanup, work="think")])

    options = {"journal": JOURNAL, "deps": []}
    await run(build(), "Go.", run_id="r", llm=model(is_slow=True), limits=Limits(max_seconds=0.2), **options)
    assert (await replay(build(), "r", **options)).divergence is None

    result = await resume(team := build(), "r", llm=model(), limits=Limits(max_seconds=60), **options)
    if cleanup.startswith("a tool"):  # it has run once, so only a person can have it run again
        assert [question.kind for question in result.pending] == ["interrupted"] and len(options["deps"]) == 1
        result = await approved(team := build(), result, llm=model(), deps=[])
    assert result.answer == "Done." and team.env.roles["Clerk"].endings == 1
    assert contents(result.messages).count("Leaving.") == (cleanup == "a message")
    assert (await replay(build(), "r", **options)).divergence is None


@pytest.mark.slow
@pytest.mark.parametrize("cleanup", CLEANUPS)
async def test_the_clean_up_after_a_role_s_timeout_is_done_once(cleanup):
    async def confirm_later(role):
        await role.rc.run.effect(anyio.sleep, 0.1)
        return await confirm.run()

    def build():
        clerk = Clerk(name="Clerk", cleanup=cleanup, work="think", limits=Limits(max_seconds=0.03))
        return Team([clerk, doing(confirm_later)])

    paused = await run(build(), "Go.", journal=JOURNAL, llm=model(is_slow=True), deps=(unlocked := []))
    result = await approved(team := build(), paused, llm=ScriptedLLM(), deps=unlocked)
    assert not result.pending and team.env.roles["Clerk"].endings == 1
    assert len(unlocked) == (cleanup == "a tool")
    assert contents(result.messages).count("Leaving.") == (cleanup == "a message")


@pytest.mark.parametrize("stopped", ["the role", "the run"])
@pytest.mark.parametrize("cleanup", slow_after(1, ["a colleague", "a run", "a model"]))
async def test_a_clean_up_may_call_on_other_roles_and_pass_hooks(cleanup, stopped):
    def build():
        own = limits if stopped == "the role" else None
        clerk = Clerk(name="Clerk", cleanup=cleanup, work="think", limits=own)
        return Team([clerk, Role(name="Expert", watch=["Nothing"])])

    limits, options = Limits(max_seconds=0.1), {"journal": JOURNAL, "hooks": [Audit()]}
    of_run = limits if stopped == "the run" else None
    await run(build(), "Go.", run_id="r", llm=(llm := model(is_slow=True)), limits=of_run, **options)
    assert len(llm.requests) == 2
    if stopped == "the run":
        result = await resume(build(), "r", llm=model(), limits=Limits(max_seconds=60), **options)
        assert result.answer == "Done."
    assert (await replay(team := build(), "r", **options)).divergence is None
    assert team.env.roles["Clerk"].endings == 1


async def test_the_clean_up_after_its_own_timeout_stands_once_the_role_has_begun_a_nested_run():
    async def job(role):
        with anyio.move_on_after(0.05):
            try:
                await role.llm.aask("Take your time.")
            finally:
                with anyio.CancelScope(shield=True):
                    await role.rc.run.effect(role.rc.run.deps.append, "unlocked")
        return (await doing(lambda _: confirm.run(), name="Inner").run("Confirm.")).content

    paused = await run(doing(job), "Go.", journal=JOURNAL, llm=model(is_slow=True), deps=(unlocked := []))
    result = await approved(doing(job), paused, llm=ScriptedLLM(), deps=unlocked)
    assert (result.answer, unlocked) == ("Confirmed.", ["unlocked"])


@pytest.mark.parametrize("anyio_backend", ["trio"])
async def test_a_clean_up_after_a_task_group_is_played_again_beside_other_work():
    def build():
        clerk = Clerk(
            name="Clerk", cleanup="an effect", work="think_in_a_task", limits=Limits(max_seconds=0.02)
        )
        return Team([clerk, doing(work_meanwhile)])

    result = await run(build(), "Go.", journal=JOURNAL, llm=model(is_slow=True), deps=[])
    again = await replay(team := build(), result.run_id, journal=JOURNAL, deps=[])
    assert again.divergence is None and team.env.roles["Clerk"].endings == 1


async def test_a_timeout_whose_clean_up_pauses_frees_no_colleague():
    async def hand_out_work(role):
        await role.rc.run.effect(anyio.sleep, 0.02, idempotent=True)
        role.publish_message(Message("More work.", cause_by="Work"))

    def build():
        clerk = Clerk(name="Clerk", cleanup="a person", work="consult", limits=Limits(max_seconds=0.2))
        return Team([clerk, doing(hand_out_work), Role(name="Expert", watch=["Work"])])

    async def reply(request):
        if len(llm.requests) == 1:
            await anyio.sleep_forever()
        return "Done."

    paused = await run(build(), "Go.", journal=JOURNAL, llm=(llm := ScriptedLLM(reply)))
    result = await approved(team := build(), paused, llm=llm)
    assert result.ok and team.env.roles["Clerk"].endings == 1
    assert contents(team.env.roles["Expert"].rc.memory.get()).count("More work.") == 1


@pytest.mark.slow
@pytest.mark.parametrize("with_a_pause", [False, True])
async def test_a_clean_up_can_ask_the_colleague_that_its_timeout_has_freed(with_a_pause):
    def build():
        clerk = Clerk(name="Clerk", cleanup="a colleague", work="consult", limits=Limits(max_seconds=0.1))
        return Team([clerk, Role(name="Expert", watch=["Nothing"], tools=[confirm])])

    async def reply(request):
        if len(llm.requests) == 1:
            await anyio.sleep_forever()
        return call("confirm") if with_a_pause and len(llm.requests) == 2 else "Goodbye."

    with anyio.fail_after(30):
        result = await run(team := build(), "Go.", journal=JOURNAL, llm=(llm := ScriptedLLM(reply)))
    if with_a_pause:
        result = await approved(team := build(), result, llm=llm)
    assert contents(result.messages) == ["Go.", "Take your time.", "Any last words?", "Goodbye."]
    assert result.stop == "timeout" and team.env.roles["Clerk"].endings == 1
    assert (await replay(build(), result.run_id, journal=JOURNAL)).divergence is None


async def test_a_shielded_ask_does_not_overtake_a_turn_that_was_cancelled_with_the_run():
    async def insist(role):
        await role.rc.run.effect(anyio.sleep, 0.02, idempotent=True)  # until the Expert is at work
        with anyio.CancelScope(shield=True):
            return (await role.ask("Well?", to="Expert"))["Expert"].content

    def build():
        return Team([Role(name="Expert"), doing(insist)])

    options = {"journal": JOURNAL, "llm": model(is_slow=True), "limits": Limits(max_seconds=0.1)}
    stopped = await run(build(), "Take your time.", **options)
    assert stopped.stop == "timeout"
    options |= {"llm": model(), "limits": Limits(max_seconds=60)}
    assert (await resume(build(), stopped.run_id, **options)).ok


async def test_the_call_after_a_question_that_was_given_up_inside_hooks_keeps_its_place():
    async def nobody_comes(question):
        await anyio.sleep_forever()

    def build():
        return Team([Clerk(name="Clerk", cleanup="an effect", limits=Limits(max_seconds=0.05))])

    options = {"journal": JOURNAL, "hooks": [Audit()], "deps": []}
    result = await run(build(), "Go.", on_question=nobody_comes, **options)
    assert (await replay(build(), result.run_id, **options)).divergence is None
    assert options["deps"] == ["unlocked"]


async def test_a_run_that_is_itself_part_of_a_clean_up_keeps_its_work():
    async def job(role):
        await unlock.run()
        return await confirm.run()

    @tool
    async def unlock() -> None:
        unlocked.append("unlocked")

    unlocked = []
    with anyio.move_on_after(0):
        try:
            await anyio.sleep_forever()
        finally:
            with anyio.CancelScope(shield=True):
                paused = await run(doing(job), "Go.", journal=JOURNAL)
    assert not any("cleanup" in event.data for event in paused.events)
    assert (await approved(doing(job), paused)).ok and unlocked == ["unlocked"]


async def test_the_finished_calls_of_a_turn_that_timed_out_are_in_its_conversation_once():
    class Archivist(Role):
        def __init__(self, **fields):
            super().__init__(**fields)
            self.tools = [self.count, self.hang]

        @tool
        async def count(self) -> int:
            return len(self.rc.memory)

        @tool
        async def hang(self) -> None:
            self.rc.memory.get()
            await anyio.sleep_forever()

    async def consult(role):
        for question in ("Count.", "Well?"):
            replies = await role.ask(question, to="Archivist", timeout=0.2)
        return replies["Archivist"].content

    def build():
        return Team([doing(consult), Archivist(name="Archivist", watch=["Nothing"])])

    result = await run(
        build(), "Go.", llm=ScriptedLLM([[call("count"), call("hang")], "One."]), journal=JOURNAL
    )
    assert result.answer == "One."
    assert (await replay(build(), result.run_id, journal=JOURNAL)).divergence is None


async def test_changed_code_that_is_shielded_from_cancellation_diverges_and_does_not_hang():
    async def job(role):
        if reads_the_clock:
            role.rc.run.now()
        with anyio.CancelScope(shield=True):
            await role.llm.aask("Think.")
        return await confirm.run()

    reads_the_clock = True
    paused = await run(doing(job), "Go.", journal=JOURNAL, llm=model())
    reads_the_clock = False
    with pytest.raises(Diverged):
        await approved(doing(job), paused, llm=model())
