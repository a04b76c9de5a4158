"""How long a 10,000-event run takes to open in the viewer, and a journal of 5,000 runs to search.

    python benchmarks/viewer.py [open] [search] [--postgres]

Eight roles with a scripted model and one tool pass a message round. Each time is from navigation, in a
new page of headless Chromium, until the view has been painted. Needs Playwright, and Chromium on PATH.

For the search, each run has a task, a tool call and an answer, in English and Chinese, from a scripted model.
`--postgres` starts a server of its own. The times are those of the search itself, without HTTP.
"""

import argparse
import json
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import anyio
from playwright.sync_api import Browser, sync_playwright

from rolecall import Limits, Role, Team, run, run_sync
from rolecall.journal.connect import open_store
from rolecall.testing import ScriptedLLM, call
from rolecall.viewer.export import html_page
from rolecall.viewer.search import Filters, Search
from rolecall.workers.devservices import PostgresServer

EVENTS, ROLES, TRIES, RUNS = 10_000, 8, 5, 5_000
FLAGS = (
    "--disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)
# Resolves in the frame after the one that first holds the selector.
PAINTED = """selector => new Promise(done => {
    const look = () => document.querySelector(selector)
        ? requestAnimationFrame(() => done(performance.now())) : requestAnimationFrame(look);
    look();
})"""


def look_up(topic: str) -> str:
    """Find a passage."""
    return f"On {topic}: " + "a passage of ordinary length. " * 10


def store_run(journal: str) -> int:
    def reply(request):
        if request.messages[-1]["role"] == "tool":
            return f"Finding {len(llm.requests)}: " + "so the argument goes on. " * 8
        return call(look_up, topic=f"topic {len(llm.requests)}")

    llm = ScriptedLLM(reply)
    roles = [Role(name=f"Role{n}", tools=[look_up], watch=[f"Role{(n - 1) % ROLES}"]) for n in range(ROLES)]
    roles[0].watch = [*roles[0].watch, "UserRequirement"]
    limits = Limits(max_rounds=EVENTS // 12 + 1)
    return len(
        run_sync(Team(roles), "Discuss.", llm=llm, limits=limits, journal=journal, run_id="long").events
    )


def seconds(browser: Browser, url: str, selector: str) -> float:
    times = []
    for _ in range(TRIES):
        with browser.new_context(viewport={"width": 1360, "height": 820}) as context:
            page = context.new_page()
            page.goto(url, wait_until="commit")
            times.append(page.evaluate(PAINTED, selector) / 1000)
    return round(statistics.median(times), 2)


def measure_opening(folder: Path) -> dict[str, float]:
    journal, exported = str(folder / "runs.db"), folder / "run.html"
    events = store_run(journal)
    exported.write_text(html_page(journal, "long"), encoding="utf-8")
    command = [sys.executable, "-m", "rolecall", "view", "--journal", journal]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as viewer,
        sync_playwright() as playwright,
    ):
        try:
            url = viewer.stdout.readline().strip() + "#run=long"
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS.split())
            return {
                "events": events,
                "conversation_seconds": seconds(browser, url, ".lane-row"),
                "timeline_seconds": seconds(browser, url + "&tab=timeline", ".track .bar"),
                "exported_seconds": seconds(browser, exported.as_uri(), ".lane-row"),
                "exported_megabytes": round(exported.stat().st_size / 1e6, 1),
            }
        finally:
            viewer.terminate()


async def store_many_runs(journal: str) -> None:
    chance = random.Random(0)

    def prose() -> str:
        english = " ".join(f"word{chance.randrange(5000)}" for _ in range(80))
        return english + "".join(chr(0x4E00 + chance.randrange(3000)) for _ in range(200))

    for number in range(RUNS):
        llm = ScriptedLLM([call(look_up, topic=f"topic {number}"), f"{prose()} 订单{number}号已退款"])
        await run(Role(name="Clerk", tools=[look_up]), prose(), llm=llm, journal=journal)


def measure_search(journal: str) -> dict[str, float]:
    with open_store(journal) as store:
        anyio.run(store_many_runs, journal)
        search = Search(store)

        def seconds_for(typed: str, matches: int) -> float:
            began = time.perf_counter()
            while (found := search.find(typed, Filters(), 100))["unread"]:
                pass
            assert found["matched"] == matches, found["matched"]
            return round(time.perf_counter() - began, 2)

        return {
            "runs": RUNS,
            "events": sum(info.events for info in store.runs()),
            "first_search_seconds": seconds_for("订单0号", 1),
            "rare_phrase_seconds": statistics.median(
                seconds_for(f"订单{n}号", 1) for n in range(1, 1 + TRIES)
            ),
            "word_in_every_run_seconds": statistics.median(
                seconds_for(word, RUNS) for word in ("退款", "passage", "ordinary", "topic", "length")
            ),
            "no_search_seconds": statistics.median(seconds_for("", RUNS) for _ in range(TRIES)),
        }


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*", metavar="open|search", help="default: both")
    parser.add_argument("--postgres", action="store_true", help="also search a Postgres journal")
    args = parser.parse_args()
    if unknown := set(args.parts) - {"open", "search"}:
        parser.error(f"The parts are open and search, not {min(unknown)}.")
    figures = {}
    with tempfile.TemporaryDirectory() as scratch:
        if "open" in args.parts or not args.parts:
            figures["open"] = measure_opening(Path(scratch))
        if "search" in args.parts or not args.parts:
            figures["search_sqlite"] = measure_search(str(Path(scratch, "many.db")))
    if args.postgres:
        with PostgresServer() as server:
            figures["search_postgres"] = measure_search(server.url())
    print(json.dumps(figures, indent=2))
