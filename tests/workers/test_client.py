"""A Client and Workers in this process, on real Postgres and Temporal."""

import os
import ssl
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import anyio
import pytest
from anyio.streams.tls import TLSListener
from pydantic import BaseModel

from rolecall import (
    AnswerTaken,
    Approve,
    ConfigError,
    JournalError,
    Limits,
    Message,
    Reply,
    Role,
    RolecallError,
    RunContext,
    RunError,
    RunTaken,
    Team,
    run,
    tool,
)
from rolecall.journal.connect import open_store
from rolecall.testing import ScriptedLLM, call
from rolecall.workers import Client, Worker
from rolecall.workers.temporal import TemporalConnection
from tests.workers import shop
from tests.workers.conftest import PATIENCE, eventually
from tests.workers.shop import calling, traced

pytestmark = [pytest.mark.anyio, pytest.mark.slow]
on_both = pytest.mark.parametrize("anyio_backend", ["asyncio", "trio"])


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
async def client(site):
    async with Client(**site, takeover=10) as opened:  # a busy machine must not look like a dead worker
        yield opened


async def result(client, run_id, **options):
    with anyio.fail_after(PATIENCE):
        return await client.result(run_id, **options)


def count(result, kind):
    return sum(event.kind == kind for event in result.events)


class Total(BaseModel):
    amount: int


@on_both
async def test_each_run_gets_a_fresh_target_and_the_workers_deps(site, client):
    async def typed():
        return Role("Till", output=Total, llm=ScriptedLLM([{"amount": 4}]))

    targets = {"echo": shop.echo, "本地": shop.local, "typed": typed}
    async with Worker(targets, deps={"region": "north"}, **site):
        ids = [await client.submit(name, "你好") for name in ("echo", "echo", "本地", "typed")]
        events = [event async for event in client.events(ids[2])]
        first, second, local, till = [await result(client, run_id) for run_id in ids]
    assert first.ok and first.answer == second.answer and first.answer.endswith("你好")
    assert (local.answer, till.output) == ("north", Total(amount=4))
    assert events == local.events and events[-1].stop == "finished"
    assert [event async for event in client.events(ids[2], 3)] == events[3:]


async def test_one_id_submitted_at_once_and_again_later_is_one_run(site, client):
    Path("one").touch(), Path("two").touch()
    async with Worker({"porter": shop.porter}, **site), Client(**site) as other:
        async with anyio.create_task_group() as group:
            for each in [client, other] * 4:
                group.start_soon(lambda each=each: each.submit("porter", "Go", run_id="订单/7"))
        first = await result(client, "订单/7")
        assert await client.submit("porter", "Go", run_id="订单/7") == "订单/7"
        with pytest.raises(ConfigError, match="another target or task"):
            await client.submit("porter", "Go elsewhere", run_id="订单/7")
        await result(client, await client.submit("porter", "Go"))
    assert (await result(client, "订单/7")).events == first.events
    assert first.answer == "one two" and len(traced("hold")) == 4


async def test_pools_get_only_their_own_targets_and_an_unserved_name_is_refused(site, client, monkeypatch):
    async with (
        Worker({"a": shop.local}, deps={"region": "a"}, **site),
        Worker({"b": shop.local}, deps={"region": "b"}, **site),
    ):
        ids = [await client.submit(name, "Where?") for name in "abab"]
        assert [(await result(client, run_id)).answer for run_id in ids] == list("abab")
        monkeypatch.setattr("rolecall.workers.client._WAIT_FOR_WORKER", 0.5)
        with pytest.raises(ConfigError, match=r'No worker serves "shop\.py:clerk"'):
            await client.submit("shop.py:clerk", "Pay", run_id="lost")
        with pytest.raises(JournalError, match="no run"):
            await client.result("lost")
        early = await client.submit("c", "Where?", need_worker=False)
    async with Worker({"c": shop.local}, deps={"region": "c"}, **site):
        assert (await result(client, early)).answer == "c"


@on_both
async def test_a_paused_run_holds_no_worker_and_an_answer_wakes_it(site, client):
    async with Worker({"clerk": shop.clerk}, concurrency=1, **site):
        ids = [await client.submit("clerk", "Pay") for _ in range(3)]
        paused = [await result(client, run_id, paused=True) for run_id in ids]
        assert [each.stop for each in paused] == ["paused"] * 3 and not traced()
        with pytest.raises(ConfigError, match="no question"):
            await client.answer(ids[0], "@0", Approve())
        question = paused[0].pending[0].id
        await client.answer(ids[0], question, Approve({"amount": 5}))
        assert (await result(client, ids[0], paused=True)).answer == "paid 5"
        await client.answer(ids[0], question, Approve({"amount": 5}))
        with pytest.raises(AnswerTaken, match="has been answered"):
            await client.answer(ids[0], question, Approve())
    assert len(traced("pay")) == 1


async def test_an_answer_given_while_the_run_is_still_at_work_is_not_lost(site, client):
    async with Worker({"team": lambda: Team([shop.clerk(), shop.porter()], result="Clerk")}, **site):
        run_id = await client.submit("team", "Go")
        with anyio.fail_after(PATIENCE):
            async for event in client.events(run_id):
                if event.kind == "question":
                    await client.answer(run_id, event.question["id"], Approve())
                    Path("one").touch(), Path("two").touch()
        assert (await result(client, run_id)).answer == "paid 3"


async def test_answers_that_race_with_the_pause_are_not_lost(site, client, monkeypatch):
    monkeypatch.setattr("rolecall.workers.runs._CHECK_EVERY", 1000)  # which would wake a forgotten run
    calls = [call("pay", amount=amount) for amount in range(6)]

    async def approve_all():
        run_id, answered = await client.submit("clerk", "Pay"), set()
        with open_store(site["journal"]) as store:
            while len(answered) < len(calls):
                for event in store.read(run_id):
                    if event.kind == "question" and event.question["id"] not in answered:
                        answered.add(event.question["id"])
                        await client.answer(run_id, event.question["id"], Approve())
                await anyio.sleep(0.002)
        assert (await result(client, run_id)).ok

    async with Worker({"clerk": lambda: Role("Clerk", tools=[shop.pay], llm=calling(*calls))}, **site):
        with anyio.fail_after(PATIENCE):
            await approve_all()
    assert [entry["amount"] for entry in traced("pay")] == list(range(6))


async def test_a_queued_running_or_paused_run_can_be_cancelled_and_resumed(site, client):
    queued = await client.submit("clerk", "Pay", need_worker=False)
    assert await client.cancel(queued)
    async with Worker({"clerk": shop.clerk, "porter": shop.porter}, **site):
        paused, running = await client.submit("clerk", "Pay"), await client.submit("porter", "Go")
        question = (await result(client, paused, paused=True)).pending[0].id
        await eventually(lambda: traced("hold"))
        assert await client.cancel(paused) and await client.cancel(running)
        await eventually(lambda: traced("let go"))
        for run_id in (queued, paused, running):
            assert (await result(client, run_id)).stop == "cancelled"
            assert not await client.cancel(run_id)
        with pytest.raises(ConfigError, match="was cancelled"):
            await client.answer(paused, question, Approve())
        assert len(traced("hold")) == 1 and not traced("pay")

        await client.resume(paused, answers={question: Approve()})
        assert (await result(client, paused)).answer == "paid 3"
        await client.resume(queued)
        assert (await result(client, queued, paused=True)).pending[0].tool == "pay"
        await client.resume(running)
        assert (await result(client, running, paused=True)).pending[0].kind == "interrupted"


async def test_a_run_that_reached_a_limit_goes_on_with_a_higher_one(site, client):
    async with Worker({"porter": shop.porter}, limits=Limits(max_tool_calls=1), **site):
        run_id = await client.submit("porter", "Go")
        await eventually(lambda: traced("hold"))
        with pytest.raises(RunTaken, match="still running"):
            await client.resume(run_id, limits=Limits(max_tool_calls=9))
        Path("one").touch(), Path("two").touch()
        assert (await result(client, run_id)).stop == "max_tool_calls"
        await client.resume(run_id, limits=Limits(max_tool_calls=2))
        assert (await result(client, run_id)).answer == "one two"
        assert len(traced("hold")) == 2
        assert (await result(client, await client.submit("porter", "Go", limits=Limits(max_tool_calls=2)))).ok


@pytest.mark.parametrize("fault", [ValueError("no stock"), SystemExit("no stock")])
async def test_a_failure_in_a_role_is_reported_and_tried_again_only_on_request(site, client, fault):
    tries = []

    class Flaky(Role):
        async def _act(self):
            tries.append(1)
            if len(tries) == 1:
                raise fault
            return await super()._act()

    async with Worker({"flaky": lambda: Flaky("Flaky")}, llm=ScriptedLLM(lambda _: "ok"), **site):
        run_id = await client.submit("flaky", "Go", run_id="one")
        for _ in range(2):
            with pytest.raises(RunError, match="no stock") as caught:
                await result(client, run_id)
            await client.submit("flaky", "Go", run_id="one")
        assert caught.value.result.stop == "error" and len(tries) == 1
        await client.resume(run_id)
        assert (await result(client, run_id)).answer == "ok"


async def test_a_run_that_cannot_start_or_whose_code_has_changed_fails_with_the_reason(site, client):
    async with Worker({"clerk": shop.clerk}, **site):
        with pytest.raises(RunError, match="give it a task"):
            await result(client, await client.submit("clerk"))
        run_id = await client.submit("clerk", "Pay")
        question = (await result(client, run_id, paused=True)).pending[0].id
    async with Worker({"clerk": shop.porter}, **site):
        await client.answer(run_id, question, Approve())
        with pytest.raises(RunError, match="Build the target as it was"):
            await result(client, run_id)
    reworded = Role("Clerk", goal="Settle bills", tools=[shop.pay], llm=shop.clerk().llm)
    async with Worker({"clerk": reworded}, **site):
        await client.resume(run_id)
        with pytest.raises(RunError, match="Nothing was changed"):
            await result(client, run_id)
        await client.resume(run_id, reworded=True)
        assert (await result(client, run_id)).answer == "paid 3"


async def test_a_worker_on_another_journal_is_reported_to_the_submitter(site, client, monkeypatch):
    monkeypatch.setattr("rolecall.workers.runs._CHECK_EVERY", 0.2)
    async with Worker({"echo": shop.echo}, journal="other.db", queue=site["queue"]):
        run_id = await client.submit("echo", "Hi")
        with pytest.raises(RolecallError, match="the same journal"):
            await result(client, run_id)
    async with Worker({"echo": shop.echo}, **site):
        await client.resume(run_id)
        assert (await result(client, run_id)).ok


async def test_a_role_that_blocks_the_event_loop_keeps_its_run(site):
    @tool
    async def crunch() -> str:
        """Blocks."""
        time.sleep(8)
        return "done"

    async with (
        Worker({"slow": Role("Slow", tools=[crunch], llm=calling(call("crunch")))}, **site),
        Client(**site) as client,
    ):
        done = await result(client, await client.submit("slow", "Go"), paused=True)
    assert done.answer == "done" and count(done, "run_resumed") == 0


@on_both
async def test_a_tool_under_way_finishes_its_own_calls_before_a_hand_over(site, client):
    @tool
    async def ship(run: RunContext) -> str:
        """Waits, and then has a recorded effect."""
        await shop.hold("one")
        return await run.effect(lambda: "shipped")

    def shipper():
        return Role("Shipper", tools=[ship, shop.hold], llm=calling(call("ship"), call("hold", name="one")))

    async with anyio.create_task_group() as group, Worker({"shipper": shipper}, **site):
        run_id = await client.submit("shipper", "Go")
        await eventually(lambda: traced("hold"))
        group.start_soon(anyio.Path("one").touch)
    assert len(traced("hold")) == 1
    async with Worker({"shipper": shipper}, **site):
        assert (await result(client, run_id, paused=True)).answer == "shipped one"


async def test_a_call_that_outlasts_the_grace_period_is_asked_about(site, client):
    async with Worker({"porter": shop.porter}, grace=0.2, **site):
        run_id = await client.submit("porter", "Go")
        await eventually(lambda: traced("hold"))
    Path("two").touch()
    async with Worker({"porter": shop.porter}, **site):
        (question,) = (await result(client, run_id, paused=True)).pending
        await client.answer(run_id, question.id, Reply("by hand"))
        assert (await result(client, run_id)).answer == "by hand two"


async def test_large_tasks_answers_and_results_stay_out_of_temporal(site, client):
    task, reply = (os.urandom(1_500_000).hex() for _ in range(2))
    async with Worker({"ask": Role("Person", is_human=True)}, **site):
        run_id = await client.submit("ask", Message(task))
        (question,) = (await result(client, run_id, paused=True)).pending
        await client.answer(run_id, question.id, Reply(reply))
        done = await result(client, run_id)
    assert (done.messages[0].content, done.answer) == (task, reply)
    temporal = await TemporalConnection(None, None).connect()
    sizes = []
    async for found in temporal.list_workflows(f'WorkflowId = "{site["queue"]}/ask/{run_id}"'):
        history = await temporal.get_workflow_handle(found.id, run_id=found.run_id).fetch_history()
        sizes.append(len(text := history.to_json()))
        assert "postgres" not in text
    assert sizes and max(sizes) < 50_000


async def test_an_outage_of_postgres_longer_than_the_journals_patience_is_waited_out(
    site, postgres, monkeypatch, caplog
):
    from rolecall.journal.pool import Pool

    monkeypatch.setitem(Pool.__init__.__kwdefaults__, "patience", 0.5)
    async with Worker({"bystander": shop.bystander}, **site), Client(**site, takeover=10) as client:
        run_id = await client.submit("bystander", "Go")
        await eventually(lambda: traced("hold"))
        await anyio.to_thread.run_sync(postgres.stop)
        Path("go").touch()
        await eventually(lambda: caplog.text.count("waits for the journal") >= 2)
        await anyio.to_thread.run_sync(postgres.start)
        await eventually(lambda: len(traced("hold")) == 2)
        assert (await result(client, run_id)).answer == "go"


async def test_an_unknown_namespace_is_named_and_the_key_is_not(site, monkeypatch):
    monkeypatch.setenv("TEMPORAL_NAMESPACE", "nowhere")
    with pytest.raises(RolecallError, match='namespace "nowhere"'):
        async with Client(**site):
            sys.exit("it connected")
    monkeypatch.setenv("TEMPORAL_NAMESPACE", "default")
    monkeypatch.setenv("TEMPORAL_API_KEY", "k3y-0123456789abcdef")
    with pytest.raises(RolecallError, match="Cannot use Temporal") as caught:  # a key turns TLS on
        async with Client(**site):
            sys.exit("it connected")
    assert "k3y" not in str(caught.value)
    monkeypatch.setenv("TEMPORAL_TLS", "false")
    async with Client(**site) as client:
        run_id = await client.submit("echo", "Hi", need_worker=False)
    with open_store(site["journal"]) as store:
        assert "k3y" not in str(store.info(run_id))


def certificates():
    """An authority, and a server's and a client's certificate from it."""

    def make(name, *more):
        options = f"-x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN={name}"
        files = f"-keyout {name}.key -out {name}.pem"
        subprocess.run(
            ["openssl", "req", *options.split(), *files.split(), *more], check=True, capture_output=True
        )

    make("ca")
    for name in ("server", "client"):
        extensions = ["-addext", "basicConstraints=CA:FALSE", "-addext", "subjectAltName=DNS:temporal.test"]
        make(name, "-CA", "ca.pem", "-CAkey", "ca.key", *extensions)


async def test_mutual_tls_is_set_up_by_temporals_own_variables(site, temporal_address, monkeypatch):
    """The development server speaks no TLS, so a relay in front of it does."""
    certificates()
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile="ca.pem")
    context.load_cert_chain("server.pem", "server.key")
    context.verify_mode = ssl.CERT_REQUIRED
    context.set_alpn_protocols(["h2"])
    host, port = temporal_address.split(":")

    async def relay(outer):
        async def pump(source, sink):
            with suppress(anyio.BrokenResourceError, anyio.ClosedResourceError, OSError):
                async for data in source:
                    await sink.send(data)
            pumps.cancel_scope.cancel()

        async with (
            outer,
            await anyio.connect_tcp(host, int(port)) as inner,
            anyio.create_task_group() as pumps,
        ):
            pumps.start_soon(pump, outer, inner)
            pumps.start_soon(pump, inner, outer)

    plain = await anyio.create_tcp_listener(local_host=host)
    monkeypatch.setenv("TEMPORAL_ADDRESS", f"{host}:{plain.extra(anyio.abc.SocketAttribute.local_port)}")
    monkeypatch.setenv("TEMPORAL_TLS_SERVER_CA_CERT_PATH", "ca.pem")
    monkeypatch.setenv("TEMPORAL_TLS_SERVER_NAME", "temporal.test")
    async with plain, anyio.create_task_group() as group:
        group.start_soon(TLSListener(plain, context, standard_compatible=False).serve, relay)
        with pytest.raises(RolecallError, match="Cannot use Temporal"):
            async with Client(**site):
                sys.exit("it connected without a certificate")
        monkeypatch.setenv("TEMPORAL_TLS_CLIENT_CERT_PATH", "client.pem")
        monkeypatch.setenv("TEMPORAL_TLS_CLIENT_KEY_PATH", "client.key")
        async with Worker({"echo": shop.echo}, **site), Client(**site) as client:
            assert (await result(client, await client.submit("echo", "Hi"))).ok
        group.cancel_scope.cancel()


async def test_a_process_frozen_just_after_recording_a_call_does_not_make_it(site, monkeypatch):
    from rolecall.journal.postgres import Postgres

    add = Postgres.add

    def add_and_freeze(db, *args):
        held = add(db, *args)
        if held and store.read("one")[-1].kind == "tool_call":
            store.claim("one", force=True)
            time.sleep(1.2)
        return held

    monkeypatch.setattr(Postgres, "add", add_and_freeze)
    Path("one").touch()
    with open_store(site["journal"]) as store, pytest.raises(RunTaken):
        await run(shop.porter(), "Go", journal=site["journal"], run_id="one")
    assert not traced()
