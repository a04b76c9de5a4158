"""How a stored run learns of the roles that are made, or brought in, while it is under way."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from rolecall.runtime.copying import Clones
from rolecall.runtime.keys import keys_in
from rolecall.runtime.replay.parts import outlives
from rolecall.runtime.scope import Scope, scope_if_any
from rolecall.runtime.state import Part, Recipe, clone_all


def _is_in_stored_run() -> bool:
    scope = scope_if_any()
    return bool(scope and scope.run.checkpointer)


def note_made(part: Part[Any], recipe: Recipe | None = None) -> None:
    """Label a new part by the place where it is made, so that resumed code gives its successor that label."""
    scope = scope_if_any()
    if scope is None or (checkpointer := scope.run.checkpointer) is None:
        return
    # A task of the user's own has no place yet. It gets one when it puts the part to work.
    is_own_task = scope.run.loop.is_here and scope.task is not scope.run.loop.current_task()
    name = f"{part.name or type(part.owner).__name__}{' in a task' * is_own_task}"
    number = scope.counters[f"made {name}"] = scope.counters.get(f"made {name}", 0) + 1
    member = scope.run.loop.call(
        checkpointer.add_made, scope.key_of(f"{name}#{number}"), part, scope.call, recipe
    )
    member.has_firm_label = not is_own_task


def clone_parts(parts: Iterable[Part[Any]], *holders: object, as_it_is: bool = False) -> Clones:
    parts = list(parts)
    clones = clone_all(parts, *holders, as_it_is=as_it_is)
    for part in parts if _is_in_stored_run() else ():
        note_made(type(part)(clones[id(part.owner)]), {"class": type(part.owner), "original": part.owner})
    return clones


def take_part(scope: Scope, part: Part[Any]) -> None:
    """A role is about to work here, and may be one that the run has not met."""
    if checkpointer := scope.run.checkpointer:
        checkpointer.adopt(part, scope.key_of(part.name))


def dismiss(scope: Scope, owners: Iterable[object]) -> None:
    """The framework has no further use for these roles, which it made."""
    if checkpointer := scope.run.checkpointer:
        members = (checkpointer.parts.find(owner) for owner in owners)
        checkpointer.parts.gone.extend(member for member in members if member and not member.held)


def note_assignment(owner: object, name: str, value: object) -> None:
    scope = scope_if_any()
    if scope and (checkpointer := scope.run.checkpointer) and (member := checkpointer.parts.find(owner)):
        checkpointer.watcher.touched.add(member.label)
        checkpointer.codec.secrets.update(keys_in({name: value}, most=100))


def note_use_of_records(anchor: object) -> None:
    """A memory is being read, by code that may go on to change it."""
    scope = scope_if_any()
    if scope and scope.windows and (checkpointer := scope.run.checkpointer):
        member = checkpointer.parts.find(anchor)
        if member and outlives(member, scope.call):
            checkpointer.changes.use_records(member, scope.windows[-1])
