"""What holds for a Runner and for the workers' Client alike. The models are scripted."""

from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from pathlib import Path

import anyio
import pytest

from rolecall import (
    SOP,
    AnswerTaken,
    Approve,
    ConfigError,
    Failure,
    JournalError,
    Limits,
    Message,
    NoSuchRun,
    NotServed,
    Refuse,
    Role,
    RunContext,
    RunError,
    RunInfo,
    Runner,
    SessionPaused,
    Step,
    Team,
    TooLate,
    read_session,
    replay,
    tool,
)
from rolecall.guardrails import Redact
from rolecall.journal.connect import open_store
from rolecall.journal.events import LIVE_KINDS
from rolecall.testing import ScriptedLLM, call
from rolecall.workers import Client, Runs, Worker
from tests.workers import shop
from tests.workers.conftest import PATIENCE, eventually, said_to
from tests.workers.shop import calling, traced

pytestmark = pytest.mark.anyio
CARD = "4111 1111 1111 1111"


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(
    params=[
        "runner",
        *(pytest.param(kind, marks=pytest.mark.slow) for kind in ("runner on postgres", "workers")),
    ]
)
def carrying(request):
    """`async with carrying(targets) as runs:`, as often as a test likes, on one journal."""
    site = {"journal": "runs.db"} if request.param == "runner" else request.getfixturevalue("site")

    @asynccontextmanager
    async def carry(targets, **options):
        async with AsyncExitStack() as stack:
            if request.param == "workers":
                await stack.enter_async_context(Worker(targets, **site, **options))
                runs = Client(**site, takeover=10)
            else:
                runs = Runner(targets, journal=site["journal"], **options)
            with anyio.fail_after(PATIENCE):
                async with runs:
                    yield runs

    return carry


async def test_a_run_gives_its_result_and_its_events_from_any_point(carrying):
    async with carrying({"本地": shop.local}, deps={"region": "north"}) as runs:
        run_id = await runs.submit("本地", "你好")
        events = [event async for event in runs.events(run_id) if event.kind not in LIVE_KINDS]
        result = await runs.result(run_id)
        assert (result.answer, events) == ("north", result.events)
        assert [event async for event in runs.events(run_id, start=3)] == events[3:]
        assert (await runs.info(run_id)).status == "finished"
        with pytest.raises(JournalError, match="no run"):
            await runs.result("other")
    with pytest.raises(ConfigError, match="not open"):
        await runs.result(run_id)


async def test_one_id_is_one_run(carrying):
    Path("one").touch(), Path("two").touch()
    async with carrying({"porter": shop.porter}) as runs:
        async with anyio.create_task_group() as group:
            for _ in range(4):
                group.start_soon(lambda: runs.submit("porter", "Go", run_id="订单/7"))
        assert (await runs.result("订单/7")).answer == "one two"
        await runs.submit("porter", "Go", run_id="订单/7")
        for other in ({"task": "Stay"}, {"task": "Go", "caller": "eve"}):
            with pytest.raises(ConfigError, match="another target or task"):
                await runs.submit("porter", run_id="订单/7", **other)
    assert len(traced("hold")) == 2


async def test_a_pause_outlasts_a_restart_and_its_tool_runs_once(carrying):
    async with carrying({"clerk": shop.clerk}) as runs:
        run_id = await runs.submit("clerk", "Pay")
        (question,) = (await runs.result(run_id, paused=True)).pending
    async with carrying({"clerk": shop.clerk}) as runs:
        for _ in range(2):
            await runs.answer(run_id, question.id, Approve())
        assert (await runs.result(run_id)).answer == "paid 3"
    assert len(traced("pay")) == 1


async def test_a_run_is_cancelled_and_resumed_and_gets_past_a_limit(carrying):
    async with carrying({"porter": shop.bystander}) as runs:
        run_id = await runs.submit("porter", "Go", limits=Limits(max_tool_calls=0))
        assert (await runs.result(run_id)).stop == "max_tool_calls"
        await runs.resume(run_id, limits=Limits(max_tool_calls=5))
        await eventually(lambda: traced("hold"))
        assert await runs.cancel(run_id) and not await runs.cancel(run_id)
        assert (await runs.result(run_id)).stop == "cancelled"
        await eventually(lambda: traced("let go"))
        Path("go").touch()
        await runs.resume(run_id)
        assert (await runs.result(run_id)).answer == "go"


async def test_a_failure_is_raised_with_its_reason(carrying):
    class Broken(Role):
        async def _act(self):
            raise ValueError("no stock")

    async with carrying({"broken": Broken}, llm=ScriptedLLM([])) as runs:
        with pytest.raises(RunError, match="no stock"):
            await runs.result(await runs.submit("broken", "Go"))


async def test_a_session_s_turns_keep_their_order_and_wait_for_a_pause(carrying):
    async with carrying({"echo": shop.echo, "clerk": shop.clerk}) as runs:
        ids = [await runs.submit("echo", text, session="ann") for text in "abc"]
        assert [(await runs.result(run_id)).answer for run_id in ids] == ["2 a", "4 b", "6 c"]
        await runs.result(await runs.submit("clerk", "Pay", session="bo"), paused=True)
        with pytest.raises(SessionPaused):
            await runs.submit("clerk", "Wait", session="bo")


async def test_an_sop_s_runs_can_be_listed_under_a_session(carrying):
    async with carrying({"flow": SOP("flow", [Step(id="a", role=shop.echo, prompt="${input}")])}) as runs:
        for text in "ab":
            assert (await runs.result(await runs.submit("flow", text, session="ann"))).answer == f"2 {text}"
        assert [m.content for m in await read_session("ann", journal=runs.journal) if not m.sent_from][
            ::2
        ] == ["a", "b"]


@pytest.mark.parametrize("wrap", [lambda role: role, lambda role: Team([role])])
async def test_history_comes_before_the_task(carrying, wrap):
    llm = ScriptedLLM(["Ann."])
    history = [Message("I am Ann."), Message("Hello.", role="assistant")]
    async with carrying({"desk": lambda: wrap(Role())}, llm=llm) as runs:
        assert (await runs.result(await runs.submit("desk", "Who am I?", history=history))).answer == "Ann."
    assert said_to(llm) == [("user", "I am Ann."), ("assistant", "Hello."), ("user", "Who am I?")]


async def test_a_message_is_read_at_the_next_step_and_refused_after_the_end(carrying):
    llm = calling(call("hold", name="one"))

    def porter():
        return Role(tools=[shop.hold], llm=llm)

    async with carrying({"porter": porter}) as runs:
        run_id = await runs.submit("porter", "Go")
        await eventually(lambda: traced("hold"))
        await runs.send(run_id, "Hurry."), await runs.send(run_id, "请快点")
        Path("one").touch()
        assert (await runs.result(run_id)).usage.model_calls == 2
        with pytest.raises(ConfigError, match="has stopped"):
            await runs.send(run_id, "Too late.")
    assert said_to(llm)[-2:] == [("user", "Hurry."), ("user", "请快点")]
    assert not (await replay(porter(), run_id, journal=runs.journal)).divergence


async def test_what_on_input_removes_does_not_stay_in_the_journal(carrying):
    llm = calling(call("hold", name="one"))
    async with carrying({"porter": lambda: Role(tools=[shop.hold], llm=llm)}, hooks=[Redact("card")]) as runs:
        run_id = await runs.submit("porter", f"Use {CARD}", history=[Message(f"It was {CARD}")])
        await eventually(lambda: traced("hold"))
        await runs.send(run_id, f"No, {CARD}")
        Path("one").touch()
        await runs.result(run_id)
    with open_store(runs.journal) as store:
        assert CARD not in repr([store.info(run_id), store.answers(run_id), store.read(run_id), said_to(llm)])
    assert said_to(llm)[-1][1].startswith("No, ")


async def test_nor_does_it_if_the_process_stopped_before_it_could_remove_the_submitted_task(
    carrying, monkeypatch
):
    def stop_short(*args):
        raise JournalError("The process is gone.")

    targets, hooks = {"clerk": shop.clerk}, [Redact("card")]
    with monkeypatch.context() as patch:
        patch.setattr("rolecall.workers.attempt.forget_unscreened", stop_short)
        async with carrying(targets, hooks=hooks) as runs:
            paused = await runs.result(await runs.submit("clerk", f"Use {CARD}"), paused=True)
    async with carrying(targets, hooks=hooks) as runs:
        await runs.answer(paused.run_id, paused.pending[0].id, True)
        assert (await runs.result(paused.run_id)).answer == "paid 3"
    with open_store(runs.journal) as store:
        assert CARD not in repr([store.info(paused.run_id), store.answers(paused.run_id)])


class Cashier(Role):
    async def _act(self):
        return [await self.rc.run.wait_for(name) for name in ("early", "late", "late")]


async def test_signals_come_early_or_late_and_one_id_counts_once(carrying):
    async with carrying({"cashier": Cashier}, llm=ScriptedLLM([])) as runs:
        run_id = await runs.submit("cashier", "Go")
        assert await runs.signal(run_id, "early", {"n": 1})
        assert [await runs.signal(run_id, "late", 2, id="evt") for _ in range(2)] == [True, False]
        (wait,) = (await runs.result(run_id, paused=True)).waits
        assert wait.signal == "late"
        await runs.signal(run_id, "late", 3)
        assert (await runs.result(run_id)).output == [{"n": 1}, 2, 3]
        assert not await runs.signal(run_id, "late", 2, id="evt")
        with pytest.raises(ConfigError, match="has ended"):
            await runs.signal(run_id, "late", 4)


async def test_a_deadline_wakes_a_paused_run(carrying):
    class Patient(Role):
        async def _act(self):
            try:
                return await self.rc.run.wait_for("paid", timeout=0.3)
            except TimeoutError as error:
                return str(error)

    async with carrying({"patient": Patient}, llm=ScriptedLLM([])) as runs:
        assert "did not come in time" in (await runs.result(await runs.submit("patient", "Go"))).answer


async def test_a_caller_s_deps_are_made_from_their_id(carrying):
    @tool
    def region(context: RunContext) -> str:
        return context.deps

    async with carrying(
        {"local": Role(tools=[region])}, llm=calling(call("region")), deps="all", deps_for=str.upper
    ) as runs:
        ids = [await runs.submit("local", "Where?", caller=caller) for caller in ("ann", None)]
        assert [(await runs.result(run_id)).answer for run_id in ids] == ["ANN", "all"]


@tool
async def wait_for_go() -> str:
    await eventually(Path("go").exists)
    return "Waited."


async def test_an_unknown_run_and_a_second_answer_have_errors_of_their_own(carrying):
    flow = SOP("flow", [Step(id="ok", approve="Go on?"), Step(id="work", tool=wait_for_go)])
    async with carrying({"flow": flow}) as runs:
        assert isinstance(runs, Runs)
        with pytest.raises(NoSuchRun):
            await runs.info("other")
        run_id = await runs.submit("flow", "Go")
        async with aclosing(runs.events(run_id)) as events:
            question = await anext(event.question async for event in events if event.kind == "question")
        await runs.answer(run_id, question["id"], Approve())  # it is not used while the other step works
        with pytest.raises(AnswerTaken):
            await runs.answer(run_id, question["id"], Refuse())
        Path("go").touch()
        assert (await runs.result(run_id)).ok


async def test_an_answer_needs_the_id_of_a_question_whose_turn_is_still_open(carrying):
    async with carrying({"clerk": shop.clerk}) as runs:
        run_id = await runs.submit("clerk", "Pay", session="s")
        [question] = (await runs.result(run_id, paused=True)).pending
        with pytest.raises(ConfigError, match=r"pending\[0\]\.id, not a Question"):
            await runs.answer(run_id, question, Approve())
        await runs.result(await runs.submit("clerk", "Pay", session="s", interrupt=True), paused=True)
        with pytest.raises(ConfigError, match=r"was closed .* Send a new message"):
            await runs.answer(run_id, question.id, Approve())
        with pytest.raises(ConfigError, match="was closed"):
            await runs.resume(run_id, answers={question.id: Approve()})
        with open_store(runs.journal) as store:
            assert store.answer(run_id, question.id) is None


async def test_an_answer_after_its_deadline_is_too_late(carrying):
    flow = SOP("flow", [Step(id="ok", approve="Go on?", timeout=0.05, on_error="continue")])
    async with carrying({"flow": flow}) as runs:
        result = await runs.result(run_id := await runs.submit("flow", "Go"))
        assert isinstance(result.output, Failure) and result.output.timed_out
        asked = next(event.question for event in result.events if event.kind == "question")
        with pytest.raises(TooLate):
            await runs.answer(run_id, asked["id"], Approve())


async def test_a_result_has_its_message_and_the_usage_since_a_pause(carrying):
    async with carrying({"clerk": shop.clerk}) as runs:
        paused = await runs.result(run_id := await runs.submit("clerk", "Pay"), paused=True)
        before = await runs.info(run_id)
        assert not await runs.is_due(before)
        await runs.answer(run_id, paused.pending[0].id, Approve())
        assert await runs.is_due(before)
        result = await runs.result(run_id)
        assert not await runs.is_due(run_id)
    assert result.reply == result.messages[-1] and result.reply.content == result.answer
    later = result.usage_since(before.events).model_calls
    assert 0 < later == result.usage.model_calls - paused.usage.model_calls < result.usage.model_calls


async def test_sessions_are_listed_and_a_refused_turn_does_not_hide_the_paused_one(carrying):
    @tool(approval=True)
    def pay() -> str:
        return "Paid."

    def payer():
        return Role(tools=[wait_for_go, pay], llm=ScriptedLLM([call("wait_for_go"), call("pay")]))

    async with carrying({"echo": shop.echo, "payer": payer}) as runs:
        await runs.result(await runs.submit("echo", "a", session="ann"))
        first, second = [await runs.submit("payer", text, session="bo") for text in "ab"]
        Path("go").touch()
        with pytest.raises(RunError) as failed:
            await runs.result(second)
        assert isinstance(failed.value.__cause__, SessionPaused)
        assert failed.value.__cause__.result.run_id == first
        assert list((await runs.sessions()).items())[:2] == [("bo", 2), ("ann", 1)]
        latest = await runs.latest_turn("bo")
        assert isinstance(latest, RunInfo) and (latest.run_id, latest.status) == (first, "paused")
        assert await runs.latest_turn("cy") is None


async def test_a_runner_says_how_it_is_and_how_many_runs_wait():
    runner = Runner({"echo": shop.echo}, journal="runs.db", grace=3)
    assert (runner.journal, runner.grace, await runner.is_healthy()) == ("runs.db", 3, False)
    async with runner:
        assert await runner.is_healthy() and await runner.backlog() == 0
        with pytest.raises(NotServed):
            await runner.submit("other", "Go")
        await runner.submit("other", "Go", need_worker=False)
        assert await runner.backlog() == 1
