"""`resume`, `replay` and `fork`: running a target's code again on a stored run."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from rolecall.errors import ConfigError, Diverged, JournalError, RunError, describe
from rolecall.journal.codec import Codec
from rolecall.journal.events import Event, in_force
from rolecall.journal.recorder import Recorder, call_store
from rolecall.journal.store import Store, Writer
from rolecall.limits import Limits, StopReason, layered
from rolecall.model_types import Model
from rolecall.observe.usage import usage_of
from rolecall.questions import Answer, Question, answer_from_json
from rolecall.runtime.answers import as_answer
from rolecall.runtime.hooks import Hook
from rolecall.runtime.lifecycle import (
    OnEvent,
    OnResult,
    add_listener,
    claimed,
    raise_if_failed,
    root_scope,
    run_to_end,
    running,
)
from rolecall.runtime.lines import Lines
from rolecall.runtime.options import (
    Journal,
    RunOptions,
    checked_options,
    hook_names,
    new_run,
    release,
    start_data,
)
from rolecall.runtime.replay.comparing import Comparer, is_worded
from rolecall.runtime.replay.log import Playback, ReplayLog
from rolecall.runtime.replay.rewind import edit_message, edit_result, has_ended, seqs_to_set_aside
from rolecall.runtime.replay.sorting import abandoned_calls, changes_in
from rolecall.runtime.result import RunResult, stored_result
from rolecall.runtime.run import Run, new_run_id
from rolecall.runtime.storage import add_checkpointer, listing_of, opened, owned
from rolecall.runtime.target import Out, Runnable, Target, target_of

_UNSET: Any = object()
_WORKERS_META = ("temporal", "submitted")  # a fork runs here, wherever its parent did


async def resume(
    target: Runnable[Out],
    run_id: str,
    *,
    journal: Journal,
    answers: Mapping[str, Answer | bool | str] | None = None,
    reworded: bool = False,
    llm: Model | None = None,
    limits: Limits | None = None,
    deps: Any = None,
    on_event: OnEvent | None = None,
    on_question: Callable[[Question], Any] | None = None,
    hooks: Sequence[Hook] | None = None,
) -> RunResult[Out]:
    """Go on after a crash, a limit, an error or a pause, with a freshly built target.

    No call that had finished is made again. Limits and usage carry over, and `limits` raises them. A
    finished run returns its result. Raises `RunTaken` if another process has the run, and `Diverged`,
    with nothing changed, if the code no longer does what was recorded. With `reworded`, recorded replies
    and answers stand although their prompts and questions have changed, as one with today's date does.
    """
    options = RunOptions(
        llm=llm, limits=limits, deps=deps, on_event=on_event, on_question=on_question, hooks=hooks
    )
    return await resume_run(target, run_id, journal, options, answers or {}, reworded=reworded)


async def resume_run(
    runnable: Runnable,
    run_id: str,
    journal: Journal,
    options: RunOptions,
    answers: Mapping[str, Answer | bool | str],
    *,
    force: bool = False,
    reworded: bool = False,
    adjust: Callable[[Run], None] | None = None,
    on_result: OnResult | None = None,
    writer: Writer | None = None,
) -> RunResult:
    """`resume`. `force` takes the run from an owner that is still alive; `writer` is a claim already held."""
    target, options = target_of(runnable), checked_options(options)
    codec = Codec()
    async with (
        opened(journal, create=False, seconds=(options.get("limits") or Limits()).max_seconds) as store,
        owned(store, lambda: writer or store.claim(run_id, force=force), codec) as recorder,
    ):
        events = await _load(store, run_id, codec)
        before = stored_result(run_id, events)
        given = checked_answers(before, answers)
        void = seqs_to_set_aside(before, options.get("limits"))
        run = new_run(run_id, events[0].seed, options)
        nothing_to_redo = has_ended(before) and all(events[seq].kind == "checkpoint" for seq in void)
        if nothing_to_redo or before.stop is StopReason.blocked:
            recorder.status = before.stop.value
            run.log.events = events
            with claimed(target, run):
                _restore(run, target, options.get("llm"), codec, -1)
            if on_result:
                on_result(before)
            return before
        left = await call_store(store, store.answers, run_id)
        # Under names that start with "@", workers keep a run's orders.
        run.questions.answers = {
            key: answer_from_json(left[key]) for key in left if not key.startswith("@")
        } | given
        if adjust:
            adjust(run)
        facts: dict[str, Any] = {"void": void, "reworded": True} if reworded else {"void": void}
        return await _continue(run, target, events, options, recorder, facts, on_result)


async def replay(
    target: Runnable[Out],
    run_id: str,
    *,
    journal: Journal,
    llm: Model | None = None,
    deps: Any = None,
    hooks: Sequence[Hook] | None = None,
) -> RunResult[Out]:
    """Run the code again on the recorded results, with no model or tool call and nothing written.

    Returns the recorded result. If the code now does something else, `stop` is `error`, and
    `divergence` says where it first does.
    """
    built, options = target_of(target), checked_options(RunOptions(llm=llm, deps=deps, hooks=hooks))
    codec = Codec()
    async with opened(journal, create=False) as store:
        events = await _load(store, run_id, codec)
    recorded = stored_result(run_id, events)
    if "unstarted" in events[0].data:
        return recorded
    run = new_run(run_id, events[0].seed, options)
    run.log.events = list(events)
    with claimed(built, run):
        replay_log = _line_up(run, _restore(run, built, llm, codec, 0), read_only=True)
        replay_log.complete = has_ended(recorded)
        scope = root_scope(run, llm, *_limits(built, events, None), options["hooks"] or (), built.hooks)
        async with running(run):
            result = await run_to_end(scope, built, events[0].task, begin=True)
    try:
        raise_if_failed(run, result)
    except Diverged as divergence:
        recorded.divergence = divergence
    except RunError as error:
        assert error.__cause__
        seq, failure = replay_log.next_event.seq, codec.scrub(describe(error.__cause__))
        # The same error is no divergence, even if it comes sooner. Nor is one that comes where the
        # journal breaks off, since the recorded run may have crashed on it.
        if failure != events[-1].data.get("error") and not (replay_log.drained and _was_cut_off(recorded)):
            recorded.divergence = Diverged(f"At event {seq} the code now fails: {error}", seq)
    if recorded.divergence:
        recorded.stop = StopReason.error
    return recorded


async def fork(
    target: Runnable[Out],
    run_id: str,
    *,
    journal: Journal,
    at: int,
    message: str | None = None,
    result: Any = _UNSET,
    new_run_id: str | None = None,
    llm: Model | None = None,
    limits: Limits | None = None,
    deps: Any = None,
    on_event: OnEvent | None = None,
    on_question: Callable[[Question], Any] | None = None,
    hooks: Sequence[Hook] | None = None,
) -> RunResult[Out]:
    """Start a new run that shares the events up to and including seq `at`, and goes its own way from there.

    `message` replaces the text of the message at `at`, and `result` the result of the tool call there.
    Calls after that point are really made, tools included.
    """
    options = RunOptions(
        llm=llm, limits=limits, deps=deps, on_event=on_event, on_question=on_question, hooks=hooks
    )
    return await fork_run(target, run_id, journal, options, at, message, result, new_run_id)


async def fork_run(
    runnable: Runnable,
    parent: str,
    journal: Journal,
    options: RunOptions,
    at: int,
    message: str | None = None,
    result: Any = _UNSET,
    run_id: str | None = None,
    on_result: OnResult | None = None,
    meta: dict[str, Any] | None = None,
) -> RunResult:
    """`fork`. `meta` is laid over the parent's."""
    target, options = target_of(runnable), checked_options(options)
    codec, run_id = Codec(), run_id or new_run_id()
    at = at.seq if isinstance(at, Event) else at
    async with opened(journal, create=False) as store:
        raw = await _read(store, parent)
        info = await call_store(store, store.info, parent)
        if type(at) is not int or not 0 <= at < len(raw):
            raise ConfigError(f"Run {parent} has events 0 to {len(raw) - 1}, so it cannot fork at {at!r}.")
        first_checkpoint = next(event.seq for event in raw if event.kind == "checkpoint")
        raw = raw[: max(at, first_checkpoint) + 1]
        raw[0] = raw[0]._replace(data={**raw[0].data, "run_id": run_id})
        if message is not None:
            edit_message(raw, at, message, codec)
        if result is not _UNSET:
            edit_result(raw, at, result, codec)
        events = [codec.decode_event(event) for event in raw]
        origin = {"forked_from": parent, "at": at}
        inherited = {name: v for name, v in (info.meta if info else {}).items() if name not in _WORKERS_META}
        meta = inherited | listing_of(events[0], codec) | codec.encode(meta or {}) | origin
        facts = {"void": seqs_to_set_aside(stored_result(run_id, events), options.get("limits")), **origin}
        run, recorder = new_run(run_id, events[0].seed, options), None
        try:
            async with owned(store, partial(store.create, run_id, meta, raw), codec) as recorder:
                return await _continue(run, target, events, options, recorder, facts, on_result)
        except Exception:
            if recorder and not recorder.has_written:  # the fork failed before its first new event
                with suppress(JournalError):
                    await call_store(store, store.delete, run_id)
            raise


def _was_cut_off(result: RunResult) -> bool:
    return result.stop in (StopReason.cancelled, StopReason.error)


async def _read(store: Store, run_id: str) -> list[Event]:
    events = await call_store(store, store.read, run_id)
    if not events:
        raise JournalError(f"Run {run_id} has not started: it was submitted to workers.")
    return events


async def _load(store: Store, run_id: str, codec: Codec) -> list[Event]:
    return [codec.decode_event(event) for event in await _read(store, run_id)]


def checked_answers(before: RunResult, answers: Mapping[str, Any]) -> dict[str, Answer]:
    """The same answer may be sent twice, but an answer that the run has used cannot be changed."""
    asked = {e.question["id"]: e.question["kind"] for e in before.events if e.kind == "question"}
    if unknown := answers.keys() - asked.keys():
        pending = ", ".join(question.id for question in before.pending) or "none"
        raise ConfigError(
            f'Run {before.run_id} has no question "{min(map(str, unknown))}". Pending: {pending}.'
        )
    checked = {key: as_answer(answer, asked[key]) for key, answer in answers.items()}
    for event in before.events:
        new = checked.get(event.data.get("id", "")) if event.kind == "answer" else None
        if new and (old := answer_from_json(event.data)) != new:
            raise ConfigError(f'Question "{event.id}" of run {before.run_id} has been answered: {old}.')
    return checked


def _limits(target: Target, events: list[Event], new: Limits | None) -> tuple[Limits, Limits]:
    last = next(e for e in reversed(events) if e.kind in ("run_started", "run_resumed"))
    given = layered(Limits(**{name: last.limits[name] for name in last.given}), new)
    return layered(target.limits, Limits(**last.limits), given), given


def _restore(run: Run, target: Target, llm: Model | None, codec: Codec, which: int) -> Event:
    """Put the target at the first (0) or last (-1) checkpoint, and return that."""
    recorded, now = run.log.events[0].target, target.describe()
    if recorded["kind"] != now["kind"]:
        raise JournalError(
            f"Run {run.id} is of a {recorded['kind']} ({recorded['name']}), not a {now['kind']}."
        )
    names = [role["name"] for role in now["roles"]]
    if missing := {role["name"] for role in recorded["roles"]}.difference(names):
        raise JournalError(
            f"Run {run.id} has {', '.join(sorted(missing))}, and this target has {', '.join(names)}. "
            "Build the target as it was built for that run."
        )
    checkpoint = [event for event in in_force(run.log.events) if event.kind == "checkpoint"][which]
    add_checkpointer(run, target, llm, codec).restore(run.log.events, checkpoint)
    return checkpoint


def _line_up(run: Run, checkpoint: Event, *, read_only: bool = False) -> ReplayLog:
    """Give the run a log of the events after a checkpoint."""
    assert run.checkpointer
    events, comparer = in_force(run.log.events), Comparer(run.log.events, run.checkpointer.codec)
    run.lines = Lines(run.loop.current_task)
    playback = Playback(
        run.checkpointer, run.status, run.resources, run.lines, comparer, events[-1], read_only
    )
    starts = [event for event in events if event.kind in ("run_started", "run_resumed")]
    for event, end in zip(starts, [*(event.seq for event in starts[1:]), len(run.log.events)], strict=True):
        if "forked_from" in event.data:
            playback.forked_at = event.seq
        if event.release != release():
            comparer.older_before = end
        if "reworded" in event.data:
            comparer.reworded_before = event.seq
    later = [
        event for event in events if event.seq > checkpoint.seq and (event.key or event.kind[:4] == "run_")
    ]
    playback.abandoned = abandoned_calls(later)
    run.replay = ReplayLog(later, changes_in(later, playback.abandoned), playback)
    return run.replay


async def _continue(
    run: Run,
    target: Target,
    events: list[Event],
    options: RunOptions,
    recorder: Recorder,
    facts: dict[str, Any],
    on_result: OnResult | None,
) -> RunResult:
    if "unstarted" in events[0].data:
        raise JournalError(f"Run {run.id} stopped before on_input had passed its task. Start a new run.")
    if missing := [name for name in events[0].data.get("hooks", ()) if name not in hook_names(options)]:
        text = f"Run {run.id} was started with {', '.join(missing)}, and goes on without. Pass hooks= again."
        warnings.warn(text, stacklevel=4)
    log, llm = run.log, options.get("llm")
    log.events, log.usage, log.recorder = list(events), usage_of(events), recorder
    run.past_usage = replace(log.usage)
    limits = _limits(target, events, options.get("limits"))
    with claimed(target, run):
        resumed = log.emit("run_resumed", "", "", {"run_id": run.id} | facts | start_data(options, *limits))
        _line_up(run, checkpoint := _restore(run, target, llm, recorder.codec, -1))
        begin = checkpoint is next(event for event in events if event.kind == "checkpoint")  # before the task
        scope = root_scope(run, llm, *limits, options["hooks"] or (), target.hooks)
        async with running(run):
            add_listener(run, options.get("on_event"))
            log.notify(resumed)
            result = await run_to_end(scope, target, events[0].task, begin=begin, on_result=on_result)
    try:
        raise_if_failed(run, result)
    except Diverged as error:
        advice = f"Resume with the old code, or fork at {error.seq - 1} with the new."
        advice = advice if recorder.has_written else f"Nothing was changed. {advice}"
        if is_worded(log.events[error.seq]):
            advice += " If only the wording changed, resume with reworded=True (--reworded)."
        raise Diverged(f"{error} {advice}", error.seq) from None
    return result
