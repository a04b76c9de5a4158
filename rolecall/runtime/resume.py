"""`resume` and `fork`: going on from a stored run."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from rolecall.errors import ConfigError, Diverged, JournalError, RunError
from rolecall.journal.codec import Codec
from rolecall.journal.events import Data, Event
from rolecall.journal.mail import new_signal
from rolecall.journal.recorder import Recorder, call_store
from rolecall.journal.store import AnswerTaken, Writer
from rolecall.limits import Limits, StopReason
from rolecall.model_types import Model
from rolecall.observe.usage import usage_of
from rolecall.questions import Answer, Question, answer_from_json, answer_to_json, refuse_if_late
from rolecall.runtime.answers import as_answer
from rolecall.runtime.budgets.shared import Budget
from rolecall.runtime.definitions import target_for
from rolecall.runtime.event_list import EventList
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
from rolecall.runtime.options import (
    Journal,
    RunOptions,
    check_run_id,
    checked_options,
    hook_names,
    new_run,
    start_data,
)
from rolecall.runtime.replay.comparing import is_worded
from rolecall.runtime.replay.edits import edit_message, edit_result
from rolecall.runtime.replay.failures import standing_cause
from rolecall.runtime.replay.restoring import limits_for, restore, start_replay
from rolecall.runtime.replay.rewind import seqs_to_set_aside
from rolecall.runtime.result import RunResult, has_ended, stored_result
from rolecall.runtime.run import Run, new_run_id
from rolecall.runtime.sessions.queue import refuse_if_closed
from rolecall.runtime.storage import listing_of, load_events, opened, owned, read_stored
from rolecall.runtime.target import Out, Runnable, Target, target_of
from rolecall.runtime.waits import refuse_unfit, store_signals

_UNSET: Any = object()
# The meta of a submitted run, which a fork does not inherit: it runs here, wherever its parent did.
_SUBMISSION = ("temporal", "runner", "submitted", "caller", "own_deps")


async def resume(
    target: Runnable[Out],
    run_id: str,
    *,
    journal: Journal,
    answers: Mapping[str, Answer | bool | str] | None = None,
    signals: Mapping[str, Any] | None = None,
    reworded: bool = False,
    stored_definition: bool = False,
    llm: Model | None = None,
    limits: Limits | None = None,
    deps: Any = None,
    on_event: OnEvent | None = None,
    on_question: Callable[[Question], Any] | None = None,
    hooks: Sequence[Hook] | None = None,
    budget: Budget | Sequence[Budget] | None = None,
) -> RunResult[Out]:
    """Continue a stored run after a crash, a limit, an error or a pause. Pass a freshly built target.

    No call that had finished is made again, and a finished run just returns its result. Limits and usage carry
    over, and `limits` raises the limits. `deps` are never stored, so pass them again.

    `answers` maps a question's id to an `Approve`, a `Refuse` or a `Reply`, or to True, False or a text.
    `signals` gives outside events by name, for the waits that the run is at or has yet to reach. With
    `reworded`, recorded replies and answers stand although their prompts and questions have changed, as one
    with today's date does. With `stored_definition`, a run of a YAML SOP goes on with the files as they were
    when it began.

    Raises `RunTaken` if another process has the run, and `Diverged`, with nothing changed, if the code no
    longer does what was recorded.
    """
    options = RunOptions(
        llm=llm,
        limits=limits,
        deps=deps,
        on_event=on_event,
        on_question=on_question,
        hooks=hooks,
        budget=budget,
    )
    return await resume_run(
        target,
        run_id,
        journal,
        options,
        answers or {},
        signals=signals,
        reworded=reworded,
        stored_definition=stored_definition,
    )


async def resume_run(
    runnable: Runnable,
    run_id: str,
    journal: Journal,
    options: RunOptions,
    answers: Mapping[str, Answer | bool | str],
    *,
    signals: Mapping[str, Any] | None = None,
    force: bool = False,
    reworded: bool = False,
    stored_definition: bool = False,
    adjust: Callable[[Run], None] | None = None,
    on_result: OnResult | None = None,
    writer: Writer | None = None,
) -> RunResult:
    """`resume`. `force` takes the run from an owner that is still alive; `writer` is a claim already held."""
    target, options = target_of(runnable), checked_options(options)
    check_run_id(run_id)
    if not isinstance(answers, Mapping):
        raise ConfigError(
            f"answers= takes questions' ids with their answers, as in {{question.id: True}}, not {answers!r}."
        )
    if not isinstance(signals, Mapping | None):
        raise ConfigError(f'signals= takes names with their values, as in {{"paid": 120}}, not {signals!r}.')
    codec, sent = Codec(), [new_signal(name, value) for name, value in (signals or {}).items()]
    async with (
        opened(journal, create=False, seconds=(options.get("limits") or Limits()).max_seconds) as store,
        owned(store, lambda: writer or store.claim(run_id, force=force), codec) as recorder,
    ):
        events = await load_events(store, run_id, codec)
        before, target = stored_result(run_id, events), target_for(target, events, stored_definition)
        left = await call_store(store, store.answers, run_id)
        given = checked_answers(before, answers, left)
        void = seqs_to_set_aside(before, options.get("limits"))
        nothing_to_redo = has_ended(before) and all(events[seq].kind == "checkpoint" for seq in void)
        if nothing_to_redo or before.stop is StopReason.blocked:
            recorder.status = before.stop.value
            restore_last_state(target, run_id, events, options, codec)
            if on_result:
                on_result(before)
            return before
        run = new_run(run_id, events[0].seed, options)
        refuse_if_closed(run_id, left)
        if sent:
            await call_store(store, store_signals, store, before, sent)
        # Under names that start with "@", workers and sessions keep notes of their own.
        run.questions.answers = {
            key: answer_from_json(left[key]) for key in left if not key.startswith("@")
        } | given
        if adjust:
            adjust(run)
        flags = {"reworded": reworded, "stored_definition": stored_definition}
        facts = {"void": void} | {name: True for name in flags if flags[name]}
        result = await _continue(run, target, events, options, recorder, facts, on_result)
    refuse_unfit(result, sent)
    return result


def restore_last_state(
    target: Target, run_id: str, events: list[Event], options: RunOptions, codec: Codec
) -> None:
    """Put the target at the last checkpoint of these events, and run none of its code."""
    run = new_run(run_id, events[0].seed, options)
    run.log.events, run.session = EventList(events), events[0].data.get("session")
    with claimed(target, run):
        restore(run, target, options.get("llm"), codec, -1)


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
    budget: Budget | Sequence[Budget] | None = None,
) -> RunResult[Out]:
    """Start a new run from a point in a stored one. It shares the events up to the one whose `seq` is `at`.

    That event is shared too. If it is a message, `message` replaces its text. If it is a tool call, `result`
    replaces its result. Calls after that point are really made and paid for, tools included.
    """
    options = RunOptions(
        llm=llm,
        limits=limits,
        deps=deps,
        on_event=on_event,
        on_question=on_question,
        hooks=hooks,
        budget=budget,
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
    check_run_id(parent)
    check_run_id(run_id)
    at = at.seq if isinstance(at, Event) else at
    async with opened(journal, create=False) as store:
        raw = await read_stored(store, parent)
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
        target = target_for(target, events)
        origin = {"forked_from": parent, "at": at}
        inherited = {name: v for name, v in (info.meta if info else {}).items() if name not in _SUBMISSION}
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


def checked_answers(
    before: RunResult, answers: Mapping[str, Any], stored: Mapping[str, Data]
) -> dict[str, Answer]:
    """The same answer may be sent twice, but none may change one that the run has used, or come too late."""
    asked = {e.question["id"]: Question(**e.question) for e in before.events if e.kind == "question"}
    if unknown := answers.keys() - asked.keys():
        pending = ", ".join(question.id for question in before.pending) or "none"
        raise ConfigError(
            f'Run {before.run_id} has no question "{min(map(str, unknown))}". Pending: {pending}.'
        )
    checked = {key: as_answer(answer, asked[key].kind) for key, answer in answers.items()}
    used = {e.data.get("id") for e in before.events if e.kind == "answer" and "timed_out" not in e.data}
    for key in checked.keys() - used:
        if stored.get(key) != answer_to_json(checked[key]):
            refuse_if_late(asked[key])
    for event in before.events:
        new = checked.get(event.data.get("id", "")) if event.kind == "answer" else None
        if new and (old := answer_from_json(event.data)) != new:
            raise AnswerTaken(f'Question "{event.id}" of run {before.run_id} has been answered: {old}.')
    return checked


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
    if "budget" in events[0].data and not run.budgets:
        text = f"Run {run.id} was started with a shared budget, and goes on without. Pass budget= again."
        warnings.warn(text, stacklevel=4)
    log, llm = run.log, options.get("llm")
    log.events, log.usage, log.recorder = EventList(events), usage_of(events), recorder
    run.past_usage, run.session = replace(log.usage), events[0].data.get("session")
    limits = limits_for(target, events, options.get("limits"))
    with claimed(target, run):
        data = {"run_id": run.id} | facts | start_data(options, *limits)
        resumed = log.emit("run_resumed", "", "", data, notify=False)  # listeners get it once the run is open
        checkpoint = restore(run, target, llm, recorder.codec, -1)
        start_replay(run, checkpoint)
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
        if "definition" in events[0].data and "stored_definition" not in facts:
            advice += (
                " To finish on the SOP as it was, resume with stored_definition=True (--stored-definition)."
            )
        raise Diverged(f"{error} {advice}", error.seq) from None
    except RunError as error:
        if advice := _advice_to_fork(result):
            raise RunError(f"{str(error).rstrip('.')}. {advice}", result) from error.__cause__
        raise
    return result


def _advice_to_fork(result: RunResult) -> str:
    """For an error that every further resume would end with too, though the outage behind it may be over."""
    if result.events[-1].kind != "run_finished":  # it failed before it had caught up with the journal
        return ""
    if (failed := standing_cause(result.events, seqs_to_set_aside(result, None))) is None:
        return ""
    return (
        f"A resume does not make the call that failed at event {failed.seq} again, because the run went on from "
        f"it, as to a tool, an effect or a question. To try it again, fork run {result.run_id} at "
        f"{failed.seq - 1}. A fork makes all later calls again, tools included."
    )
