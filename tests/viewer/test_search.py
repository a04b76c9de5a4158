"""Finding runs. Every model here is scripted."""

# ruff: noqa: F811
import sqlite3
from contextlib import closing

import pytest

from rolecall import ConfigError, Message, Role, resume
from rolecall.journal.connect import open_store
from rolecall.testing import ScriptedLLM, call
from rolecall.viewer.search import Filters, Search
from tests.services import postgres, postgres_url  # noqa: F401
from tests.viewer import stories
from tests.viewer.pages import browser, button, expect, page  # noqa: F401
from tests.viewer.stories import HOSTILE, clerk, echo_the_tool, store, wait_for

LATE = "Filler. " * 100


def fill_journal(journal="runs.db"):
    store(
        clerk(),
        f"{LATE}Invoice ＡＢ-77",
        [f"{LATE}我们明天退款。{HOSTILE}"],
        "refund",
        journal,
        session="ann",
    )
    store(clerk(), "Durians?", [call("price", fruit="durian"), "None on the Straße."], "durian", journal)
    stories.paused(run_id="bill", journal=journal)
    stories.cards(run_id="cards", journal=journal)


def found(search, typed="", **filters):
    return [run["id"] for run in search.find(typed, Filters(**filters), 100)["runs"]]


def check_searching(journal):
    fill_journal(journal)
    wanted = {
        "退款": ["refund"],
        "ab-77": ["refund"],
        "STRASSE": ["durian"],
        "keyerror": ["durian"],  # a tool's error
        '"quote prices"': ["bill", "durian", "refund"],  # only in a system prompt
        '"prices quote"': [],
        "预言家 wolf": ["cards"],  # two private messages
        "预言家 退款": [],
        "paused": ["bill"],
        "tool:price": ["durian"],
        "role:小明": ["cards"],
        "model:scripted has:error": ["durian"],
        "has:question 30": ["bill"],
        "session:ann": ["refund"],
        "%": [],
    }
    with open_store(journal) as opened:
        search = Search(opened, seconds=60)
        assert {typed: found(search, typed) for typed in wanted} == wanted
        assert found(search, "prices", status="finished", target="Clerk", leave_out="refund") == ["durian"]
        assert found(search, "paid") == []
        answers = {opened.read("bill")[-1].pending[0]["id"]: True}
        wait_for(
            resume, clerk(), "bill", journal=journal, answers=answers, llm=ScriptedLLM(echo_the_tool(None))
        )
        assert found(search, "paid") == ["bill"]
        opened.delete("bill")
        assert found(search, "paid") == []


def test_any_text_of_a_run_finds_it_and_the_search_follows_changes():
    check_searching("runs.db")


@pytest.mark.slow
def test_the_same_holds_on_postgres(postgres_url):
    check_searching(postgres_url)


def test_a_hit_is_marked_in_its_own_letters_and_a_pictures_bytes_are_not_searched():
    task = Message("Große Straße, ＡＢ-77 here", images=["data:image/png;base64,QUJDREVG"])
    store(Role(), task, ["Seen."])
    with open_store("runs.db") as opened:
        [run] = Search(opened).find("ab-77", Filters(), 1)["runs"]
        assert [run["hit"][part] for part in ("before", "found", "after")] == [
            "Große Straße, ",
            "ＡＢ-77",
            " here",
        ]
        assert found(Search(opened), "QUJD") == []
        with pytest.raises(ConfigError, match="one of error, retry, question"):
            found(Search(opened), "has:luck")


@pytest.mark.parametrize("most_characters", [0, 10**6])
def test_a_search_that_runs_out_of_time_goes_on_in_the_next_call(most_characters):
    fill_journal()
    with open_store("runs.db") as opened:
        search = Search(opened, seconds=-1, most_characters=most_characters)
        results = [search.find("prices", Filters(), 2) for _ in range(4)]
    assert [(result["unread"], result["matched"]) for result in results] == [(3, 0), (2, 1), (1, 2), (0, 3)]
    assert [run["id"] for run in results[-1]["runs"]] == ["bill", "durian"]


def test_a_damaged_run_is_reported_and_the_others_are_still_searched():
    fill_journal()
    with closing(sqlite3.connect("runs.db")) as link, link:
        link.execute("UPDATE events SET body = x'00' WHERE id = (SELECT max(id) FROM events)")
    with open_store("runs.db") as opened:
        result = Search(opened, seconds=60).find("退款", Filters(), 10)
    assert result["matched"] == 1 and 'Run "cards"' in result["unreadable"][0]


@pytest.mark.slow
def test_the_page_finds_late_words_shows_them_and_opens_the_run_there(page, serve):
    fill_journal()
    with closing(sqlite3.connect("runs.db")) as link, link:
        link.execute("UPDATE runs SET started = started - 7200 WHERE id = 2")
    page.goto(serve())
    rows, search = page.locator("a.run-row"), page.get_by_label("Search the runs")
    search.fill("退款")
    expect(rows.locator("mark")).to_have_text(["退款"])
    expect(rows).to_contain_text(HOSTILE[:40])
    rows.click()
    expect(page.locator(".panel .quote")).to_contain_text("我们明天退款")
    page.get_by_text("Its session").click()
    expect(page.locator(".tally")).to_have_text("1 of 4 runs")
    search.fill("has:luck")
    expect(page.locator(".card .empty")).to_contain_text("one of error, retry, question")
    search.fill("")
    page.get_by_label("Target").select_option("Clerk")
    page.get_by_label("Status").select_option("finished")
    expect(rows.locator("code")).to_have_text(["durian", "refund"])
    page.get_by_label("Started").select_option("In the last hour")
    page.reload()
    expect(rows.locator("code")).to_have_text(["refund"])
