"""Which of a stored run's failures a resume tries again, and which stand.

A failure is taken back if it ended the run and nothing was built on it: its events are set aside, and the call is
made again. Any other failure stands, and the code gets it again as it would get a result. A failure has been built on
once a later call or a reader of its messages came of it, the code around it went on, or an SOP undid its steps.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Collection

from rolecall.journal.events import (
    RESULT_KINDS,
    UNDO,
    USERS_CALLS,
    Data,
    Event,
    is_result,
    is_under,
    parent_of,
    places_around,
)
from rolecall.runtime.result import is_undo_graph

_UNREPEATABLE = {*RESULT_KINDS, *RESULT_KINDS.values(), "child_run"} - {"model_call", "model_result"}


def failures_to_take_back(events: list[Event], set_aside: list[Event]) -> list[Event]:
    """For a run that ended with an error: the failures behind that, with what came of them."""
    errors = {_place(event): event.text for event in events if event.kind == "error"}
    events, taken_back = _without(events, set_aside), []
    # A tool may have failed only because a call inside it did, so that one is looked for next.
    while failed := _failed_calls(events, errors):
        taken_back += failed
        events = _without(events, failed)
    return taken_back + _undelivered_failures(events)


def standing_cause(events: list[Event], set_aside: Collection[int]) -> Event | None:
    """The failed call whose error has ended a run, if only a fork can make it again.

    `set_aside` has the seqs that a resume would take back. After undos not even a fork should go on from there.
    """
    cause = events[-1].data.get("error", "")
    failed = [e for e in events if is_result(e) and e.data.get("error") and e.error in cause]
    if not failed or any(e.seq in set_aside for e in failed) or _led_to_undoing(events, failed[-1]):
        return None
    return failed[-1]


def standing_errors(events: list[Event]) -> dict[str, Data]:
    """By the key of a step's turn, an exception that the run has gone on from, by `on_error`, a retry or an undo.

    It may have come from the role's own code, such as a lost connection, which need not raise it a second time.
    """
    found = {}
    for error in (event for event in events if event.kind == "error" and "exception" in event.data):
        turn, later, around = _place(error), _later(events, error), set(places_around(error.key))
        was_taken_again = any(is_under(e.key, turn) and _starts_work(e) for e in later) or any(
            e.key == turn or (e.kind == "timed_out" and _place(e) in around) for e in later
        )
        is_allowed = any("continued" in e.data and e.key in around for e in later)
        is_retried = any(e.kind == "note" and _place(e) in around - {turn} for e in later)
        if not was_taken_again and (is_allowed or is_retried or _led_to_undoing(events, error)):
            found[turn] = error.exception
    return found


def _failed_calls(events: list[Event], errors: dict[str, str]) -> list[Event]:
    """One round of `failures_to_take_back`. `errors` has the text of the error that was noted at each place."""
    ended = {e.key for e in events if e.kind in ("turn_finished", "step_finished") or is_result(e)}
    ended.update(event.hook for event in events if "hook" in event.data)
    read = {message_id for event in events if event.kind == "turn_started" for message_id in event.news}
    taken_back = []
    for suspect in _suspects(events):
        if not (
            ended.isdisjoint(["", *places_around(suspect.key)]) and _is_to_blame(events, suspect, errors)
        ):
            continue
        aftermath = _aftermath(events, suspect)
        was_used = any(_starts_work(e) or (e.kind == "message" and e.message.id in read) for e in aftermath)
        if was_used or _was_caught(events, suspect) or _led_to_undoing(events, suspect):
            continue
        taken_back += [suspect, *(e for e in aftermath if e.kind != "child_run")]  # other children stand
        taken_back += _program_since_failure(events, suspect) if _is_failed_program(suspect) else []
        taken_back += _turns_behind(events, suspect, ended)
    return taken_back


def _suspects(events: list[Event]) -> list[Event]:
    """What may have ended the run: the last result in each line of work, a child run, or a hosted program."""
    last_calls = {_place(e): e for e in events if e.kind in RESULT_KINDS or is_result(e)}
    failed_children = [e for e in events if e.kind == "child_run" and "error" in e.data]
    return [*filter(is_result, last_calls.values()), *failed_children, *filter(_is_failed_program, events)]


def _is_to_blame(events: list[Event], suspect: Event, errors: dict[str, str]) -> bool:
    """Whether an error that was noted around a suspect came from it."""
    end = events[-1]
    # An error is noted once, in the innermost turn that it passes, which may be inside a tool.
    inside = [p for p in errors if is_under(p, suspect.key) and errors[p] == end.data.get("error")]
    noted = "\n".join(errors[p] for p in ("", *places_around(suspect.key), *inside) if p in errors)
    if not noted:
        return False
    match suspect.kind:
        case "note":
            return bool(_program_since_failure(events, suspect))
        case "child_run":  # resuming a child repeats nothing, so it is always worth a try
            return True
        case "model_result":  # it failed, or its reply did not fit the output type
            return "error" in suspect.data or (
                end.raised.endswith(":OutputError") and _place(suspect) in errors
            )
    # A tool's failure may have been handled, and the tool is not safe to repeat.
    return "error" in suspect.data and suspect.data.get("text", suspect.error) in noted


def _aftermath(events: list[Event], failed: Event) -> list[Event]:
    """What followed a failure in its own line of work, and in those that were waiting for it."""
    around = list(places_around(failed.key))
    following = (e for e in _later(events, failed) if _follows(e, _place(failed), around))
    # A call around it that was made again after a crash only came to the same failure.
    return [e for e in following if not (e.kind in USERS_CALLS and e.key in around)]


def _is_failed_program(event: Event) -> bool:
    """The note of a hosted program that raised. Its `retry` has the keys of the calls that it did not get past."""
    return event.kind == "note" and "retry" in event.data


def _program_since_failure(events: list[Event], note: Event) -> list[Event]:
    """A hosted program's events from its first failed model call that can be made again.

    Its tasks and threads may have gone on in ways that cannot be played again once that call succeeds, so all of
    these are taken back. That is never done past a tool, an effect, a question or a change to the state.
    """
    own = [event for event in events if is_under(event.key, _place(note))]
    last_fixed = max((e.seq for e in own if e.kind in _UNREPEATABLE or "state" in e.data), default=-1)
    for index, event in enumerate(own):
        has_failed = event.kind == "model_result" and "raised" in event.data and event.seq > last_fixed
        if has_failed and any(is_under(event.key, key) for key in note.retry):
            return own[index:]
    return []


def _undelivered_failures(events: list[Event]) -> list[Event]:
    """Model calls that met the outage which ended the run, just as their own line of work was being cancelled."""
    cause = events[-1].data.get("error", "")

    def was_delivered(failed: Event) -> bool:
        around = list(places_around(failed.key))
        later = _later(events, failed)
        return any(e.key in around or _follows(e, _place(failed), around) for e in later)

    alike = (e for e in events if e.kind == "model_result" and is_result(e) and e.data.get("error"))
    return [event for event in alike if event.error in cause and _place(event) and not was_delivered(event)]


def _was_caught(events: list[Event], failed: Event) -> bool:
    """Whether code around a failed call went on to other work: a step's next try, or another target."""
    around, went_on = set(places_around(failed.key)), set()
    for event in _later(events, failed):
        if event.kind == "note":  # as that a step is tried again
            went_on |= around & {_place(event)}
        elif event.kind == "joined":
            went_on |= around & {parent_of(_place(event))}
        elif _starts_work(event) and not went_on.isdisjoint(places_around(event.key)):
            return True
    return False


def _led_to_undoing(events: list[Event], failed: Event) -> bool:
    """Then the steps before it no longer stand, so its step must not be tried again. An undo itself may be."""
    undone = (parent_of(_place(e)) for e in _later(events, failed) if is_undo_graph(e))
    return UNDO not in failed.key.split("/") and any(is_under(failed.key, place) for place in undone)


def _turns_behind(events: list[Event], failed: Event, ended: set[str]) -> list[Event]:
    """The turns that the role began as its failed one was ending the run. They must wait for it again."""
    later = _later(events, failed)
    turns = [
        e.key for e in later if e.kind == "turn_started" and e.role == failed.role and e.key not in ended
    ]
    inside = ([e for e in later if is_under(e.key, turn)] for turn in turns)
    paid_for = {"message", *USERS_CALLS}
    return [e for own in inside if not any(is_result(e) or e.kind in paid_for for e in own) for e in own]


def _follows(event: Event, place: str, around: list[str]) -> bool:
    is_sibling = event.kind in ("turn_started", "turn_finished", "step_started", "step_finished")
    return is_under(event.key, place) or (_place(event) in around and not is_sibling)


def _starts_work(event: Event) -> bool:
    return event.kind in RESULT_KINDS or (event.kind == "child_run" and "run_id" in event.data)


def _later(events: list[Event], than: Event) -> list[Event]:
    return events[bisect_right(events, than.seq, key=lambda event: event.seq) :]


def _without(events: list[Event], others: list[Event]) -> list[Event]:
    seqs = {event.seq for event in others}
    return [event for event in events if event.seq not in seqs]


def _place(event: Event) -> str:
    return parent_of(event.key)
