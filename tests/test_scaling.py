"""What must not grow with the size of the work. Nothing here is timed: benchmarks/ has the times."""

import gc
import os
import random
import sys
import threading
import weakref

import anyio
import pytest

from rolecall import SOP, Approve, Limits, Repeat, Role, Step, Team, resume, run, tool
from rolecall.testing import FakeServer, ScriptedLLM, call
from tests.kit import doing, saying
from tests.slow import slow_after

pytestmark = pytest.mark.anyio


async def echo(n: int) -> int:
    return n


def live_objects():
    gc.collect()
    return len(gc.get_objects())


async def calls_made(job):
    """A measure of work that is the same on every machine."""
    calls, before = 0, sys.getprofile()

    def count(frame, event, arg):
        nonlocal calls
        calls += event in ("call", "c_call")

    sys.setprofile(count)
    try:
        assert (await job).ok
    finally:
        sys.setprofile(before)
    return calls


def steps(size, **options):
    llm = ScriptedLLM([*(call("echo", n=n) for n in range(size)), "done"])
    return run(Role(tools=[echo]), "Go.", llm=llm, limits=Limits(max_steps=None), **options)


def stored_steps(size):
    return steps(size, journal=f"{size}.db")


def messages(size, idle=0):
    class Player(Role):
        async def _act(self):
            number = int(self.rc.news[-1].content)
            return str(number + 1) if number < size else None

    players = [Player(name="a", watch=["UserRequirement", "b"]), Player(name="b", watch="a")]
    team = Team([*players, *(Role(name=f"idle{n}", watch=[]) for n in range(idle))])
    return run(team, "1", limits=Limits(max_rounds=None))


def roles(size):
    return run(Team([Role(name=f"r{n}") for n in range(size)]), "Go.", llm=ScriptedLLM(lambda _: "done"))


def fan_out(size, tool=echo):
    return SOP(steps=[Step(id=f"s{n}", tool=tool, args={"n": n}) for n in range(size)])


def graph(size):
    return run(fan_out(size), "")


def chain_of_one_role(size):
    role = Role()
    steps = [Step(id=f"s{n}", role=role, prompt=f"${{s{n - 1}}}" if n else "Go.") for n in range(size)]
    return run(SOP(steps=steps), "", llm=ScriptedLLM(lambda _: "done"))


@pytest.mark.slow
@pytest.mark.parametrize("job", [steps, stored_steps, messages, roles, graph, chain_of_one_role])
async def test_ten_times_the_size_takes_at_most_eleven_times_the_calls(job):
    await job(2)
    assert await calls_made(job(200)) <= 11 * await calls_made(job(20))


@pytest.mark.slow
async def test_idle_roles_add_nothing_to_a_message():
    async def per_message(idle):
        return (await calls_made(messages(250, idle)) - await calls_made(messages(50, idle))) / 200

    await messages(2)
    assert await per_message(100) <= await per_message(0) + 5


@pytest.mark.parametrize("idle", [100, pytest.param(1000, marks=pytest.mark.slow)])
async def test_idle_roles_with_fields_add_little_to_a_stored_step(idle):
    class Idle(Role):
        notes: list[str] = []

    def team_steps(size, idle):
        team = Team([Role(tools=[echo]), *(Idle(name=f"idle{n}", watch=[]) for n in range(idle))])
        llm = ScriptedLLM([*(call("echo", n=n) for n in range(size)), "done"])
        return run(team, "Go.", llm=llm, limits=Limits(max_steps=None), journal="runs.db")

    async def per_step(idle):
        return await calls_made(team_steps(45, idle)) - await calls_made(team_steps(5, idle))

    await team_steps(1, 0)
    assert await per_step(idle) <= 1.2 * await per_step(0)


@pytest.mark.slow
async def test_asking_inside_a_tool_holds_memory_in_step_with_the_questions():
    async def held(questions):
        @tool
        async def consult(question: str) -> str:
            return (await lead.ask(question, to="Expert"))["Expert"].content

        async def job(role):
            for n in range(questions):
                await consult.run(f"question {n}")

        team = Team([lead := doing(job), saying("Expert", watch=[])])
        gc.collect()
        before = sys.getallocatedblocks()
        result = await run(team, "Go.", journal="runs.db")
        gc.collect()
        assert result.ok
        return sys.getallocatedblocks() - before

    await held(1)
    assert await held(120) <= 4.6 * await held(30)


async def test_an_sop_loop_summarises_each_part_of_its_past_once():
    def is_summary(request):
        return request.messages[-1]["content"].startswith("Summarise")

    def model():
        return ScriptedLLM(lambda request: "In short." if is_summary(request) else "A draft. " * 150)

    role, plain, looped = Role(memory_tokens=2000), model(), model()
    for _ in range(30):
        await run(role, "Improve it.", llm=plain)
    step = Step(id="draft", role=Role(memory_tokens=2000), prompt="Improve it.", repeat=Repeat(max=30))
    await run(SOP(steps=[step]), "Go.", llm=looped)
    # A loop's prompt quotes the last attempt, so its conversation grows twice as fast.
    assert 0 < sum(map(is_summary, looped.requests)) <= 2 * sum(map(is_summary, plain.requests))

    sop, repeated = (
        SOP(steps=[Step(id="draft", role=Role(memory_tokens=2000), prompt="Improve it.")]),
        model(),
    )
    for _ in range(30):
        await run(sop, "Go.", llm=repeated)
    assert [request.messages for request in repeated.requests] == [
        request.messages for request in plain.requests
    ]


@pytest.mark.slow
@pytest.mark.parametrize("clears_memory", slow_after(1, [True, False]))
async def test_a_long_lived_team_s_journal_grows_in_step_with_its_runs(clears_memory):
    async def size(runs):
        role, noise = Role(memory_tokens=500), random.Random(runs)
        team, llm = Team([role]), ScriptedLLM(lambda _: noise.randbytes(200).hex())
        for _ in range(runs):
            await run(team, noise.randbytes(200).hex(), llm=llm, journal=f"{runs}.db")
            if clears_memory:
                role.rc.memory.clear()
        return os.path.getsize(f"{runs}.db")

    assert await size(80) <= 5 * await size(20)


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"journal": "runs.db"}])
async def test_finished_runs_leave_no_objects_behind(options):
    async def after(runs):
        for _ in range(runs):
            await steps(1, **options)
        return live_objects()

    before = await after(130)  # enough to fill typing's cache, which holds 128 of tools' annotations
    assert await after(40) - before < 20


async def test_a_run_on_the_default_model_with_a_blocking_tool_is_freed(monkeypatch):
    class Deps:
        pass

    def blocking() -> str:
        return "ok"

    monkeypatch.setattr("rolecall.runtime.threads._LINGER", 60)  # so that the thread's end cannot free it
    deps = Deps()
    freed = threading.Event()
    weakref.finalize(deps, freed.set)
    with FakeServer([call("blocking"), "done"]) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_MODEL", "gpt-4o-mini")
        assert (await run(Role(tools=[blocking]), "Go.", deps=deps)).answer == "done"
    del deps
    with anyio.move_on_after(20):  # the tool's thread lets go of it a moment after it has reported
        while not freed.is_set():
            await anyio.sleep(0.01)
            gc.collect()
    assert freed.is_set()


@pytest.mark.slow
async def test_a_wide_graph_keeps_few_tasks_and_its_order():
    started, tasks = [], []

    async def note(n: int) -> int:
        started.append(n)
        tasks.append(len(anyio.get_running_tasks()))
        await anyio.lowlevel.checkpoint()
        return n

    assert (await run(fan_out(300, note), "")).output == 299
    assert sorted(started) == [*range(300)] and started.index(150) < started.index(299)
    assert max(tasks) < 100


async def test_a_wide_graph_asks_all_its_questions_and_resumes():
    def sop():
        return SOP(steps=[Step(id=f"s{n}", approve=f"Do {n}?") for n in range(100)])

    paused = await run(sop(), "", journal="runs.db")
    assert len(paused.pending) == 100
    answers = {question.id: Approve() for question in paused.pending}
    assert (await resume(sop(), paused.run_id, journal="runs.db", answers=answers)).ok


async def test_a_finished_run_is_freed_without_a_garbage_collection():
    """Cycles would make the collector walk the whole heap more often, the more runs there are."""
    role = Role(tools=[tool(echo)])
    memory = weakref.ref(role.rc.memory)
    gc.disable()
    try:
        assert (await run(role, "go", llm=ScriptedLLM([call("echo", n=1), "done"]))).ok
        del role
        assert memory() is None
    finally:
        gc.enable()
