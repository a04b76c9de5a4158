"""What others leave for a stored run, whoever owns it: orders, messages and signals. These functions block.

Each kind is a numbered series among the run's answers, such as `@signal0`, `@signal1`. A number is taken once,
so all processes agree on the order.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

from rolecall.clock import clock
from rolecall.errors import ConfigError, JournalError
from rolecall.journal.codec import Codec, Unstorable
from rolecall.journal.store import AnswerTaken, Store

ORDERS, MESSAGES, SIGNALS = "@", "@message", "@signal"
_VERSION = 3
Entry = dict[str, Any]


def read(store: Store, run_id: str, series: str, start: int = 0) -> list[Entry]:
    entries: list[Entry] = []
    while entry := store.answer(run_id, f"{series}{start + len(entries)}"):
        if entry["version"] > _VERSION:
            raise JournalError(f"A newer rolecall has written to run {run_id}. Upgrade this one.")
        entries.append(entry)
    return entries


def put(store: Store, run_id: str, series: str, number: int, entry: Entry) -> bool:
    """False if another entry has that number."""
    try:
        store.put_answer(run_id, f"{series}{number}", entry)
    except AnswerTaken:
        return False
    return True


def append(
    store: Store,
    run_id: str,
    series: str,
    entry: Entry,
    unless: Callable[[list[Entry]], object] = lambda _: False,
) -> bool:
    """Add an entry after the others, `unless` they are a reason not to. Returns whether it was added."""
    while not unless(entries := read(store, run_id, series)):
        if put(store, run_id, series, len(entries), entry):
            return True
    return False


def new_signal(name: object, value: object, signal_id: object = None) -> Entry:
    if not isinstance(signal_id, str | None) or signal_id == "":
        raise ConfigError(f'A signal\'s id is a text such as "evt-17", not {signal_id!r}.')
    try:
        stored = Codec().encode(value)
    except (Unstorable, RecursionError) as error:
        raise ConfigError(f'The value of signal "{name}" cannot be stored: it holds {error}.') from None
    own_id = signal_id or os.urandom(8).hex()
    return {"version": 1, "name": signal_name(name), "value": stored, "id": own_id, "time": clock.now()}


def signal_name(name: object) -> str:
    if not (isinstance(name, str) and name.strip() and name.isprintable()):
        raise ConfigError(f'A signal\'s name is a text such as "paid", not {name!r}.')
    return name


def is_repeat(signal: Entry, signals: list[Entry]) -> bool:
    return any((other["name"], other["id"]) == (signal["name"], signal["id"]) for other in signals)


def add_signal(store: Store, run_id: str, signal: Entry) -> bool:
    """False if the run has a signal of that name and id already."""
    is_new = append(store, run_id, SIGNALS, signal, unless=lambda signals: is_repeat(signal, signals))
    store.set_due(run_id, 0)  # also for a repeat, whose first sender may have died just before this
    return is_new
