"""Starts a role when a message wakes it. There is no round barrier, and an idle role costs nothing."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial

import anyio.lowlevel

from rolecall.environment.coordinator import Coordinator
from rolecall.environment.echoes import is_echo
from rolecall.environment.moderator import Moderator
from rolecall.environment.router import Accept
from rolecall.limits import StopReason, layered
from rolecall.messages import Message
from rolecall.roles.actor import input_guards
from rolecall.roles.handoffs import hand_over, receiver_of, with_handoffs
from rolecall.roles.modes.turn import Turn
from rolecall.roles.outgoing import publish_answer
from rolecall.roles.part import RolePart
from rolecall.roles.role import Role, take_turn
from rolecall.runtime.actor import Guard
from rolecall.runtime.deliveries import from_outside, outside_branch, wait_for_deliveries
from rolecall.runtime.hooks import hooks_for
from rolecall.runtime.mailbox import deliver_messages
from rolecall.runtime.membership import take_part
from rolecall.runtime.scope import Scope, current_scope
from rolecall.runtime.screening import screen_input
from rolecall.runtime.spans import rejoin
from rolecall.runtime.tasks import TaskGroup


class Scheduler:
    """Runs one environment until all is quiet.

    Starting a task costs more than a turn, so a task that ends a turn goes on with the first role it woke.
    """

    def __init__(self, coordinator: Coordinator, readers: Callable[[Message], Sequence[Guard]]) -> None:
        self._coordinator, self._router = coordinator, coordinator.router
        self._readers, self._scope = readers, current_scope()
        self._turns: Counter[str] = Counter() if self._scope.key else self._scope.run.activity.turns_begun
        self._busy: set[Role] = set()  # queued or in a turn
        self._follow_on: list[Role] | None = None  # while a turn is ending: where the first role woken goes
        self._out_of_rounds = False
        self._hired: list[RolePart] = []  # in mid-run
        self._screening = anyio.Lock()  # keeps the messages from outside in their order
        self._unscreened: list[Message] = []  # those of them that the hooks have not passed yet

    async def run(self, *, tolerate_errors: bool) -> StopReason | None:
        router = self._router
        router.screen, router.team_scope, router.tolerates_errors = self._screen, self._scope, tolerate_errors
        try:
            async with TaskGroup() as self._tasks:
                if isinstance(self._coordinator, Moderator):
                    self._tasks.start(self._one_at_a_time, self._coordinator)
                else:
                    router.on_wake = self._wake
                    for role in list(router.roles.values()):
                        self._wake(role)
                await wait_for_deliveries(self._scope)
        finally:
            router.on_wake = router.screen = router.team_scope = None
            router.awaited.clear()
            for part in self._hired:
                part.release()
            self._report_unscreened()
        return StopReason.max_rounds if self._out_of_rounds and not router.progress.is_over else None

    def _report_unscreened(self) -> None:
        """Their text may not be stored before the hooks have passed it, so only the sender still has them."""
        run = self._scope.run
        for message in self._unscreened if run.status.halted is not StopReason.blocked else ():
            text = f"The run stopped before on_input had passed message {message.id}. Send it again."
            run.log.emit("note", "", self._scope.key_of(f"unsent:{message.id}"), {"text": text})

    def _wake(self, role: Role) -> None:
        if self._router.progress.is_over:
            role.rc.inbox.quieten()
        if role in self._busy or (round := role.rc.inbox.waking_round()) is None:
            return
        team, own = self._scope.limits, role.limits
        own = own and layered(team, own, self._scope.caller_limits)
        if round >= (team.max_rounds or math.inf) or (own and round >= (own.max_rounds or math.inf)):
            self._out_of_rounds = True
            return
        self._busy.add(role)
        if self._follow_on == []:
            self._follow_on.append(role)
        else:
            self._tasks.start(self._work, role)

    async def _work(self, role: Role) -> None:
        queue = [role]
        while queue:
            role = queue.pop()
            try:
                await self._take_turn(role, queue)
            except BaseException:
                for other in queue:
                    self._tasks.start(self._work, other)
                raise
            self._busy.remove(role)
            self._follow_on = queue
            self._wake(role)  # messages may have come during its turn
            self._follow_on = None
            await anyio.lowlevel.checkpoint()

    async def _one_at_a_time(self, moderator: Moderator) -> None:
        while True:
            number = self._turns.total() + 1
            with self._scope.branch(self._scope.key_of(f"(speaker {number})")) as scope:
                await deliver_messages(scope)
                await rejoin(scope)  # so that a resumed run has had the same messages from outside by now
                moderator.count_silence()
                if moderator.has_ended():
                    return
                if number > (scope.limits.max_rounds or math.inf):
                    self._out_of_rounds = True
                    return
                if (role := await moderator.next_speaker(number)) is None:
                    return
            await self._take_turn(role, [])

    async def _take_turn(self, role: Role, queue: list[Role]) -> None:
        """The first role that its answer wakes is put in the `queue`."""
        team_scope = self._scope
        if role.rc.active_run is not team_scope.run and (part := RolePart(role)).claim(team_scope.run):
            self._hired.append(part)
            take_part(team_scope, part)
        self._turns[role.name] += 1
        scope = team_scope.branch(team_scope.key_of(f"{role.name}#{self._turns[role.name]}"))
        await take_turn(
            role,
            scope,
            publish=partial(self._publish, role, scope, queue),
            tolerate=Exception if self._router.tolerates_errors else (),
            briefing=lambda: with_handoffs(self._coordinator.briefing(role), role, self._router.roles),
        )

    def _publish(self, role: Role, scope: Scope, queue: list[Role], message: Message) -> Message | None:
        if receiver := receiver_of(role, message):
            return hand_over(role, self._router.roles[receiver], message, self._router)
        if is_echo(self._router, role, message, scope.limits.max_repeats):
            text = "it keeps giving the same reply to the same message"
            Turn(role).cut_short(StopReason.repetition, text=text)
            message = message.model_copy(update={"wake": False})
            if isinstance(self._coordinator, Moderator):
                self._router.end_work()
        self._follow_on = queue
        try:
            return publish_answer(role, message)
        finally:
            self._follow_on = None

    def _screen(self, message: Message, accept: Accept, reader: str) -> None:
        """Accept a message from outside the run, once the `on_input` hooks have passed it."""
        roles = self._router.roles
        guards = (
            *self._scope.guards,
            *(input_guards(roles[reader]) if reader in roles else self._readers(message)),
        )

        async def through_hooks() -> None:
            async with self._screening:
                with outside_branch(self._scope) as scope:
                    passed = await screen_input(scope, message, guards)
                    self._unscreened.remove(message)
                    accept(passed)
                scope.run.flush_soon()

        if hooks_for("on_input", guards):
            self._unscreened.append(message)
            self._tasks.start(through_hooks)
        else:
            from_outside(self._scope.run, partial(accept, message), self._scope)
