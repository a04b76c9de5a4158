import datetime as dt
import subprocess
import sys

import anyio
import pytest

from rolecall import (
    SOP,
    Approve,
    ConfigError,
    Diverged,
    JournalError,
    Limits,
    Message,
    ModelError,
    ModelResponse,
    NoSuchRun,
    Role,
    RunError,
    RunTaken,
    Step,
    Team,
    fork,
    replay,
    resume,
    run,
    tool,
)
from rolecall.testing import ScriptedLLM, call
from tests.runtime.replay.cutting import JOURNAL, cut, status, stored
from tests.runtime.replay.test_stored_state import Keeps, Point
from tests.runtime.replay.worlds import Bid, World, results

pytestmark = pytest.mark.anyio


def counting():
    """Calls `step` five times, at 110 tokens and a cent a reply."""

    def reply(request):
        done = len(results(request))
        if done < 5 and request.tools:
            return ModelResponse(
                tool_calls=[call("step", n=done)], input_tokens=100, output_tokens=10, cost=0.01
            )
        return ModelResponse(f"reached {done}", input_tokens=100, output_tokens=10, cost=0.01)

    return ScriptedLLM(reply)


def walker(steps):
    async def step(n: int) -> int:
        steps.append(n)
        return n

    return Role(name="Walker", tools=[step])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "low", "stop"),
    [
        ("max_steps", 2, "max_steps"),
        ("max_tool_calls", 2, "max_tool_calls"),
        ("max_tokens", 300, "budget"),
        ("max_cost", 0.025, "budget"),
    ],
)
async def test_a_limit_holds_on_resume_until_it_is_raised(name, low, stop):
    steps = []
    first = await run(
        walker(steps), "Go.", llm=counting(), journal=JOURNAL, run_id="r", limits=Limits(**{name: low})
    )
    assert first.stop == status("r") == stop
    same = await resume(walker(steps), "r", journal=JOURNAL, llm=ScriptedLLM())
    assert (same.stop, same.usage.tokens) == (stop, first.usage.tokens)
    assert (await replay(walker(steps), "r", journal=JOURNAL)).stop == stop

    higher = await resume(
        walker(steps), "r", journal=JOURNAL, llm=counting(), limits=Limits(**{name: low * 3 // 2 or 0.035})
    )
    assert higher.stop == stop
    assert higher.usage.model_calls > first.usage.model_calls
    role = walker(steps)
    last = await resume(role, "r", journal=JOURNAL, llm=counting(), limits=Limits(**{name: None}))
    assert (last.stop, last.answer, steps, last.stops) == ("finished", "reached 5", [0, 1, 2, 3, 4], {})
    assert (
        [m.content for m in last.messages] == [m.content for m in role.get_memories()] == ["Go.", "reached 5"]
    )
    wrap_ups = 2 * (name == "max_steps")
    assert (last.usage.model_calls, last.usage.tool_calls) == (6 + wrap_ups, 5)
    assert last.usage.cost == pytest.approx(0.01 * last.usage.model_calls)
    assert (await replay(walker(steps), "r", journal=JOURNAL)).ok
    role = walker(steps)
    await resume(role, "r", journal=JOURNAL)
    assert [message.content for message in role.get_memories()] == ["Go.", "reached 5"]


async def test_a_debate_goes_on_when_it_is_given_more_rounds():
    def debate():
        return Team([Role(name="A", watch=["UserRequirement", "B"]), Role(name="B", watch="A")])

    llm = ScriptedLLM([f"point {n}" for n in range(5)])
    assert (await debate().run(3, "Tea?", llm=llm, journal=JOURNAL, run_id="r")).stop == "max_rounds"
    assert len((await resume(debate(), "r", journal=JOURNAL, llm=llm)).messages) == 4
    result = await resume(debate(), "r", journal=JOURNAL, llm=llm, limits=Limits(max_rounds=5))
    assert "".join(message.sent_from for message in result.messages) == "ABABA"
    assert len(llm.requests[-1].messages) == 6
    assert (await replay(debate(), "r", journal=JOURNAL)).divergence is None


async def test_time_that_was_used_stays_used():
    hangs = ScriptedLLM(lambda _: anyio.sleep_forever())
    first = await run(Role(), "Go.", llm=hangs, journal=JOURNAL, run_id="r", limits=Limits(max_seconds=0.05))
    assert first.stop == (await resume(Role(), "r", journal=JOURNAL, llm=hangs)).stop == "timeout"
    assert (await replay(Role(), "r", journal=JOURNAL)).stop == "timeout"
    last = await resume(
        Role(), "r", journal=JOURNAL, llm=ScriptedLLM(["done"]), limits=Limits(max_seconds=60)
    )
    assert last.ok
    assert last.usage.seconds >= first.usage.seconds


async def test_a_role_that_ran_out_of_its_own_time_does_so_again_at_once_and_calls_nothing():
    def team(seconds):
        return Team([Role(name="Slow", limits=Limits(max_seconds=seconds))])

    await run(
        team(0.02), "Go.", llm=ScriptedLLM(lambda _: anyio.sleep_forever()), journal=JOURNAL, run_id="r"
    )
    assert (await replay(team(0.02), "r", journal=JOURNAL)).divergence is None
    for seconds in (600, None):
        llm = ScriptedLLM()
        assert (
            await resume(team(seconds), cut("r", "timed_out"), journal=JOURNAL, llm=llm)
        ).stop == "timeout"
        assert not llm.requests


async def test_a_nested_run_s_limit_counts_what_it_used_before_the_crash():
    steps = []

    async def delegate(role):
        return (await run(walker(steps), "Go.", limits=Limits(max_tool_calls=2))).answer

    await run(Keeps(doing=delegate), "Go.", llm=counting(), journal=JOURNAL, run_id="r")
    result = await resume(Keeps(doing=delegate), cut("r", "tool_result"), journal=JOURNAL, llm=counting())
    assert (result.stop, result.usage.tool_calls) == ("max_tool_calls", 2)


async def test_a_finished_run_returns_its_typed_result_and_is_left_as_it_is():
    first = await run(Role(output=Bid), "Go.", llm=ScriptedLLM([{"amount": 3}]), journal=JOURNAL, run_id="r")
    before, again = stored("r"), await resume(Role(output=Bid), "r", journal=JOURNAL)
    assert again.output == Bid(amount=3)
    assert (again.messages, again.trace, again.usage) == (first.messages, first.trace, first.usage)
    assert (stored("r"), status("r")) == (before, "finished")


async def test_the_clock_chance_and_effects_give_again_what_they_gave():
    seen, sent = [], []

    def send(text):
        sent.append(text)
        if text == "bad":
            raise KeyError(text)
        return Point(len(sent), 0)

    async def act(role):
        context = role.rc.run
        seen.append(
            [context.now(), context.random.random(), await context.effect(send, "good"), context.now()]
        )
        try:
            await context.effect(send, "bad")
        except KeyError as error:
            seen[-1].append(str(error))
        return await role.llm.aask(f"{seen[-1]} for {context.deps}")

    await run(Keeps(doing=act), "Go.", llm=ScriptedLLM(["ok"]), journal=JOURNAL, run_id="r", deps="me")
    assert (
        await resume(Keeps(doing=act), cut("r", "model_result"), journal=JOURNAL, deps="me")
    ).answer == "ok"
    assert seen[0] == seen[1]
    assert (seen[1][0].tzinfo, type(seen[1][2]), sent) == (dt.UTC, Point, ["good", "bad"])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["react", "market", "council", "plan", "planning_team", "sop", "own_tasks"])
async def test_a_resume_after_the_model_failed_for_good_makes_that_call_again(name):
    whole = World(name)
    expected = whole.outcome(await run(whole.target, "Go.", llm=whole.llm))
    broken = World(name)
    down = ScriptedLLM(
        lambda request: ModelError("down") if len(down.requests) > 2 else broken._reply(request)
    )
    with pytest.raises(RunError, match="down"):
        await run(broken.target, "Go.", llm=down, journal=JOURNAL, run_id="r")
    assert status("r") == "error"
    assert (await replay(World(name).target, "r", journal=JOURNAL)).divergence is None
    with pytest.raises(RunError, match="still down"):
        still = ScriptedLLM(lambda _: ModelError("still down"))
        await resume(World(name).target, "r", journal=JOURNAL, llm=still, on_question=lambda _: True)
    world = World(name)
    result = await resume(world.target, "r", journal=JOURNAL, llm=world.llm, on_question=lambda _: True)
    assert world.outcome(result) == expected
    assert (await replay(World(name).target, "r", journal=JOURNAL)).ok


async def test_a_resume_after_replies_of_the_wrong_type_asks_once_more():
    with pytest.raises(RunError):
        await run(Role(output=Bid), "Go.", llm=ScriptedLLM(lambda _: "no"), journal=JOURNAL, run_id="r")
    result = await resume(Role(output=Bid), "r", journal=JOURNAL, llm=ScriptedLLM([{"amount": 1}]))
    assert result.output == Bid(amount=1)


async def test_mended_code_goes_on_without_repeating_a_failed_tool_that_it_had_handled():
    tries = []

    @tool
    async def flaky() -> str:
        tries.append(1)
        raise OSError("busy")

    def build(divisor):
        async def act(role):
            with pytest.raises(OSError, match="busy"):
                await flaky.run()
            return str(1 // divisor)

        return Keeps(doing=act)

    with pytest.raises(RunError, match="ZeroDivisionError"):
        await run(build(0), "Go.", journal=JOURNAL, run_id="r")
    assert ((await resume(build(1), "r", journal=JOURNAL)).answer, tries) == ("1", [1])


def asks(*prompts):
    async def act(role):
        return " ".join([await role.llm.aask(prompt) for prompt in prompts])

    return Keeps(doing=act)


async def test_changed_code_is_refused_with_nothing_changed():
    await run(asks("one", "two"), "Go.", llm=ScriptedLLM(["1", "2"]), journal=JOURNAL, run_id="r")
    crashed = cut("r", "model_result")
    before = stored(crashed)
    with pytest.raises(Diverged, match=r'"uno" in place of "one".*Nothing was changed'):
        await resume(asks("uno", "two"), crashed, journal=JOURNAL)
    assert (stored(crashed), status(crashed)) == (before, "crashed")


async def test_an_interrupted_tool_with_other_arguments_is_refused_with_nothing_changed():
    def build(n):
        return SOP("s", [Step(id="go", tool=walker([]).tools[0], args={"n": n})])

    await run(build(1), "Go.", journal=JOURNAL, run_id="r")
    crashed = cut("r", "tool_call")
    before = stored(crashed)
    with pytest.raises(Diverged, match='"n":2'):
        await resume(build(2), crashed, journal=JOURNAL, on_question=lambda _: Approve())
    assert stored(crashed) == before


async def test_a_model_call_that_never_ended_may_be_reworded_for_good():
    await run(asks("one", "two"), "Go.", llm=ScriptedLLM(["1", "2"]), journal=JOURNAL, run_id="r")
    crashed = cut("r", "model_call")
    assert (await resume(asks("uno"), crashed, journal=JOURNAL, llm=ScriptedLLM(["I"]))).answer == "I"
    assert (await resume(asks("uno"), cut(crashed, "model_result"), journal=JOURNAL)).answer == "I"


async def test_a_recorded_message_stands_though_the_code_now_words_it_otherwise():
    def build(word):
        async def say(role):
            role.publish_message(Message(word))
            await anyio.wait_all_tasks_blocked()

        async def echo(role):
            return f"heard {role.rc.news[0].content}"

        return Team([Keeps(name="A", doing=say), Keeps(name="B", watch="A", doing=echo)])

    await run(build("old"), "Go.", journal=JOURNAL, run_id="r")
    seq = next(event.seq for event in stored("r") if event.kind == "message" and event.role == "A")
    assert (await resume(build("new"), cut("r", seq), journal=JOURNAL)).answer == "heard old"


@pytest.mark.parametrize(
    ("target", "run_id", "problem"),
    [
        (Role(name="B"), "r", "has A, and this target has B"),
        (Team([Role(name="A")]), "r", "not a team"),
        (Role(), "x", "no run"),
    ],
)
async def test_the_wrong_target_or_id_is_named(target, run_id, problem):
    await run(Role(name="A"), "Go.", llm=ScriptedLLM(["ok"]), journal=JOURNAL, run_id="r")
    with pytest.raises(JournalError, match=problem):
        await resume(target, run_id, journal=JOURNAL)
    assert status("r") == "finished"


@pytest.mark.parametrize(("go_on", "options"), [(resume, {}), (replay, {}), (fork, {"at": 1})])
async def test_an_unknown_id_has_an_error_of_its_own(go_on, options):
    await run(Role(), "Go.", llm=ScriptedLLM(["ok"]), journal=JOURNAL)
    with pytest.raises(NoSuchRun, match="no run"):
        await go_on(Role(), "x", journal=JOURNAL, **options)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda: run(Role(), "Go.", journal=JOURNAL, run_id=42),
        lambda: resume(Role(), 42, journal=JOURNAL),
        lambda: replay(Role(), 42, journal=JOURNAL),
        lambda: fork(Role(), 42, journal=JOURNAL, at=0),
        lambda: fork(Role(), "r", journal=JOURNAL, at=0, new_run_id=42),
    ],
)
async def test_an_id_that_is_no_text_is_refused(mistake):
    with pytest.raises(ConfigError, match=r"id is a text .* not 42"):
        await mistake()


@pytest.mark.parametrize("answers", [True, Approve(), [True]])
async def test_an_answer_without_its_question_s_id_is_refused(answers):
    sop = SOP(steps=[Step(id="ok", approve="Send?")])
    await run(sop, "Go.", journal=JOURNAL, run_id="r")
    with pytest.raises(ConfigError, match="answers= takes questions' ids"):
        await resume(sop, "r", journal=JOURNAL, answers=answers)
    assert status("r") == "paused"


async def test_of_two_resumers_one_wins_and_the_other_is_told():
    await run(Role(), "Go.", llm=ScriptedLLM(["ok"]), journal=JOURNAL, run_id="r")
    crashed = cut("r", "model_call")

    async def contest(request):
        with pytest.raises(RunTaken):
            await resume(Role(), crashed, journal=JOURNAL)
        return "won"

    assert (await resume(Role(), crashed, journal=JOURNAL, llm=ScriptedLLM(contest))).answer == "won"


async def test_a_run_id_in_use_leaves_the_journal_and_the_target_as_they_were():
    await run(Role(), "Go.", llm=ScriptedLLM(["ok"]), journal=JOURNAL, run_id="r")
    team, before = Team([Role()]), stored("r")
    team.run_project("Again.")
    with pytest.raises(JournalError, match="already has a run"):
        await team.run(journal=JOURNAL, run_id="r")
    assert (team.env.history, team.roles["Role"].get_memories(), stored("r")) == ([], [], before)
    assert (await team.run(llm=ScriptedLLM(["fine"]), journal=JOURNAL)).answer == "fine"


FULL_DISK = """
import os, resource, signal, sys, anyio
from rolecall import JournalError, Limits, Role, resume, run
from rolecall.testing import ScriptedLLM, call

signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
done, asked = [], []

def step(n: int) -> str:
    done.append(n)
    return os.urandom(2000).hex()

def reply(request):
    n = len(request.messages) // 2
    return call("step", n=n) if n < 30 else "done"

def interrupted(question):
    asked.append(question.args["n"])
    return True

async def main():
    options = {"llm": ScriptedLLM(reply), "journal": "runs.db"}
    resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, resource.RLIM_INFINITY))
    try:
        await run(Role(tools=[step]), "Go.", run_id="r", limits=Limits(max_steps=None), **options)
    except JournalError as error:
        print("stopped:", error)
    assert 0 < len(done) < 29
    resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    assert (await resume(Role(tools=[step]), "r", on_question=interrupted, **options)).answer == "done"
    assert sorted(done) == sorted([*range(done[0], 30), *asked])

anyio.run(main)
"""


@pytest.mark.slow
@pytest.mark.posix("resource limits")
def test_a_full_disk_stops_the_run_which_resumes_when_there_is_room():
    child = subprocess.run([sys.executable, "-c", FULL_DISK], capture_output=True, text=True)
    assert child.returncode == 0, child.stderr
    assert "stopped:" in child.stdout and "runs.db" in child.stdout


async def test_roles_that_only_echo_stop_where_they_would_have():
    def pair():
        return Team([Role(name="A", watch=["UserRequirement", "B"]), Role(name="B", watch="A")])

    llm = ScriptedLLM(lambda _: "Thanks!")
    whole = await run(pair(), "Go.", llm=llm, journal=JOURNAL, run_id="r")
    crashed = cut("r", len(whole.events) * 2 // 3)
    result = await resume(pair(), crashed, journal=JOURNAL, llm=llm)
    assert (result.stop, result.messages) == ("repetition", whole.messages)
    assert (await replay(pair(), crashed, journal=JOURNAL)).divergence is None
