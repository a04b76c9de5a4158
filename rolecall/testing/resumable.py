"""`assert_resumable`: one real run, and then a resume from each of its events."""

from __future__ import annotations

import tempfile
import warnings
from bisect import bisect_right
from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NoReturn, Unpack

import anyio

from rolecall.errors import ConfigError, Diverged, RolecallError, RunError
from rolecall.journal.connect import open_store
from rolecall.journal.events import RESULT_KINDS, Event, is_result, is_under
from rolecall.journal.mail import Entry, new_signal
from rolecall.journal.patches import same
from rolecall.journal.store import Store
from rolecall.limits import StopReason
from rolecall.questions import Approve
from rolecall.runtime.options import RunOptions, checked_options
from rolecall.runtime.replaying import replay_events, stored_state
from rolecall.runtime.result import RunResult
from rolecall.runtime.resume import resume_run
from rolecall.runtime.run import Run
from rolecall.runtime.runner import start
from rolecall.runtime.state import LostSetupWarning
from rolecall.runtime.target import Out, Runnable, target_of
from rolecall.testing.factories import resolved, with_fresh_llm
from rolecall.testing.later import clocks_of, later
from rolecall.testing.moving_time import time_travel
from rolecall.testing.outside_calls import outside_calls
from rolecall.testing.transcripts import call_text
from rolecall.testing.variables import Variable, packages_of, snapshot
from rolecall.text import brief
from rolecall.values import json_text

Variables = dict[str, Variable]
Effects = dict[str, str]  # a sentence for each side effect, by the variable or the line of code
_PATIENCE = 10.0  # seconds, on top of twice the time that the run itself took
_USE_THE_CONTEXT = (
    "Take time and chance from the run's context: rc.run.now(), rc.run.random or rc.run.effect. "
    "A default_factory in a typed reply or a tool's argument can be such chance too."
)
_USE_A_FIELD = "Keep state in a field of a role or the environment, without a leading underscore."
_USE_AN_EFFECT = (
    "Move that into a tool, or have a role call it with `await self.rc.run.effect(function, *args)`."
)


class NotResumable(RolecallError, AssertionError):
    """`assert_resumable` failed at the cut after the event `seq`. `result` is the uninterrupted run's."""

    def __init__(self, message: str, seq: int = 0, result: RunResult | None = None) -> None:
        super().__init__(message)
        self.seq, self.result = seq, result


async def assert_resumable(
    make_target: Callable[[], Runnable[Out] | Awaitable[Runnable[Out]]],
    task: Any = None,
    *,
    ignore: Collection[str] = (),
    signals: Mapping[str, Any] | None = None,
    **options: Unpack[RunOptions],
) -> RunResult[Out]:
    """Run a target once, cut that run short at every event, and resume each on a fresh target.

    Raises `NotResumable` at the first cut that loses state, repeats an effect or diverges. Returns the
    uninterrupted result. Only that run calls the model, and its questions are approved unless `on_question`
    is given. `ignore` names variables that may differ, such as a log. The `signals` are there from the start,
    and all other waiting is skipped. The other keywords are those of `run`.
    """
    __tracebackhide__ = True
    if not callable(make_target):
        raise ConfigError("assert_resumable takes a function that builds the target, such as team.clone.")
    if options.get("journal"):
        raise ConfigError("assert_resumable keeps its runs in a journal of its own, and takes no journal=.")
    options = await with_fresh_llm(options)
    with tempfile.TemporaryDirectory() as folder, open_store(journal := Path(folder, "runs.db")) as store:
        options = checked_options(options | {"journal": journal})
        check = _Check(make_target, options, journal, store, [ignore] if isinstance(ignore, str) else ignore)
        with time_travel(skip_waits=True):
            await check.run_whole(task, [new_signal(name, value) for name, value in (signals or {}).items()])
            await check.try_every_cut()
    return check.result


class _Check:
    def __init__(
        self,
        make: Callable[[], Any],
        options: RunOptions,
        journal: Path,
        store: Store,
        ignore: Collection[str],
    ) -> None:
        self._make, self._journal, self._store, self._ignore = make, journal, store, ignore
        self._first_options = RunOptions(on_question=lambda _: Approve()) | options
        self._options = RunOptions(llm=options.get("llm"), deps=options.get("deps"), hooks=options["hooks"])
        self._before_call: dict[str, Variables] = {}  # in the whole run, by the call's key

    async def run_whole(self, task: Any, signals: list[Entry]) -> None:
        self._original = await resolved(self._make())
        runs: list[Run] = []

        async def note_variables(key: str) -> None:
            if key not in self._before_call:
                self._before_call[key] = self._snapshot(self._original)

        def adjust(run: Run) -> None:
            run.pace, run.questions.given_signals = note_variables, signals
            runs.append(run)

        self.result = await start(self._original, task, self._first_options, adjust=adjust)
        self._state, self._at_end = stored_state(runs[0]), self._snapshot(self._original)
        self._stored = self._store.read(self.result.run_id)
        self._packages = packages_of(self._original)
        self._clocks = clocks_of(self._packages)

    async def try_every_cut(self) -> None:
        __tracebackhide__ = True
        checkpoints = [e.seq for e in self._stored if e.kind == "checkpoint" and "final" not in e.data]
        suspects: Effects = {}
        with suppress(NotResumable):  # whatever else is wrong, the cuts show where it begins
            suspects = await self._side_effects(0, len(self._stored) - 1)
        for seq in range(checkpoints[0], len(self._stored)):
            # Only the suspects count, since a hook that was cut short runs again by design.
            found = await self._side_effects(bisect_right(checkpoints, seq) - 1, seq) if suspects else {}
            if repeated := [text for what, text in found.items() if what in suspects]:
                self._fail(seq, "repeats a side effect", *repeated, _USE_AN_EFFECT)
            await self._resume_after(seq)
        for index, seq in enumerate(checkpoints):
            await self._replay_to_the_end(index, seq)

    async def _side_effects(self, checkpoint: int, seq: int) -> Effects:
        """Replay from a checkpoint up to a cut. No tool runs then, so nothing outside the target may change."""
        __tracebackhide__ = True
        with self._resuming(seq):
            target = await self._build()
            before = self._snapshot(target)
            with outside_calls(self._packages) as effects:
                await self._replay(target, checkpoint, self._stored[: seq + 1])
        return effects | self._shared_changes(before, self._snapshot(target))

    async def _resume_after(self, seq: int) -> None:
        """A real resume, up to its first new call. That is made only if it is a tool which may miss something."""
        __tracebackhide__ = True
        name, call = f"cut-{seq}", self._plain_tool_call(seq + 1)
        self._store.create(name, {}, self._stored[: seq + 1]).release("crashed")
        lost: list[str] = []
        watches_effects = self._is_in_plain_delegate(seq)

        def adjust(run: Run) -> None:
            async def let_one_call_through(key: str) -> None:
                if call and key == call.key and not lost:
                    lost.extend(self._lost(self._before_call[key], self._snapshot(target)))
                run.status.handing_over = not (call and key == call.key and lost)

            run.pace = let_one_call_through

        with self._resuming(seq):
            target = await self._build()
            before = self._snapshot(target) if watches_effects else {}
            try:
                with outside_calls(self._packages) as effects:
                    resumed = await resume_run(target, name, self._journal, self._options, {}, adjust=adjust)
            except Diverged as error:
                self._fail_to_follow(seq, str(error).partition(" Nothing was changed.")[0], target)
            except RunError as error:
                self._fail_to_follow(seq, f"The code now fails: {error}", target)
        if call and lost:
            self._compare_results(seq, call, lost)
        elif watches_effects:
            effects |= self._shared_changes(before, self._snapshot(target))
            if effects:
                self._fail(seq, "repeats a side effect", *effects.values(), _USE_AN_EFFECT)
        self._store.delete(resumed.run_id)

    def _is_in_plain_delegate(self, seq: int) -> bool:
        """A replay skips a delegate, so only a real resume shows its side effects. Hooks would add their own."""
        if any(event.kind in ("hook_call", "permission") for event in self._stored):
            return False
        key = self._stored[seq].key
        return any("delegate" in e.data and is_under(key, e.key) for e in self._stored)

    def _plain_tool_call(self, seq: int) -> Event | None:
        """The event, if it starts a tool that made no call of its own."""
        event = self._stored[seq] if seq < len(self._stored) else None
        if event is None or event.kind != "tool_call":
            return None
        inner = (e for e in self._stored[seq + 1 :] if e.kind in RESULT_KINDS and is_under(e.key, event.key))
        return None if any(inner) else event

    def _compare_results(self, seq: int, call: Event, lost: list[str]) -> None:
        __tracebackhide__ = True
        old, new = _outcome(self._stored, call.key), _outcome(self._store.read(f"cut-{seq}"), call.key)
        if old is not None and new is not None and old != new:
            gives = f"{call_text(call.name, call.args)} now gives {_difference(old, new)}."
            self._fail(seq, "loses state", gives, *lost, _USE_A_FIELD)

    async def _replay_to_the_end(self, checkpoint: int, seq: int) -> None:
        """What a checkpoint leaves out may be missed only much later."""
        __tracebackhide__ = True
        with self._resuming(seq):
            target = await self._build()
            result, run = await self._replay(target, checkpoint, self._stored)
        if result.divergence:
            self._fail_to_follow(seq, str(result.divergence), target)
        if self.result.pending or self.result.waits or self.result.stop is StopReason.timeout:
            return  # it stopped in the middle of something
        state = stored_state(run)
        for label, fields in self._state.items():
            for name in sorted(fields.keys() | state[label].keys()):
                old, new = fields.get(name), state[label].get(name)
                if not same(old, new) and not self._is_ignored(path := f"{label}.{name.lstrip('@')}"):
                    ends = f"{path} ends as {_difference(json_text(old), json_text(new))}."
                    self._fail_to_follow(seq, ends, target, "ends in another state")

    async def _replay(self, target: Any, checkpoint: int, events: list[Event]) -> tuple[RunResult, Run]:
        return await replay_events(target_of(target), self.result.run_id, events, self._options, checkpoint)

    async def _build(self) -> Any:
        target = await resolved(self._make())
        if target is self._original:
            raise ConfigError("make_target must build a new target each time. For this one, pass its clone.")
        return target

    @contextmanager
    def _resuming(self, seq: int) -> Iterator[None]:
        __tracebackhide__ = True
        seconds = _PATIENCE + 2 * self.result.usage.seconds
        with later(self._clocks), warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            with anyio.move_on_after(seconds) as timer:
                yield
        if timer.cancel_called:
            waits = (
                f"After {seconds:.0f} s the code still waits, perhaps for something that a finished tool did."
            )
            self._fail(seq, "hangs", waits)
        if lost := [str(warning.message) for warning in caught if warning.category is LostSetupWarning]:
            self._fail(seq, "loses set-up", lost[0])

    def _snapshot(self, target: Any) -> Variables:
        given = {"deps": self._options["deps"], "hooks": list(self._options["hooks"] or ())}
        found = snapshot(target, given)
        return {path: variable for path, variable in found.items() if not self._is_ignored(path)}

    def _is_ignored(self, path: str) -> bool:
        names = [name.partition("[")[0].strip() for name in path.split(".")]
        return any(name in names or name == path.strip() for name in self._ignore)

    def _shared_changes(self, before: Variables, after: Variables) -> Effects:
        """What the original shares with a fresh target stands for the world outside the process."""
        shared = {id(variable.holder) for variable in self._at_end.values()}
        return {
            path: f"{path.strip()} changes again, from {old.text} to {after[path].text}."
            for path, old in before.items()
            if id(old.holder) in shared and path in after and after[path].contents != old.contents
        }

    def _lost(self, original: Variables, resumed: Variables) -> list[str]:
        """How the variables that each target has for itself differ."""
        return [
            f"{path.strip()} is not stored: it was {old.text}, and is {new.text if new else 'missing'}."
            for path, old in original.items()
            if not (new := resumed.get(path))
            or (new.holder is not old.holder and new.contents != old.contents)
        ][:3]

    def _fail_to_follow(self, seq: int, difference: str, target: Any, what: str = "diverges") -> NoReturn:
        __tracebackhide__ = True
        then = next((e.key for e in self._stored[seq:] if e.key in self._before_call), None)
        lost = self._lost(self._before_call[then] if then else self._at_end, self._snapshot(target))
        self._fail(seq, what, difference, *lost, *[_USE_A_FIELD] * bool(lost), _USE_THE_CONTEXT)

    def _fail(self, seq: int, what: str, *details: str) -> NoReturn:
        __tracebackhide__ = True
        event = self._stored[seq]
        about = " ".join(
            filter(None, (event.kind, event.data.get("name"), event.role and f"of {event.role}"))
        )
        head = f"A run that is cut short after event {seq} ({about}) {what} on resume."
        raise NotResumable("\n".join((head, *details)), seq, self.result) from None


def _outcome(events: list[Event], key: str) -> str | None:
    for event in events:
        if event.key == key and is_result(event):
            return json_text(event.data.get("error") or event.data.get("value"))
    return None


def _difference(old: str, new: str) -> str:
    alike = next(
        (i for i, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), min(len(old), len(new))
    )
    start, dots = (alike - 30, "...") if alike > 40 else (0, "")
    return f"{dots}{brief(new[start:])} in place of {dots}{brief(old[start:])}"
