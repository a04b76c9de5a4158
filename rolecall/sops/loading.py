"""From a YAML file to an SOP, with every fault reported at its line."""

from __future__ import annotations

import typing
from dataclasses import replace
from pathlib import Path
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, ValidationError

from rolecall.errors import suggest
from rolecall.limits import Limits
from rolecall.roles import Role
from rolecall.sops.definition import SOPDefinition, Source
from rolecall.sops.faults import Fault, Place, SOPError
from rolecall.sops.steps import FORMAT_VERSION, MOST_STEPS, Document, Repeat, RoleSpec, Step
from rolecall.sops.yamlfile import YamlFile, read_yaml

M = TypeVar("M", bound=BaseModel)
S = TypeVar("S", bound=SOPDefinition)
MOST_NESTED = 10
_TOO_MANY_STEPS = f"An SOP has at most {MOST_STEPS:,} steps, those of nested ones included."
_INNER: dict[str, type[BaseModel]] = {"repeat": Repeat, "limits": Limits}
_OTHER_NAMES = {"depends_on": "needs", "if": "when", "foreach": "for_each", "task": "prompt", "name": "id"}


def load(
    cls: type[S], path: Path, tools: list[Any], roles: list[Role], texts: dict[str, str] | None = None
) -> S:
    """With `texts`, as a run has stored them, no YAML file is read."""
    loader = _Loader(
        cls, Source(path.absolute(), tools, roles, dict(texts or {})), is_stored=texts is not None
    )
    sop = loader.file(path, ())
    if loader.faults or sop is None:
        files = list(dict.fromkeys(fault.file for fault in loader.faults))
        raise SOPError(
            sorted(dict.fromkeys(loader.faults), key=lambda fault: (files.index(fault.file), fault.line))
        )
    sop.__source__ = loader.source
    return sop


class _Loader(Generic[S]):
    def __init__(self, cls: type[S], source: Source, *, is_stored: bool) -> None:
        self.cls, self.source, self.is_stored = cls, source, is_stored
        self.tools, self.roles = source.tools, {role.name: role for role in source.roles}
        self.faults: list[Fault] = []
        self.loaded: dict[Path, tuple[S | None, int]] = {}
        self.steps = 0  # counting a nested SOP's each time it is used

    def fault(self, file: YamlFile, place: Place, text: str) -> None:
        self.faults.append(Fault(text, (), str(file.path), file.line_of(place)))

    def file(self, path: Path, within: tuple[Path | None, ...]) -> S | None:
        real, before = path.resolve(), self.steps
        if real in self.loaded:
            self.steps += self.loaded[real][1]
            return self.loaded[real][0]
        try:
            file = read_yaml(path, self.source.texts.get(self.source.name_of(path)))
        except SOPError as error:
            self.faults += error.faults
            return None
        self.faults += file.faults
        self.source.texts[self.source.name_of(path)] = file.text
        sop = self.document(file, file.data, (), (*within, real), {})
        self.loaded[real] = sop, self.steps - before
        return sop

    def exists(self, path: Path) -> bool:
        return self.source.name_of(path) in self.source.texts if self.is_stored else path.is_file()

    def document(
        self, file: YamlFile, data: Any, at: Place, within: tuple[Path | None, ...], outer: dict[str, Any]
    ) -> S | None:
        if not isinstance(data, dict) or not isinstance(data.get("steps"), list):
            keys = list(data) if isinstance(data, dict) else []
            hint = next(
                (
                    f' Did you mean "steps" for "{key}"?'
                    for key in keys
                    if key != "steps" and suggest(key, ["steps"])
                ),
                "",
            )
            empty = "It is empty. " if data is None else ""
            self.fault(
                file,
                (*at, "steps"),
                f'{empty}An SOP is a mapping with a list of "steps", each starting with "- id:".{hint}',
            )
            return None
        if str(data.get("version")).isdecimal():
            data["version"] = int(data["version"])
        if isinstance(data.get("version"), int) and data["version"] > FORMAT_VERSION:
            text = f"Its format is version {data['version']}, and this rolecall reads {FORMAT_VERSION}. Upgrade it."
            self.fault(file, (*at, "version"), text)
            return None
        self.steps += len(data["steps"])
        if self.steps > MOST_STEPS:
            self.fault(file, (*at, "steps"), _TOO_MANY_STEPS)
            return None
        given = data.get("roles") or {}
        if not isinstance(given, dict):
            self.fault(file, (*at, "roles"), "roles is a mapping, such as writer: {profile: Writer}.")
            given = {}
        head = self.model(Document, file, {**data, "steps": [], "roles": {}}, at, "") or Document(steps=[])
        specs = {
            n: self.model(RoleSpec, file, spec or {}, (*at, "roles", n), f'Role "{n}": ')
            for n, spec in given.items()
        }
        roles = outer | {name: spec or RoleSpec() for name, spec in specs.items()} | self.roles
        before = len(self.faults)
        steps = [
            self.step(file, raw, (*at, "steps", n), within, roles) for n, raw in enumerate(data["steps"])
        ]
        damaged = {fault.place for fault in self.faults[before:]}
        sop = self.cls.__new__(self.cls)
        sop.__folder__ = file.path.resolve().parent
        try:
            name = head.name or (str(at[-2]) if at else file.path.stem)
            settings = {
                "description": head.description or "",
                "max_concurrency": head.max_concurrency,
                "limits": head.limits,
            }
            sop.__init__(name, steps, head.result, roles=roles, tools=[*head.tools, *self.tools], **settings)  # type: ignore[misc]
            found = sop.__checked__.faults
        except SOPError as error:
            found = error.faults
        for fault in found:
            # What was dropped from a step is reported already, and its absence need not be.
            if (*at, *fault.place) not in damaged:
                self.fault(file, (*at, *fault.place), fault.text)
        return None if found else sop

    def step(
        self, file: YamlFile, raw: Any, at: Place, within: tuple[Path | None, ...], roles: dict[str, Any]
    ) -> Step:
        name = raw.get("id") if isinstance(raw, dict) else None
        label = (
            f'Step "{name}": ' if isinstance(name, str) else f"Step number {typing.cast(int, at[-1]) + 1}: "
        )
        before = len(self.faults)
        unnamed = f"unnamed-{at[-1]}"
        step = self.model(Step, file, raw, at, label, {"id": unnamed}) or Step(id=unnamed)
        if step.sop is not None:
            step = step.model_copy(update={"sop": self.nested(file, step.sop, (*at, "sop"), within, roles)})
        if len(self.faults) > before:
            self.faults[-1] = replace(self.faults[-1], place=at)
        return step

    def nested(
        self, file: YamlFile, given: Any, at: Place, within: tuple[Path | None, ...], roles: dict[str, Any]
    ) -> S | None:
        if len(within) > MOST_NESTED:
            self.fault(file, at, f"SOPs are nested too deeply: the limit is {MOST_NESTED}.")
        elif not isinstance(given, str):
            return self.document(file, given, at, (*within, None), roles)
        elif "\0" in given or not self.exists(path := file.path.parent / given):
            self.fault(file, at, f'There is no file "{given}" beside this one.')
        elif path.resolve() in within:
            self.fault(file, at, f'"{given}" includes itself, which is a cycle. For a loop, use repeat.')
        else:
            sop = self.file(path, within)
            if self.steps <= MOST_STEPS:
                return sop
            self.fault(file, at, _TOO_MANY_STEPS)
        return None

    def model(
        self,
        cls: type[M],
        file: YamlFile,
        raw: Any,
        at: Place,
        label: str,
        stand_ins: dict[str, Any] | None = None,
    ) -> M | None:
        """As much of a mapping as is valid, so that the rest of it can still be checked."""
        if not isinstance(raw, dict):
            self.fault(file, at, f"{label}Expected a mapping of keys to values.")
            return None
        data = {key: value for key, value in raw.items() if value is not None or key not in cls.model_fields}
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            for problem in error.errors():
                self.fault(file, (*at, *problem["loc"]), label + _explain(cls, problem))
                data.pop(problem["loc"][0], None)
        return cls.model_validate((stand_ins or {}) | data)


def _explain(cls: type[BaseModel], problem: Any) -> str:
    first, *rest = problem["loc"]
    owner, key = (_INNER[first], rest[0]) if first in _INNER and rest else (cls, first)
    if problem["type"] == "extra_forbidden":
        known = [field.alias or name for name, field in owner.model_fields.items()]
        meant = _OTHER_NAMES.get(key)
        hint = f' Did you mean "{meant}"?' if meant in known else suggest(key, known)
        return f'Unknown key "{key}".{hint or " The keys: " + ", ".join(known) + "."}'
    if problem["type"] == "missing":
        return (
            "The loop has no bound. Give repeat a max, such as max: 3."
            if key == "max"
            else f'"{key}" is missing.'
        )
    quote = " Text that starts with { or [ needs quotes." if problem["type"] == "string_type" else ""
    return f"{key}: {problem['msg'].removeprefix('Value error, ').rstrip('.')}.{quote}"
