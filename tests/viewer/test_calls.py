"""A model call's settings, retries and HTTP body. The models are scripted, behind a loopback server."""

# ruff: noqa: F811
import json
from pathlib import Path

import pytest

from rolecall import Message, Role, RunError, run
from rolecall.journal.connect import open_store
from rolecall.testing import FakeServer, Fault, call
from rolecall.viewer.export import html_page
from rolecall.viewer.sent_body import sent_body
from tests.viewer.pages import browser, button, expect, page, said  # noqa: F401
from tests.viewer.stories import clerk, store, wait_for

APIS = ["scripted", "openai-responses:scripted", "anthropic:scripted"]


def served_run(replies, model="scripted", target=None, task="苹果?", **options):
    """The requests that the server got."""
    with FakeServer(replies) as server:
        llm = server.llm(model, **options)
        try:
            wait_for(run, target or clerk(), task, llm=llm, journal="runs.db", run_id="one")
        except RunError:
            assert isinstance(replies[-1], Fault)
    return server.requests


def rebuilt_bodies():
    with open_store("runs.db") as journal:
        calls = [event.seq for event in journal.read("one") if event.kind == "model_call"]
        return [sent_body(journal, "one", seq) for seq in calls]


@pytest.mark.slow
@pytest.mark.parametrize("model", APIS)
def test_each_apis_body_is_rebuilt_as_the_server_got_it(model):
    task = Message("苹果?", images=["data:image/png;base64,AAAA"])
    requests = served_run([call("price", fruit="apple"), "Ten."], model, task=task, temperature=1.0)
    bodies = rebuilt_bodies()
    assert [json.loads(sent["body"]) for sent in bodies] == [request.body for request in requests]
    assert all(sent["exact"] and sent["url"].endswith(requests[0].path) for sent in bodies)


@pytest.mark.slow
def test_a_request_that_was_adapted_and_then_failed_is_rebuilt_as_it_was_last_sent():
    faults = [Fault(400, {"error": {"message": "System role not supported"}}), Fault(403)]
    first, last = served_run(faults)
    [sent] = rebuilt_bodies()
    assert sent["exact"] and json.loads(sent["body"]) == last.body != first.body


@pytest.mark.slow
def test_a_key_in_extra_body_is_not_stored_and_the_body_is_not_called_exact():
    served_run(["Hello."], extra_body={"servers": [{"authorization_token": "hunter2"}], "top_k": 5})
    [sent] = rebuilt_bodies()
    assert not sent["exact"] and json.loads(sent["body"])["top_k"] == 5
    assert "hunter2" not in html_page("runs.db", "one") + sent["body"]
    assert not any(b"hunter2" in file.read_bytes() for file in Path().glob("runs.db*") if file.is_file())


@pytest.mark.slow
def test_a_call_shows_its_settings_its_retries_and_the_body_that_was_sent(page, serve):
    replies = [Fault(429, {"error": {"message": "Slow down."}}), Fault(500), "Ten."]
    requests = served_run(replies, temperature=0.25, max_tokens=77, extra_body={"seed": 2**60})
    page.goto(serve() + "#run=one")
    said(page).get_by_text("Ten.").click()
    page.get_by_role("button", name="Prompt and reply sent 3 times").click()
    expect(page.locator(".attempts li")).to_contain_text(["Slow down.", "Retry 2"])
    expect(page.locator(".settings dl > div")).to_contain_text(
        [f"seed{2**60}", "temperature0.25", "max_tokens77"]
    )
    page.get_by_text("The HTTP request").click()
    expect(page.locator(".http")).to_contain_text("checksum is that of the body which was sent")
    assert json.loads(page.locator(".http pre").inner_text()) == requests[-1].body
    button(page, "Copy the body as sent").click()
    expect(page.locator("[data-outcome=Copied]")).to_have_count(1)
    copied = page.evaluate("navigator.clipboard.readText()")
    assert len(copied.encode()) == int(requests[-1].headers["content-length"])
    assert json.loads(copied) == requests[-1].body


@pytest.mark.slow
def test_a_model_that_sends_nothing_has_only_the_recorded_prompt_and_says_so(page, serve):
    store(Role(name="Poet"), "A line.", ["So much depends."])
    page.goto(serve() + "#run=one")
    said(page).last.click()
    page.get_by_role("button", name="Prompt and reply").click()
    page.get_by_text("The prompt as rolecall recorded it").click()
    expect(page.locator(".panel")).to_contain_text("This is not the HTTP body")
    expect(page.get_by_text("The HTTP request", exact=True)).to_have_count(0)


@pytest.mark.slow
@pytest.mark.parametrize("has_clipboard_api", [True, False])
def test_a_copy_button_copies_all_of_a_text_that_is_shown_in_part(page, serve, has_clipboard_api):
    long = "第一行\n" + "word " * 2000 + "the end"
    store(clerk(), "Write.", [long])
    page.goto(serve() + "#run=one")
    page.evaluate("navigator.clipboard.writeText('')")
    if not has_clipboard_api:
        page.evaluate("navigator.clipboard.writeText = null")
    said(page).last.click()
    page.locator(".quote").get_by_label("Copy").click()
    expect(page.locator("[data-outcome=Copied]")).to_have_count(1)
    assert page.evaluate("navigator.clipboard.readText()") == long
