"""What a fork changes in its copy of the stored events: a message's text, or a call's result."""

from __future__ import annotations

from typing import Any

from rolecall.errors import ConfigError
from rolecall.journal.codec import Codec
from rolecall.journal.events import RESULT_KINDS, Event
from rolecall.messages import output_of, with_text
from rolecall.values import value_data


def edit_message(raw: list[Event], at: int, text: str, codec: Codec) -> None:
    """Reword the message at `at` in stored events. The task is also in `run_started`, and is reworded there too."""
    field = {"message": "message", "run_started": "task"}
    stored = raw[at].data.get(field.get(raw[at].kind, ""))
    if stored is None:
        raise ConfigError(f"Event {at} is a {raw[at].kind}, so it has no message to edit.")
    if not isinstance(text, str):
        raise ConfigError(f"message= takes the new text, not {type(text).__name__}.")
    old = codec.decode(stored)
    try:
        new = codec.encode(with_text(old, text))
    except ValueError:
        name = type(output_of(old)).__name__
        raise ConfigError(f"That message carries a {name}, so its text must be JSON for one.") from None
    for seq in {0, at}:
        if raw[seq].data[field[raw[seq].kind]] == stored:
            raw[seq] = raw[seq]._replace(data={**raw[seq].data, field[raw[seq].kind]: new, "edited": True})


def edit_result(raw: list[Event], at: int, result: Any, codec: Codec) -> None:
    """Give the call at `at`, which is the last of the stored events, another result."""
    event = raw[at]
    kind = RESULT_KINDS.get(event.kind, event.kind)
    if kind not in ("tool_result", "effect_result", "unchecked_result"):
        raise ConfigError(f"Event {at} is a {event.kind}, so it has no tool result to replace.")
    data = {"name": event.name, **value_data(result)}
    if kind == event.kind and "state" in event.data:  # the tool did run, in the history that is shared
        data |= {name: event.data[name] for name in ("state", "rebound") if name in event.data}
    seq = at if kind == event.kind else at + 1
    if kind == "unchecked_result" or "superseded" in event.data:  # the hooks go on from the new result
        kind, data["after"] = "unchecked_result", event.data.get("after", 0)
    raw[seq:] = [codec.encode_event(event._replace(seq=seq, kind=kind, data=data))]
