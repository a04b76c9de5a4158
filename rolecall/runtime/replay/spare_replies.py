"""The replies that a hosted program paid for after its failed call, which a resume has set aside with that call.

A model call that the program makes again unchanged gets the reply that it had.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from rolecall.journal.events import Data, Event, is_under, parent_of

_REPLY_FIELDS = ("content", "tool_calls", "reasoning", "finish_reason", "model", "echo", "provider")
_BESIDE_THE_DIGEST = ("model", "output_schema", "tool_choice", "temperature")  # what else makes a request


class SpareReplies:
    """Those that have not been used again."""

    def __init__(self, events: Sequence[Event] = ()) -> None:
        self._by_digest = defaultdict[str, list[_Spare]](list)
        programs, calls = _programs_of_set_aside(events), {}
        for event in events if programs else ():
            if event.kind == "model_call":
                calls[event.key] = event
            elif event.seq in programs and event.kind == "model_result" and _is_whole(event):
                call = calls[event.key]
                self._by_digest[call.digest].append(_Spare(programs[event.seq], call, event))

    def take(self, key: str, role: str, request: Data, digest: str) -> Data | None:
        """The reply that this role of this program had to this very request, as a result that costs nothing."""
        for spare in self._by_digest.get(digest, ()):
            is_same = all(spare.call.data.get(name) == request.get(name) for name in _BESIDE_THE_DIGEST)
            if is_same and spare.call.role == role and is_under(key, spare.program):
                self._by_digest[digest].remove(spare)
                reply = {name: spare.result.data[name] for name in _REPLY_FIELDS if name in spare.result.data}
                return reply | {
                    "input_tokens": 0,
                    "output_tokens": 0,
                    "cost": 0.0,
                    "reuses": spare.result.seq,
                }
        return None


class _Spare(NamedTuple):
    program: str  # its place
    call: Event
    result: Event


def _programs_of_set_aside(events: Sequence[Event]) -> dict[int, str]:
    """For the seq of each event that a resume went back over, its program's place. Those used again are left out."""
    places = {e.seq: parent_of(e.key) for e in events if e.kind == "note" and "retry" in e.data}
    if not places:
        return {}
    found: dict[int, str] = {}
    for void in (event.data.get("void", ()) for event in events if event.kind == "run_resumed"):
        for place in (places[seq] for seq in void if seq in places):
            found |= {seq: place for seq in void if is_under(events[seq].key, place)}
    used = {event.reuses for event in events if "reuses" in event.data}
    return {seq: place for seq, place in found.items() if seq not in used}


def _is_whole(result: Event) -> bool:
    return "content" in result.data and not result.data.keys() & {"capped", "replaced"}
