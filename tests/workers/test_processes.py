"""The commands as real processes, on real Postgres and Temporal."""

import json
import re
import signal
import time
import urllib.request
from collections import Counter
from pathlib import Path

import anyio
import pytest

from rolecall import Approve, Reply, RunError
from rolecall.journal.connect import open_store
from rolecall.workers import Client
from tests.workers.conftest import PATIENCE, until
from tests.workers.shop import traced

pytestmark = pytest.mark.slow

FLOW = """
name: flow
steps:
  - {id: sign, approve: "Send ${input}?"}
result: sent ${input}
"""


@pytest.fixture
def store(site):
    with open_store(site["journal"]) as opened:
        yield opened


def with_client(site, work, **options):
    async def go():
        async with Client(**site, **options) as client:
            with anyio.fail_after(2 * PATIENCE):
                return await work(client)

    return anyio.run(go)


def test_a_run_is_submitted_followed_and_answered_from_the_command_line(processes, store):
    Path("flow.yaml").write_text(FLOW)
    worker = processes.worker("shop:clerk", "where=shop.py:local", "flow.yaml", "--deps", "shop:connections")
    assert "clerk, where, flow" in worker.output()
    done = processes.run("submit", "where", "Where?", "--wait")
    assert (done.returncode, done.stdout) == (0, "华东\n"), done.stderr

    paused = processes.run("submit", "clerk", "Pay", "--wait", "--run-id", "bill", "--max-tool-calls", "5")
    assert (paused.returncode, paused.stdout) == (1, "")
    done = processes.run(
        *re.search(r"rolecall (resume bill --approve \w+)", paused.stderr)[1].split(), "--json"
    )
    assert (done.returncode, json.loads(done.stdout)["answer"]) == (0, "paid 3"), done.stderr
    assert [entry["pid"] for entry in traced("pay")] == [worker.pid]

    run_id = processes.run("submit", "flow", "it").stdout.strip()
    until(lambda: store.info(run_id).status == "paused")
    assert processes.run("submit", "--cancel", run_id[:6]).returncode == 0
    assert store.info(run_id).status == "cancelled"

    worker.terminate()
    assert worker.wait(PATIENCE) == 0 and traced("closed")


def test_an_answer_in_the_viewer_wakes_the_run(processes, store):
    processes.worker("shop:clerk")
    run_id = processes.run("submit", "clerk", "Pay").stdout.strip()
    viewer = processes.start("view")
    base, token = until(lambda: re.search(r"(http://\S+)/\?token=(\S+)\n", viewer.output())).groups()
    until(lambda: store.info(run_id).status == "paused")
    question = store.read(run_id)[-1].pending[0]["id"]
    request = urllib.request.Request(
        f"{base}/api/answer?id={run_id}&question={question}", b'{"answer": "approve"}', {"x-token": token}
    )
    urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request).close()
    until(lambda: store.info(run_id).status == "finished")
    assert len(traced("pay")) == 1


def test_sigterm_lets_the_call_finish_and_the_next_worker_goes_on_unasked(site, processes, store):
    first = processes.worker("shop:porter")
    run_id = with_client(site, lambda client: client.submit("porter", "Go"), takeover=10)
    until(lambda: traced("hold"))
    first.terminate()
    until(lambda: "Handing over" in first.output())
    Path("one").touch(), Path("two").touch()
    assert first.wait(PATIENCE) == 0
    assert store.info(run_id).status == "queued"
    second = processes.worker("shop:porter")
    done = with_client(site, lambda client: client.result(run_id, paused=True))
    assert done.answer == "one two" and done.usage.model_calls == 3
    assert [entry["pid"] for entry in traced("hold")] == [first.pid, second.pid]


def test_a_run_that_kills_every_worker_is_stopped_and_those_beside_it_are_not(site, processes, store):
    targets = ("shop:killer", "shop:bystander")
    worker = processes.worker(*targets)
    bystander = with_client(site, lambda client: client.submit("bystander", "Wait"))
    until(lambda: traced("hold"))
    killer = with_client(site, lambda client: client.submit("killer", "Go"))
    for _ in range(6):
        holds = len(traced("hold"))
        worker.wait(PATIENCE)
        worker = processes.worker(*targets)

        def is_over(worker=worker, holds=holds):
            if len(traced("die")) >= 2 and any(e["pid"] == worker.pid for e in traced("hold")[holds:]):
                Path("go").touch()
            return worker.poll() is not None or store.info(killer).status == "error"

        until(is_over)
        if worker.poll() is None:
            break
    Path("go").touch()
    with pytest.raises(RunError, match="died or froze 4 times"):
        with_client(site, lambda client: client.result(killer))
    assert len(traced("die")) == 4
    assert with_client(site, lambda client: client.result(bystander)).answer == "go"


def test_300_team_runs_survive_a_kill_a_freeze_and_a_restart_of_postgres(site, processes, store, postgres):
    workers = [processes.start("worker", "shop:orders", "--concurrency", "8") for _ in range(3)]
    until(lambda: all("Serving" in worker.output() for worker in workers))
    killed, frozen, _ = workers
    ids = [f"order-{number}" for number in range(300)]

    def statuses():
        return {info.run_id: info.status for info in store.runs()}

    def trap(worker, number):
        """The worker takes the signal inside `charge`. Returns when, and the runs that it then had."""
        Path("trap").write_text(str(int(number)))
        Path("trap").rename(f"trap-{worker.pid}")
        caught = until(lambda: [entry for entry in traced("trapped") if entry["pid"] == worker.pid])[0]
        now = statuses()
        mine = {entry["run"] for entry in traced() if entry["pid"] == worker.pid and "run" in entry}
        return caught, {run_id for run_id in mine if now[run_id] in ("running", "crashed")}

    def takeover_of(caught, runs):
        """Seconds until the last of the runs had been resumed elsewhere."""
        until(lambda: all(statuses()[run_id] in ("paused", "finished") for run_id in runs))
        resumes = [[e.time for e in store.read(run_id) if e.kind == "run_resumed"] for run_id in runs]
        after = [[time for time in times if time > caught["time"]] for times in resumes]
        return max(times[0] for times in after if times) - caught["time"]

    def cause_trouble():
        until(lambda: len(traced("charge")) >= 20)
        kill = trap(killed, signal.SIGKILL)
        freeze = trap(frozen, signal.SIGSTOP)
        seconds = takeover_of(*kill), takeover_of(*freeze)
        until(lambda: "running" not in {statuses()[r] for r in freeze[1]})
        before = {run_id: store.read(run_id) for run_id in freeze[1]}
        thawed, charges = time.time(), len(traced("charge"))
        frozen.send_signal(signal.SIGCONT)
        until(lambda: any(e["pid"] == frozen.pid and e["built"] > thawed for e in traced("charge")))
        assert charges < 280, "the restart would come too late to disturb anything"
        postgres.restart()
        return kill[0]["run"], freeze[0]["run"], seconds, thawed, before

    async def submit_all(client):
        async with anyio.create_task_group() as group:
            for first in range(4):
                group.start_soon(submit_some, client, range(first, 300, 4))

    async def submit_some(client, numbers):
        for number in numbers:
            await client.submit("orders", f"Order {number}", run_id=ids[number])

    async def chaos(client):
        async with anyio.create_task_group() as group:
            group.start_soon(submit_all, client)
            trouble = await anyio.to_thread.run_sync(cause_trouble)
        return trouble, [await client.result(run_id, paused=True) for run_id in ids]

    (*trapped, seconds, thawed, before), results = with_client(site, chaos)
    paused = {result.run_id: result.pending for result in results if result.stop == "paused"}
    print(
        f"Takeover: {seconds[0]:.1f} s after SIGKILL, {seconds[1]:.1f} s after SIGSTOP. Paused: {len(paused)}."
    )

    assert {run_id: store.read(run_id) for run_id in before} == before, "the thawed worker wrote"
    stale = [e for e in traced() if e["pid"] == frozen.pid and e.get("built", thawed) < thawed < e["time"]]
    assert not stale, "the thawed worker started a tool"
    charges = Counter(entry["run"] for entry in traced("charge"))
    assert max(charges.values()) == 1
    assert set(trapped) <= paused.keys()
    assert {(q.kind, q.tool) for pending in paused.values() for q in pending} == {("interrupted", "charge")}

    async def settle(client):
        """As a person would: look whether the charge went through, and say so."""
        for run_id in paused:
            while pending := (await client.result(run_id, paused=True)).pending:
                went_through = any(entry["run"] == run_id for entry in traced("charge"))
                answer = Reply(f"charged {pending[0].args['amount']}") if went_through else Approve()
                await client.answer(run_id, pending[0].id, answer)
        return [await client.result(run_id) for run_id in ids]

    assert [result.answer for result in with_client(site, settle)] == [f"charged {7 * n}" for n in range(300)]
    assert Counter(entry["run"] for entry in traced("charge")) == dict.fromkeys(ids, 1)
    assert set(statuses().values()) == {"finished"}
