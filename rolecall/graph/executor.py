"""Runs a graph. A step starts the moment its inputs exist, and a failed step blocks only what needs it."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from typing import Any, Literal

from rolecall.actions.attempts import shown_to_model
from rolecall.errors import describe
from rolecall.graph.results import NO_FAILURE, Done, Failed, Failure, StepResult, Unrecoverable
from rolecall.graph.shape import Node, Shape
from rolecall.journal.events import Data
from rolecall.limits import StopReason
from rolecall.runtime.scope import Scope, current_scope
from rolecall.runtime.spans import StepSlots, gather, rejoin
from rolecall.runtime.tasks import TaskGroup, leaf_error
from rolecall.text import brief
from rolecall.values import json_text

CONCURRENCY = 16
_WAITING_TASKS = 64  # further steps wait in a queue: thousands of idle tasks slow the garbage collector
_SHOWN = 2000  # characters of a result in its step's event; the whole is in the message or tool result


Status = Literal["done", "failed", "skipped", "blocked"]
# How a pass of a loop ends. A loop with no `until` has `completed` when it has made all its passes.
PassEnd = Literal["again", "passed", "ran_out", "completed"]


class GraphRun:
    """One run of a graph. `perform` does a step; if it raises, the rest finish and `run` then raises that.

    `facts` go into each of its steps' events.
    """

    def __init__(
        self,
        name: str,
        nodes: Sequence[Node],
        perform: Callable[[Node], Awaitable[StepResult]],
        values: Mapping[str, Any],
        concurrency: int = CONCURRENCY,
        **facts: Any,
    ) -> None:
        self._facts = {"graph": name, **facts}
        self._item_counts: dict[str, Data] = {}  # for the steps whose items are under way
        self.name, self.nodes, self._perform = name, {node.id: node for node in nodes}, perform
        self.values = dict(values)  # the inputs, and then each step's latest result
        self.values |= {
            f"{node.id}.{name}": NO_FAILURE[name] for node in nodes for name in node.failure_fields
        }
        self.finish_order: list[str] = []  # the keys of the steps and items that have ended
        self.status: dict[str, Status] = {}
        self.failures: dict[str, Failed] = {}
        self.ran_out: list[str] = []  # the last steps of loops that reached their `max`
        self.sent_back: dict[str, tuple[str, str]] = {}  # for a step that runs again: by which, with what
        self.shape = Shape(nodes)
        self._unmet_needs = {step: len(needs) for step, needs in self.shape.needs.items()}
        self._attempts: Counter[str] = Counter()
        self._passes: Counter[str] = Counter()
        self.errors: dict[str, Exception] = {}
        self._concurrency = concurrency
        self._error_places: dict[str, str] = {}  # for a step that failed in one of its items: which
        self._ready: deque[tuple[Node, Scope]] = deque()
        self._spare_tasks = concurrency + _WAITING_TASKS

    async def run(self) -> None:
        self._scope = current_scope()
        self._slots = StepSlots(self._scope, self._concurrency)
        async with TaskGroup() as self._tasks:
            for step in [step for step, count in self._unmet_needs.items() if not count]:
                self._start(step)
        for step in self.nodes:
            if step in self.errors:
                self._scope.run.status.blamed = (
                    self.errors[step],
                    self._error_places.get(step) or f'Step "{step}"',
                )
                raise self.errors[step]
        for step in self.nodes:
            if step not in self.status:
                self.status[step] = "blocked"
                await self._finish(self._branch(step), step, status="blocked", text="")
        if self._scope.key:  # other work may go on beside this graph
            await rejoin(self._scope, "ended")

    async def each(
        self, node: Node, jobs: Sequence[Callable[[], Awaitable[StepResult]]], left_out: int
    ) -> StepResult:
        """Within a step, run one job for each item, in the graph's slots. The results keep the items' order.

        `left_out` is how many more items there were, for which the step's `when` did not hold.
        """
        counts = self._item_counts[node.id] = {"items": len(jobs), "left_out": left_out}

        async def item(index: int) -> StepResult | Exception:
            label, scope = f"{node.id}[{index}]", current_scope()
            async with self._slot(scope, label, self._attempts[node.id], **counts):
                try:
                    result = await jobs[index]()
                except Exception as error:  # the other items finish first
                    scope.note("error", text=describe(error), step=label, **self._facts)
                    return error
                await self._finish(scope, label, self._attempts[node.id], **_shown(result))
            return result

        self._slots.free()
        try:
            results = await gather([partial(item, index) for index in range(len(jobs))])
        finally:
            await self._slots.take_back()
        for index, result in enumerate(results):
            if isinstance(result, Exception):
                self._error_places[node.id] = f'Step "{node.id}" (item {index})'
                raise result
        for index, result in enumerate(results):
            if isinstance(result, Failed):
                return Failed(f"Item {index}: {result.text}", result.reason, result.sends_back)
        return Done([result.value for result in results if isinstance(result, Done)])

    def _branch(self, step: str) -> Scope:
        self._attempts[step] += 1
        return self._scope.branch(self._scope.key_of(f"{step}#{self._attempts[step]}"))

    def _start(self, step: str) -> None:
        self._ready.append((self.nodes[step], self._branch(step)))
        self._start_ready()

    def _start_ready(self) -> None:
        while self._ready and (self._spare_tasks > 0 or self._slots.chooses_the_order):
            self._spare_tasks -= 1
            self._tasks.start(self._task, *self._ready.popleft())

    async def _task(self, node: Node, scope: Scope) -> None:
        try:
            await self._step(node, scope)
        finally:
            self._spare_tasks += 1
            self._start_ready()

    @asynccontextmanager
    async def _slot(self, scope: Scope, step: str, attempt: int, **facts: Any) -> AsyncIterator[None]:
        await self._slots.start(scope, **self._facts, step=step, attempt=attempt, **facts)
        try:
            yield
        finally:
            self._slots.free()

    async def _finish(self, scope: Scope, step: str, attempt: int = 0, **facts: Any) -> None:
        attempt = attempt or self._attempts[step]
        await self._slots.finish(scope, **self._facts, step=step, attempt=attempt, **facts)
        self.finish_order.append(scope.key)

    async def _step(self, node: Node, scope: Scope) -> None:
        with scope:
            try:
                result = await self._result(node, scope)
                pass_end = self._end_pass(node, result)
                if pass_end == "ran_out" and node.loop and node.loop.fails and _has_value(result):
                    result = _allowing(node, Failed(node.loop.ran_out_text(node.id), StopReason.max_rounds))
            except Exception as caught:
                error = self.errors[node.id] = leaf_error(caught)  # type: ignore[assignment]
                # Not finished, so that a resumed run tries the step again.
                scope.note("error", text=describe(error), step=node.id, **self._facts)
                return
            await self._finish(scope, node.id, **_shown(result), **self._reasons(node, result, pass_end))
        if pass_end == "again":
            self._go_back(
                node, result.text if isinstance(result, Failed) else json_text(self.values[node.id])
            )
            return
        freed = self.shape.dependents[node.id]
        self.status[node.id] = "failed" if isinstance(result, Failed) else "done" if result else "skipped"
        if isinstance(result, Failed):
            freed = self._tested_by(node, result)
            if freed or result.goes_on:
                self.values[node.id] = result.value
            else:
                self.failures[node.id] = result
        for other in freed:
            self._unmet_needs[other] -= 1
            if not self._unmet_needs[other]:
                self._start(other)

    def _reasons(self, node: Node, result: StepResult | None, pass_end: PassEnd | None) -> Data:
        """What a step's last event says of why it ended as it did."""
        if result is None:
            return (
                {"when": node.when.text} if node.when else {"skipped_inputs": list(dict.fromkeys(node.uses))}
            )
        facts = dict(self._item_counts.pop(node.id, {}))
        if pass_end:
            facts |= {"loop": pass_end, "passes": self._passes[node.id]}
        # A failure that goes on without `on_error` is a timeout that the step's loop deals with.
        if not isinstance(result, Failed) or (result.goes_on and not node.continues):
            return facts
        if pass_end != "again" and (freed := self._tested_by(node, result)):
            facts["tested_by"] = freed
        if result.goes_on:
            facts["continued"] = True
        return facts

    def _tested_by(self, node: Node, failure: Failed) -> list[str]:
        """The steps that go on after a failure, since their `when` tests its value.

        Only a test of `timed_out` deals with a timeout, and only another with a refusal.
        """
        dependents = self.shape.dependents[node.id]
        if failure.goes_on:
            return dependents
        tests = {step: self.nodes[step].fields_tested(node.id) for step in dependents if failure.value}
        is_timeout = failure.reason is StopReason.timeout
        if not any((field == ("timed_out",)) == is_timeout for fields in tests.values() for field in fields):
            return []
        return [step for step, fields in tests.items() if fields]

    async def _result(self, node: Node, scope: Scope) -> StepResult | None:
        """None for a step that is skipped: by its `when`, or because every result that it works on was."""
        if node.when:
            runs = node.when.holds(self.values)
            if node.when.tests_a_whole_decision(self.values):  # version 0.1 read even a refusal as true
                runs = scope.step_ran_in_first_release(otherwise=runs)
        else:
            runs = not node.uses or any(self.status[other] != "skipped" for other in node.uses)
        if not runs:
            self.values.pop(node.id, None)
            return None
        async with self._slot(scope, node.id, self._attempts[node.id]):
            try:
                result = await self._perform(node)
            except Exception as error:
                if not node.continues or isinstance(leaf_error(error), Unrecoverable):
                    raise
                result = Failed(shown_to_model(leaf_error(error)))
        result = _allowing(node, result) if isinstance(result, Failed) else result
        if _has_value(result):
            self.values[node.id] = result.value
        return result

    def _end_pass(self, node: Node, result: StepResult | None) -> PassEnd | None:
        """None unless the step has just ended a pass of its loop."""
        loop = node.loop
        if (
            loop is None
            or result is None
            or (isinstance(result, Failed) and not (result.sends_back or result.goes_on))
        ):
            return None
        self._passes[node.id] += 1
        if _has_value(result) and loop.until and loop.until.holds(self.values):
            return "passed"
        if self._passes[node.id] < loop.max:
            return "again"
        if not _has_value(result):  # refused on the last pass, which is reported as the step's failure
            return "ran_out"
        if loop.until is None:
            return "completed"
        if not loop.fails:
            self.ran_out.append(node.id)
        return "ran_out"

    def _go_back(self, last: Node, why: str) -> None:
        assert last.loop
        body = self.shape.bodies[last.id]
        for step in body:
            self.sent_back[step] = last.id, why
            if step != last.id:
                del self.status[step]
                self._passes.pop(step, None)  # a loop inside this one starts afresh
                for other in self.shape.dependents[step]:
                    self._unmet_needs[other] += 1
        self.ran_out = [step for step in self.ran_out if step not in body]
        self._start(last.loop.back_to)


def _has_value(result: StepResult | None) -> bool:
    """Whether a loop's `until` judges it. A refusal goes round without that."""
    return isinstance(result, Done) or bool(result and result.goes_on and not result.sends_back)


def _allowing(node: Node, failure: Failed) -> Failed:
    """A step that is allowed to fail has its failure as its result. So has one whose loop tests for its timeout."""
    timed_out = failure.reason is StopReason.timeout
    until = node.loop.until if node.loop else None
    goes_on = node.continues or bool(timed_out and until and (node.id, "timed_out") in until.references)
    if not (goes_on or (timed_out and failure.value is None)):
        return failure
    fields = dict(failure.value or ()) | {"error": failure.text, "timed_out": timed_out}
    return replace(failure, value=Failure.model_validate(fields), goes_on=goes_on)


def _shown(result: StepResult | None) -> Data:
    match result:
        case Done(value):
            text = json_text(value)
            return {"status": "done", "text": text if len(text) <= _SHOWN else brief(text, _SHOWN)}
        case Failed(text):
            return {"status": "failed", "text": text}
    return {"status": "skipped", "text": ""}
