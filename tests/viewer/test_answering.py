"""Answering, resuming and forking in a real browser. Every model here is scripted."""

# ruff: noqa: F811
import json
import time
from pathlib import Path
from typing import Any

import pytest

from rolecall import Role, resume, tool
from rolecall.journal.connect import open_store
from rolecall.testing import ScriptedLLM, call
from tests.viewer import stories
from tests.viewer.api import Client
from tests.viewer.pages import browser, button, expect, page, said  # noqa: F401
from tests.viewer.stories import echo_the_tool, shipper, store

pytestmark = pytest.mark.slow


def stored_answers(run_id="one"):
    with open_store("runs.db") as journal:
        return list(journal.answers(run_id).values())


def waking(make_target, **options):
    async def wake(info):
        await resume(make_target(), info.run_id, journal="runs.db", **options)
        return True

    return wake


def middle_of(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def test_an_answered_card_keeps_its_place_so_that_a_second_click_approves_nothing(page, serve):
    store(shipper("a", "b", "c"), "Ship.")  # more cards than fit
    page.goto(serve(wake=waking(lambda: shipper("a", "b", "c"))) + "#run=one")
    approve, cards = button(page, "Approve"), page.locator(".asking")
    expect(approve.last).to_be_enabled()
    places, pointer = [card.bounding_box() for card in cards.all()], middle_of(approve.first)
    page.mouse.click(*pointer)
    expect(page.locator(".lanes")).to_contain_text("Resumed")
    expect(page.locator(".heading .badge")).to_have_text("paused")
    assert [card.bounding_box() for card in cards.all()] == places
    page.mouse.click(*pointer)
    expect(page.locator(".waiting")).to_have_text("2 questions wait for you")
    expect(cards.first.locator(".outcome")).to_have_text("Approved.")
    button(page, "Refuse").nth(1).click()
    cards.last.get_by_label("Your reply or reason").fill("Not c.")
    button(page, "Refuse").last.click()
    expect(cards.last.locator(".outcome")).to_contain_text("Refused: Not c.")
    expect(page.locator(".heading .badge")).to_have_text("finished")
    assert Path("shipped").read_text() == "a\n"
    button(page, "Hide the answered").click()
    expect(page.locator(".questions")).to_be_hidden()


def test_a_card_that_has_just_moved_under_the_pointer_takes_no_click(page, serve):
    store(shipper("a", "b"), "Ship.")
    page.clock.install()
    page.goto(serve() + "#run=one")
    approve = button(page, "Approve")
    expect(page.locator(".waiting")).to_have_text("2 questions wait for you")
    expect(approve.last).to_be_enabled()
    approve.last.dispatch_event("click", {"detail": 2})  # the second half of a double click
    approve.first.click()
    expect(page.locator(".outcome").first).to_have_text("Approved.")
    page.clock.pause_at(time.time() + 60)
    button(page, "Hide the answered").click()
    expect(approve).to_be_disabled()
    page.clock.resume()
    expect(approve).to_be_enabled()
    assert len(stored_answers()) == 1


def test_an_empty_reply_is_refused_by_the_page_and_by_the_server(page, serve):
    question = store(Role(name="You", is_human=True), "Your move?").pending[0].id
    url = serve()
    page.goto(url + "#run=one")
    page.get_by_label("Your reply or reason").fill(" \n")
    button(page, "Reply").click()
    expect(page.get_by_role("alert").first).to_contain_text("The reply is empty")
    for answer in (
        {"answer": "reply", "text": "\u3000"},
        {"answer": "approve"},
        {"answer": "refuse", "text": "x"},
    ):
        assert Client(url).answer(question, **answer).status_code == 400
    assert stored_answers() == []
    page.get_by_label("Your reply or reason").fill("e4")
    button(page, "Reply").click()
    expect(page.locator(".outcome")).to_have_text("Replied: e4")


ASKED = {"data": {"id": 1234567890123456789, "rate": 1.0, "$": "\u202e", "2": [-0.0, None]}, "force": True}
EDITS = {
    "unedited": None,
    "a key deleted": lambda text: text.replace(',\n  "force": true', ""),
    "all keys deleted": lambda text: "{}",
    "other numbers": lambda text: '{"data": [9007199254740993, 2.0, 1e22, "7", false], "force": false}',
}


@pytest.mark.parametrize("edit", EDITS)
def test_the_tool_runs_with_exactly_the_arguments_in_the_editor(page, serve, edit):
    @tool(approval=True)
    def save(data: Any = "default", force: bool | None = None) -> str:
        """Save."""
        return json.dumps({"data": data, "force": force})

    replies = echo_the_tool(call("save", **ASKED))
    store(Role(name="Clerk", tools=[save]), "Save.", replies)
    wake = waking(lambda: Role(name="Clerk", tools=[save]), llm=ScriptedLLM(replies))
    page.goto(serve(wake=wake) + "#run=one")
    page.get_by_text("Edit the arguments").click()
    editor = page.get_by_label("Arguments")
    assert editor.input_value() == json.dumps(ASKED, indent=2)
    if EDITS[edit]:
        editor.fill(EDITS[edit](editor.input_value()))
    shown = {"data": "default", "force": None} | json.loads(editor.input_value())
    button(page, "Approve").click()
    expect(said(page).last).to_have_text(f"It gave {json.dumps(shown)}")
    expect(page.locator(".line", has_text="save(data=").first).to_contain_text(
        '"id":1234567890123456789,"rate":1.0'
    )


def test_arguments_that_could_not_run_as_written_are_refused_with_the_reason(page, serve, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", key := "sk-" + "a1B2c3D4" * 4)
    stories.paused()
    page.goto(serve() + "#run=one")
    page.get_by_text("Edit the arguments").click()
    faults = {
        "{amount: 25": "not JSON",
        "null": "must be a JSON object",
        '{"amount": 1, "amount": 2}': '"amount" twice',
        '{"amount": 0.12345678901234567890123}': "would run as 0.12345678901234568",
        '{"amount": 1e999}': "would run as inf",
        f'{{"amount": "{key}"}}': "hold a key",
    }
    for text, reason in faults.items():
        page.get_by_label("Arguments").fill(text)
        button(page, "Approve").click()
        expect(page.locator(".outcome .problem")).to_contain_text(reason)
    assert stored_answers() == []


def test_a_run_takes_an_answer_that_came_while_its_tool_ran_although_the_viewer_was_restarted(
    page, view_command
):
    run_id = stories.started_by_the_command("shipper")["run_id"]
    page.goto(f"{view_command()}#run={run_id}")
    try:
        button(page, "Approve").first.click()
        expect(page.locator(".heading .badge")).to_have_text("running")
        button(page, "Approve").last.click()
        expect(page.locator(".asking").last).to_contain_text("The run takes it once")
        page.goto(f"{view_command()}#run={run_id}")
    finally:
        Path("go").touch()
    expect(page.locator(".heading .badge")).to_have_text("finished")
    assert Path("shipped").read_text() == "slow\nquick\n"


def test_a_paused_run_whose_answer_nobody_acted_on_can_be_resumed(page, serve):
    question = store(shipper("a"), "Ship.").pending[0].id
    url = serve(wake=waking(lambda: shipper("a")))
    assert "waits for an answer" in Client(url).send("/api/resume", "{}", id="one").text
    with open_store("runs.db") as journal:  # as a viewer leaves it that is stopped just after the click
        journal.put_answer("one", question, {"answer": "approve", "args": None})
    page.goto(url + "#run=one")
    button(page, "Resume").click()
    expect(said(page).last).to_have_text("It gave shipped a")
    expect(button(page, "Resume")).to_have_count(0)
    assert "nothing to resume" in Client(url).send("/api/resume", "{}", id="one").text


def test_a_run_is_resumed_with_a_higher_limit_and_then_forked_at_a_result_and_at_its_task(page, view_command):
    run_id = stories.started_by_the_command("quoting_clerk", "--max-tool-calls", "0")["run_id"]
    page.goto(f"{view_command()}#run={run_id}")
    page.get_by_label("Raise max_tool_calls from 0 to").fill("-1")
    button(page, "Resume").click()
    expect(page.locator(".resume .problem")).to_contain_text("max_tool_calls: Input should be greater")
    page.get_by_label("Raise max_tool_calls from 0 to").fill("3")
    button(page, "Resume").click()
    said(page).get_by_text("It gave 10").click()
    page.get_by_role("button", name="Call of price").click()
    page.get_by_text("Fork from here").click()
    page.get_by_label("The result").fill("99")
    button(page, "Start the fork").click()
    expect(said(page).last).to_have_text("It gave 99")
    expect(page.locator(".heading")).to_contain_text(f"fork of {run_id}")
    said(page).first.click()
    page.get_by_text("Fork from here").click()
    page.get_by_label("The message").fill("--另一个任务")
    button(page, "Start the fork").click()
    expect(said(page)).to_have_text(["--另一个任务"])
    expect(page.locator(".heading .badge")).to_have_text("max_tool_calls")  # the limit of that moment
    Path("shop.py").unlink()
    said(page).first.click()
    page.get_by_text("Fork from here").click()
    button(page, "Start the fork").click()
    expect(page.locator(".fork .problem")).to_contain_text("shop.py")


def test_for_a_run_from_python_the_page_gives_the_command_that_forks_it(page, view_command):
    store(stories.clerk(), "Hello", ["Hi."])
    page.goto(view_command() + "#run=one")
    said(page).first.click()
    page.get_by_text("Fork from here").click()
    page.get_by_label("The message").fill("it's late")
    button(page, "Start the fork").click()
    button(page, "Copy the last line").click()
    expect(page.locator("[data-outcome=Copied]")).to_have_count(1)
    command = page.evaluate("navigator.clipboard.readText()")
    assert command == """rolecall fork one --at=2 '--message=it'"'"'s late' --target file.py:name"""
