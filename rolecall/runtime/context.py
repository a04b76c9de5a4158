"""What users' code sees of the run."""

from __future__ import annotations

from collections.abc import Callable
from datetime import UTC, datetime
from random import Random
from typing import Any

from rolecall.errors import ConfigError
from rolecall.questions import Refuse, Reply
from rolecall.runtime.gate import Data, Effect, EffectFailed, digest_of, pass_gate
from rolecall.runtime.scope import Scope, current_scope, scope_if_any


class RunContext:
    """`rc.run` in a role, and a parameter of this type in a tool.

    Code that takes its time, chance and side effects from here does the same when a run is resumed.
    """

    _is_setup = True

    def __init__(self) -> None:
        self._run = self._scope().run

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
    def deps(self) -> Any:
        """The caller's own objects, from `run(..., deps=)`. They are never stored."""
        return self._run.deps

    def now(self) -> datetime:
        """The time in UTC, recorded."""
        scope, now = self._scope(), datetime.now(UTC)
        recorded: datetime = self._run.on_loop(
            lambda: scope.mark("clock", scope.next_key("clock"), now=now)
        ).now
        return recorded

    @property
    def random(self) -> Random:
        """A random source for this turn, seeded from the run's recorded seed."""
        scope = self._scope()
        if scope.random is None:
            scope.random = Random(self._run.seed + scope.key)
        return scope.random

    async def effect(self, function: Callable[..., Any], /, *args: Any, idempotent: bool = False) -> Any:
        """Call a sync or async function once, and record what it returns or raises.

        If a crash interrupts it, the resumed run asks a person first, unless it is `idempotent`.
        """
        name = getattr(function, "__name__", type(function).__name__)
        scope = current_scope(lambda: name + digest_of(self._scope(), args))

        async def perform() -> Data:
            value = await self._run.call(function, *args)
            if self._run.keeper:
                self._run.keeper.require_storable(value, f"The result of {name}")
            return {"value": value}

        def interrupted(answer: Refuse | Reply) -> Data:
            return {"value": answer.text} if isinstance(answer, Reply) else {"refused": answer.reason}

        request = {"name": name, "args": {str(index): arg for index, arg in enumerate(args)}}
        effect = Effect("effect_call", request, perform, digest_of(scope, request))
        effect.interrupted = None if idempotent else interrupted
        result = await pass_gate(scope, effect)
        if "refused" in result:
            raise EffectFailed(f"{name} was interrupted and failed. {result['refused']}".strip())
        return result["value"]
