"""`why` contradicts neither itself nor the run, wherever a random program is stopped."""

import re
from itertools import chain
from random import Random

import pytest

from rolecall.journal.events import in_force, is_under
from rolecall.observe.diagnosis import diagnose
from rolecall.observe.why import explain, role_names
from rolecall.runtime.result import all_events
from tests.observe.stories import as_first_released
from tests.random_programs import checks


def stopping_points(events):
    """A run's events up to each stop that it made, and up to a few places where a crash could have left it."""
    ends = [event.seq for event in events if event.kind == "run_finished"]
    ends += Random(len(events)).sample(range(len(events)), min(4, len(events)))
    return [events[: end + 1] for end in ends]


def contradictions(events, name, text):
    def of(*kinds, role=None):
        return [e for e in events if e.kind in kinds and role in (None, e.role)]

    end = events[-1] if events[-1].kind == "run_finished" else None
    finished = {event.key: event for event in of("turn_finished")}
    if "did not act" in text and of("turn_started", "tool_call", "model_call", "message", role=name):
        yield "it acted"
    if "did not act" in text and re.search(r"Its step .* is done", text):
        yield "its step is done"
    for other in re.findall(r"(\S+) published nothing: it stayed silent", text):
        is_over = all(turn.key in finished for turn in of("turn_started", role=other))
        if not is_over or of("message", "cut_short", role=other):
            yield f"{other} was not silent"
    for other in re.findall(r"(\S+) published nothing: it never acted", text):
        if "did not act" not in explain(events, other):
            yield f"{other} acted"
    if "and did not." in text and any("handoff" in e.data and name in e.woke for e in of("message")):
        yield "it was handed the conversation"
    if end and re.search("has not (finished|started|come|ended)|when the run ended", text):
        yield "the run is over, and all in it has a cause"
    pending = {question["id"] for question in end.pending} if end else set()
    waiting = [event.key for event in of("question") if event.question["id"] in pending]
    for key, line in re.findall(r"- In (\S+) it (.*)", text):
        is_open = key not in finished
        if is_open and re.search("it said|it handed|it ended the turn|it gave an|it sent", line):
            yield f"{key} is not over"
        if not is_open and re.search("not finished|it waits", line):
            yield f"{key} is over"
        if "without a" in line and finished[key].reply:
            yield f"{key} had an answer"
        has_question = any(is_under(place, key) for place in waiting)
        if end and "it waits for an answer" in line and not has_question:
            yield f"{key} has no question"
        if has_question and not re.search("it waits for an answer|failed", line):
            yield f"{key} waits for a person"
        if "it failed (" in line and not any(
            is_under(e.key, key) for e in of("error", "cut_short", role=name)
        ):
            yield f"{key} did not fail"


def check(events):
    idle = {finding.role for finding in diagnose(events) if finding.kind == "never_acted"}
    events = in_force(events)
    for name in role_names(events):
        text = explain(events, name)
        assert not list(contradictions(events, name, text)), text
        assert name not in idle or text.startswith(f"{name} did not act."), text


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(1, 31))
def test_no_reason_is_at_odds_with_a_random_run(seed, monkeypatch):
    runs = []

    async def keep_events(processes):
        runs.append(all_events(processes[-1].result))

    monkeypatch.setattr(checks, "check_end", keep_events)  # it gets each run: whole, interrupted and forked
    checks.check_seed(seed, "runs.db")
    assert len(runs) >= 2
    for events in chain.from_iterable(map(stopping_points, runs)):
        check(events)
        check(as_first_released(events))
