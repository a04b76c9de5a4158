"""The fields of a run's roles and environments: as JSON, as patches, and put back again."""

from __future__ import annotations

import contextvars
import warnings
from collections.abc import Collection, Iterable
from contextlib import suppress
from itertools import islice
from typing import Any

from rolecall.journal.codec import Codec, Unstorable, is_setup
from rolecall.journal.patches import diff, same
from rolecall.redaction import is_key_name
from rolecall.runtime.keys import keys_in
from rolecall.runtime.reachable import reachable_setup
from rolecall.runtime.replay.parts import Member, Parts
from rolecall.runtime.replay.refill import refilled
from rolecall.runtime.replay.state_codecs import FieldCodec
from rolecall.runtime.state import Lost, LostSetupWarning, Part, Recipe, Stateful, clone_all, set_field
from rolecall.runtime.target import is_runnable, is_runnable_class, target_of

State = dict[str, dict[str, Any]]  # by label, then by field
Field = tuple[str, str]
RECIPE = "(made)"  # stands among the fields of a role that has to be made again


class StoredFields:
    def __init__(self, parts: Parts, codec: Codec) -> None:
        self.parts, self.codec = parts, codec
        self._fields = FieldCodec(codec, self._keep, self._find)
        self.known: State = {}  # the fields as the journal has them, or as the code builds them
        self.written: set[Field] = set()
        self.recipes: dict[str, Any] = {}  # as stored, by label
        self.unstorable: dict[Field, Unstorable] = {}
        self.newly_kept: list[Member] = []
        self.is_quiet = False  # no warnings of set-up that is lost

    def survey(self, built: dict[str, Part[Any]], deps: object) -> None:
        """Take in the target's parts, the roles and teams that their fields hold, and what their code can reach."""
        parts, labels = self.parts, list(built)
        for label, part in built.items():
            parts.add_built(label, part)
            self._fields.encode_setup(part.owner)
            self.codec.secrets.update(keys_in(part.all_state()))
        looked_at = len(self._fields.by_label)
        for label in labels:
            own, declared = parts.built[label].own_fields(), type(parts.built[label].owner).model_fields
            # A default is not stored, so that a replay or a fork sees a new one.
            self.known[label] = {
                name: value
                for name, value in self.encode(label).items()
                if name in own
                and (is_setup(own[name]) or (name in declared and same(own[name], declared[name].default)))
            }
            for name, found in list(islice(self._fields.by_label.items(), looked_at, None)):
                for inner_label, inner in target_of(found).parts().items() if is_runnable(found) else ():
                    if not parts.find(inner.owner):
                        parts.add_built(f"{name}/{inner_label}", inner)
                        labels.append(f"{name}/{inner_label}")
                        self._fields.encode_setup(inner.owner)
                        self.codec.secrets.update(keys_in(inner.all_state()))
                looked_at += 1
        for error in self.unstorable.values():
            raise error
        self._survey_code(deps)
        self._fields.sealed = True

    def _survey_code(self, deps: object) -> None:
        code = [item for part in self.parts.built.values() for item in part.code()]
        modules = {str(getattr(item, "__module__", "")) for item in (*code, type(deps))} - {"builtins"}
        self._fields.modules = modules = {name for name in modules if not name.startswith("rolecall.")}
        private = (value for part in self.parts.built.values() for value in part.hidden_state().values())
        for found in reachable_setup([*code, deps, *private], modules):
            self._fields.encode_setup(found)

    def label_from_outside(self, part: Part[Any]) -> str | None:
        """The label of a role that the target's code could reach before the run."""
        label = self._fields.label_of(part.owner)
        return label and f"(outside {label})"

    def part(self, label: str) -> Part[Any] | None:
        """A member, or else such a role from outside, which then becomes one."""
        if (part := self.parts.get(label)) or not label.startswith("(outside "):
            return part
        found = self._fields.by_label.get(label.removeprefix("(outside ")[:-1])
        if isinstance(found, Stateful):
            return self.parts.add(label, found.__rolecall_part__()).part
        return None

    def encode(self, label: str) -> dict[str, Any]:
        """A field that cannot be stored is left out, and is listed in `unstorable`."""
        member = self.parts.members[label]
        if (part := member.part) is None:
            return {}
        fields = {name: self._fields.encode_leniently(value) for name, value in part.settings().items()}
        for name, value in part.own_fields().items():
            if isinstance(value, str) and (value in self.codec.secrets or is_key_name(name)):
                continue
            try:
                fields[name] = self._fields.encode(value)
                self.unstorable.pop((label, name), None)
            except (Unstorable, RecursionError) as error:
                self.unstorable[label, name] = Unstorable(
                    f'The journal cannot store the field "{name}" of {part.name or label}: it holds '
                    f"{unstorable_part(error)}. Make it private (_{name}), declare it with Field(exclude=True), "
                    "or pass it in deps."
                )
        return fields | {RECIPE: self.recipes[label]} if member.held and label in self.recipes else fields

    def write(self, now: State, fields: Iterable[Field]) -> State:
        """Patches that bring these fields from what the journal has to what they are `now`."""
        state: State = {}
        for label, name in sorted(fields):
            if label not in now or (label, name) in self.unstorable:
                continue
            known, patches = self.known.setdefault(label, {}), state.setdefault(label, {})
            if name in now[label]:
                old = known.get(name) if (label, name) in self.written else None
                patches[name], known[name] = diff(old, now[label][name]), now[label][name]
                self.written.add((label, name))
            else:
                patches[name] = None
                known.pop(name, None)
                self.written.discard((label, name))
        return state

    def forget(self, label: str) -> None:
        self.written.difference_update((label, name) for name in self.known.pop(label, ()))

    def assign(self, label: str, fields: dict[str, Any], rebound: Collection[str] = ()) -> None:
        """Give a part its stored fields. `...` stands for a field that was removed.

        The objects that it holds are refilled, unless a field is `rebound` to another object.
        """
        if RECIPE in fields:
            self._find(label)
        if (part := self.part(label)) is None:
            return
        scrub, settings = self.codec.scrub, part.settings()
        for name, encoded in fields.items():
            old = getattr(part.owner, name, None)
            if name in part.setting_names and name not in part.own_fields():
                if not same(
                    encoded, self._fields.encode_leniently(settings[name]) if name in settings else ...
                ):
                    new = ... if encoded is ... else self._fields.decode_leniently(encoded)
                    # Only text is refilled, since other roles may share the old value.
                    self._restore_setting(part, name, refilled(old, new, scrub) if type(old) is str else new)
            elif encoded is ...:
                (part.owner.__pydantic_extra__ or {}).pop(name, None)
            elif name != RECIPE and not (name in part.own_fields() and self.holds(old, encoded)):
                new = self._fields.decode(encoded)
                set_field(part.owner, name, new if name in rebound else refilled(old, new, scrub))

    def refill(self, part: Part[Any], name: str, new: Any) -> None:
        set_field(part.owner, name, refilled(getattr(part.owner, name, None), new, self.codec.scrub))

    def decode(self, encoded: Any) -> Any:
        """Set-up that the target lacks reads as `Lost`."""
        return self._fields.decode_leniently(encoded)

    def holds(self, value: Any, encoded: Any) -> bool:
        with suppress(Unstorable, RecursionError):
            return same(self._fields.encode(value), encoded)
        return False

    def _restore_setting(self, part: Part[Any], name: str, value: Any) -> None:
        for what in part.restore_setting(name, value):
            if not self.is_quiet:
                text = f"{what} was made in mid-run, and did not survive the resume."
                advice = "Define it in a class or a module, outside the tool."
                warnings.warn(f"{text} {advice}", LostSetupWarning, stacklevel=1)

    def _keep(self, value: object) -> str | None:
        """The stored state refers to a role that was made in mid-run, so all of that role is stored too."""
        member = self.parts.find(value)
        if member is None or member.recipe is None or not is_runnable(value):
            return None
        if not member.held and self._fields.sealed:  # until then, its class would count as the target's own
            member.held = member.part
            assert member.held
            member.held.remember_setup(blank=True)
            self.recipes[member.label] = self._fields.encode_leniently(member.recipe)
            self.newly_kept.append(member)
        return member.label

    def _find(self, label: str) -> Any:
        """A role that was made in mid-run. It is made again if the code that made it is skipped."""
        if part := self.parts.get(label):
            self._keep(part.owner)
            return part.owner
        if label not in self.recipes:
            return None
        recipe = self._fields.decode_leniently(self.recipes[label])
        if not (is_runnable_class(recipe["class"]) and issubclass(recipe["class"], Stateful)):
            return None
        part = contextvars.Context().run(_made_again, recipe).__rolecall_part__()  # outside the current scope
        if recipe.get("name"):
            set_field(part.owner, "name", recipe["name"])
        self.parts.add(label, part, recipe=recipe).held = part
        part.remember_setup(blank=True)
        return part.owner


def _made_again(recipe: Recipe) -> Any:
    """Its set-up and fields are stored besides, so only its private attributes depend on this."""
    if isinstance(original := recipe.get("original"), Stateful):
        return clone_all([original.__rolecall_part__()])[id(original)]
    keywords = {name: value for name, value in recipe.get("keywords", {}).items() if not Lost.is_in(value)}
    with suppress(Exception), warnings.catch_warnings(action="ignore"):
        if "args" in recipe and not Lost.is_in(recipe["args"]):
            return recipe["class"](*recipe["args"], **keywords)
    return recipe["class"].model_construct()


def unstorable_part(error: Exception) -> object:
    """What made a value impossible to encode, to follow "it holds" in a message."""
    return error if isinstance(error, Unstorable) else "a value that contains itself"


def differing(label: str, old: dict[str, Any], new: dict[str, Any]) -> list[Field]:
    return [
        (label, name) for name in old.keys() | new.keys() if not same(old.get(name, ...), new.get(name, ...))
    ]
