"""Runs, resumes, replays or forks a freshly built program, as a new process would, and makes it go wrong."""

from __future__ import annotations

import copy
import uuid
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal

import anyio

from rolecall import LLM, Budget, ConfigError, Event, Limits, Message, RunError, RunResult, fork, replay
from rolecall.journal import mail
from rolecall.journal.connect import open_store
from rolecall.runtime.resume import resume_run
from rolecall.runtime.run import Run
from rolecall.runtime.runner import start
from rolecall.testing import ScriptedLLM
from rolecall.testing.moving_time import MovableClock
from rolecall.workers.inputs import put_message
from tests.random_programs.programs import Program
from tests.random_programs.providers import PROVIDERS, ScriptedProvider
from tests.random_programs.world import CARD, NEVER_SENT, OUTAGE, World, answer_to, digest

Mishap = Literal["crash", "cancel", "pause", "limit", "outage", "none"]
_OUTAGES = [[True], [True] * 100, [True, False, *[True] * 100]]  # brief, lasting, and with a break
_PATIENCE = 60  # seconds


@dataclass
class Process:
    """After `start`, `resume` or `fork`, `result` is None if it crashed or was cancelled."""

    seed: int
    journal: str
    run_id: str
    timing: int = 0
    mishap: Mishap = "none"
    at: int = 0  # the tick of the mishap
    max_steps: int | None = None
    result: RunResult | None = None
    earlier: Process | None = None  # the turn before this one, if the program is a session's
    is_deployed: bool = True
    is_undisturbed: bool = False  # nobody sends it a message
    follow_ups: list[str] = field(default_factory=list)  # those that the journal has accepted
    sent: list[str] = field(default_factory=list)  # the messages from outside that the run must have

    def __post_init__(self) -> None:
        self.program = Program(self.seed, is_deployed=self.is_deployed)
        self.world = World(self.timing, self.journal if self.program.has_children else None, self.is_deployed)
        self.budget = Budget(max_tokens=10**9) if self.program.has_budget else None
        self.llm = self._model()
        self.state_at_start: dict[str, Any] = {}
        self._is_over, self._is_submitted = False, True  # only a submitted run takes follow-ups
        # How many side effects there were, how many stored events in each run, and what had been left for this one.
        self._crash: tuple[int, dict[str, int], dict[str, Any]] | None = None

    @property
    def turn(self) -> int:
        return self.earlier.turn + 1 if self.earlier else 0

    async def start(self) -> None:
        def seed_it(run: Run) -> None:
            run.seed = str(self.seed) + "+" * self.turn
            self._open_mailbox(run)

        options: Any = self._options() | {"run_id": self.run_id}
        if self.program.is_turn:
            options |= {"session": self.run_id, "interrupt": True}
        if self.earlier:
            with open_store(self.journal) as store:
                info, events = store.info(self.earlier.run_id), store.read(self.earlier.run_id)
                store.create(new_id(), {"session": self.run_id}, events).release(info and info.status)
        task = (
            "A secret task."
            + f" {CARD}" * ("guardrail hooks" in self.program.features)
            + " Again." * self.turn
        )
        await self._carry(start(self.program.target, task, options, adjust=seed_it))
        await self._wake_until_done()

    async def resume(self, after: RunResult | None = None) -> None:
        """It answers every other open question in advance."""
        answers = {question.id: answer_to(question) for question in (after.pending[::2] if after else ())}
        await self._resume({key: answer for key, answer in answers.items() if answer})
        await self._wake_until_done()

    async def fork(self, parent: str, at: int) -> None:
        self._is_submitted = False
        await self._carry(fork(self.program.target, parent, at=at, new_run_id=self.run_id, **self._options()))
        await self._wake_until_done()

    async def replay(self) -> None:
        options = {name: self._options()[name] for name in ("journal", "llm", "deps", "hooks")}
        await self._carry(replay(self.program.target, self.run_id, **options))

    async def _resume(self, answers: dict[str, Any]) -> None:
        options: Any = self._options()
        journal = options.pop("journal")
        await self._carry(
            resume_run(self.program.target, self.run_id, journal, options, answers, adjust=self._open_mailbox)
        )

    async def _wake_until_done(self) -> None:
        """While the run waits, send its signals or else move on to its time, and resume it on a fresh program."""
        while self.mishap != "pause" and (result := self.result) and result.stop in ("paused", "max_rounds"):
            if names := {wait.signal for wait in result.waits} - {None, NEVER_SENT}:
                self._send_signals(sorted(names))
            elif result.due:
                MovableClock().advance_to(result.due)
            else:
                return
            self.result, self.program = None, Program(self.seed, is_deployed=self.is_deployed)
            await self._resume({})

    def _send_signals(self, names: list[str]) -> None:
        """Each comes twice under one id, and after one whose value does not fit."""
        with open_store(self.journal) as store:
            for name in names:
                fitting = mail.new_signal(name, int(digest(name), 16) % 1000)
                for signal in (mail.new_signal(name, "soon"), fitting, fitting):
                    mail.add_signal(store, self.run_id, signal)

    def _open_mailbox(self, run: Run) -> None:
        run.takes_messages = self.program.takes_follow_ups and self._is_submitted
        if run.takes_messages and not self.is_undisturbed:
            tick = 4 + int(digest(self.seed, self.timing), 16) % 30
            self.world.mishaps.setdefault(tick, self._send_follow_up)

    def _send_follow_up(self) -> None:
        with open_store(self.journal) as store, suppress(ConfigError):  # the run has stopped
            if info := store.info(self.run_id):
                put_message(store, info, Message(text := f"follow-up {self.timing}", id=new_id()))
                self.follow_ups.append(text)

    def _model(self) -> LLM:
        features = self.program.features
        if "reasoning" not in features:
            return ScriptedLLM(self.world.scripted_reply)
        moves = self.timing if "provider moves" in features else 0
        name = PROVIDERS[(self.program.first_provider + moves) % len(PROVIDERS)]
        provider = ScriptedProvider(name, self.world, refuses_pictures="refused pictures" in features)
        return provider.client(stream=self.timing % 2 == 0)

    def _options(self) -> dict[str, Any]:
        limits = self.program.limits.model_dump(exclude_unset=True)
        limits["max_tool_calls"] = 1 + self.at % 5 if self.mishap == "limit" else None
        limits["max_steps"] = self.max_steps or limits["max_steps"]
        if self.budget and self.mishap == "limit":
            self.budget.max_tokens, limits["max_tool_calls"] = 150 * (self.at % 9), None
        return {
            "budget": self.budget,
            "journal": self.journal,
            "llm": self.llm,
            "deps": self.world,
            "hooks": self.program.hooks,
            "limits": Limits(**limits),
            "on_event": self._hear,
            "on_question": None if self.mishap == "pause" else self.world.person,
        }

    def _hear(self, event: Event) -> None:
        if event.kind == "run_started":
            self.state_at_start = copy.deepcopy(self.program.state())
        self._is_over |= event.kind == "run_finished"
        if event.kind == "note" and "on_input" in event.text:
            self.sent.clear()  # the sender has been told that it was not taken
        if event.kind != "text":
            self.world.tick()

    async def _carry(self, work: Any) -> None:
        async with anyio.create_task_group() as tasks:
            if self.program.takes_messages and not self.is_undisturbed:
                tasks.start_soon(self._send_from_outside)
            self.world.mishaps[self.at] = lambda: self._go_wrong(tasks.cancel_scope)
            try:
                with anyio.fail_after(_PATIENCE):
                    self.result = await work
            except RunError as error:
                if OUTAGE not in str(error) and not error.result.not_undone:  # a hook may block an undo
                    raise
                self.result = error.result
            tasks.cancel_scope.cancel()
        if self.world.faults:
            raise self.world.faults[0]
        if self._crash:
            self._forget_since(*self._crash)

    async def _send_from_outside(self) -> None:
        due = anyio.Event()
        self.world.mishaps.setdefault(3 + self.timing % 17, due.set)
        await due.wait()
        if self.program.office and not self._is_over:
            self.sent.append(text := f"chat {self.timing}")
            self.program.office.publish_message(Message(text, cause_by="Chat"))

    def _go_wrong(self, scope: anyio.CancelScope) -> None:
        if self.mishap == "outage":
            self.world.outage = iter(_OUTAGES[self.at % len(_OUTAGES)])
        if self.mishap == "crash":
            lengths = {name: len(events) for name, events in self.stored_runs().items()}
            with open_store(self.journal) as store:
                left = store.answers(self.run_id) if lengths[self.run_id] else {}
            self._crash = len(self.world.effects), lengths, left
            self.world.mishaps.clear()  # nothing more is sent
        if self.mishap in ("crash", "cancel"):
            scope.cancel()

    def _forget_since(self, effects: int, lengths: dict[str, int], left: dict[str, Any]) -> None:
        """Leave only what a process that was killed at that moment would have left."""
        del self.world.effects[effects:]
        with open_store(self.journal) as store:
            for run_id, events in self.stored_runs().items():
                info = store.info(run_id)
                if events:
                    store.delete(run_id)
                if kept := events[: lengths.get(run_id, 0)]:
                    store.create(run_id, info.meta if info else {}, kept).release("crashed")
            for key in (key for key in left if key.startswith((mail.MESSAGES, mail.SIGNALS))):
                store.put_answer(self.run_id, key, left[key])
        self.result, self.sent = None, []

    def stored_runs(self) -> dict[str, list[Event]]:
        """The events of this run and of its children, by run id."""
        with open_store(self.journal) as store:
            own = store.read(self.run_id)
            children = [e.run_id for e in own if e.kind == "child_run" and "run_id" in e.data]
            return {self.run_id: own} | {c: store.read(c) if store.info(c) else [] for c in children}


def new_id() -> str:
    return uuid.uuid4().hex
