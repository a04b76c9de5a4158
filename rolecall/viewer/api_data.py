"""A stored run as the JSON that the page draws."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

from rolecall.journal.events import Event, in_force
from rolecall.journal.reading import read_events, require_started
from rolecall.journal.store import RunInfo, Store
from rolecall.llm.client.sent import take_sent
from rolecall.observe.diagnosis import diagnose
from rolecall.observe.why import explain, role_names
from rolecall.viewer.page_values import editor_text, exact, for_js, numbers_js_changes, plain

# The rest of a run's meta says how it was started, with paths that do not belong in a bug report.
_META = ("target", "kind", "task", "forked_from", "at", "session")
_INTERNAL = ("state", "digest", "echo")
_USERS_VALUES = (
    "args",
    "value",
    "tool_calls",
    "steps",
    "wire",
)  # the entries whose numbers must show as they are
_MIN_SHARED_LENGTH = 200  # characters


def listing(info: RunInfo) -> dict[str, Any]:
    about = {name: plain(info.meta[name]) for name in _META if name in info.meta}
    progress = {"started": info.started, "updated": info.updated, "events": info.events}
    return {"id": info.run_id, "status": info.status, "summary": plain(info.summary), **progress, **about}


def run_data(store: Store, run_id: str, start: int = 0) -> dict[str, Any]:
    """The run's events from seq `start` on, including those that a resume discarded, as they cost tokens too."""
    # The status is read first, so that a page which sees that the run has ended has all its events.
    info = store.info(run_id)
    events = store.read(run_id, start)
    info = info or store.info(run_id)
    assert info, "reading an unknown run has raised"
    require_started(info)  # the page shows the error, and keeps polling
    answers = {key: answer for key, answer in store.answers(run_id).items() if not key.startswith("@")}
    latest: dict[tuple[str, str], str] = {}
    return {
        "info": listing(info),
        "events": [_event_json(event, latest) for event in events if event.kind != "checkpoint"],
        "next": start + len(events),
        "answers": {key: answer_json(answer) for key, answer in answers.items()},
    }


def answer_json(answer: dict[str, Any]) -> dict[str, Any]:
    """A stored answer is plain JSON, in which a "$" is no tag."""
    if answer.get("args") is None:
        return answer
    return answer | {"args": for_js(answer["args"]), "args_text": editor_text(answer["args"])}


def _event_json(event: Event, latest: dict[tuple[str, str], str]) -> dict[str, Any]:
    sent, stored = take_sent(event.data) if event.kind == "model_result" else (None, event.data)
    if sent:  # without the server's address, which does not belong in an exported page
        stored = stored | {"wire": {"api": sent["api"], "settings": sent["settings"]}}
    data = {name: plain(value) for name, value in stored.items() if name not in _INTERNAL}
    # A long message often repeats the role's previous one, so send only what follows the shared prefix.
    for message in data["messages"] if event.kind == "model_call" else ():
        text, place = message.get("content"), (event.role, message["role"])
        if isinstance(text, str) and len(text) > _MIN_SHARED_LENGTH:
            shared = _common_prefix_length(latest.get(place, ""), text)
            message["content"], latest[place] = text[shared:], text
            message["_shared"] = len(text[:shared].encode("utf-16-le", "surrogatepass")) // 2
    if event.kind == "question" and event.question["args"] is not None:
        data["args_text"] = editor_text(exact(event.question["args"]))
    values = {name: exact(stored[name]) for name in _USERS_VALUES if name in stored}
    numbers = list(numbers_js_changes(values, []))
    return event._asdict() | {"data": data} | ({"numbers": numbers} if numbers else {})


def _common_prefix_length(old: str, new: str) -> int:
    low, high = 0, min(len(old), len(new))
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if new.startswith(old[low:middle], low) else (low, middle - 1)
    return low


def insight(store: Store, run_id: str) -> dict[str, Any]:
    """The diagnosis, and why each role did or did not act."""
    info, events = store.info(run_id), read_events(store, run_id)
    current = in_force(events)
    return {
        "findings": [asdict(finding) for finding in diagnose(events, info.status if info else "")],
        "why": [[role, explain(current, role)] for role in role_names(current)],
    }
