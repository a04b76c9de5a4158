"""Runs one item, resumes it, or reads its result from the journal if it has finished."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from rolecall.errors import SETUP_FAULT, ConfigError, Diverged, ModelError, RunError
from rolecall.journal.events import Event
from rolecall.journal.reading import read_events
from rolecall.journal.recorder import call_store
from rolecall.journal.store import Store
from rolecall.runtime.options import RunOptions
from rolecall.runtime.result import RunResult, stored_result
from rolecall.runtime.resume import resume_run
from rolecall.runtime.runner import start

_SERVER_FAILED = f"{ModelError.__module__}:{ModelError.__name__}"
_NOT_SET_UP = f"{ConfigError.__module__}:{ConfigError.__name__}"


@dataclass(frozen=True)
class ItemRunner:
    """Runs items with the same options, and stores them in `store` if there is one."""

    store: Store | None
    options: RunOptions

    async def stored_result(self, run_id: str) -> RunResult | None:
        """The run's first final result. A later one came from `rolecall resume`, under other limits."""
        events = await self._events(run_id)
        for end in (event for event in events if event.kind == "run_finished"):
            result = stored_result(run_id, events[: end.seq + 1])
            retryable = server_failed(result) or _setup_errors(result)
            if end.stop not in ("cancelled", "paused") and not retryable:
                return result
        return None

    async def run(self, run_id: str, build: Any, meta: dict[str, Any]) -> RunResult:
        """Raises if the model is set up so that no item could succeed."""
        if stored := len(await self._events(run_id)):
            assert self.store and self.options["journal"]
            try:
                target, _ = await build()
                result = await _result_of(
                    resume_run(target, run_id, self.options["journal"], self.options, {})
                )
            except Diverged:
                result = None
            if result and all(event.seq >= stored for event in _setup_errors(result)):
                return _unless_setup_failed(result)
            # Start again: the stored run holds a set-up error that may be fixed now, or no longer replays.
            await self.forget(run_id)
        target, task = await build()
        result = await _result_of(start(target, task, {**self.options, "run_id": run_id}, meta=meta))
        return _unless_setup_failed(result)

    async def forget(self, run_id: str) -> None:
        assert self.store
        await call_store(self.store, self.store.delete, run_id)

    async def _events(self, run_id: str) -> list[Event]:
        store = self.store
        if store is None or await call_store(store, store.info, run_id) is None:
            return []
        return await call_store(store, read_events, store, run_id)


def server_failed(result: RunResult) -> bool:
    """Whether it ended for a reason that says nothing about the model's ability."""
    return bool(result.stop == "error" and result.events[-1].data.get("raised") == _SERVER_FAILED)


def error_of(result: RunResult) -> str:
    if result.pending:
        return f"It waits for a person: {result.pending[0].text}"
    if result.waits:
        return f"It {result.waits[0]}."
    cuts = (e.data.get("text", "") for e in result.events if e.kind == "cut_short" and e.reason == "error")
    return str(result.events[-1].data.get("error") or next(cuts, ""))


async def _result_of(running: Any) -> RunResult:
    try:
        result: RunResult = await running
    except RunError as error:
        if error.result is None:
            raise
        result = error.result
    return result


def _setup_errors(result: RunResult) -> list[Event]:
    """The model calls that failed by their set-up. A plan or a team may have gone on without them."""
    failed: Iterable[Event] = (e for e in result.events if e.kind == "model_result" and "raised" in e.data)
    return [event for event in failed if event.raised == _NOT_SET_UP or event.attributes.get(SETUP_FAULT)]


def _unless_setup_failed(result: RunResult) -> RunResult:
    for event in _setup_errors(result):
        raise (ConfigError if event.raised == _NOT_SET_UP else ModelError)(event.error)
    return result
