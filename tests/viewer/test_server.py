import json
import re
import socket
import subprocess
import sys
import threading
from pathlib import Path
from urllib.parse import urlsplit

import anyio
import pytest
from pydantic import BaseModel

from rolecall import JournalError, Role, Team, resume, run
from rolecall.cli import main
from rolecall.journal.connect import open_store
from rolecall.testing import ScriptedLLM, call
from rolecall.viewer.export import html_page
from tests.services import postgres, postgres_url  # noqa: F401
from tests.viewer import stories
from tests.viewer.api import Client
from tests.viewer.stories import HOSTILE, clerk, echo_the_tool, store, wait_for

READS = ("runs", "run", "insight", "search", "sent", "chats", "turns", "drafts")
WRITES = ("answer", "resume", "fork", "say", "cancel")


def embedded(page):
    return json.loads(re.search(r'type="application/json">(.*?)</script>', page, re.DOTALL)[1])


@pytest.mark.slow
def test_every_route_needs_the_token_its_own_host_and_its_own_origin(serve):
    question = stories.paused().pending[0].id
    client = Client(serve())
    port = urlsplit(client.base).port
    assert client.base == f"http://127.0.0.1:{port}"
    wrong = [
        {"x-token": ""},
        {"x-token": client.token[:-1]},
        {"host": f"elsewhere.example:{port}"},
        {"host": f"localhost:{port}@elsewhere.example"},
        {"host": "127.0.0.1.elsewhere.example"},
        {"origin": "http://elsewhere.example"},
        {"origin": f"http://127.0.0.1:{port + 1}"},
        {"origin": "null"},
    ]
    for path in ("/", *(f"/api/{name}" for name in (*READS, *WRITES))):
        body = '{"answer": "approve"}' if path.endswith(WRITES) else None
        for headers in wrong:
            refused = client.send(path, body, headers, id="one", question=question)
            assert refused.status_code == 403 and "Clerk" not in refused.text, (path, headers)
    assert client.send("/", headers={"x-token": ""}, token="密码").status_code == 403
    assert client.run()["answers"] == {}
    page = client.send(
        "/",
        headers={"x-token": "", "host": "localhost:9", "origin": "http://localhost:9"},
        token=client.token,
    )
    policy = page.headers["content-security-policy"]
    assert page.status_code == 200 and "default-src 'none'" in policy and "unsafe" not in policy
    assert "frame-ancestors 'none'" in policy and page.headers["cache-control"] == "no-store"


def check_listing_following_and_answering(serve, journal):
    question = stories.paused(journal=journal).pending[0].id

    async def wake(info):
        await resume(clerk(), info.run_id, journal=journal, llm=ScriptedLLM(echo_the_tool(None)))
        return True

    client = Client(serve(journal, wake))
    [listed] = client.send("/api/runs").json()
    assert (listed["id"], listed["status"], listed["task"]) == ("one", "paused", "Pay the bill.")
    before = client.run()
    assert client.answer(question, answer="approve", args={"amount": 25}).status_code == 200
    client.until(lambda data: data["info"]["status"] == "finished")
    new = client.run(before["next"])
    assert new["events"][0]["kind"] == "run_resumed" and new["notice"] is None
    assert [e["data"]["message"]["content"] for e in new["events"] if e["kind"] == "message"] == [
        "It gave paid 25"
    ]
    assert client.answer(question, answer="refuse", text="Late.").status_code == 409


@pytest.mark.slow
def test_runs_are_listed_and_followed_and_an_answer_wakes_one(serve):
    check_listing_following_and_answering(serve, "runs.db")


@pytest.mark.slow
def test_the_same_holds_on_postgres(serve, postgres_url):  # noqa: F811
    check_listing_following_and_answering(serve, postgres_url)
    assert embedded(html_page(postgres_url, "one"))["info"]["status"] == "finished"


@pytest.mark.slow
def test_bad_requests_are_explained_and_an_answer_that_wakes_nothing_says_how_to_resume(serve):
    question = stories.paused().pending[0].id
    client = Client(serve())
    assert 'no run "two"' in client.send("/api/run", id="two").text
    assert client.send("/api/run", id="one", start="-1").status_code == 400
    for body in (
        b"\xff",
        "[]",
        '{"answer": "maybe"}',
        '{"answer": "reply"}',
        '{"answer": "approve", "args": [1]}',
    ):
        assert client.send("/api/answer", body, id="one", question=question).status_code == 400
    assert client.answer("unknown", answer="approve").status_code == 409
    assert client.run()["answers"] == {}
    assert client.answer(question, answer="refuse", text="太贵").status_code == 200
    assert "different answer" in client.answer(question, answer="approve").text
    assert "resume(target, 'one'" in client.until(lambda data: data["notice"])["notice"]
    result = wait_for(resume, clerk(), "one", journal="runs.db", llm=ScriptedLLM(echo_the_tool(None)))
    assert result.ok and "太贵" in result.answer


@pytest.mark.slow
def test_an_answer_given_while_others_still_work_wakes_the_run_once_it_pauses(serve):
    release, woken = threading.Event(), []

    async def slowly(request):
        await anyio.to_thread.run_sync(release.wait)
        return "Done."

    async def wake(info):
        woken.append(info.status)
        raise OSError("no worker")

    client = Client(serve(wake=wake))
    llm = ScriptedLLM({"Clerk": [call("pay", amount=1)], "Slow": slowly})
    team = Team([clerk(), Role(name="Slow")])
    thread = threading.Thread(
        target=lambda: wait_for(run, team, "Go", llm=llm, journal="runs.db", run_id="one")
    )
    thread.start()
    try:
        data = client.until(lambda data: any(event["kind"] == "question" for event in data.get("events", ())))
        [asked] = [event["data"]["question"] for event in data["events"] if event["kind"] == "question"]
        assert client.answer(asked["id"], answer="approve").status_code == 200
        assert client.run()["info"]["status"] == "running" and not woken
    finally:
        release.set()
        thread.join()
    assert "OSError: no worker" in client.until(lambda data: data["notice"])["notice"]
    assert woken == ["paused"]


@pytest.mark.slow
def test_the_command_resumes_a_run_that_the_command_line_started_or_says_why_not(view_command):
    kept, moved = (stories.started_by_the_command("paying_clerk") for _ in range(2))
    client = Client(view_command())

    def approve(started):
        client.run_id = started["run_id"]
        assert client.answer(started["pending"][0]["id"], answer="approve").status_code == 200

    approve(kept)
    assert (
        client.until(lambda data: data["info"]["status"] == "finished")["info"]["summary"]["answer"]
        == "It gave paid 30"
    )
    Path("shop.py").unlink()
    approve(moved)
    assert "shop.py" in client.until(lambda data: data["notice"])["notice"]


def test_a_missing_journal_is_not_created_and_a_taken_port_is_explained(capsys):
    assert main(["view", "--journal", "none/runs.db"]) == 1 and "no journal" in capsys.readouterr().err
    with pytest.raises(JournalError):
        html_page("runs.db", "one")
    assert not list(Path().iterdir())
    open_store("runs.db").close()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert main(["view", "--journal", "runs.db", "--port", str(taken.getsockname()[1])]) == 2
    assert "Choose another --port" in capsys.readouterr().err


def test_no_text_can_leave_the_exported_pages_data():
    store(Role(name="</script>"), HOSTILE, [HOSTILE + "\ud800"], run_id="</title>")
    page = html_page("runs.db", "</title>")
    assert page.count("</script>") == 3 and "<!--" not in page and "connect-src 'none'" in page
    said = [e["data"]["message"]["content"] for e in embedded(page)["events"] if e["kind"] == "message"]
    assert said[0] == HOSTILE and said[1].startswith(HOSTILE) and page.encode()


def test_the_pages_script_never_turns_text_into_markup():
    store(clerk(), "Hello", ["Hello"])
    assert not re.search(
        r"innerHTML|outerHTML|insertAdjacentHTML|document\.write|\beval\(", html_page("runs.db", "one")
    )


@pytest.mark.slow
def test_the_export_needs_neither_the_extra_nor_the_users_classes():
    class Odd(BaseModel):
        values: dict[int, float]
        serial: int
        tags: set[str]

    def measure() -> Odd:
        """Measure."""
        return Odd(values={1: float("nan")}, serial=2**63 + 1, tags={"a"})

    store(Role(name="Lab", tools=[measure]), "Go", [call("measure"), "Done"])
    code = "import sys; sys.modules.update(starlette=None, uvicorn=None); from rolecall.cli import main\n"
    code += "main('export one --html --journal runs.db'.split()); main('view --journal runs.db'.split())"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, encoding="utf-8")
    [value] = [e["data"]["value"] for e in embedded(done.stdout)["events"] if e["kind"] == "tool_result"]
    assert value == {"values": {"1": "nan"}, "serial": str(2**63 + 1), "tags": ["a"]}
    assert 'needs the "viewer" extra' in done.stderr


@pytest.mark.slow
def test_prompts_that_paste_in_the_history_do_not_make_the_page_grow_quadratically():
    requests = stories.pasting_debate(80)
    pasted = sum(len(json.dumps(request.messages)) for request in requests)
    assert len(json.dumps(embedded(html_page("runs.db", "one")))) < pasted / 4
