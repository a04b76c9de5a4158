"""`resume`, `replay` and `fork`: running a target's code again on a stored run."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from rolecall.errors import ConfigError, Diverged, JournalError, RunError, describe
from rolecall.journal.codec import Codec
from rolecall.journal.events import Event, in_force
from rolecall.journal.recorder import Recorder, call_store
from rolecall.journal.store import Store, Writer
from rolecall.limits import Limits, StopReason, layered
from rolecall.observe.usage import usage_of
from rolecall.questions import Answer, Question, answer_from_json
from rolecall.runtime.answers import as_answer
from rolecall.runtime.lifecycle import OnEvent, Runnable, add_listener, claimed, conduct, root_scope
from rolecall.runtime.replay.log import Tape
from rolecall.runtime.replay.rewind import edit_message, edit_result, has_ended, to_do_again
from rolecall.runtime.result import RunResult
from rolecall.runtime.run import Run, new_run_id
from rolecall.runtime.runner import Journal, RunOptions, check_call, new_run, release, terms
from rolecall.runtime.storage import about, keep, opened, owned

_UNSET: Any = object()
_WORKERS_META = ("temporal", "submitted")  # a fork runs here, wherever its parent did


async def resume(
    target: Runnable,
    run_id: str,
    *,
    journal: Journal,
    answers: Mapping[str, Answer] | None = None,
    reworded: bool = False,
    llm: Any = None,
    limits: Limits | None = None,
    deps: Any = None,
    on_event: OnEvent | None = None,
    on_question: Callable[[Question], Any] | None = None,
) -> RunResult:
    """Go on after a crash, a limit, an error or a pause, with a freshly built target.

    No call that had finished is made again. Limits and usage carry over, and `limits` raises them. A
    finished run returns its result. Raises `RunTaken` if another process has the run, and `Diverged`,
    with nothing changed, if the code no longer does what was recorded. With `reworded`, recorded replies
    stand although their prompts have changed, as one with today's date does.
    """
    options = RunOptions(llm=llm, limits=limits, deps=deps, on_event=on_event, on_question=on_question)
    return await take_up(target, run_id, journal, options, answers or {}, reworded=reworded)


async def take_up(
    target: Runnable,
    run_id: str,
    journal: Journal,
    options: RunOptions,
    answers: Mapping[str, Answer],
    *,
    force: bool = False,
    reworded: bool = False,
    adjust: Callable[[Run], None] | None = None,
    on_result: Callable[[RunResult], None] | None = None,
    writer: Writer | None = None,
) -> RunResult:
    """`resume`. `force` takes the run from an owner that is still alive; `writer` is a claim already held."""
    check_call(target, options)
    codec = Codec()
    async with (
        opened(journal, create=False) as store,
        owned(store, lambda: writer or store.claim(run_id, force=force), codec) as recorder,
    ):
        events = await _load(store, run_id, codec)
        before = RunResult._recorded(run_id, events)
        given = checked_answers(before, answers)
        void = to_do_again(before, options.get("limits"))
        run = new_run(run_id, events[0].seed, options)
        if has_ended(before) and all(events[seq].kind == "checkpoint" for seq in void):
            recorder.status = before.stop.value
            run.events = events
            with claimed(target, run):
                _restore(run, target, options.get("llm"), codec, -1)
            if on_result:
                on_result(before)
            return before
        left = await call_store(store, store.answers, run_id)
        # Under names that start with "@", workers keep a run's orders.
        run.answers = {key: answer_from_json(left[key]) for key in left if not key.startswith("@")} | given
        if adjust:
            adjust(run)
        facts: dict[str, Any] = {"void": void, "reworded": True} if reworded else {"void": void}
        return await _go_on(run, target, events, options, recorder, facts, on_result)


async def replay(
    target: Runnable, run_id: str, *, journal: Journal, llm: Any = None, deps: Any = None
) -> RunResult:
    """Run the code again on the recorded results, with no model or tool call and nothing written.

    Returns the recorded result. If the code now does something else, `stop` is `error`, and
    `divergence` says where it first does.
    """
    options = RunOptions(llm=llm, deps=deps)
    check_call(target, options)
    codec = Codec()
    async with opened(journal, create=False) as store:
        events = await _load(store, run_id, codec)
    recorded = RunResult._recorded(run_id, events)
    run = new_run(run_id, events[0].seed, options)
    run.events = list(events)
    with claimed(target, run):
        tape, _ = _restore(run, target, llm, codec, 0)
        tape.replaying, tape.complete = True, has_ended(recorded)
        limits, given = _limits(target, events, None)
        try:
            await conduct(root_scope(run, llm, limits, given), target, events[0].task, begin=True)
        except Diverged as divergence:
            recorded.divergence = divergence
        except RunError as error:
            assert error.__cause__
            seq, failure = tape.next_event.seq, codec.scrub(describe(error.__cause__))
            # It may fail sooner than it did, with other work still on the tape, or have crashed on failing.
            if failure != events[-1].data.get("error") and not (tape.drained and _was_cut_off(recorded)):
                recorded.divergence = Diverged(f"At event {seq} the code now fails: {error}", seq)
    if recorded.divergence:
        recorded.stop = StopReason.error
    return recorded


async def fork(
    target: Runnable,
    run_id: str,
    *,
    journal: Journal,
    at: int,
    message: str | None = None,
    result: Any = _UNSET,
    new_run_id: str | None = None,
    llm: Any = None,
    limits: Limits | None = None,
    deps: Any = None,
    on_event: OnEvent | None = None,
    on_question: Callable[[Question], Any] | None = None,
) -> RunResult:
    """Start a new run that shares the events up to and including seq `at`, and goes its own way from there.

    `message` replaces the text of the message at `at`, and `result` the result of the tool call there.
    Calls after that point are really made, tools included.
    """
    options = RunOptions(llm=llm, limits=limits, deps=deps, on_event=on_event, on_question=on_question)
    return await branch_off(target, run_id, journal, options, at, message, result, new_run_id)


async def branch_off(
    target: Runnable,
    parent: str,
    journal: Journal,
    options: RunOptions,
    at: int,
    message: str | None = None,
    result: Any = _UNSET,
    run_id: str | None = None,
    on_result: Callable[[RunResult], None] | None = None,
    meta: dict[str, Any] | None = None,
) -> RunResult:
    """`fork`. `meta` is laid over the parent's."""
    check_call(target, options)
    codec, run_id = Codec(), run_id or new_run_id()
    at = at.seq if isinstance(at, Event) else at
    async with opened(journal, create=False) as store:
        raw = await _read(store, parent)
        info = await call_store(store, store.info, parent)
        if type(at) is not int or not 0 <= at < len(raw):
            raise ConfigError(f"Run {parent} has events 0 to {len(raw) - 1}, so it cannot fork at {at!r}.")
        raw = raw[: max(at, 1) + 1]  # with the first checkpoint
        raw[0] = raw[0]._replace(data={**raw[0].data, "run_id": run_id})
        if message is not None:
            edit_message(raw, at, message, codec)
        if result is not _UNSET:
            edit_result(raw, at, result, codec)
        events = [codec.decode_event(event) for event in raw]
        origin = {"forked_from": parent, "at": at}
        inherited = {name: v for name, v in (info.meta if info else {}).items() if name not in _WORKERS_META}
        meta = inherited | about(events[0], codec) | codec.encode(meta or {}) | origin
        facts = {"void": to_do_again(RunResult._recorded(run_id, events), options.get("limits")), **origin}
        run, recorder = new_run(run_id, events[0].seed, options), None
        try:
            async with owned(store, partial(store.create, run_id, meta, raw), codec) as recorder:
                return await _go_on(run, target, events, options, recorder, facts, on_result)
        except Exception:
            if recorder and not recorder.has_written:  # it never became a run of its own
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
    """Sending the same answer twice does no harm, but a second thought comes too late."""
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


def _limits(target: Runnable, events: list[Event], new: Limits | None) -> tuple[Limits, Limits]:
    last = next(e for e in reversed(events) if e.kind in ("run_started", "run_resumed"))
    given = layered(Limits(**{name: last.limits[name] for name in last.given}), new)
    return layered(target._limits(), Limits(**last.limits), given), given


def _restore(run: Run, target: Runnable, llm: Any, codec: Codec, which: int) -> tuple[Tape, bool]:
    """Put the target at the first (0) or last (-1) checkpoint, and line up the events after it.

    Also returns whether that is the first, from before the task was published.
    """
    recorded, now = run.events[0].target, target._describe()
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
    events = in_force(run.events)
    checkpoints = [event for event in events if event.kind == "checkpoint"]
    checkpoint, keeper = checkpoints[which], keep(run, target, llm, codec)
    keeper.restore(run.events, checkpoint)
    tape = run.tape = Tape(keeper, [event for event in events if event.seq > checkpoint.seq and event.key])
    starts = [event for event in events if event.kind in ("run_started", "run_resumed")]
    for event, end in zip(starts, [*(event.seq for event in starts[1:]), len(run.events)], strict=True):
        tape.forked_at = event.seq if "forked_from" in event.data else tape.forked_at
        tape.upgraded_at = event.seq if "reworded" in event.data else tape.upgraded_at
        tape.upgraded_at = end if event.release != release() else tape.upgraded_at
    return tape, checkpoint is checkpoints[0]


async def _go_on(
    run: Run,
    target: Runnable,
    events: list[Event],
    options: RunOptions,
    recorder: Recorder,
    facts: dict[str, Any],
    on_result: Callable[[RunResult], None] | None,
) -> RunResult:
    run.events, run.usage, run.recorder = list(events), usage_of(events), recorder
    limits, given = _limits(target, events, options.get("limits"))
    with claimed(target, run):
        resumed = run.emit("run_resumed", "", "", {"run_id": run.id} | facts | terms(limits, given))
        _, begin = _restore(run, target, options.get("llm"), recorder.codec, -1)
        add_listener(run, options.get("on_event"))
        run.tell(resumed)
        scope = root_scope(run, options.get("llm"), limits, given)
        try:
            return await conduct(scope, target, events[0].task, begin=begin, on_result=on_result)
        except Diverged as error:
            advice = (
                f"Nothing was changed. Resume with the old code, or fork at {error.seq - 1} with the new."
            )
            if run.events[error.seq].kind == "model_call":
                advice += " If only the wording changed, resume with reworded=True (--reworded)."
            raise Diverged(f"{error} {advice}", error.seq) from None
