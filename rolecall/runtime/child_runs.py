"""A run with a journal of its own, started inside a stored run. When that code runs again, the child does not."""

from __future__ import annotations

import time
import warnings
from collections.abc import Awaitable, Callable

import anyio

from rolecall.errors import RunError
from rolecall.journal.codec import Codec
from rolecall.journal.events import Data, Event
from rolecall.journal.recorder import call_store
from rolecall.limits import StopReason
from rolecall.messages import id_source
from rolecall.runtime.digests import digest_of
from rolecall.runtime.lifecycle import OnResult
from rolecall.runtime.options import Journal, RunOptions
from rolecall.runtime.result import RunResult, stored_result
from rolecall.runtime.resume import restore_last_state, resume_run
from rolecall.runtime.run import Run, new_run_id
from rolecall.runtime.scope import Scope
from rolecall.runtime.storage import load_events, opened
from rolecall.runtime.target import Runnable, target_of
from rolecall.runtime.tasks import Suspended
from rolecall.runtime.timeouts import cancelled_by

Adjust = Callable[[Run], None]
Start = Callable[[RunOptions, Adjust], Awaitable[RunResult]]


def warn_if_unstored(scope: Scope, options: RunOptions) -> None:
    if not (options.get("journal") or scope.call):
        warnings.warn(
            f'The run "{options.get("run_id")}" is stored nowhere, so a resume of the run around it does it again. '
            "Give it a journal=, or leave out run_id= so that it joins that run.",
            stacklevel=4,
        )


class ChildRun:
    """The parent's journal has `child_run` events for it: one that names it, and one each time that it stops."""

    def __init__(
        self, scope: Scope, runnable: Runnable, about: str, journal: Journal, options: RunOptions
    ) -> None:
        self._scope, self._runnable, self._journal, self._options = scope, runnable, journal, options
        # The order in which the user's own tasks start is not repeatable, so there it is known by its task.
        is_own_task = scope.task is not scope.run.loop.current_task()
        self._key = scope.next_key(f"child:{digest_of(scope, about)}." if is_own_task else "child")

    async def result(self, start: Start, adjust: Adjust, on_result: OnResult | None) -> RunResult:
        """Start it, go on with it, or give what it gave before."""
        with self._scope.run.waiting():
            return await self._result(start, adjust, on_result)

    async def _result(self, start: Start, adjust: Adjust, on_result: OnResult | None) -> RunResult:
        replay = self._scope.replay
        began, ended = (replay.note(self._key), replay.note(f"{self._key}.end")) if replay else (None, None)
        if replay and began and ended:
            await replay.wait_until_just_before(ended)
            return await self._as_it_ended(began.run_id, ended, on_result)
        await self._wait_to_work(is_new=began is None)
        facts = began.data if began else await self._name_it()
        own_ids = id_source.set(None)  # or its task would use up one of the parent's, which a resume does not
        since = time.monotonic()
        try:
            result = await self._work(facts, start, adjust, on_result, is_new=began is None)
        except anyio.get_cancelled_exc_class():
            facts = {"unfinished": True, "waited": time.monotonic() - since}
            self._record("cancelled", facts | cancelled_by(self._scope, self._key))
            raise
        except RunError as error:
            self._record_end(error.result, {"error": str(error)})
            raise
        finally:
            id_source.reset(own_ids)
        self._record_end(result, {})
        return result

    async def _as_it_ended(self, run_id: str, ended: Event, on_result: OnResult | None) -> RunResult:
        codec, target = Codec(), target_of(self._runnable)
        async with opened(self._journal, create=False) as store:
            events = (await load_events(store, run_id, codec))[: ended.last + 1]
        result = stored_result(run_id, events)
        restore_last_state(target, run_id, events, self._options, codec)
        if on_result:
            on_result(result)
        if "error" in ended.data:
            raise RunError(ended.error, result)
        return result

    async def _wait_to_work(self, *, is_new: bool) -> None:
        scope, replay, run = self._scope, self._scope.replay, self._scope.run
        if is_new and replay and not replay.drained and replay.began_in_first_release:
            return  # version 0.1 did not record children, so what comes next on record may need this one
        if replay:
            await replay.wait_to_perform(f"{self._key}.cancelled")
            await replay.wait_until_next("child_run", self._key)
        if run.pace:
            await run.pace(self._key)
        if run.status.handing_over and not scope.in_unrepeatable_call:
            raise Suspended

    async def _name_it(self) -> Data:
        facts = {"run_id": self._options.get("run_id") or new_run_id(), "seed": new_run_id()}
        self._scope.emit("child_run", self._key, facts)
        await self._scope.run.flush()
        return facts

    async def _work(
        self, facts: Data, start: Start, adjust: Adjust, on_result: OnResult | None, *, is_new: bool
    ) -> RunResult:
        def seeded(run: Run) -> None:
            run.seed = facts["seed"]
            adjust(run)

        if is_new or not await self._has_begun(facts):
            return await start({**self._options, "run_id": facts["run_id"]}, seeded)
        replay = self._scope.replay
        return await resume_run(
            self._runnable,
            facts["run_id"],
            self._journal,
            self._options,
            {},
            reworded=bool(replay and replay.playback.comparer.reworded_before > 0),
            adjust=adjust,
            on_result=on_result,
        )

    async def _has_begun(self, facts: Data) -> bool:
        """One that stopped in `on_input` has no task to resume with, so it is deleted, to be started again."""
        async with opened(self._journal, create=True) as store:
            info = await call_store(store, store.info, facts["run_id"])
            events = await call_store(store, store.read, facts["run_id"]) if info else []
            if not (info and events and events[0].seed == facts["seed"]):  # another run may have the same id
                return False
            if "unstarted" in events[0].data and info.status != StopReason.blocked.value:
                await call_store(store, store.delete, facts["run_id"])
                return False
        return True

    def _record_end(self, result: RunResult | None, facts: Data) -> None:
        if result:
            self._record("end", {"last": result.events[-1].seq, **facts})

    def _record(self, what: str, facts: Data) -> None:
        if not self._scope.run.status.over:
            self._scope.emit("child_run", f"{self._key}.{what}", facts)
