"""`explore`: the same team, run again under other finishing orders of its model and tool calls."""

from __future__ import annotations

import asyncio
import inspect
import random
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, Unpack

from rolecall.errors import ConfigError, RolecallError, RunError, describe
from rolecall.runtime.options import RunOptions
from rolecall.runtime.result import RunResult
from rolecall.runtime.run import Run
from rolecall.runtime.runner import start
from rolecall.runtime.threads import in_thread
from rolecall.testing.factories import resolved, with_fresh_llm
from rolecall.testing.scripted import Bookmark, ScriptError, bookmarks
from rolecall.testing.transcripts import excerpt
from rolecall.testing.virtual_time import VirtualLoop, blocking, namespaces_with_sleep, virtual_sleep

_DELAY = 0.001  # virtual seconds
_MAX_LAGS = 16
_SHARE_OF_TIMEOUT = 0.002  # a delay takes at most this share of the nearest timeout, so as not to trigger it
_GLOBALS_LOCK = threading.Lock()  # `random` and `time.sleep` belong to the whole process


class OrderingBug(RolecallError, AssertionError):
    """A run of `explore` failed. `seed` reproduces it, and `result` is what had happened by then."""

    def __init__(self, message: str, seed: int = 0, result: RunResult | None = None) -> None:
        super().__init__(message)
        self.seed, self.result = seed, result


async def explore(
    make_team: Callable[[], Any],
    task: Any,
    check: Callable[..., Any],
    seeds: int | Iterable[int] = 100,
    **options: Unpack[RunOptions],
) -> None:
    """Look for bugs that depend on the order in which concurrent roles finish, by running a team in many orders.

    Each seed gets a fresh team from `make_team`. Raises `OrderingBug` for the first whose run fails or breaks
    `check`. `seeds` is how many, or which. `check(result)` or `check(result, team)` asserts or returns False.
    It and `make_team` may be async. Scripts are rewound for each seed, and `llm=` may be a function that makes
    one. The other keywords are those of `run`.
    """
    __tracebackhide__ = True
    chosen = list(range(seeds) if isinstance(seeds, int) else seeds)
    if not chosen:
        raise ConfigError(f"explore needs at least one seed, and got seeds={seeds!r}. Seed 0 is seeds=[0].")
    if not callable(make_team) or not callable(check):
        raise ConfigError("explore takes two functions, make_team and check. For a team, pass team.clone.")
    if options.get("journal"):
        raise ConfigError("explore keeps its runs in memory, and takes no journal=.")
    wants_team = _takes_two_arguments(check)
    with _GLOBALS_LOCK:
        namespaces = namespaces_with_sleep()
    previous = None
    for passed, seed in enumerate(chosen):
        marks: dict[int, Bookmark] = {}
        token, last = bookmarks.set(marks), True
        try:
            with _GLOBALS_LOCK, _seeded(seed):
                made = make_team()
            team = await resolved(made)
            if team is previous is not None:
                raise ConfigError("make_team must build a new team each time. For this one, pass team.clone.")
            previous = team
            result, error = await in_thread(
                partial(_run, team, task, await with_fresh_llm(options), seed, namespaces)
            )
            missing_replies = [text for mark in marks.values() for text in mark.missing_replies]
            error = error or (ScriptError(missing_replies[0]) if missing_replies else None)
            if error := error or await _check_error(check, (result, team) if wants_team else (result,)):
                raise OrderingBug(_report(seed, passed, error, result), seed, result) from error
            last = passed == len(chosen) - 1
        finally:
            bookmarks.reset(token)
            for mark in marks.values():
                mark.rewind(keep_requests=last)


def _takes_two_arguments(function: Callable[..., Any]) -> bool:
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # a built-in
        return False
    return sum(p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD for p in parameters) > 1


async def _check_error(check: Callable[..., Any], args: tuple[Any, ...]) -> BaseException | None:
    pytest = sys.modules.get("pytest")
    failures: tuple[type[BaseException], ...] = (Exception, pytest.fail.Exception) if pytest else (Exception,)
    try:
        verdict = await resolved(check(*args))
    except failures as error:
        return error
    return None if verdict is None or verdict else AssertionError(f"check returned {verdict!r}")


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    state = random.getstate()
    random.seed(seed)
    try:
        yield
    finally:
        random.setstate(state)


def _run(
    team: Any, task: Any, options: RunOptions, seed: int, namespaces: list[dict[str, Any]]
) -> tuple[RunResult | None, BaseException | None]:
    """Always on asyncio, whose order is repeatable: trio shuffles its tasks."""
    loop, results = VirtualLoop(), list[RunResult]()

    async def main() -> None:
        await loop.begin()
        await start(
            team, task, options, adjust=partial(_control_timing, loop, seed), on_result=results.append
        )

    with (
        _GLOBALS_LOCK,
        _seeded(seed),
        virtual_sleep(namespaces),
        asyncio.Runner(loop_factory=lambda: loop) as runner,
    ):
        try:
            runner.run(main())
        except RunError as error:
            return error.result, error
        except asyncio.CancelledError:
            if not loop.stuck:
                raise
    return results[0], loop.stuck


def _control_timing(loop: VirtualLoop, seed: int, run: Run) -> None:
    paced: Counter[str] = Counter()

    async def pace(key: str) -> None:
        paced[key] += 1
        draws = random.Random(f"{seed} {key} {paced[key]}")
        await pause(draws.random() * _DELAY)
        # Delay a few calls past every current sleep, several times, so that a chain of others ends first.
        for _ in range(int(draws.random() ** 6 * _MAX_LAGS)):
            await pause(loop.longest_sleep() + draws.uniform(1, 2) * _DELAY)

    async def pause(seconds: float) -> None:
        most = loop.first_timeout() * _SHARE_OF_TIMEOUT
        await loop.pause(seconds / (1 + seconds / most))  # not min(), which would make them all equal

    async def call(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        return await resolved(await blocking(partial(function, *args, **kwargs)))

    run.seed, run.pace = f"explore-{seed}", pace
    run.loop.call_user = call  # type: ignore[method-assign]


def _report(seed: int, passed: int, error: BaseException, result: RunResult | None) -> str:
    before = (
        f"{passed} passed before it" if passed else "It was the first tried, so order may not be the cause"
    )
    return (
        f"Seed {seed} fails: {describe(error)}\n{before}. Reproduce it with explore(..., seeds=[{seed}]).\n"
        f"What happened, in order:\n{excerpt(result.events if result else (), 40)}"
    )
