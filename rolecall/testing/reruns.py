"""`rerun`: today's code on an exported run, as the tests from `rolecall export --test` use it."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from rolecall.errors import ConfigError, Diverged
from rolecall.journal.events import Event
from rolecall.runtime.hooks import Hook
from rolecall.runtime.options import RunOptions, checked_options
from rolecall.runtime.replaying import rerun_events
from rolecall.runtime.result import RunResult
from rolecall.runtime.target import is_runnable, target_of
from rolecall.specs import find_spec, split_spec
from rolecall.testing.factories import resolved


async def rerun(
    target: Any,
    export: Iterable[str],
    *,
    near: str | os.PathLike[str] | None = None,
    kwargs: Mapping[str, Any] | None = None,
    deps: Any = None,
    hooks: Sequence[Hook] | None = None,
) -> RunResult:
    """Run a target on the replies and tool results in the lines of `rolecall export`, and call nothing.

    `target` is a Role, Team or SOP, a function that makes one from `kwargs`, or a spec such as
    `shop.py:build`, whose file is looked for in the folders around `near` first. Prompts and messages
    may be worded anew. Fails if the code makes other calls than those recorded; a call that comes after
    them all pauses it.
    """
    __tracebackhide__ = True
    run_id, events = _parsed(export)
    found = find_spec(_located(target, near)) if isinstance(target, str) else target
    if is_runnable(found):
        found = found.clone() if isinstance(target, str) else found  # other tests may name it too
    elif callable(found):
        found = await resolved(found(**kwargs or {}))
    try:
        return await rerun_events(
            target_of(found), run_id, events, checked_options(RunOptions(deps=deps, hooks=hooks))
        )
    except Diverged as error:
        raise AssertionError(f"The code no longer does what run {run_id} did. {error}") from None


def _parsed(export: Iterable[str]) -> tuple[str, list[Event]]:
    """Returns the run's id too."""
    lines = export.split("\n") if isinstance(export, str) else export
    run_id, events = "", list[Event]()
    for number, line in enumerate(lines, 1):
        if not (line := line.lstrip("\ufeff").strip()):
            continue
        try:
            row = json.loads(line)
            version, run_id, event = row["version"], row["run_id"], Event(*(row[n] for n in Event._fields))
        except (ValueError, KeyError, TypeError):
            raise ConfigError(f"Line {number} is not an event as `rolecall export` prints it.") from None
        if version != 1:
            raise ConfigError(f"The export has format version {version!r}. Upgrade rolecall to read it.")
        if event.seq != len(events):
            raise ConfigError(f"Line {number} has event {event.seq}, where event {len(events)} should be.")
        events.append(event)
    if not any(event.kind == "checkpoint" for event in events) or "unstarted" in events[0].data:
        raise ConfigError("The export holds no run that had started.")
    return run_id, events


def _located(spec: str, near: str | os.PathLike[str] | None) -> str:
    where, name = split_spec(spec)
    folders = Path(near).absolute().parents if near else ()
    path = next((folder / where for folder in folders if (folder / where).is_file()), None)
    return spec if path is None else f"{path}:{name}" if name else str(path)
