"""A journal may hold the runs of many targets. This says which a `--target` is for, and keeps their code apart."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator

from rolecall.cli.hosting import by_name
from rolecall.cli.targets import Factory
from rolecall.importing import forgetting_imports
from rolecall.journal.events import Data
from rolecall.journal.reading import is_submitted
from rolecall.journal.store import RunInfo
from rolecall.runtime.result import RunResult
from rolecall.runtime.target import target_of
from rolecall.sops import SOP

_DEFAULT_NAMES = ("Team", "sop")


class TargetMatcher:
    def __init__(self, spec: str) -> None:
        built, [self._served_as] = Factory(spec)(), by_name([spec])
        self._spec, self._now = os.path.abspath(spec), target_of(built).describe()
        steps = {step.id for step in built.steps} if isinstance(built, SOP) else None
        self._parts = steps or {role["name"] for role in self._now["roles"]}

    def owns(self, info: RunInfo, result: RunResult) -> bool:
        """Whether a run is surely this target's, so that it is safe to resume on its code."""
        if started_as := _spec_of(info):
            return started_as == self._spec
        if is_submitted(info):
            return bool(info.meta["target"] == self._served_as)
        then = result.events[0].target
        if (then["kind"], then["name"]) != (self._now["kind"], self._now["name"]):
            return False
        return then["name"] not in _DEFAULT_NAMES or _parts_of(result) <= self._parts

    def resembles(self, info: RunInfo, result: RunResult) -> bool:
        """A deploy may rename a target, so for a trial it is enough that a run has half of its roles or steps."""
        then, old = result.events[0].target, _parts_of(result)
        is_alike = then["name"] == self._now["name"] not in _DEFAULT_NAMES or (
            2 * len(old & self._parts) >= len(old) > 0
        )
        return self.owns(info, result) or (then["kind"] == self._now["kind"] and is_alike)


def each_with_its_own_code(runs: Iterable[RunInfo], target: str | None) -> Iterator[RunInfo]:
    """Yields the runs target by target, and unloads each target's modules, as two may both have a tools.py."""
    groups: dict[str | None, list[RunInfo]] = {}
    for info in runs:
        groups.setdefault(target or _spec_of(info), []).append(info)
    for group in groups.values():
        with forgetting_imports():
            yield from group


def _spec_of(info: RunInfo) -> str | None:
    """What the command line started a run from, with its folder."""
    recipe = info.meta.get("recipe")
    return os.path.abspath(os.path.join(recipe.get("cwd", ""), recipe["factory"])) if recipe else None


def _parts_of(result: RunResult) -> set[str]:
    target = result.events[0].target
    if target["kind"] != "sop":
        return {role["name"] for role in target["roles"]}
    steps: list[Data] = next((event.steps for event in result.events if event.kind == "graph"), [])
    return {step["id"] for step in steps}
