"""Starts a role when a message wakes it. There is no round barrier, and an idle role costs nothing."""

from __future__ import annotations

import math
from collections import Counter, deque
from functools import partial

import anyio.lowlevel

from rolecall.environment.echoes import is_echo
from rolecall.environment.environment import Environment
from rolecall.limits import StopReason, layered
from rolecall.messages import Message
from rolecall.roles.modes.base import cut_short
from rolecall.roles.role import Role
from rolecall.roles.turn import publish_reply, take_turn
from rolecall.runtime.scope import Scope, TaskGroup, current_scope


class Scheduler:
    """Runs one environment until all is quiet."""

    def __init__(self, env: Environment, *, tolerant: bool) -> None:
        self.env, self.stage, self.tolerant = env, current_scope(), tolerant
        self.turns: Counter[str] = Counter() if self.stage.key else self.stage.run.turns
        self.busy: set[Role] = set()  # queued or in a turn
        self.ready: deque[Role] = deque()
        self.ending = False  # a worker is about to be free, so the first role woken needs no new task
        self.out_of_rounds = False
        self.hired: list[Role] = []

    async def run(self) -> StopReason | None:
        router = self.env.router
        router.wake, router.stage, router.tolerant = self.wake, self.stage, self.tolerant
        try:
            async with TaskGroup() as self.crew:
                for role in list(self.env.roles.values()):
                    self.wake(role)
        finally:
            router.wake = router.stage = None
            router.asking.clear()
            for role in self.hired:
                role._release()
        return StopReason.max_rounds if self.out_of_rounds else None

    def wake(self, role: Role) -> None:
        if role in self.busy or (round := role.rc._waking_round()) is None:
            return
        team, own = self.stage.limits, role.limits
        own = own and layered(team, own, self.stage.given)
        if round >= (team.max_rounds or math.inf) or (own and round >= (own.max_rounds or math.inf)):
            self.out_of_rounds = True
            return
        self.busy.add(role)
        if self.ending and not self.ready:
            self.ready.append(role)
        else:
            self.crew.start(self.work, role)

    async def work(self, role: Role | None) -> None:
        """Take turns for as long as each wakes another role: a new task costs more than a turn."""
        while role is not None:
            if role._claim(self.stage.run):
                self.hired.append(role)
            self.turns[role.name] += 1
            scope = self.stage.branch(self.stage.key_of(f"{role.name}#{self.turns[role.name]}"))
            follower: list[Role] = []
            publish = partial(self.publish, role, scope, follower)
            try:
                await take_turn(role, scope, publish=publish, tolerate=Exception if self.tolerant else ())
            except BaseException:
                for other in follower:
                    self.crew.start(self.work, other)
                raise
            self.busy.remove(role)
            self.ending = not follower
            self.wake(role)
            self.ending = False
            role = follower[0] if follower else self.ready.pop() if self.ready else None
            await anyio.lowlevel.checkpoint()

    def publish(self, role: Role, scope: Scope, follower: list[Role], message: Message) -> Message:
        if is_echo(self.env, role, message, scope.limits.max_repeats):
            cut_short(role, StopReason.repetition, text="it keeps giving the same reply to the same message")
            message = message.model_copy(update={"wake": False})
        self.ending = True
        try:
            return publish_reply(role, message)
        finally:
            self.ending = False
            follower += self.ready
            self.ready.clear()
