"""A stored run as the JSON that the page draws."""

from __future__ import annotations

import base64
import math
from dataclasses import asdict
from typing import Any

from rolecall.journal.events import Event, in_force
from rolecall.journal.reading import read_events, require_started
from rolecall.journal.store import RunInfo, Store
from rolecall.observe.diagnosis import diagnose
from rolecall.observe.why import explain, role_names
from rolecall.values import described

# The rest of a run's meta says how it was started, with paths that do not belong in a bug report.
_META = ("target", "kind", "task", "forked_from", "at")
_INTERNAL = ("state", "digest", "echo")
_EXACT_IN_JS = 2**53
_MIN_SHARED_LENGTH = 200  # characters


def plain(value: Any) -> Any:
    """A stored value without its type tags, so that nothing needs the classes that made it."""
    if isinstance(value, list):
        return [plain(item) for item in value]
    if isinstance(value, dict):
        if "$" not in value:
            return {key: plain(item) for key, item in value.items()}
        body = plain(value.get("v"))
        if value["$"] in ("bytes", "bytearray"):
            return described(base64.b64decode(body), [])
        if value["$"] in ("dict", "Counter", "OrderedDict", "defaultdict"):
            return {str(key): item for key, item in body}
        return body
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    return str(value) if isinstance(value, int) and abs(value) > _EXACT_IN_JS else value


def listing(info: RunInfo) -> dict[str, Any]:
    about = {name: plain(info.meta[name]) for name in _META if name in info.meta}
    times = {"started": info.started, "updated": info.updated}
    return {"id": info.run_id, "status": info.status, "summary": plain(info.summary), **times, **about}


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
        "answers": plain(answers),
    }


def _event_json(event: Event, latest: dict[tuple[str, str], str]) -> dict[str, Any]:
    data = {name: plain(value) for name, value in event.data.items() if name not in _INTERNAL}
    # A long message often repeats the role's previous one, so send only what follows the shared prefix.
    for message in data["messages"] if event.kind == "model_call" else ():
        text, place = message.get("content"), (event.role, message["role"])
        if isinstance(text, str) and len(text) > _MIN_SHARED_LENGTH:
            shared = _common_prefix_length(latest.get(place, ""), text)
            message["content"], latest[place] = text[shared:], text
            message["_shared"] = len(text[:shared].encode("utf-16-le", "surrogatepass")) // 2
    return event._asdict() | {"data": data}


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
