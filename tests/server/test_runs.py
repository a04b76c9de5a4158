"""rolecall's own routes."""

import json
from pathlib import Path

import anyio
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rolecall import SOP, Role, Runner, Step
from rolecall.server import app
from rolecall.server.drafts import Cursor, Draft
from rolecall.testing import ScriptedLLM, call
from tests.server import desk
from tests.server.conftest import on_a_port, served, texts

pytestmark = pytest.mark.anyio


async def approve(site, run_id, **more):
    (question,) = (await site.result(run_id))["pending"]
    answer = {"question": question["id"], "answer": "approve"} | more
    return await site.http.post(f"/runs/{run_id}/answers", json=answer)


async def test_a_run_is_followed_through_a_handoff_a_tool_and_an_approval(site):
    run_id = await site.submit("desk", conversation="客户/1")
    before = await site.events(run_id)
    assert before[-1].data["status"] == "paused" and before[-1].data["answer"] is None
    assert (await approve(site, run_id, args={"order": 8})).status_code == 204
    after = await site.events(run_id, before[-1].id)
    assert [event.type for event in before + after if event.type != "text"] == [
        *("started", "message", "tool_call", "tool_result", "handoff", "tool_call", "tool_result"),
        *("question", "paused", "end", "answered", "tool_call", "tool_result", "message", "end"),
    ]
    run = (await site.http.get(f"/runs/{run_id}")).json()
    assert run == after[-1].data and texts(after) == [run["answer"]] == ["Order 8 is refunded."]
    assert (run["conversation"], run["usage"]["tool_calls"]) == ("客户/1", 3)
    again = await site.http.get(f"/runs/{run_id}/events", headers={"Last-Event-ID": after[-1].id})
    assert again.status_code == 204


@pytest.mark.parametrize("target", ["desk", "review", "flow", "judge"])
async def test_a_client_that_reconnects_after_any_event_misses_and_repeats_nothing(site, target):
    whole = await site.events(run_id := await site.submit(target))
    for cut, last in enumerate(whole[:-1], 1):
        joined = whole[:cut] + await site.events(run_id, last.id)
        assert texts(joined) == texts(whole)
        assert [e[1:] for e in joined if e.type != "text"] == [e[1:] for e in whole if e.type != "text"]


@pytest.mark.parametrize("has_ended", [False, True])
async def test_a_client_that_left_in_mid_reply_gets_just_the_rest(has_ended):
    async with on_a_port(app(Runner(desk.TARGETS, journal="runs.db"))) as site:
        run_id = await site.submit("poet")
        before = await site.events(run_id, until=lambda event: "two" in event.data.get("text", ""))
        if has_ended:
            Path("go").touch()
            await site.result(run_id)
        after = await site.events(run_id, before[-1].id, until=lambda event: Path("go").touch())
    assert "".join(e.data["text"] for e in before + after if e.type == "text") == "One two three 四 five six."


words = st.lists(st.text("ab四\ud800", min_size=1, max_size=3), max_size=5)


@given(had=words, now=words, last=words)
def test_whatever_a_client_had_it_ends_up_with_the_message(had, now, last):
    cursor = Cursor(3, {"0123456789ab": Draft()})
    shown = "".join(piece.text for word in had for piece in cursor.drafts["0123456789ab"].add(word))
    draft = Cursor.parse(str(cursor)).drafts.get("0123456789ab", Draft())
    pieces = [
        *(piece for word in now for piece in draft.add(word)),
        *draft.finish(whole := "".join(now + last)),
    ]
    assert any(piece.restart for piece in pieces) != whole.startswith(shown)
    for text, restart in pieces:
        shown = text if restart else shown + text
    assert shown == whole


async def test_messages_signals_and_cancelling(site):
    run_id = await site.submit("cashier")
    assert (await site.result(run_id))["waits"] == [{"role": "Cashier", "signal": "paid", "due": None}]
    assert (await site.http.post(f"/runs/{run_id}/messages", json={"text": "Again."})).status_code == 204
    for is_new in (True, False):
        sent = await site.http.post(f"/runs/{run_id}/signals", json={"name": "paid", "value": 12, "id": "e1"})
        assert sent.json() == {"is_new": is_new}
    said = [event.data["text"] for event in await site.events(run_id) if event.type == "message"]
    assert said == ["Go", "Got 12.", "Again."]
    assert [(await site.http.post(f"/runs/{run_id}/cancel")).json()["cancelled"] for _ in range(2)] == [
        True,
        False,
    ]
    assert (await site.result(run_id))["status"] == "cancelled"


async def test_conversations_are_listed_read_and_deleted(site):
    for name, target in (("a/b", "review"), ("c", "plot"), ("a/b", "review")):
        await site.result(await site.submit(target, conversation=name))
    assert [(c["id"], c["turns"]) for c in (await site.http.get("/conversations")).json()] == [
        ("a/b", 2),
        ("c", 1),
    ]
    said = (await site.http.get("/conversations/c")).json()
    assert said == [{"role": "", "text": "Go"}, {"role": "Plotter", "text": "Nothing to see."}]
    assert [(await site.http.delete("/conversations/a/b")).status_code for _ in range(2)] == [204, 404]


async def everything_sent(site, target):
    run_id = await site.submit(target, conversation=target)
    events = await site.events(run_id)
    if events[-1].data["pending"]:
        await approve(site, run_id)
        events += await site.events(run_id)
    message = {"id": "1", "role": "user", "content": "Go"}
    replies = [
        await site.http.get(f"/conversations/{target}"),
        await site.http.post(
            "/v1/chat/completions", json={"model": target, "messages": [message], "stream": True}
        ),
        await site.http.post(
            f"/ag-ui/{target}", json={"threadId": f"t{target}", "runId": "r", "messages": [message]}
        ),
    ]
    return repr(events) + "".join(reply.text for reply in replies)


@pytest.mark.parametrize(
    ("show", "known"),
    [
        ([], []),
        (["tools"], ["RESULT-SECRET"]),
        (["errors"], ["CRASH-SECRET"]),
        (["everything"], desk.SECRETS),
    ],
)
async def test_clients_get_only_what_the_owner_shows(show, known):
    async with served(show=show) as site:
        sent = "".join([await everything_sent(site, target) for target in ("desk", "flow", "plot", "broken")])
    assert [secret for secret in desk.SECRETS if secret in sent] == known
    assert "Traceback" not in sent and "runs.db" not in sent


@pytest.mark.slow
async def test_a_client_that_reads_nothing_holds_up_no_run():
    """Its reply is far larger than the socket's buffers."""
    Path("reply").write_text(" ".join(["x" * 100_000] * 120)), Path("go").touch()
    async with on_a_port(app(Runner(desk.TARGETS, journal="runs.db"))) as site:
        body = {"model": "poet", "messages": [{"role": "user", "content": "Go"}], "stream": True}
        async with site.http.stream("POST", "/v1/chat/completions", json=body) as unread:
            assert (await site.result(unread.headers["X-Run-Id"]))["status"] == "finished"


async def test_the_openapi_document_has_every_route_and_fits_the_replies(site):
    import jsonschema

    document = (await site.http.get("/openapi.json")).json()
    routes = [f"{method.upper()} {path}" for path, methods in document["paths"].items() for method in methods]
    assert sorted(routes) == sorted(Path(__file__).with_name("routes.txt").read_text().splitlines())
    run = await site.result(await site.submit("desk"))
    jsonschema.validate(run, {"$ref": "#/components/schemas/Run", "components": document["components"]})
    assert run.keys() == document["components"]["schemas"]["Run"]["properties"].keys()


@pytest.mark.parametrize(
    ("path", "body", "status", "complaint"),
    [
        ("/runs", {"target": "echo", "tsak": "Go"}, 400, "tsak: Extra inputs"),
        ("/runs", {"target": "echo", "task": " "}, 400, "not be empty"),
        ("/runs", "{", 400, "not JSON"),
        ("/runs/ID/answers", {"question": "nope", "answer": "approve"}, 400, 'no question "nope"'),
        ("/runs/ID/answers", {"question": "nope", "answer": "reply"}, 400, "The reply is empty"),
        ("/runs/ID/signals", {"name": ""}, 400, "A signal's name"),
        ("/runs/other/cancel", {}, 404, "There is no run"),
        ("/nowhere", {}, 404, "Not Found"),
    ],
)
async def test_a_wrong_request_is_explained(site, path, body, status, complaint):
    await site.result(run_id := await site.submit("desk"))
    content, headers = (
        body if isinstance(body, str) else json.dumps(body),
        {"Content-Type": "application/json"},
    )
    response = await site.http.post(path.replace("ID", run_id), content=content, headers=headers)
    assert response.status_code == status and complaint in response.json()["error"]["message"]


async def test_half_of_a_surrogate_pair_is_carried(site):
    headers = {"Content-Type": "application/json"}
    sent = await site.http.post("/runs", content='{"target": "echo", "task": "a\\ud83d"}', headers=headers)
    assert (await site.events(sent.json()["id"]))[-1].data["answer"] == "a\ud83d"


async def test_interrupt_closes_an_sop_s_paused_turn(site):
    first = await site.submit("flow", conversation="c")
    (question,) = (await site.result(first))["pending"]
    second = await site.submit("flow", conversation="c", interrupt=True)
    assert [(await site.result(run_id))["status"] for run_id in (second, first)] == ["paused", "cancelled"]
    late = await site.http.post(
        f"/runs/{first}/answers", json={"question": question["id"], "answer": "approve"}
    )
    assert (late.status_code, late.json()["error"]["code"]) == (409, "cancelled")


@pytest.mark.parametrize("as_mode", [False, True])
@pytest.mark.parametrize("show", [[], ["errors"]])
async def test_a_step_that_may_fail_keeps_its_error_from_clients(show, as_mode):
    sop = SOP("flow", [Step(id="notify", role=desk.broken(), prompt="Go", on_error="continue")])
    target = Role(mode=sop, llm=desk.then_answer()) if as_mode else sop
    async with served(Runner({"a": target}, journal="runs.db"), show=show) as site:
        events = await site.events(await site.submit("a", conversation="c"))
        seen = [events[-1].data, events[:-1], (await site.http.get("/conversations/c")).json()]
    assert events[-1].data["output"]["failed"] is True
    assert ["CRASH-SECRET" in repr(each) for each in seen] == [bool(show)] * 3


async def test_a_role_whose_mode_is_an_sop_says_its_answer_once():
    role = Role("Host", mode=SOP("flow", [Step(id="a", prompt="Hi")]), llm=desk.then_answer(answer="Go"))
    async with served(Runner({"a": role, "echo": desk.echo}, journal="runs.db")) as site:
        for target in ("a", "echo"):
            events = await site.events(await site.submit(target, "Go", conversation=target))
            stored = (await site.http.get(f"/conversations/{target}")).json()
            assert (texts(events), [message["text"] for message in stored]) == (["Go"], ["Go", "Go"])


async def test_a_cancelled_run_gives_up_its_place_in_the_queue():
    async with served(Runner(desk.TARGETS, journal="runs.db", concurrency=1, max_queue=1, grace=0)) as site:
        await site.submit("poet")
        await site.http.post(f"/runs/{await site.submit('echo')}/cancel")
        while (await site.http.post("/runs", json={"target": "echo", "task": "Go"})).status_code == 429:
            await anyio.sleep(0.01)
        assert (await site.http.post("/runs", json={"target": "echo", "task": "Go"})).status_code == 429


async def test_a_turn_behind_one_that_then_pauses_is_told_so_and_hides_nothing():
    gate = anyio.Event()

    async def reply(request):
        await gate.wait()
        return call("refund", order=1)

    role = Role(tools=[desk.refund], llm=ScriptedLLM(reply))
    async with served(Runner({"a": role}, journal="runs.db")) as site:
        first, second = [await site.submit("a", conversation="c") for _ in range(2)]
        gate.set()
        assert f"paused in run {first}" in (await site.result(second))["error"]
        (listed,) = (await site.http.get("/conversations")).json()
    assert (listed["run_id"], listed["status"]) == (first, "paused")


async def test_a_run_that_needed_a_task_says_so(site):
    assert "It had no task" in (await site.result(await site.submit("echo", None)))["error"]
