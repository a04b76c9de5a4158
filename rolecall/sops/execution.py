"""One run of an SOP on the graph executor: the SOPs nested in it, its failure, and its result."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from rolecall.environment.environment import Environment
from rolecall.errors import describe
from rolecall.graph.executor import GraphRun
from rolecall.graph.references import render
from rolecall.graph.results import Done, Failed, StepResult
from rolecall.graph.shape import Node
from rolecall.limits import StopReason
from rolecall.messages import Message, attached, output_of, to_message
from rolecall.roles import Role
from rolecall.runtime.context import RunContext
from rolecall.runtime.hooks import hooks_attribute, with_hooks
from rolecall.runtime.scope import current_scope
from rolecall.runtime.tasks import Suspended
from rolecall.sops.changes import nodes_of_this_run
from rolecall.sops.checks import Resolved
from rolecall.sops.definition import SOPDefinition, ready
from rolecall.sops.guests import Guests
from rolecall.sops.outline import outline
from rolecall.sops.step_tries import StepTries, label_of
from rolecall.sops.step_work import StepWork, Values
from rolecall.sops.undoing import UndoFailed, Undos, undo_all

Shortfall = tuple[str, StopReason, str]  # who, why, and in words


class SOPRun:
    """`host` is the role whose mode the SOP is, and `roles` has the role for each name."""

    def __init__(self, sop: SOPDefinition, env: Environment, host: Role | None, name: str = "") -> None:
        self.env, self.host, self.name, self._hooks = env, host, name or sop.name, hooks_attribute(sop.hooks)
        self.sop = sop.for_run(RunContext())
        self.checked = checked = ready(self.sop, host)
        self.roles = {name: make() for name, make in checked.makers.items()}
        # An SOP that is a mode serves every clone of its host at once, so each turn gets clones of its roles.
        self.roles |= {name: role.clone() if host else role for name, role in checked.roles.items()}
        self.shortfalls: list[Shortfall] = []
        self.undos, self.within, self._has_begun = Undos(), "", False
        self.guests = Guests(env)

    async def final_value(self, task: Message) -> Any:
        """Run it, and report each shortfall as a turn that was cut short. None if it failed."""
        try:
            try:
                result = await self.run(task)
            finally:
                self._end()
        except Suspended:
            # Whoever is asked to go on should know. The next resume takes these back, as more may go wrong.
            for number, shortfall in enumerate(self._shortfalls_so_far()):
                self._report(current_scope().key_of(f"so far{number}"), *shortfall, provisional=True)
            raise
        for who, reason, text in self.shortfalls:
            self._report(current_scope().next_key("shortfall"), who, reason, text)
            if self.host and self.host.rc.turn_state:
                self.host.rc.turn_state.cut = reason
        return result.value if isinstance(result, Done) else None

    def _report(self, key: str, who: str, reason: StopReason, text: str, **facts: Any) -> None:
        scope = current_scope().branch(key)
        scope.role = self.host.name if self.host else who
        scope.note("cut_short", reason=reason.value, in_step=scope.in_step, text=text, **facts)
        scope.note("note", text=text, **facts)

    async def run(self, task: Message) -> StepResult:
        """Call `_end` afterwards."""
        nodes = nodes_of_this_run(self.checked)
        self.graph = graph = GraphRun(
            self.name, nodes, self._step, {"input": output_of(task)}, self.sop.max_concurrency
        )
        steps = outline(self.checked, nodes, graph.shape, self.roles)
        noted = current_scope().note(
            "graph", name=self.name, source="sop", version=0, steps=steps, keeps_summaries=True
        )
        keeps_summaries = "keeps_summaries" in noted  # a run of version 0.1 made them again at each step
        if not keeps_summaries:  # and there, each nested SOP took the environment back when it ended
            self.guests = Guests(self.env)
        self.work = StepWork(
            self.checked, graph, task, self.env, self.roles, self.host, keeps_summaries=keeps_summaries
        )
        self._tries = StepTries(self.checked.steps, graph, self.work, self.undos, self._nested)
        self._has_begun = True
        scope, guards = current_scope(), current_scope().guards
        # The SOP's hooks go outside its host's. If the SOP is the run's target they are there already.
        outer = guards[:-1] if guards and guards[-1] is scope.actor else guards
        scope.guards = (*with_hooks(outer, self._hooks), *guards[len(outer) :])
        try:
            with self.guests.staying(self.roles.values(), listed=not self.host):
                value = await self._run_or_undo()
        finally:
            scope.guards = guards
        return self._result(value)

    def _end(self) -> None:
        if self._has_begun:
            self.work.end()

    async def _run_or_undo(self) -> Any:
        """The SOP's value, if no step has failed."""
        graph, status = self.graph, current_scope().run.status
        value = error = None
        try:
            await graph.run()
            if not graph.failures:
                value = self._value()  # a `result` that cannot be filled in fails the SOP too
        except Exception as caught:
            error = caught
        blamed, failure = status.blamed, self._first_failure()
        if (error or failure) and (undos := self.undos.take(graph.finish_order)):
            culprit = blamed[1] if blamed and blamed[0] is error else "The SOP"
            why = f"{culprit} failed: {describe(error)}" if error else failure[2] if failure else ""
            is_stopped = any(isinstance(each, UndoFailed) for each in graph.errors.values())
            if not is_stopped:  # a resume tries a failed undo again
                await self.work.held.apply_in_order()
            await undo_all(self.name, self.within, undos, f"{why.rstrip('.')}.", only_list=is_stopped)
            status.blamed = blamed
        if error:
            raise error
        return value

    def _shortfalls_so_far(self) -> list[Shortfall]:
        raised = {step: Failed(describe(error)) for step, error in self.graph.errors.items()}
        return [
            *self.shortfalls,
            *self._failed_steps(self.graph.failures | raised),
            *self._loops_that_ran_out(),
        ]

    def _first_failure(self) -> Shortfall | None:
        return next(self._failed_steps(self.graph.failures), None)

    def _failed_steps(self, failures: Mapping[str, Failed]) -> Iterator[Shortfall]:
        for step in (step for step in self.checked.steps if step in failures):
            who, failure = self.checked.steps[step].role or step, failures[step]
            yield who, failure.reason, f'Step "{step}" failed: {failure.text}'

    def _loops_that_ran_out(self) -> Iterator[Shortfall]:
        for step in self.graph.ran_out:
            loop = self.graph.nodes[step].loop
            assert loop
            yield self.checked.steps[step].role or step, StopReason.max_rounds, loop.ran_out_text(step)

    def _result(self, value: Any) -> StepResult:
        if failure := self._first_failure():
            self.shortfalls.append(failure)
            return Failed(failure[2], failure[1])
        self.shortfalls += self._loops_that_ran_out()
        return Done(value)

    def _value(self) -> Any:
        graph = self.graph
        if self.sop.result is not None:
            return render(self.sop.result, graph.values)
        return next((graph.values[step] for step in reversed(graph.nodes) if self._has_result(step)), None)

    def _has_result(self, step: str) -> bool:
        has_failed_as_allowed = self.graph.status[step] == "failed" and self.graph.nodes[step].continues
        return has_failed_as_allowed or (
            self.graph.status[step] == "done" and self.checked.steps[step].step.sleep is None
        )

    async def _step(self, node: Node) -> StepResult:
        return await self._tries.run(node)

    async def _nested(self, item: Resolved, values: Values) -> StepResult:
        prompt = item.step.prompt or ("${item}" if "item" in values else "${input}")
        given, urls = render(prompt, values), self.work.attachments_in(prompt, values)
        given = given + self.work.feedback(item) if isinstance(given, str) else given
        inner = SOPRun(item.step.sop, self.env, self.host, f"{self.name}/{item.step.id}")
        key, label = current_scope().key, label_of(item, values)
        inner.within, inner.guests = f"{self.within}{label}/", self.guests
        result = None
        try:
            result = await self._run_inner(
                inner, to_message("" if given is None else given, **attached(urls))
            )
        except Suspended:
            self.shortfalls += inner._shortfalls_so_far()
            raise
        finally:  # what it has not undone by itself is this SOP's to undo, unless the step has an undo for it all
            left = inner.undos.take(inner.graph.finish_order)
            if not (item.undo and isinstance(result, Done)):
                self.undos.add([replace(undo, step=f"{label}/{undo.step}") for undo in left], key)
        if isinstance(result, Failed):
            return result
        self.shortfalls += inner.shortfalls
        self.work.replies += inner.work.replies
        return Done(self.work.typed(item, result.value))

    async def _run_inner(self, inner: SOPRun, task: Message) -> StepResult:
        has_raised = False
        with current_scope().branch():
            try:
                return await inner.run(task)
            except Exception:
                has_raised = True
                self.work.held.hold(inner._end)
                raise
            finally:
                if not has_raised:
                    inner._end()
