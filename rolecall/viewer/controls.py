"""Answering, resuming and forking from the page. Each goes to whoever can carry the run."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import anyio
from anyio.abc import TaskGroup
from anyio.to_thread import run_sync

from rolecall.clock import clock
from rolecall.errors import ConfigError, JournalError, NoSuchRun, describe
from rolecall.journal.reading import is_due
from rolecall.journal.store import RunInfo, Store
from rolecall.limits import Limits
from rolecall.portability import command_line
from rolecall.questions import Answer, answer_to_json, refuse_if_late
from rolecall.runtime.sessions.queue import refuse_if_closed
from rolecall.viewer.answers import open_question, parse_answer
from rolecall.viewer.carriers import Fork, Launcher, Runs, Wake

_POLL = 0.2  # seconds
_NOTHING_TO_RESUME = ("running", "queued", "finished", "blocked")
_STORED = "The answer is stored. "
_BY_HAND = "To go on, call resume(target, {!r}, journal=...) in the program that started this run."
_RUNNER_TAKES_IT = "The Runner that has this run takes it within a few seconds, or when it is next started."
_ASK_THE_RUNNER = "A Runner has this run. Resume it there, or in the viewer of its `rolecall serve`."
_FAILED = "The run did not go on.\n{}\nTo try again: rolecall resume {}"


class _Notice(NamedTuple):
    """It holds for as long as the run has this many events."""

    text: str
    events: int
    can_retry: bool  # False if it says that the run goes on only somewhere else


class Controls:
    """`tasks` holds the work that goes on after a request has had its response."""

    def __init__(
        self, store: Store, tasks: TaskGroup, wake: Wake | None, runs: Runs | None, launcher: Launcher | None
    ) -> None:
        self._store, self._tasks = store, tasks
        self._wake, self._runs, self._launcher = wake, runs, launcher
        self._notices: dict[str, _Notice] = {}
        self._starts_under_way: Counter[str] = Counter()
        self._one_start_at_a_time: defaultdict[str, anyio.Lock] = defaultdict(anyio.Lock)

    def state(self, run_id: str) -> dict[str, Any]:
        """What the page is to say of a run, and whether it is to offer Resume. This blocks."""
        info, notice = self._info(run_id), self._notices.get(run_id)
        if notice and notice.events != info.events:
            notice = None
        is_in_vain = self._starts_under_way[run_id] or (notice and not notice.can_retry)
        return {
            "notice": notice.text if notice else None,
            "now": clock.now(),  # deadlines go by this clock, and not by the browser's
            "can_resume": not is_in_vain and self._why_not_resume(info) is None,
        }

    async def answer(self, run_id: str, question_id: str, sent: dict[str, Any]) -> Answer:
        question = await run_sync(open_question, self._store, run_id, question_id)
        if question is None:
            raise JournalError("The run is not waiting for an answer to that question.")
        refuse_if_late(question)
        answer, info = parse_answer(sent, question.kind), await run_sync(self._info, run_id)
        if runs := self._carrier_of(info):
            await runs.answer(run_id, question_id, answer)
            return answer
        await run_sync(self._store.put_answer, run_id, question_id, answer_to_json(answer))
        self._notices.pop(run_id, None)
        if "runner" in info.meta:
            await run_sync(self._store.set_due, run_id, 0)  # which is what a Runner looks out for
            await self._tell(run_id, _STORED + _RUNNER_TAKES_IT)
        else:
            self._start(run_id, partial(self._wake_when_idle, run_id, question_id), _STORED)
        return answer

    async def resume(self, run_id: str, limits: Limits | None) -> None:
        info = await run_sync(self._info, run_id)
        if self._starts_under_way[run_id]:
            raise JournalError("The run is being resumed already.")
        if reason := await run_sync(self._why_not_resume, info):
            raise JournalError(reason)
        self._notices.pop(run_id, None)
        if runs := self._carrier_of(info):
            await runs.resume(run_id, limits=limits)
        elif "runner" in info.meta:
            await self._tell(run_id, _RUNNER_TAKES_IT if info.status == "paused" else _ASK_THE_RUNNER)
        else:
            self._start(run_id, partial(self._resume_elsewhere, info, limits))

    async def fork(self, run_id: str, fork: Fork) -> str:
        """The id of the new run."""
        info = await run_sync(self._info, run_id)
        if fork.at >= info.events:
            raise ConfigError(f"Run {run_id} has {info.events} events, so it cannot fork at #{fork.at}.")
        if self._launcher and (new_id := await self._launcher.fork(info, fork)):
            return new_id
        command = command_line(["rolecall", "fork", run_id, *fork.flags(), "--target", "file.py:name"])
        raise ConfigError(f"The viewer cannot build this run's target. Fork it where its code is:\n{command}")

    async def cancel(self, run_id: str) -> bool:
        """False if the run had ended already."""
        runs = self._carrier_of(await run_sync(self._info, run_id))
        if runs is None:
            raise ConfigError(f"Run {run_id} is not carried by this server. Stop it where it runs.")
        return await runs.cancel(run_id)

    def _info(self, run_id: str) -> RunInfo:
        info = self._store.info(run_id)
        if info is None:
            raise NoSuchRun(f'The journal has no run "{run_id}".')
        return info

    async def _tell(self, run_id: str, text: str, *, can_retry: bool = False) -> None:
        with suppress(JournalError):  # the run is gone or the journal is down, and the page shows that
            self._notices[run_id] = _Notice(text, (await run_sync(self._info, run_id)).events, can_retry)

    def _carrier_of(self, info: RunInfo) -> Runs | None:
        return self._runs if info.meta.keys() & {"runner", "temporal"} else None

    def _why_not_resume(self, info: RunInfo) -> str | None:
        if info.status in _NOTHING_TO_RESUME:
            return f"The run is {info.status}, so there is nothing to resume."
        if info.status == "paused" and not is_due(self._store, info):
            return "The run waits for an answer, a signal or a time. It goes on when that has come."
        if info.events and info.status not in ("crashed", "max_steps"):  # more steps take a wrap-up back
            last = self._store.read(info.run_id, info.events - 1, with_past=False)[-1]
            if last.kind == "run_finished" and not last.early:
                return "The run came to its own end, so there is nothing to resume."
        try:
            refuse_if_closed(info.run_id, self._store.answers(info.run_id))
        except ConfigError as error:
            return str(error)
        return None

    def _start(self, run_id: str, start: Callable[[], Awaitable[bool]], preface: str = "") -> None:
        """Get a run going in the background. If that fails, a notice says why, after the `preface`."""

        async def try_to_start() -> None:
            try:
                async with self._one_start_at_a_time[run_id]:
                    if not await start():
                        await self._tell(run_id, preface + _BY_HAND.format(run_id))
            except Exception as error:
                await self._tell(run_id, preface + _FAILED.format(describe(error), run_id), can_retry=True)
            finally:
                self._starts_under_way -= Counter([run_id])

        self._starts_under_way[run_id] += 1
        self._tasks.start_soon(try_to_start)

    async def _wake_when_idle(self, run_id: str, question_id: str) -> bool:
        """An owner reads the stored answers only when it starts, so wait for the present one to stop."""
        while (info := await run_sync(self._info, run_id)).status == "running":
            await anyio.sleep(_POLL)
        if not await run_sync(open_question, self._store, run_id, question_id):
            return True
        return self._wake is not None and await self._wake(info)

    async def _resume_elsewhere(self, info: RunInfo, limits: Limits | None) -> bool:
        if self._launcher:
            return await self._launcher.resume(info, limits)
        return self._wake is not None and info.status == "paused" and await self._wake(info)
