"""What users' code sees of the run."""

from __future__ import annotations

from collections.abc import Callable
from datetime import date, datetime, timedelta
from random import Random
from typing import Any, Generic, cast

from typing_extensions import TypeVar

from rolecall.bases import Setup
from rolecall.clock import as_datetime, clock
from rolecall.errors import ConfigError
from rolecall.journal.events import Data
from rolecall.questions import Refuse, Reply
from rolecall.runtime import waits
from rolecall.runtime.asking import ask_about_interrupted
from rolecall.runtime.digests import digest_of
from rolecall.runtime.gate import Effect, EffectFailed, pass_gate
from rolecall.runtime.scope import Scope, current_scope, scope_if_any
from rolecall.runtime.versions import follows_new_code, has_gone_on

Deps = TypeVar("Deps", covariant=True, default=Any)


class RunContext(Setup, Generic[Deps]):
    """Gives your code access to the run that it is in.

    It is `rc.run` in a role and `context` in a hook. A tool gets it through a parameter of this type. Take the
    time, random numbers and side effects from here, and a resumed run gets the same values again.
    """

    def __init__(self) -> None:
        scope = self._scope()
        self._run, self._role = scope.run, scope.role

    @staticmethod
    def _scope() -> Scope:
        scope = scope_if_any()
        if scope is None:
            raise ConfigError("The run's context exists only during a run.")
        return scope

    @property
    def run_id(self) -> str:
        return self._run.id

    @property
    def role(self) -> str:
        """The name of the role at work, or "" where there is none."""
        return self._role

    @property
    def deps(self) -> Deps:
        """The caller's own objects, from `run(..., deps=)`. They are never stored."""
        return cast(Deps, self._run.deps)

    def now(self) -> datetime:
        """The current time in UTC. It is recorded, so a resumed run gets the same time at this point."""
        scope, now = self._scope(), as_datetime(clock.now())

        def record() -> datetime:
            return cast(datetime, scope.mark("clock", scope.next_key("clock"), now=now).now)

        return self._run.loop.call(record)

    @property
    def random(self) -> Random:
        """A random source for this turn, seeded from the run's recorded seed."""
        scope = self._scope()
        if scope.random is None:
            scope.random = Random(self._run.seed + scope.key)
        return scope.random

    async def sleep(self, seconds: float | timedelta | date | str) -> None:
        """Wait for a number of seconds, for a length such as "2d", or until a date. The timer survives a restart.

        A stored run pauses for a long one, and `result.due` says until when.
        """
        self._scope()
        await waits.sleep(seconds)

    async def wait_for(
        self, name: str, *, timeout: float | timedelta | str | None = None, output: Any = None
    ) -> Any:
        """Pause until the signal of this name has come, and give its value, which must fit any `output` type.

        Raises `TimeoutError` once `timeout` has passed since the run first came here.
        """
        self._scope()
        return await waits.wait_for(name, timeout, output)

    def changed(self, label: str) -> bool:
        """Whether this run should take the code that you added under this `label`.

        It is False in a run that had passed this point before the call was added, and True in any other. So
        `if context.changed("label"):` lets older runs resume on the old path.
        """
        scope = self._scope()
        return self._run.loop.call(follows_new_code, scope, label, lambda: has_gone_on(scope))

    async def effect(self, function: Callable[..., Any], /, *args: Any, idempotent: bool = False) -> Any:
        """Call a sync or async function once, and record what it returns or raises.

        If a crash interrupts it, the resumed run asks a person first, unless it is `idempotent`.
        """
        name = getattr(function, "__name__", type(function).__name__)
        scope = current_scope(lambda: name + digest_of(self._scope(), args))

        async def perform() -> Data:
            value = await self._run.loop.call_user(function, *args)
            self._run.require_storable(value, f"The result of {name}")
            return {"value": value}

        numbered = {str(index): arg for index, arg in enumerate(args)}

        async def interrupted() -> Data | None:
            match await ask_about_interrupted(name, numbered):
                case Reply(text):
                    return {"value": text}
                case Refuse(reason):
                    return {"refused": reason}
            return None

        request = {"name": name, "args": numbered}
        effect = Effect("effect_call", request, perform, digest_of(scope, request))
        effect.interrupted = None if idempotent else interrupted
        result = await pass_gate(scope, effect)
        if "refused" in result:
            raise EffectFailed(f"{name} was interrupted and failed. {result['refused']}".strip())
        return result["value"]
