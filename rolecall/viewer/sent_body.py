"""Builds a model call's HTTP body again, with the code that first built it."""

from __future__ import annotations

from typing import Any
from zlib import crc32

from rolecall.errors import ConfigError
from rolecall.journal.events import prompt_of
from rolecall.journal.reading import read_events
from rolecall.journal.store import Store
from rolecall.llm.client.quirks import Quirks
from rolecall.llm.client.sent import take_sent
from rolecall.llm.providers import wire_format
from rolecall.model_types import ModelRequest


def sent_body(store: Store, run_id: str, seq: int) -> dict[str, Any]:
    """The body of the last request of the `model_call` at `seq`, and whether its checksum is the recorded one."""
    events = read_events(store, run_id)
    if seq >= len(events) or events[seq].kind != "model_call":
        raise ConfigError(f"Event {seq} of run {run_id} is not a model call.")
    call = events[seq]
    # A call that was cut off and made again has the same key as its second try.
    after = next((event for event in events[seq + 1 :] if event.key == call.key), None)
    sent = take_sent(after.data)[0] if after and after.kind == "model_result" else None
    if sent is None:
        raise ConfigError(f"The journal does not say what was sent for event {seq}.")
    prompt, wire = prompt_of(events, call), wire_format(sent["api"])
    request = ModelRequest(prompt["messages"], tools=prompt["tools"])
    head, quirks = wire.with_prompt(sent["settings"], request), Quirks(frozenset(sent.get("flags", ())))
    body, _ = wire.body(request, head, sent["address"], quirks, {})
    return {"url": sent["address"] + wire.path, "body": body.decode(), "exact": crc32(body) == sent["crc32"]}
