"""Turns a run's events into what a client may see of it. Whatever is not named here stays on the server."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from hashlib import blake2b
from itertools import accumulate
from typing import Any, Literal

from rolecall import Event, Failure, Message
from rolecall.server.drafts import Cursor, Draft, Piece
from rolecall.server.schemas import Data
from rolecall.utils import files_of, json_text, output_of

Show = Literal["tools", "errors", "everything"]
_LIVE_KINDS = ("text", "reasoning", "partial")  # they are not stored


@dataclass(frozen=True, slots=True)
class Update:
    """`id` is the cursor after it, and `seq` that of the latest stored event. `is_live` text comes from a model."""

    type: str
    data: Data
    id: str
    seq: int
    is_live: bool = False


def is_public(message: Message, show: frozenset[Show]) -> bool:
    """An SOP publishes its tools' results as messages."""
    return "everything" in show or (not message.send_to and (message.role != "tool" or "tools" in show))


def is_restated(message: Message, previous: Message | None) -> bool:
    """An SOP, or the role whose mode it is, publishes its result, which most often its last step has just said."""
    if previous is None or previous.content != message.content or message.cause_by != "FinalAnswer":
        return False
    is_of_a_step = previous.cause_by != "FinalAnswer" and "FinalAnswer" in previous.cause_types
    return is_of_a_step or not message.sent_from


def without_error(message: Message, show: frozenset[Show]) -> Message:
    """An SOP's result may be the failure of a step with `on_error: continue`."""
    failure = message.instruct_content
    if "errors" in show or not isinstance(failure, Failure):
        return message
    plain = Failure(error="The step failed.", timed_out=failure.timed_out)
    return message.model_copy(update={"content": json_text(plain), "instruct_content": plain})


def message_data(message: Message) -> Data:
    speaker = message.sent_from or ("" if message.role == "user" else message.role)
    data: Data = {"role": speaker, "text": message.content}
    more = {"images": message.images, "files": files_of(message), "to": sorted(message.send_to)}
    data |= {name: value for name, value in more.items() if value}
    return data if message.instruct_content is None else data | {"output": output_of(message)}


def hashed_id(text: str, size: int) -> str:
    """An id of `size` bytes. Clients and journals keep these, so a text must always give the same one."""
    return blake2b(text.encode(errors="surrogatepass"), digest_size=size).hexdigest()


def _id_of(key: str) -> str:
    return hashed_id(key, 6)


class Updates:
    """Give it all of a run's events, from the first. It yields the updates that come after the cursor."""

    def __init__(self, show: frozenset[Show], cursor: Cursor) -> None:
        self._show, self._cursor = show, cursor
        self._hidden: set[str] = set()  # the places inside which all is private: calls, stages, asked turns
        self._private_questions: set[str] = set()  # the ids of the messages with which roles ask each other
        self._delegates: set[str] = set()  # the keys of the calls that run a role
        self._seen: set[tuple[str, str]] = set()  # a resume repeats the start of what was unfinished
        self._last_said: Message | None = None
        self._readers: dict[str, Callable[[Event], tuple[str, Data] | None]] = {
            "run_started": self._started,
            "message": self._message,
            "tool_call": self._tool_call,
            "tool_result": self._tool_result,
            "step_started": self._step,
            "step_finished": self._step,
            "question": self._question,
            "answer": self._answer,
            "wait": self._wait,
            "note": self._note,
            "run_finished": self._stopped,
        }

    def of(self, event: Event) -> Iterator[Update]:
        cursor = self._cursor
        if event.kind in _LIVE_KINDS:
            yield from self._live(event)
            return
        self._note_what_is_private(event)
        found = reader(event) if (reader := self._readers.get(event.kind)) else None
        if event.seq <= cursor.seq:
            return
        yield from self._settle_drafts(event, found[1] if found and found[0] == "message" else None)
        cursor.seq = event.seq
        if "everything" in self._show:
            kind, data = found or ("event", {})
            found = kind, data | {"event": json.loads(event.to_json())}
        if found:
            yield Update(*found, str(cursor), cursor.seq)

    def _note_what_is_private(self, event: Event) -> None:
        if event.kind in ("tool_call", "effect_call", "hook_call"):
            self._hidden.add(event.key)
            if "delegate" in event.data:
                self._delegates.add(event.key)
        elif event.kind == "joined":
            self._hidden.add(event.key.rpartition("/")[0])
        elif event.kind == "message" and "asked" in event.data:
            self._private_questions.add(event.message.id)
        elif event.kind == "turn_started" and not self._private_questions.isdisjoint(event.news):
            self._hidden.add(event.key)

    def _is_hidden(self, event: Event) -> bool:
        return "everything" not in self._show and not self._hidden.isdisjoint(_places_around(event.key))

    def _is_repeat(self, kind: str, name: str) -> bool:
        was_seen = (kind, name) in self._seen
        self._seen.add((kind, name))
        return was_seen

    # Text.

    def _live(self, event: Event) -> Iterator[Update]:
        if event.kind != "text" or "public" not in event.data:
            return
        name = _answer_id(event.key)
        draft = self._cursor.drafts.setdefault(name, Draft())
        draft.role = event.role
        if "restart" in event.data and draft.unmatched is None:
            yield from self._text(name, draft, draft.void(), is_live=True)
        if "restart" in event.data or draft.call != event.key:
            draft.begin(event.key)
        yield from self._text(name, draft, draft.add(event.text), is_live=True)

    def _settle_drafts(self, event: Event, message: Data | None) -> Iterator[Update]:
        """A role's message comes after text that adds up to it. A draft that became no message is voided."""
        drafts = self._cursor.drafts
        if message and message["role"]:
            draft = drafts.setdefault(message["id"], Draft())
            draft.role = message["role"]
            yield from self._text(message["id"], draft, draft.finish(message["text"]))
            del drafts[message["id"]]
        elif event.kind == "run_resumed":  # a call that was cut off is made again
            for draft in drafts.values():
                draft.begin("")
        elif event.kind == "run_finished" or (event.kind == "turn_finished" and "/" not in event.key):
            for name in [name for name in drafts if not event.key or name == _answer_id(event.key)]:
                yield from self._text(name, drafts[name], drafts[name].void())
                del drafts[name]

    def _text(
        self, name: str, draft: Draft, pieces: Iterator[Piece], *, is_live: bool = False
    ) -> Iterator[Update]:
        for text, restart in pieces:
            data: Data = {"id": name, "role": draft.role, "text": text} | (
                {"restart": True} if restart else {}
            )
            yield Update("text", data, str(self._cursor), self._cursor.seq, is_live)

    # One for each kind of stored event that clients hear of.

    def _started(self, event: Event) -> tuple[str, Data]:
        kind = event.target["kind"]
        is_one_voice = kind == "role" or (kind == "team" and len(event.target["roles"]) == 1)
        return "started", {"kind": kind, "one_voice": is_one_voice}

    def _message(self, event: Event) -> tuple[str, Data] | None:
        if "stage" in event.data and "everything" not in self._show:
            return None
        if "handoff" in event.data:
            return "handoff", {"from": event.role, "to": min(event.message.send_to)}
        if not is_public(event.message, self._show) or is_restated(event.message, self._last_said):
            return None
        self._last_said = event.message
        return "message", {"id": _id_of(event.key), **message_data(without_error(event.message, self._show))}

    def _tool_call(self, event: Event) -> tuple[str, Data] | None:
        if self._is_hidden(event) or self._is_repeat("tool_call", event.key):
            return None
        data = {"id": _id_of(event.key), "role": event.role, "name": event.name}
        return "tool_call", data | ({"args": event.args} if self._shows_details_of(event) else {})

    def _tool_result(self, event: Event) -> tuple[str, Data] | None:
        if self._is_hidden(event) or "unfinished" in event.data:
            return None
        data: Data = {"id": _id_of(event.key), "name": event.name, "failed": "error" in event.data}
        if "error" in event.data:
            return "tool_result", data | ({"text": event.error} if "errors" in self._show else {})
        text = event.data.get("text", event.data.get("value"))
        return "tool_result", data | ({"text": text} if self._shows_details_of(event) else {})

    def _shows_details_of(self, call: Event) -> bool:
        """What a role tells a delegate, a teammate or the receiver of a handoff is private."""
        is_talk = call.name == "send_message" or call.name.startswith("transfer_to_")
        is_private = is_talk or call.key in self._delegates
        return "everything" in self._show or ("tools" in self._show and not is_private)

    def _step(self, event: Event) -> tuple[str, Data] | None:
        if self._is_hidden(event):
            return None
        data = {"id": _id_of(event.key), "step": event.step}
        return event.kind, data | ({"status": event.status} if "status" in event.data else {})

    def _question(self, event: Event) -> tuple[str, Data] | None:
        return (
            None if self._is_repeat("question", event.question["id"]) else ("question", dict(event.question))
        )

    def _answer(self, event: Event) -> tuple[str, Data] | None:
        if "id" not in event.data:  # it was cut off, and will be asked again
            return None
        return "answered", {
            "id": event.id,
            "answer": "timeout" if "timed_out" in event.data else event.answer,
        }

    def _wait(self, event: Event) -> tuple[str, Data] | None:
        data: dict[str, Any] = {"role": event.role, "signal": event.signal, "due": event.due}
        return None if self._is_repeat("wait", event.key) else ("wait", data)

    def _note(self, event: Event) -> tuple[str, Data] | None:
        is_about_a_signal = "signal" in event.data
        return ("signal_refused", dict(event.data)) if is_about_a_signal else None

    def _stopped(self, event: Event) -> tuple[str, Data] | None:
        waits = event.data.get("waits", [])
        # With nothing to wait for, it was only handed to another process.
        is_paused = event.stop == "paused" and (event.pending or waits)
        return ("paused", {"pending": event.pending, "waits": waits}) if is_paused else None


def _answer_id(key: str) -> str:
    """The id that the answer will have, of the turn in which a key lies."""
    turn = key.partition("/")[0]
    return _id_of(f"{turn}/message0")


def _places_around(key: str) -> Iterator[str]:
    """`a` and `a/b`, for the key `a/b/c`."""
    return accumulate(key.split("/")[:-1], lambda outer, part: f"{outer}/{part}")
