"""The chat, in a real browser, over a Runner. Every model here is scripted."""

# ruff: noqa: F811
import json
import queue
from pathlib import Path

import anyio
import pytest

from rolecall import LLM, ModelError, ModelResponse, Role
from rolecall.testing import ScriptedLLM, call
from tests.viewer.api import Client
from tests.viewer.pages import browser, button, expect, page, said  # noqa: F401
from tests.viewer.stories import (
    HOSTILE,
    clerk,
    echo_the_tool,
    price,
    quoting_clerk,
    ship,
    shipper,
    write_shop,
)

pytestmark = pytest.mark.slow


class ScriptedPieces(LLM):
    """Writes each piece when the test hands it over, and ends its reply at None."""

    def __init__(self):
        self.pieces = queue.Queue()

    async def complete(self, request, on_text=None):
        written = []
        while True:
            while self.pieces.empty():
                await anyio.sleep(0.01)
            if (piece := self.pieces.get()) is None:
                return ModelResponse("".join(written))
            written.append(piece)
            on_text(piece)


def send(page, text):
    expect(button(page, "Send")).to_be_enabled()
    page.get_by_label("Your message").fill(text)
    page.keyboard.press("Enter")


def bubbles(page):
    return page.locator(".bubble .text")


def test_a_reply_streams_survives_a_reload_and_links_to_its_run(page, serve_targets):
    llm = ScriptedPieces()
    page.goto(serve_targets({"poet": Role(name="Poet")}, llm))
    page.get_by_text("Chat with poet").click()
    send(page, "一行诗")
    llm.pieces.put("So much ")
    expect(page.locator(".bubble.draft .text")).to_have_text("So much")
    expect(button(page, "Send")).to_be_disabled()
    page.reload()
    llm.pieces.put("depends ")
    expect(bubbles(page)).to_have_text(["一行诗", "So much depends"])
    for piece in (HOSTILE, None):
        llm.pieces.put(piece)
    expect(page.locator(".bubble.theirs .text")).to_have_text(f"So much depends {HOSTILE}")
    expect(page.locator(".bubble.draft, .thread img")).to_have_count(0)
    page.get_by_text("Open the run").click()
    expect(said(page)).to_have_text(["一行诗", f"So much depends {HOSTILE}"])


def test_a_handoff_a_tool_call_and_an_approval_show_and_the_next_turn_remembers(page, serve_targets):
    def desk():
        return Role(name="Triage", handoffs=[Role(name="Shipping", tools=[price, ship])])

    shipping = [call("price", fruit="pear"), call("ship", parcel="pears"), "On its way.", "You are welcome."]
    llm = ScriptedLLM({"Triage": [call("transfer_to_Shipping"), "Hello."], "Shipping": shipping})
    page.goto(serve_targets({"desk": desk}, llm) + "#chat=desk")
    send(page, "Send me pears.")
    expect(page.locator(".handoff")).to_have_text("handoffTriage→Shipping")
    expect(page.locator(".tool-use summary")).to_have_text(['Shippingprice(fruit="pear")done'])
    expect(page.locator(".composer")).to_contain_text("1 question waits for you")
    page.reload()
    page.get_by_text("Edit the arguments").click()
    page.get_by_label("Arguments").fill('{"parcel": "figs"}')
    button(page, "Approve").click()
    expect(bubbles(page)).to_have_text(["Send me pears.", "On its way."])
    assert Path("shipped").read_text() == "figs\n"
    send(page, "Thanks.")
    expect(bubbles(page).last).to_have_text("You are welcome.")
    assert "shipped figs" in json.dumps(llm.requests[-1].messages)
    page.get_by_text("New chat").click()
    expect(bubbles(page)).to_have_count(0)
    send(page, "Hi.")
    expect(bubbles(page)).to_have_text(["Hi.", "Hello."])
    page.locator(".chat-list a", has_text="2 turns").click()
    expect(page.locator(".outcome")).to_have_text('Approved with { "parcel": "figs" }')


def test_a_tool_whose_name_is_like_a_handoffs_shows(page, serve_targets):
    def transfer_to_savings(yuan: int) -> str:
        return "Moved."

    llm = ScriptedLLM([call("transfer_to_savings", yuan=5), "Done."])
    page.goto(serve_targets({"bank": Role(name="Bank", tools=[transfer_to_savings])}, llm) + "#chat=bank")
    send(page, "Save 5 yuan.")
    expect(page.locator(".tool-use summary")).to_have_text(["Banktransfer_to_savings(yuan=5)done"])


def test_in_a_chat_too_a_card_holds_still_and_a_waiting_turn_is_closed_only_on_purpose(page, serve_targets):
    page.goto(serve_targets({"shop": lambda: shipper("a", "b")}) + "#chat=shop")
    send(page, "Ship both.")
    expect(button(page, "Approve").nth(1)).to_be_enabled()
    places = [card.bounding_box() for card in page.locator(".asking").all()]
    button(page, "Approve").first.click()
    expect(page.locator(".tool-use .badge")).to_have_text(["done"])
    expect(page.locator(".turn-foot .badge")).to_have_text("paused")
    assert [card.bounding_box() for card in page.locator(".asking").all()] == places
    page.get_by_label("Your message").fill("Forget it.")
    page.keyboard.press("Enter")
    expect(page.get_by_label("Your message")).to_have_value("Forget it.")
    button(page, "Interrupt and send").click()
    expect(page.locator(".chat-turn").first.locator(".asking .badge")).to_have_text(["approved", "closed"])
    assert Path("shipped").read_text() == "a\n"


def test_a_turn_can_be_stopped_and_a_failed_one_resumed(page, serve_targets):
    async def never(request):
        await anyio.sleep_forever()

    llm = ScriptedLLM([never, ModelError("outage"), "Back again."])
    page.goto(serve_targets({"clerk": clerk}, llm) + "#chat=clerk")
    send(page, "First.")
    expect(page.locator(".turn-foot")).to_contain_text("Open the run")
    Client(page.url.partition("#")[0]).until(lambda _: llm.requests)
    button(page, "Stop").click()
    expect(page.locator(".turn-foot .badge")).to_have_text("cancelled")
    send(page, "Second.")
    expect(page.locator(".thread")).to_contain_text("outage")
    expect(button(page, "Resume")).to_have_count(1)  # the first turn is closed for good
    button(page, "Resume").click()
    expect(bubbles(page).last).to_have_text("Back again.")


def test_bad_chat_requests_are_explained(serve_targets, serve):
    client = Client(serve_targets({"clerk": clerk}))
    faults = [
        ({"name": "clerc"}, {"text": "Hi"}, 'Did you mean "clerk"'),
        ({"name": "clerk"}, {"text": " "}, "is empty"),
        ({"name": "clerk"}, {"text": "Hi", "interrupt": "yes"}, "true or false"),
        ({"name": "clerk", "session": "customer-7"}, {"text": "Hi"}, "not one of this page's chats"),
        ({"name": "clerk", "session": "viewer/clerk/abc"}, {"text": "Hi"}, "has no chat"),
    ]
    for query, body, reason in faults:
        response = client.send("/api/say", json.dumps(body), **query)
        assert response.status_code == 400 and reason in response.text
    assert client.send("/api/runs").json() == []
    assert "has no chat" in Client(serve()).send("/api/say", '{"text": "Hi"}', name="clerk").text


def test_a_runner_takes_an_answer_that_a_plain_viewer_stored(page, serve_targets, serve):
    served = Client(serve_targets({"clerk": clerk}, ScriptedLLM(echo_the_tool(call("pay", amount=30)))))
    served.run_id = served.send("/api/say", '{"text": "Pay."}', name="clerk").json()["id"]
    served.until(lambda data: data and data["info"]["status"] == "paused")
    page.goto(f"{serve()}#run={served.run_id}")
    button(page, "Approve").click()
    expect(said(page).last).to_have_text("It gave paid 30")


def test_a_chats_turn_is_forked_if_the_server_says_how_to_build_its_target(serve_targets):
    write_shop()
    client = Client(
        serve_targets({"clerk": quoting_clerk}, served={"clerk": ["--target=shop.py:quoting_clerk"]})
    )
    client.run_id = client.send("/api/say", '{"text": "Apples?"}', name="clerk").json()["id"]
    events = client.until(lambda data: data and data["info"]["status"] == "finished")["events"]
    at = next(event["seq"] for event in events if event["kind"] == "tool_result")
    for body in (
        {},
        {"at": True},
        {"at": 999},
        {"at": at, "result": 7},
        {"at": 0, "message": "", "result": ""},
    ):
        assert client.send("/api/fork", json.dumps(body), id=client.run_id).status_code == 400
    forked = client.send("/api/fork", json.dumps({"at": at, "result": "7"}), id=client.run_id)
    client.run_id = forked.json()["id"]
    fork = client.until(lambda data: data["info"]["status"] == "finished")["info"]
    assert fork["summary"]["answer"] == "It gave 7"
