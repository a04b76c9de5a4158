"""The roles and environments of a stored run, each under a label that a resumed run gives it too."""

from __future__ import annotations

import weakref
from collections import deque
from dataclasses import dataclass
from typing import Any

from rolecall.journal.events import is_under
from rolecall.runtime.state import Part, Recipe


@dataclass(eq=False)
class Member:
    """A role or an environment. One that the target was not built with is forgotten with its last reference."""

    label: str
    kind: type[Part[Any]]
    owner: weakref.ref[Any]
    anchor_id: int
    call: str = ""  # the tool or hook call in which it was made
    recipe: Recipe | None = None  # how it was made, if that was in mid-run
    held: Part[Any] | None = None  # set for those of the target, and for those that its state refers to
    has_firm_label: bool = True

    @property
    def part(self) -> Part[Any] | None:
        owner = self.owner()
        return self.held or (None if owner is None else self.kind(owner))


class Parts:
    """A part's set-up counts as the code's when it is added. With `keeps_setup`, as it was in its last run."""

    def __init__(self, *, keeps_setup: bool = False) -> None:
        self._keeps_setup = keeps_setup
        self.members: dict[str, Member] = {}
        self.built: dict[str, Part[Any]] = {}  # those that the target was built with
        self.gone: deque[Member] = deque()  # to be removed. The garbage collector adds to this at any time.
        self._by_id: dict[int, Member] = {}  # by the id of the owner, and by that of its anchor
        self._by_call: dict[str, list[Member]] = {}

    def add(self, label: str, part: Part[Any], call: str = "", recipe: Recipe | None = None) -> Member:
        for old in (self.members.get(label), self.find(part.owner)):
            if old:
                self.remove(old)
        gone = self.gone
        owner = weakref.ref(part.owner, lambda _: gone.append(member))
        member = self.members[label] = Member(label, type(part), owner, id(part.anchor), call, recipe)
        self._by_id[id(part.owner)] = self._by_id[id(part.anchor)] = member
        if call:
            self._by_call.setdefault(call, []).append(member)
        if not (self._keeps_setup and part.anchor.knows_setup):
            part.remember_setup()
        return member

    def add_built(self, label: str, part: Part[Any]) -> None:
        self.built[label] = self.add(label, part).held = part

    def remove(self, member: Member) -> bool:
        """False if it has been removed already."""
        for key in (id(member.owner()), member.anchor_id):
            if self._by_id.get(key) is member:
                del self._by_id[key]
        return self.members.get(member.label) is member and bool(self.members.pop(member.label))

    def end_call(self, call: str) -> None:
        """Forget the roles that a call made for its own use."""
        self.gone.extend(member for member in self._by_call.pop(call, ()) if not member.held)

    def find(self, value: object) -> Member | None:
        """The member for a role or an environment, or for its anchor."""
        member = self._by_id.get(id(value))
        part = member.part if member and self.members.get(member.label) is member else None
        return member if part and (part.owner is value or part.anchor is value) else None

    def get(self, label: str) -> Part[Any] | None:
        return self.members[label].part if label in self.members else None

    def held(self) -> dict[str, Part[Any]]:
        """The parts whose whole state is stored."""
        return {label: member.held for label, member in self.members.items() if member.held}

    def named(self, name: str) -> Part[Any] | None:
        parts = (member.part for member in self.members.values())
        return next((part for part in parts if part and part.name == name), None)


def outlives(member: Member, call: str) -> bool:
    """Whether a member was there before a call, or is kept after it."""
    return bool(member.held) or not (member.call and is_under(member.call, call))


def is_newcomer(label: str) -> bool:
    """Whether a label is that of a part which the target was not built with."""
    return label.startswith(("(made ", "(outside "))
