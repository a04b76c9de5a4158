"""What "See as" shows and hides, in a real browser. Every model here is scripted."""

# ruff: noqa: F811
import re
import subprocess
import sys

import anyio
import pytest

from rolecall import SOP, Message, Role, Step, Team
from rolecall.journal.connect import open_store
from rolecall.testing import time_travel
from tests.observe.stories import trip
from tests.viewer import stories
from tests.viewer.pages import TABS, browser, button, expect, page, said  # noqa: F401
from tests.viewer.stories import store

pytestmark = pytest.mark.slow
OWN_TIMES = re.compile(r"[\d.]+ m?s\b|(left|width): [\d.e-]+%|<div class=\"axis\">.*?</div>")


def test_seeing_as_a_role_shows_only_what_it_knew_at_that_moment(page, serve):
    result = stories.cards()
    page.goto(serve() + "#run=one")
    expect(page.locator(".lane-row.private")).to_have_count(2)
    page.get_by_label("See as").select_option("小明")
    expect(said(page)).to_have_text(["你的身份是预言家。", "Speak now.", "我是好人。"])
    for tab in TABS:
        button(page, tab).click()
        assert not any(secret in page.inner_text("body") for secret in ("wolf", "villager", "Deal."))
    page.get_by_label("Up to").fill("1")
    expect(said(page)).to_have_text(["你的身份是预言家。"])
    expect(page.locator(".lane-row")).to_contain_text("not read yet")
    page.get_by_label("See as").select_option("")  # the moment stays, in the whole run's numbers
    dealt = next(e.seq for e in result.events if e.kind == "message" and "预言家" in e.message.content)
    expect(page.locator(".moment")).to_have_text(f"#{dealt}")
    button(page, "Show everything").click()
    button(page, "Roles").click()
    button(page, "Why didn't it act?").click()
    expect(page.locator(".why")).to_have_text(result.why("Judge"))


def test_a_step_that_refers_to_the_task_with_spaces_knows_it(page, serve):
    store(
        SOP("article", [Step(id="draft", role=Role(name="Writer"), prompt="On ${ input }")]),
        "tea",
        ["A draft."],
    )
    page.goto(serve() + "#run=one&as=Writer")
    expect(said(page)).to_have_text(["tea", "A draft."])


def test_in_an_sop_a_role_knows_a_result_only_if_its_prompt_held_it(page, serve):
    writer, editor, printer = (Role(name=name) for name in ("Writer", "Editor", "Printer"))
    steps = [
        Step(id="draft", role=writer, prompt="Write on ${input}"),
        Step(id="edit", role=editor, prompt="Edit ${draft}"),
        Step(id="print", role=printer, prompt="Warm the press", needs=["edit"]),
    ]
    store(SOP("article", steps), "tea", ["A draft.", "An edit.", "Warm."])
    page.goto(serve() + "#run=one&as=Editor")
    expect(said(page)).to_have_text(["A draft.", "An edit."])
    page.get_by_label("See as").select_option("Printer")
    expect(said(page)).to_have_text(["Warm."])
    page.get_by_label("See as").select_option("Writer")
    expect(said(page)).to_have_text(["tea", "A draft."])


def test_in_werewolf_a_villager_sees_no_question_of_the_human_werewolf(page, serve):
    play = "-m rolecall play werewolf --seed 3 --human 1 --journal runs.db"
    subprocess.run([sys.executable, *play.split()], stdin=subprocess.DEVNULL, capture_output=True)
    with open_store("runs.db") as journal:
        [game] = journal.runs()
    page.goto(f"{serve()}#run={game.run_id}")
    expect(page.locator(".asking")).to_contain_text("Player1")
    page.get_by_label("See as").select_option("Player5")
    expect(page.locator(".asking")).to_have_count(0)
    assert not re.search(
        "question|paused", page.inner_text(".heading") + page.inner_text(".questions:visible, .lens")
    )
    numbers = page.locator(".lane-row .aside").all_inner_texts()
    assert numbers and numbers == [f"#{n}" for n in range(1, len(numbers) + 1)]
    page.get_by_label("See as").select_option("Player1")
    expect(button(page, "Reply")).to_be_enabled()
    page.get_by_label("Up to").fill("1")
    expect(page.locator(".asking")).to_have_count(0)


class Host(Role):
    """Has a night of secret messages between two public ones."""

    night: int = 0

    async def _act(self):
        self.publish_message(Message("Night falls.", cause_by="Dusk"))
        for _ in range(self.night):
            self.publish_message(Message("Choose a victim.", send_to="Wolf", wake=False))
        await anyio.sleep(self.night / 10)
        return Message("Day breaks.", cause_by="Dawn")


def village(*, night, wolf):
    ann = Role(name="Ann", watch=["Dawn"], listen=["Dusk"])
    return Team([Host(name="Host", profile=f"Host of {night}", night=night), ann, wolf], name="village")


def everything_shown(page):
    """The markup of every view, and of the details of every item and role."""
    found = []

    def look():
        parts = page.locator(".heading, .questions:visible, .steering, .lens, #moment, .split").all()
        found.extend(OWN_TIMES.sub("", part.evaluate("node => node.outerHTML")) for part in parts)
        found.append(page.title() + page.evaluate("location.hash"))

    for tab in TABS:
        button(page, tab).click()
        for item in page.locator(".pane [data-pick], button.lane-name, .pane td button").all():
            item.dispatch_event("click")
            look()
        page.keyboard.press("Escape")
        look()
    return found


def test_two_runs_that_differ_only_in_what_a_role_cannot_know_look_the_same_to_it(page, serve):
    quiet = Role(name="Wolf", profile="Sleeper", watch=["Never"])
    busy = Role(name="Wolf", profile="Werewolf", watch=["Dawn", "Ann"], listen=["Dusk"], is_human=True)
    store(village(night=0, wolf=quiet), "A calm game.", {"Ann": ["Good morning."]}, journal="calm.db")
    store(village(night=5, wolf=busy), "A wild game.", {"Ann": ["Good morning."]}, journal="wild.db")
    seen = []
    for journal in ("calm.db", "wild.db"):
        page.goto(serve(journal) + "#run=one&as=Ann")
        expect(said(page)).to_have_text(["Night falls.", "Day breaks.", "Good morning."])
        seen.append(everything_shown(page))
    assert seen[0] == seen[1] and "Day breaks." in "".join(seen[0])
    # The time shown is that of Ann's own turn, without the night.
    start, end = (e for e in read("wild.db") if e.role == "Ann" and e.kind.startswith("turn_"))
    amount, unit = page.locator(".heading dd").first.inner_text().split()
    assert float(amount) / (1000 if unit == "ms" else 1) == pytest.approx(end.time - start.time, abs=0.06)


def office(*others):
    own = Step(id="own", role=Role(name="Ann"), wait="parcel")
    return SOP("office", [own, *others])


def test_the_waits_deadlines_and_undos_of_others_leave_no_trace(page, serve):
    bo = Role(name="Bo")
    others = [
        Step(id="bribe", role=bo, wait="bribe", timeout="9d"),
        Step(id="nap", role=bo, sleep="3d"),
        Step(id="plot", role=bo, approve="Plot?", timeout="2d"),
        Step(id="escape", sop=trip("a")),
    ]
    store(office(), "Work.", journal="calm.db")
    store(office(*others), "Work.", journal="wild.db")
    seen = []
    with time_travel() as clock:
        clock.advance(days=4)
        for journal in ("calm.db", "wild.db"):
            page.goto(serve(journal) + "#run=one&as=Ann")
            expect(page.locator(".lane-row")).to_contain_text('for the signal "parcel"')
            seen.append(everything_shown(page))
        assert seen[0] == seen[1]
        button(page, "Show everything").click()
        expect(page.locator(".waits li")).to_have_count(3)


def read(journal):
    with open_store(journal) as opened:
        return opened.read("one")


def test_see_as_at_this_moment_turns_the_run_back_in_the_roles_own_numbers(page, serve):
    stories.cards()
    page.goto(serve() + "#run=one")
    said(page).get_by_text("I am a villager.").click()
    page.get_by_role("button", name="Prompt and reply").click()
    page.get_by_role("button", name="See as Ann at this moment").click()
    expect(said(page)).to_have_text(["Your card is the wolf.", "Speak now."])
    expect(page.locator(".moment")).to_have_text("#5")
