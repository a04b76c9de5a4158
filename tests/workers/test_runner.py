"""What only a Runner does. The models are scripted."""

import contextvars
import json
import shutil
import subprocess
import sys
from pathlib import Path

import anyio
import pytest

from rolecall import Approve, ConfigError, Message, QueueFull, Role, Runner, run, tool
from rolecall.cli import main
from rolecall.journal.connect import open_store
from rolecall.testing import ScriptedLLM, call
from tests.workers import shop
from tests.workers.conftest import eventually
from tests.workers.shop import calling, traced

pytestmark = pytest.mark.anyio


def runner(targets, **options):
    return Runner(targets, journal="runs.db", **options)


def status(run_id):
    with open_store("runs.db") as store:
        return store.info(run_id).status


async def test_text_streams_in_its_place_and_a_late_follower_gets_the_reply_from_its_start():
    go_on = anyio.Event()

    class Halting(ScriptedLLM):
        async def complete(self, request, on_text=None):
            on_text("One ")
            await go_on.wait()
            on_text("two.")
            return await super().complete(request)

    async with runner({"poet": Role()}, llm=Halting(["One two."])) as runs:
        run_id = await runs.submit("poet", "Count")
        async for event in (early := runs.events(run_id)):
            if event.kind == "text":
                break
        late = []
        async for event in runs.events(run_id):
            late.append(event)
            if event.kind == "text":
                go_on.set()
        rest = [event.text async for event in early if event.kind == "text"]
    assert ["".join(event.text for event in late if event.kind == "text"), rest] == ["One two.", ["two."]]
    kinds = [event.kind for event in late]
    assert kinds[kinds.index("model_call") :][:4] == ["model_call", "text", "text", "model_result"]


async def test_an_event_is_strict_json_whatever_it_holds():
    @tool
    def odd() -> dict:
        return {
            "nan": float("nan"),
            "bytes": b"\xff\x00",
            "half": "\ud800",
            (1, 2): {3},
            "said": Message("hi"),
        }

    result = await run(Role(tools=[odd]), "你好", llm=ScriptedLLM([call("odd"), "Done."]))
    events = [json.loads(event.to_json(), parse_constant=pytest.fail) for event in result.events]
    assert events[0]["data"]["task"]["content"] == "你好"
    value = next(event["data"]["value"] for event in events if event["kind"] == "tool_result")
    assert (value["nan"], value["half"], value["[1,2]"], value["said"]["content"]) == (
        "nan",
        "\ud800",
        [3],
        "hi",
    )


async def test_runs_at_once_and_the_queue_are_bounded():
    async with runner({"porter": shop.bystander}, concurrency=2, max_queue=1) as runs:
        ids = [await runs.submit("porter", "Go", run_id=str(n)) for n in range(3)]
        with pytest.raises(QueueFull, match="2 runs are at work and 1 wait"):
            await runs.submit("porter", "Go", run_id="refused")
        assert await runs.submit("porter", "Go", run_id="2") == "2"
        await eventually(lambda: len(traced("hold")) == 2)
        assert list(map(status, ids)) == ["running", "running", "queued"]
        Path("go").touch()
        assert all([(await runs.result(run_id)).ok for run_id in ids])
        assert (await runs.result(await runs.submit("porter", "Go elsewhere", run_id="refused"))).ok


async def test_on_leaving_a_call_finishes_and_the_next_runner_goes_on_with_all_runs():
    async with anyio.create_task_group() as group, runner({"porter": shop.porter}, concurrency=1) as runs:
        ids = [await runs.submit("porter", "Go") for _ in range(2)]
        await eventually(lambda: traced("hold"))
        group.start_soon(anyio.Path("one").touch)
    assert len(traced("let go")) == 1 and list(map(status, ids)) == ["queued", "queued"]
    Path("two").touch()
    async with runner({"porter": shop.porter}) as runs:
        assert [(await runs.result(run_id)).answer for run_id in ids] == ["one two"] * 2
    assert len(traced("hold")) == 4


async def test_a_call_that_outlasts_the_grace_period_is_asked_about():
    async with runner({"porter": shop.porter}, grace=0) as runs:
        run_id = await runs.submit("porter", "Go")
        await eventually(lambda: traced("hold"))
    async with runner({"porter": shop.porter}) as runs:
        assert (await runs.result(run_id, paused=True)).pending[0].kind == "interrupted"


KILLED = """
import anyio, shop
from rolecall import Runner

async def main():
    async with Runner({"job": shop.killer}, journal="runs.db") as runs:
        await runs.result(await runs.submit("job", "Go", run_id="one"))

anyio.run(main)
"""


@pytest.mark.slow
async def test_a_runner_takes_up_what_a_killed_one_left_but_not_for_ever():
    shutil.copy(shop.__file__, ".")
    ends = [subprocess.run([sys.executable, "-c", KILLED], capture_output=True, text=True) for _ in range(5)]
    assert [end.returncode for end in ends] == [-9, -9, -9, -9, 1]
    assert "died or froze 4 times" in ends[-1].stderr


async def test_a_run_that_another_runner_is_at_work_on_is_left_to_it():
    async with runner({"porter": shop.porter}) as first, runner({"porter": shop.porter}) as second:
        run_id = await first.submit("porter", "Go")
        await eventually(lambda: traced("hold"))
        await second.signal(run_id, "wakes-the-second")
        Path("one").touch(), Path("two").touch()
        result = await second.result(run_id)
    assert result.ok and "run_resumed" not in [event.kind for event in result.events]


async def test_an_answer_from_the_command_line_is_taken_up(capsys):
    async with runner({"clerk": shop.clerk}) as runs:
        run_id = await runs.submit("clerk", "Pay")
        (question,) = (await runs.result(run_id, paused=True)).pending
        assert main(["resume", run_id, "--approve", question.id, "--journal", "runs.db"]) == 0
        assert (await runs.result(run_id)).answer == "paid 3"
    assert "is queued" in capsys.readouterr().err


def paying_local():
    return Role(tools=[shop.pay, shop.region], llm=calling(call("pay", amount=1), call("region")))


async def paused(runs, **options):
    run_id = await runs.submit("local", "Go", **options)
    return run_id, (await runs.result(run_id, paused=True)).pending[0].id


async def test_a_run_keeps_its_own_deps_through_a_pause():
    async with runner({"local": paying_local}, deps={"region": "all"}) as runs:
        waiting = [await paused(runs, deps=deps) for deps in ({"region": "north"}, None)]
        for run_id, question in waiting:
            await runs.answer(run_id, question, Approve())
        assert [(await runs.result(run_id)).answer for run_id, _ in waiting] == ["paid 1 north", "paid 1 all"]


async def test_after_a_restart_a_caller_s_run_waits_for_their_deps_and_gets_no_others():
    async with runner({"local": paying_local}) as runs:
        own, other = await paused(runs, caller="ann", deps={"region": "north"}), await paused(runs)
    async with runner({"local": paying_local}, deps={"region": "all"}) as runs:
        await runs.answer(*own, Approve()), await runs.answer(*other, Approve())
        await runs.result(other[0])
        assert status(own[0]) == "paused"
        runs.set_deps("ann", {"region": "east"})
        assert (await runs.result(own[0])).answer == "paid 1 east"


async def test_a_run_inherits_nothing_from_the_request_that_submitted_it():
    request = contextvars.ContextVar("request", default="none")
    async with runner({"a": Role()}, llm=ScriptedLLM(lambda _: request.get())) as runs:
        request.set("ann's")
        assert (await runs.result(await runs.submit("a", "Go"))).answer == "none"


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"name": "eccho"}, 'no target "eccho". Did you mean "echo"'),
        ({"task": 5}, "A task is a text"),
        ({"history": ["Hello."]}, "history= takes Messages"),
        ({"limits": 5}, "limits= takes"),
        ({"caller": ""}, "A caller's id"),
        ({"interrupt": True}, "needs session="),
    ],
)
async def test_a_wrong_submission_is_explained_and_stores_nothing(options, complaint):
    async with runner({"echo": shop.echo}) as runs:
        with pytest.raises(ConfigError, match=complaint):
            await runs.submit(**{"name": "echo", "task": "Go"} | options)
    with open_store("runs.db") as store:
        assert store.runs() == []
