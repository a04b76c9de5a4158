"""Which of a journal's runs a `--target` is for. A journal may hold those of many targets."""

from __future__ import annotations

from collections.abc import Callable

from rolecall.cli.hosting import by_name
from rolecall.cli.targets import Factory
from rolecall.journal.events import Data
from rolecall.journal.reading import is_submitted
from rolecall.journal.store import RunInfo
from rolecall.runtime.result import RunResult
from rolecall.runtime.target import target_of
from rolecall.sops import SOP

_DEFAULT_NAMES = ("Team", "sop")


def matcher_for(spec: str | None) -> Callable[[RunInfo, RunResult], bool]:
    """A deploy may rename a target, so a run also matches if it has most of the target's roles or steps."""
    if spec is None:
        return lambda info, result: True
    built, [served_as] = Factory(spec)(), by_name([spec])
    now = target_of(built).describe()
    parts = (
        {step.id for step in built.steps}
        if isinstance(built, SOP)
        else {role["name"] for role in now["roles"]}
    )

    def is_its_run(info: RunInfo, result: RunResult) -> bool:
        then = result.events[0].target
        if info.meta.get("recipe", {}).get("factory") == spec or (
            is_submitted(info) and info.meta["target"] == served_as
        ):
            return True
        if then["kind"] != now["kind"]:
            return False
        steps: list[Data] = next((event.steps for event in result.events if event.kind == "graph"), [])
        old = (
            {step["id"] for step in steps}
            if now["kind"] == "sop"
            else {role["name"] for role in then["roles"]}
        )
        return bool(then["name"] == now["name"] not in _DEFAULT_NAMES or 2 * len(old & parts) >= len(old) > 0)

    return is_its_run
