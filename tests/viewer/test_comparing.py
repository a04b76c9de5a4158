"""Two runs side by side, in a real browser. Every model here is scripted."""

# ruff: noqa: F811
import random

import pytest

from rolecall import Message, Role, fork
from rolecall.testing import ScriptedLLM, call
from tests.viewer import stories
from tests.viewer.pages import browser, button, expect, page  # noqa: F401
from tests.viewer.stories import HOSTILE, clerk, echo_the_tool, store, wait_for

pytestmark = pytest.mark.slow


def side(page, index):
    return page.locator(".parted > div").nth(index)


def test_a_fork_is_compared_with_its_parent_from_where_they_part(page, serve):
    replies = echo_the_tool(call("price", fruit="apple"))
    at = next(e.seq for e in store(clerk(), "Apples?", replies).events if e.kind == "tool_result")
    wait_for(
        fork, clerk(), "one", journal="runs.db", at=at, result=99, new_run_id="two", llm=ScriptedLLM(replies)
    )
    page.goto(serve() + "#run=two")
    page.get_by_text("Compare with its parent").click()
    expect(page.locator(".shared .compared")).to_contain_text(["Apples?", "price"])
    left, right = (page.locator(".parted > div").nth(side).locator(".differs") for side in (0, 1))
    expect(left).to_contain_text(["Observation10", "It gave 10"])
    expect(right).to_contain_text(["Observation99", "It gave 99"])
    right.last.click()
    expect(page.locator(".panel .quote")).to_have_text("It gave 99")


def test_two_runs_that_did_the_same_do_not_part(page, serve):
    stories.cards()
    stories.cards(run_id="two")
    page.goto(serve() + "#run=one")
    page.get_by_text("Compare with…").click()
    page.locator("a.run-row").click()
    expect(page.locator(".shared")).to_contain_text("said and did the same")


def test_long_messages_that_differ_late_show_the_words_that_differ(page, serve):
    start = "The report goes on and on. " * 200
    store(clerk(), "Report.", [f"{start}Pay 30 today. 我们周一发货。"])
    store(clerk(), "Report.", [f"{start}Pay 300 today. 我们周五发货。"], run_id="two")
    page.goto(serve() + "#run=one&versus=two")
    expect(side(page, 0).locator(".said del")).to_have_text(["30", "一"])
    expect(side(page, 1).locator(".said ins")).to_have_text(["300", "五"])
    expect(side(page, 1).locator(".said ins").last).to_be_in_viewport()
    expect(side(page, 1).locator(".said .gap")).to_contain_text("characters alike")


def test_what_a_diff_leaves_unmarked_is_common_to_both_texts_and_nothing_is_lost(page, serve):
    chance = random.Random(7)
    pairs = [
        ["".join(chance.choices(["a ", "b ", "好", "😀", "\n"], k=chance.randint(1, 25))) for _ in "ab"]
        for _ in range(40)
    ]

    class Reciter(Role):
        lines: list[str]

        async def _act(self):
            for line in self.lines:
                self.publish_message(Message(f"<{line}>"))

    for index, run_id in enumerate(("one", "two")):
        store(Reciter(name="R", lines=[pair[index] for pair in pairs]), "Go", run_id=run_id)
    page.goto(serve() + "#run=one&versus=two")
    texts = [side(page, index).locator(".changes-in") for index in (0, 1)]
    expect(texts[1]).to_have_count(len(pairs))
    unmarked = "nodes => nodes.map(n => [...n.childNodes].filter(c => !c.tagName).map(c => c.data).join(''))"
    assert texts[0].evaluate_all(unmarked) == texts[1].evaluate_all(unmarked)
    for index in (0, 1):
        shown = [text.replace("↵", "") for text in texts[index].all_text_contents()]
        assert shown == [f"<{pair[index]}>" for pair in pairs]


def test_prompts_are_compared_call_by_call_also_when_the_runs_said_the_same(page, serve):
    replies = echo_the_tool(call("price", fruit="apple"))
    for run_id, goal in {"one": "Quote prices kindly", "two": f"Quote prices {HOSTILE}"}.items():
        store(Role(name="Clerk", goal=goal, tools=[stories.price]), "Apples?", replies, run_id=run_id)
    page.goto(serve() + "#run=one&versus=two")
    expect(page.locator(".shared")).to_contain_text("said and did the same")
    button(page, "Prompts · 2 not alike").click()
    first, second = page.locator(".prompt-pair").all()
    expect(first.locator("del")).to_have_text("kindly")
    expect(first.locator("ins")).to_have_text(HOSTILE)
    second.locator("summary").click()
    expect(second).to_contain_text("3 parts alike: user, assistant, tool")  # although the calls' ids differ
    second.get_by_text("Open the right call").click()
    expect(page.locator(".panel .chat").first).to_contain_text(HOSTILE)
