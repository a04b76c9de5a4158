import pytest

from rolecall import (
    ConfigError,
    Diverged,
    JournalError,
    Message,
    ModelError,
    Role,
    RunError,
    Team,
    fork,
    replay,
    run,
    tool,
)
from rolecall.testing import ScriptedLLM, call
from tests.runtime.replay.cutting import JOURNAL, cut, status, stored
from tests.runtime.replay.test_stored_state import Keeps
from tests.runtime.replay.worlds import Bid, results

pytestmark = pytest.mark.anyio
SCRIPT = ["ask one", "add 1", "say hello", "ask two"]


def scripted_team(script, added, watch="A"):
    @tool
    async def add(n: int) -> int:
        added.append(n)
        return n

    async def act(role):
        for verb, word in map(str.split, script):
            if verb == "say":
                role.publish_message(Message(word))
            else:
                await (role.llm.aask(word) if verb == "ask" else add.run(n=int(word)))

    async def echo(role):
        return f"heard {role.rc.news[0].content}"

    return Team([Keeps(name="A", doing=act), Keeps(name="B", watch=watch, doing=echo)])


async def record():
    await run(scripted_team(SCRIPT, []), "Go.", llm=ScriptedLLM(["1", "2"]), journal=JOURNAL, run_id="r")
    return stored("r")


def seq_of(kind, role=None):
    return next(event.seq for event in stored("r") if event.kind == kind and role in (None, event.role))


@pytest.mark.parametrize(
    ("script", "kind", "words"),
    [
        (["ask uno", *SCRIPT[1:]], "model_call", '"uno" in place of "one"'),
        (
            ["ask one", "add 2", *SCRIPT[2:]],
            "tool_call",
            'calls add({"n":1}), but the code now calls add({"n":2})',
        ),
        (["ask one", "ask more", *SCRIPT[1:]], "tool_call", 'now asks the model "more"'),
        (["ask one"], "tool_call", "goes past without it"),
        ([*SCRIPT, "add 3"], None, 'now calls add({"n":3})'),
        ([*SCRIPT, "say bye"], None, 'now says "bye"'),
        (
            ["ask one", "add 1", "say hi", "ask two"],
            "message",
            'says "hello" (FinalAnswer), but the code now says "hi"',
        ),
        (["ask one", "add x"], "tool_call", "now fails: A failed: ValueError"),
    ],
)
async def test_a_replay_shows_where_changed_code_first_differs_and_calls_nothing(script, kind, words):
    before, added, llm = await record(), [], ScriptedLLM()
    result = await replay(scripted_team(script, added), "r", journal=JOURNAL, llm=llm)
    assert not result.ok
    assert words in str(result.divergence)
    assert kind is None or result.divergence.seq == seq_of(kind, "A")
    assert (added, llm.requests, stored("r"), status("r")) == ([], [], before, "finished")


async def test_a_replay_notices_a_role_that_no_longer_wakes():
    await record()
    result = await replay(scripted_team(SCRIPT, [], watch=[]), "r", journal=JOURNAL)
    assert "B starts a turn" in str(result.divergence)


async def test_a_replay_of_a_crashed_run_checks_it_as_far_as_it_went():
    await record()
    crashed = cut("r", "tool_result")
    assert (
        await replay(scripted_team([*SCRIPT[:2], "ask new"], []), crashed, journal=JOURNAL)
    ).divergence is None
    assert (await replay(scripted_team(["ask one", "add 2"], []), crashed, journal=JOURNAL)).divergence


async def test_a_replay_sees_a_field_s_new_default():
    def build(default):
        class Asker(Role):
            prompt: str = default

            async def _act(self):
                return await self.llm.aask(self.prompt)

        return Asker()

    await run(build("old"), "Go.", llm=ScriptedLLM(["ok"]), journal=JOURNAL, run_id="r")
    assert '"new" in place of "old"' in str((await replay(build("new"), "r", journal=JOURNAL)).divergence)


def clerk():
    def price() -> int:
        return 10

    return Role(tools=[price])


def quoting(word="costs"):
    return ScriptedLLM(
        lambda r: f"{r.messages[-3]['content']} {word} {results(r)[0]}" if results(r) else call("price")
    )


async def quote():
    await run(clerk(), "Tea", llm=quoting(), journal=JOURNAL, run_id="r")


async def test_a_fork_goes_on_with_another_model_under_its_own_id():
    await quote()
    llm = quoting("is")
    result = await fork(clerk(), "r", journal=JOURNAL, at=seq_of("tool_result"), llm=llm, new_run_id="f")
    assert (result.answer, result.run_id, len(llm.requests), status("f")) == ("Tea is 10", "f", 1, "finished")


@pytest.mark.parametrize("kind", ["tool_call", "tool_result"])
@pytest.mark.parametrize(("value", "text"), [("nothing", "nothing"), ({"a": 1}, '{"a":1}'), (None, "null")])
async def test_a_fork_takes_another_tool_result(kind, value, text):
    await quote()
    result = await fork(clerk(), "r", journal=JOURNAL, at=seq_of(kind), result=value, llm=quoting())
    assert result.answer == f"Tea costs {text}"
    assert (await replay(clerk(), result.run_id, journal=JOURNAL)).ok


@pytest.mark.parametrize("kind", ["run_started", "message"])
async def test_a_fork_takes_another_task(kind):
    await quote()
    result = await fork(clerk(), "r", journal=JOURNAL, at=seq_of(kind), message="Rice", llm=quoting())
    assert [message.content for message in result.messages] == ["Rice", "Rice costs 10"]
    assert (await replay(clerk(), result.run_id, journal=JOURNAL)).ok


async def test_a_fork_rewords_a_message_that_was_published_in_mid_turn():
    await record()
    added, at = [], seq_of("message", "A")
    result = await fork(
        scripted_team(SCRIPT, added), "r", journal=JOURNAL, at=at, message="hi", llm=ScriptedLLM(["2"])
    )
    assert (result.answer, added) == ("heard hi", [])
    assert (await replay(scripted_team(SCRIPT, added), result.run_id, journal=JOURNAL)).ok


@pytest.mark.parametrize(
    ("output", "old", "new", "typed"),
    [(Bid, '{"amount":1}', '{"amount":2}', Bid(amount=2)), (list[int], "[1]", "[2]", [2])],
)
async def test_a_reworded_typed_message_keeps_its_type(output, old, new, typed):
    await run(Role(output=output), "Go.", llm=ScriptedLLM([old]), journal=JOURNAL, run_id="r")
    at = seq_of("message", "Role")
    assert (await fork(Role(output=output), "r", journal=JOURNAL, at=at, message=new)).output == typed
    with pytest.raises(ConfigError, match="must be JSON"):
        await fork(Role(output=output), "r", journal=JOURNAL, at=at, message="two")


async def test_a_fork_at_the_end_of_a_failed_run_makes_the_failed_call_with_the_new_model():
    with pytest.raises(RunError):
        await run(Role(), "Go.", llm=ScriptedLLM([ModelError("down")]), journal=JOURNAL, run_id="r")
    assert (
        await fork(Role(), "r", journal=JOURNAL, at=seq_of("run_finished"), llm=ScriptedLLM(["up"]))
    ).answer == "up"


async def test_the_fork_that_a_divergence_suggests_works():
    await record()
    changed = ["ask one", "add 2"]
    seq, added = (await replay(scripted_team(changed, []), "r", journal=JOURNAL)).divergence.seq, []
    assert (await fork(scripted_team(changed, added), "r", journal=JOURNAL, at=seq - 1)).ok
    assert added == [2]


@pytest.mark.parametrize(
    ("build", "options", "error"),
    [
        *((clerk, {"at": at}, ConfigError) for at in (-1, 999, "3")),
        (clerk, {"at": 3, "message": "x"}, ConfigError),
        (clerk, {"at": 3, "result": "x"}, ConfigError),
        (lambda: Team([clerk()]), {"at": 3}, JournalError),
        (lambda: Role(goal="Another prompt"), {"at": 7}, Diverged),
    ],
)
async def test_a_fork_that_cannot_start_leaves_no_run_behind(build, options, error):
    await quote()
    with pytest.raises(error):
        await fork(build(), "r", journal=JOURNAL, new_run_id="f", **options)
    assert status("f") is None


async def test_a_fork_does_not_take_an_id_in_use():
    await quote()
    before = stored("r")
    with pytest.raises(JournalError, match="already has"):
        await fork(clerk(), "r", journal=JOURNAL, at=2, new_run_id="r")
    assert stored("r") == before
