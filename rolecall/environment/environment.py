"""The Environment: where roles meet, and where a world keeps its state."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import astuple
from typing import TYPE_CHECKING, Any, Unpack

from pydantic import ConfigDict, Field

from rolecall.actions.tool import Tool
from rolecall.environment.coordinator import Coordinator
from rolecall.environment.router import Progress, Router
from rolecall.environment.target import TeamTarget
from rolecall.errors import ConfigError
from rolecall.journal.events import Event
from rolecall.messages import Message
from rolecall.roles.actor import RoleActor
from rolecall.roles.handoffs import handoff_group
from rolecall.roles.memory import (
    copy_of,
    drop_summarised,
    is_summarised,
    memory_records,
    patch_memory,
    restore_memory,
)
from rolecall.roles.optional_names import OptionalName, optional_name
from rolecall.roles.part import RolePart
from rolecall.roles.role import Role
from rolecall.runtime.copying import Clones
from rolecall.runtime.deliveries import scope_in
from rolecall.runtime.membership import clone_parts, note_made
from rolecall.runtime.options import RunOptions
from rolecall.runtime.result import RunResult
from rolecall.runtime.runner import run
from rolecall.runtime.scope import scope_if_any
from rolecall.runtime.state import (
    ActiveRun,
    Anchor,
    Part,
    Records,
    Stateful,
    Unfinished,
    note_if_given,
    take_recipe,
)


class Environment(Stateful):
    """Carries messages between roles. Subclass it to hold a world's state, and override `on_message`."""

    model_config = ConfigDict(ignored_types=(Tool, OptionalName))

    desc: str = ""
    router: Router = Field(default_factory=Router, exclude=True, repr=False)

    def __init__(self, desc: str | None = None, roles: Iterable[Role] = (), **fields: Any) -> None:
        recipe = take_recipe(self)
        super().__init__(**fields, **({} if desc is None else {"desc": desc}))
        if inspect.iscoroutinefunction(self.on_message):
            raise ConfigError(
                f"{type(self).__name__}.on_message must be a plain def: it runs inside a publish."
            )
        self.add_roles(roles)
        if recipe:
            EnvironmentPart(self).note_arguments(recipe)
        note_made(EnvironmentPart(self))

    if not TYPE_CHECKING:

        def __setattr__(self, name, value):
            super().__setattr__(name, value)
            if name != "router":
                note_if_given(self, value)

    @property
    def roles(self) -> dict[str, Role]:
        """The roles, by name."""
        return self.router.roles

    @property
    def history(self) -> list[Message]:
        """What has been published. A role reading it sees no private message that is not its own."""
        scope, messages = scope_if_any(), self.router.history
        if scope is None or not scope.role or self.router.in_on_message:
            return list(messages)
        return [m for m in messages if not m.send_to or scope.role in m.send_to or m.sent_from == scope.role]

    @property
    def is_idle(self) -> bool:
        """Whether no role is taking a turn, or has a message that would wake it."""
        return self.router.is_idle

    def add_roles(self, roles: Iterable[Role]) -> None:
        """Add these roles, and those in their `handoffs`. If two share a name, raise `ConfigError` and add none."""
        new: dict[str, Role] = {}
        for role in roles:
            if not isinstance(role, Role):
                raise ConfigError(
                    f"Expected a Role, and got {role!r}.{' Add ().' if isinstance(role, type) else ''}"
                )
            if self.roles.get(role.name) is role and self.router.waits_for_handoff(role.name):
                continue
            if role.name in new or role.name in self.roles:
                raise ConfigError(f'Two roles are named "{role.name}". Give each its own name=.')
            if role.rc.active_run is not None and role.rc.env is not None:
                raise ConfigError(f"{role.name} is at work in another team. Hire {role.name}.clone().")
            new[role.name] = role
        for role in [role for role in new.values() if role.rc.handoffs]:
            new |= {name: to for name, to in handoff_group(role).items() if name not in (*new, *self.roles)}
        for role in new.values():
            role.rc.env = self
        self.roles.update(new)
        router_of(self).rewire()

    def add_role(self, role: Role) -> None:
        self.add_roles([role])

    @optional_name
    def get_role(self, name: str) -> Role | None:
        return self.roles.get(name)

    @optional_name
    def get_roles(self) -> dict[str, Role]:
        return self.roles

    def on_message(self, message: Message) -> None:
        """Called with every message, private ones too, before any role reads it."""

    def publish_message(self, message: Message) -> None:
        """Deliver a message to those it is addressed to, or else to those who watch or listen to it."""
        if not isinstance(message, Message):
            raise ConfigError(f"publish_message takes a Message, not {type(message).__name__}.")
        scope, router = scope_in(self.router.active_run), router_of(self)
        if scope is None:
            return router.admit(message, router.send)
        speaker = (
            scope.actor.role if isinstance(scope.actor, RoleActor) and not router.in_on_message else None
        )
        if isinstance(speaker, Role) and speaker.rc.router is router and speaker.rc.turn_state:
            speaker.publish_message(message)
        else:
            router.send(message)

    async def run(self, **options: Unpack[RunOptions]) -> RunResult:
        """Let the roles work on what has been published, until none has anything left to do."""
        return await run(TeamTarget("Team", Coordinator(router_of(self))), **options)

    def __rolecall_part__(self) -> Part[Any]:
        return EnvironmentPart(self)


def router_of(env: Environment) -> Router:
    """The environment's router, set to serve it. A shallow copy shares the router of its original."""
    router, overrides = env.router, type(env).on_message is not Environment.on_message
    router.part, router.on_message = EnvironmentPart(env), env.on_message if overrides else None
    return router


class EnvironmentPart(Part[Environment]):
    framework_fields = frozenset({"desc", "router"})
    setting_names = frozenset({"desc", "(roles)"})

    @property
    def anchor(self) -> Anchor:
        return self.owner.router

    def copy_as_it_is(self) -> Any:
        roles = self.owner.roles.values()
        clones = clone_parts([self, *map(RolePart, roles)], as_it_is=True)
        twin = clones[id(self.owner)]
        twin.add_roles([clones[id(role)] for role in roles])
        return twin

    def claim(self, run: ActiveRun) -> bool:
        router = self.owner.router
        if router.active_run is run:
            return False
        if router.active_run is not None:
            raise ConfigError("This team is already in another run. Give each run its own: team.clone().")
        router.active_run, router.echoes = run, {}
        self.remember_start()
        for role in router.roles.values():
            if role.rc.active_run is None:  # it may have been in another team since it was hired
                role.rc.env = self.owner
        router.rewire()
        return True

    def release(self) -> None:
        router = self.owner.router
        router.active_run, router.seqs = None, dict.fromkeys(router.seqs, -1)

    def setup(self) -> dict[str, Any]:
        return {"desc": self.owner.desc, "(roles)": dict(self.owner.roles)}

    def hired(self) -> list[Part[Any]]:
        changed = self.settings() if self.anchor.knows_setup else {}
        return list(map(RolePart, changed.get("(roles)", {}).get("hired", ())))

    def settings(self) -> dict[str, Any]:
        env, first = self.owner, self.owner.router.first_setup
        changed: dict[str, Any] = {} if env.desc == first["desc"] else {"desc": env.desc}
        if (now := env.roles) != (before := first["(roles)"]):
            hired = [role for name, role in list(now.items()) if before.get(name) is not role]
            changed["(roles)"] = {"hired": hired, "left": sorted(before.keys() - now.keys())}
        return changed

    def restore_setting(self, name: str, value: Any) -> list[str]:
        env, first = self.owner, self.owner.router.first_setup[name]
        if name == "desc":
            env.desc = first if value is ... else value
            return []
        hired, left = ([], []) if value is ... else (value["hired"], value["left"])
        found = [role for role in hired if isinstance(role, Role)]
        env.roles.clear()
        env.roles.update({name: role for name, role in first.items() if name not in left})
        for role in found:
            env.roles[role.name], role.rc.env = role, env
        env.router.rewire()
        return ["A role that was hired"] * (len(hired) - len(found))

    def records(self) -> Records:
        router = self.owner.router
        return memory_records(router.moderators_memory) | {
            "history": router.history,
            "echoes": [[name, *row] for name, row in router.echoes.items()],
            "progress": [] if router.progress == Progress() else list(astuple(router.progress)),
        }

    def restore_records(self, records: Records) -> None:
        router = self.owner.router
        router.history = records.get("history", [])
        router.echoes = {name: row for name, *row in records.get("echoes", ())}
        router.progress = Progress(*records.get("progress", ()))
        restore_memory(router.moderators_memory, records)
        router.seqs = dict.fromkeys((message.id for message in router.history), -1)

    def patch_record(self, name: str, start: int, items: list[Any]) -> None:
        router = self.owner.router
        if name == "echoes":
            router.echoes = {name: row for name, *row in items}
        elif name == "progress":
            router.progress = Progress(*items)
        elif name == "history":
            router.history = router.history if start else []
            router.history[start:] = items
            for message in items:
                router.seqs.setdefault(message.id, -1)
        else:
            patch_memory(router.moderators_memory, name, start, items)

    def receive(self, event: Event) -> None:
        self.owner.router.publish_again(event)

    def replace_message(self, old: Message, new: Message | None) -> None:
        router = self.owner.router
        router.history = [m for each in router.history if (m := new if each.id == old.id else each)]

    def take_over(self, records: Records, removed: Mapping[str, Records]) -> None:
        self.restore_records(records | {"echoes": [], "progress": []})

    def set_messages_aside(self) -> Callable[[], None]:
        router = self.owner.router
        waiting, router.history = router.history, []
        return lambda: self._add_to_history(waiting)

    def close_turn(self, unfinished: Unfinished) -> None:
        self._add_to_history([event.message for event in unfinished.messages if event.kind == "message"])

    def _add_to_history(self, messages: list[Message]) -> None:
        self.patch_record("history", len(self.owner.router.history), messages)

    def drop_summarised(self) -> None:
        roles, router = self.owner.roles.values(), self.owner.router
        memories = [role.rc.memory for role in roles]
        if all(role.memory_tokens for role in roles) and any(map(is_summarised, memories)):
            drop_summarised(router.moderators_memory)
            known = [message for message in router.history if any(message in memory for memory in memories)]
            self.restore_records(self.records() | {"history": known})

    def forget_past(self, keep: Container[Message]) -> None:
        router = self.owner.router
        if router.initial_state is not None:
            self.restore_records({"history": [message for message in router.history if message in keep]})
            self.copy_state(self.owner, router.initial_state, {})

    def reset_clone(self, clone: Environment, clones: Clones, *, as_it_is: bool) -> None:
        clone.router, router = Router(), self.owner.router
        router_of(clone)
        self.copy_state(clone, None if as_it_is else router.initial_state, clones)
        if as_it_is:
            clone.router.initial_state = router.initial_state
            EnvironmentPart(clone).restore_records({"history": list(router.history)})
            clone.router.moderators_memory = copy_of(router.moderators_memory)
