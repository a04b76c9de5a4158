# ruff: noqa: F811
import queue
import threading
from pathlib import Path

import anyio
import pytest

from rolecall import Limits, Message, Role, RunError, resume, tool
from rolecall.model_types import ModelResponse, ToolCall
from rolecall.testing import ScriptedLLM, call
from rolecall.viewer.export import html_page
from tests.viewer import stories
from tests.viewer.pages import TABS, browser, button, expect, page, said  # noqa: F401
from tests.viewer.stories import HOSTILE, clerk, echo_the_tool, store, wait_for

pytestmark = pytest.mark.slow


def test_a_run_is_found_opened_and_read_down_to_its_prompts(page, serve):
    stories.cards(run_id="other")
    first = ModelResponse(
        "Look it up.", [ToolCall("price", {"fruit": "apple"})], input_tokens=1200, output_tokens=30, cost=0.25
    )
    last = ModelResponse("30 yuan.", input_tokens=1300, output_tokens=5, cost=0.5)
    usage = store(clerk(), "三公斤苹果多少钱？", [first, last]).usage
    page.goto(serve())
    expect(page.locator("a.run-row")).to_have_count(2)
    page.get_by_label("Search the runs").fill("苹果 finished")
    expect(page.locator("a.run-row")).to_have_count(1)
    expect(page.locator("a.run-row")).to_contain_text("$0.7500")
    page.locator("a.run-row").click()
    said(page).get_by_text("30 yuan.").click()
    trace = page.locator(".trace li:not(.call)")
    expect(trace).to_contain_text(["Look it up.", 'price(fruit="apple")', "10"])
    page.get_by_role("button", name="Prompt and reply").last.click()
    expect(page.locator(".chat")).to_contain_text(["Quote prices", "三公斤", "Look it up.", "10", "30 yuan."])
    button(page, "Roles").click()
    counts = [1, usage.model_calls, usage.tool_calls, usage.input_tokens, usage.output_tokens]
    assert page.locator("tbody td").all_inner_texts()[1:7] == [*(f"{n:,}" for n in counts), "$0.7500"]
    page.go_back()
    expect(page.get_by_label("Search the runs")).to_have_value("苹果 finished")


def test_a_pasted_history_shows_as_exactly_the_prompt_that_was_sent(page, serve):
    requests = stories.pasting_debate(6)
    page.goto(serve() + "#run=one")
    said(page).get_by_text("Point 5").click()
    page.get_by_role("button", name="Prompt and reply").click()
    assert page.locator(".chat pre").all_text_contents()[:-1] == [m["content"] for m in requests[-1].messages]


def test_a_running_run_is_followed_live(page, serve):
    url, replies = serve(), queue.Queue()

    async def reply(request):
        return await anyio.to_thread.run_sync(replies.get)

    thread = threading.Thread(target=store, args=(clerk(), "Apples?", reply))
    thread.start()
    try:
        page.goto(url)
        page.locator("a.run-row", has_text="running").click()
        page.locator(".lane-row", has_text="running").click()
        replies.put(call("price", fruit="apple"))
        expect(page.locator(".lanes")).to_contain_text('price(fruit="apple")')
        expect(page.locator(".trace .observation")).to_contain_text("10")
        expect(page.locator(".heading .badge")).to_have_text("running")
    finally:
        replies.put("Ten a kilogram.")
        thread.join()
    expect(said(page)).to_have_text(["Apples?", "Ten a kilogram."])
    expect(page.locator(".heading .badge")).to_have_text("finished")


def test_a_refusal_of_a_run_from_python_is_stored_and_the_page_says_how_to_resume(page, view_command):
    stories.paused()
    page.goto(view_command() + "#run=one")
    page.get_by_label("Your reply or reason").fill("Too dear.")
    button(page, "Refuse").click()
    expect(page.get_by_role("status")).to_contain_text("resume(target, 'one'")
    expect(button(page, "Resume")).to_have_count(0)
    result = wait_for(resume, clerk(), "one", journal="runs.db", llm=ScriptedLLM(echo_the_tool(None)))
    assert "Too dear." in result.answer
    expect(said(page).last).to_have_text(result.answer)


@pytest.mark.parametrize("exported", [False, True])
def test_html_and_script_stay_text_in_every_view(page, serve, exported):
    def fetch(url: str) -> str:
        """Fetch."""
        return HOSTILE

    name = "<img src=x>"
    replies = [
        ModelResponse(HOSTILE, [ToolCall("fetch", {"url": HOSTILE}), ToolCall("__proto__")], model=HOSTILE),
        HOSTILE,
    ]
    store(Role(name=name, goal=HOSTILE, tools=[fetch]), HOSTILE, replies)
    Path("run.html").write_text(html_page("runs.db", "one"), encoding="utf-8")
    page.goto(Path("run.html").resolve().as_uri() if exported else serve() + "#run=one")
    expect(said(page)).to_have_text([HOSTILE, HOSTILE])
    for tab in TABS:
        button(page, tab).click()
        for item in page.locator(".pane [data-pick]").all():
            item.dispatch_event("click")
            assert page.locator("#screen img, #screen script, #screen b:text('bold')").count() == 0
    assert page.evaluate("window.pwned") is None and name in page.title()


def test_the_keyboard_reaches_runs_messages_details_and_views(page, serve):
    stories.cards()
    page.goto(serve())
    expect(page.locator("a.run-row")).to_have_count(1)
    press = page.keyboard.press
    press("j")
    press("Enter")
    expect(said(page).first).to_have_text("Deal.")
    for key in ("j", "ArrowDown", "Enter"):
        press(key)
    expect(page.locator(".panel .quote")).to_have_text("Your card is the wolf.")
    press("j")
    expect(page.locator(".panel .quote")).to_have_text("你的身份是预言家。")
    press("Tab")
    expect(button(page, "Close the details")).to_be_focused()
    press("Escape")
    expect(page.locator(".panel")).to_be_hidden()
    press("/")
    page.keyboard.type("villager")
    expect(said(page)).to_have_text(["I am a villager."])
    for key in ("Escape", "2", "j", "Enter"):
        press(key)
    expect(page.locator(".panel h2")).to_have_text("Turn of Dealer")


def test_a_replanned_plan_shows_its_states_its_changes_and_what_ran_at_once(page, serve):
    stories.replanned()
    page.goto(serve() + "#run=one&tab=plan")
    expect(page.locator(".change")).to_contain_text(["removeddurian", "addedpear", "changedtotal"])
    expect(page.locator(".node .badge")).to_have_text(["done"] * 3)
    button(page, "First plan").click()
    expect(page.locator(".node .badge")).to_have_text(["done", "failed", "blocked"])
    page.locator(".node.bad").click()
    expect(page.locator(".panel")).to_contain_text("KeyError")
    button(page, "Timeline").click()
    apple, durian = (page.get_by_label(f"Step {step},").bounding_box() for step in ("apple", "durian"))
    assert apple["y"] != durian["y"] and durian["x"] < apple["x"] + apple["width"]


def test_events_that_a_resume_set_aside_are_not_shown(page, serve):
    with pytest.raises(RunError):
        store(clerk(), "Apples?", [RuntimeError("outage")])
    page.goto(serve() + "#run=one")
    expect(page.locator(".line", has_text="ErrorRuntimeError: outage")).to_have_count(1)
    wait_for(resume, clerk(), "one", journal="runs.db", llm=ScriptedLLM(["Ten."]))
    expect(said(page).last).to_have_text("Ten.")
    expect(page.locator(".line", has_text="ErrorRuntimeError: outage")).to_have_count(0)


def test_a_long_run_is_drawn_as_it_is_scrolled_and_any_event_can_be_linked_to(page, serve):
    replies = [*(call("price", fruit=f"fruit{n}") for n in range(300)), "Nothing is sold."]
    result = store(clerk(), "Anything?", replies, limits=Limits(max_steps=None))
    url = serve()
    page.goto(url + "#run=one")
    expect(page.locator(".lane-row")).to_have_count(100)
    page.locator(".lane-row").last.scroll_into_view_if_needed()
    page.mouse.move(600, 600)
    page.mouse.wheel(0, 500)
    expect(page.locator(".lane-row")).to_have_count(200)
    answer = [event.seq for event in result.events if event.kind == "message"][-1]
    page.goto(f"{url}#run=one&event={answer}")
    expect(said(page).get_by_text("Nothing is sold.")).to_be_in_viewport()


def test_the_exported_page_works_from_a_file_and_fetches_nothing(page):
    result = stories.cards()
    stories.paused(run_id="two")
    fetched = []
    page.on("request", lambda request: fetched.append(request.url))
    for run_id in ("one", "two"):
        Path(f"{run_id}.html").write_text(html_page("runs.db", run_id), encoding="utf-8")
    page.emulate_media(color_scheme="dark")
    page.goto(Path("one.html").resolve().as_uri())
    expect(said(page)).to_have_text([message.content for message in result.messages])
    expect(page.locator("body")).to_have_css("background-color", "rgb(17, 19, 24)")
    button(page, "Switch between light and dark").click()
    expect(page.locator("body")).to_have_css("background-color", "rgb(246, 247, 249)")
    button(page, "Diagnosis").click()
    expect(page.locator(".finding", has_text="never acted")).to_contain_text("Judge did not act")
    page.goto(Path("two.html").resolve().as_uri())
    expect(page.locator(".asking")).to_contain_text("May Clerk call pay")
    expect(button(page, "Approve")).to_have_count(0)
    assert [url.rpartition("/")[2] for url in fetched] == ["one.html", "two.html"]


def test_a_handoff_shows_with_what_it_passed_on(page, serve):
    triage = Role(name="Triage", handoffs=[Role(name="Billing")])
    result = store(triage, "I paid twice.", [call("transfer_to_Billing"), "Refunded."])
    page.goto(serve())
    page.locator("a.run-row").click()
    handoff = page.locator(".lane-row", has_text="has handed the conversation").last
    expect(handoff.locator(".byline")).to_contain_text("handoff")
    expect(handoff.locator(".audience")).to_contain_text("Billing")
    page.locator(".lane-row", has_text=result.messages[0].content).first.click()
    expect(page.get_by_text("Passed on by a handoff to")).to_be_visible()
    page.locator(".lane-head").get_by_role("button", name="Triage").click()
    expect(page.get_by_text("Hands over to")).to_be_visible()


def test_attached_files_and_a_tools_picture_are_shown_and_not_spelt_out(page, serve):
    from PIL import Image

    task = Message("Read them.", files=[b"%PDF-1.4", f"notes {HOSTILE}".encode()])
    store(
        Role(tools=[tool(lambda: Image.new("RGB", (7, 5)), name="camera")]), task, [call("camera"), "A fox."]
    )
    page.goto(serve() + "#run=one")
    said(page).get_by_text("Read them.").click()
    page.get_by_text("Attached text").click()
    expect(page.locator(".panel-body details pre")).to_have_text(f"notes {HOSTILE}")
    said(page).get_by_text("A fox.").click()
    page.get_by_role("button", name="Prompt and reply").last.click()
    expect(page.locator(".chat img")).to_have_js_property("naturalWidth", 7)
    expect(page.locator(".panel-body")).to_contain_text("Attached file: document.pdf")
    expect(page.locator(".panel-body")).not_to_contain_text("base64")
