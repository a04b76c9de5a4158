"""The event stream as structlog events, for programs that have configured structlog."""

from __future__ import annotations

from collections.abc import Callable

import structlog

from rolecall.journal.events import ATTEMPT_KINDS, LIVE_KINDS, Event

# Names and numbers only: prompts, arguments and results may hold what does not belong in a log.
_FACTS = (
    "name",
    "model",
    "input_tokens",
    "output_tokens",
    "cost",
    "seconds",
    "stop",
    "round",
    "id",
)
_WARNINGS = ("cut_short", "error", "unreadable", "timed_out")
_INFO = (
    "run_started",
    "run_resumed",
    "run_finished",
    "turn_started",
    "model_result",
    "tool_result",
    "question",
)


def logger_for(run_id: str) -> list[Callable[[Event], object]]:
    """A listener, or none: unconfigured, structlog would print to stdout."""
    if not structlog.is_configured():
        return []
    log = structlog.get_logger("rolecall").bind(run=run_id)

    def listen(event: Event) -> None:
        if event.kind not in (
            *LIVE_KINDS,
            *ATTEMPT_KINDS,
        ):  # the client logs attempts itself, also outside a run
            failed = event.kind in _WARNINGS or bool(event.data.get("error"))
            write = log.warning if failed else log.info if event.kind in _INFO else log.debug
            facts = {name: event.data[name] for name in _FACTS if name in event.data}
            if event.kind == "cut_short":  # any other reason may quote a reply
                facts["reason"] = event.reason
            write(event.kind, role=event.role, step=event.key, seq=event.seq, **facts)

    return [listen]
