"""How one step of an SOP is carried out: its `for_each` items, the tries at each, and the undo that it leaves."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import Any

from rolecall.backoff import backoff_delay
from rolecall.errors import describe
from rolecall.graph.executor import GraphRun
from rolecall.graph.references import StepError, as_data, render, render_text
from rolecall.graph.results import Done, Failed, StepResult, Unrecoverable
from rolecall.graph.shape import Node
from rolecall.limits import StopReason
from rolecall.messages import Message
from rolecall.runtime.scope import current_scope
from rolecall.runtime.tasks import leaf_error
from rolecall.runtime.timeouts import TimedOut, within
from rolecall.sops import waiting
from rolecall.sops.checks import Resolved
from rolecall.sops.step_work import StepWork, UnfitResult, Values
from rolecall.sops.undoing import Undo, Undos
from rolecall.text import brief
from rolecall.values import json_text

_FIRST_BACKOFF, _LONGEST_BACKOFF = 0.05, 5.0  # seconds


class StepTries:
    """For one run of an SOP. `run_nested` does a step that is itself an SOP."""

    def __init__(
        self,
        steps: Mapping[str, Resolved],
        graph: GraphRun,
        work: StepWork,
        undos: Undos,
        run_nested: Callable[[Resolved, Values], Awaitable[StepResult]],
    ) -> None:
        self._steps, self._graph, self._work = steps, graph, work
        self._undos, self._run_nested = undos, run_nested

    async def run(self, node: Node) -> StepResult:
        try:
            return await self._step_or_items(node)
        except Exception as error:
            if node.continues and not isinstance(leaf_error(error), Unrecoverable):
                await self._work.held.apply_in_order()
            raise

    async def _step_or_items(self, node: Node) -> StepResult:
        item, values = self._steps[node.id], self._graph.values
        if item.step.for_each is None:
            return await self._with_retries(item, values, None)
        items = as_data(render(item.step.for_each, values))
        if not isinstance(items, list | tuple | None):
            raise StepError(
                f'for_each of step "{node.id}" needs a list, and got {brief(json_text(items))!r}.'
            )
        every = [ChainMap({"item": each, "index": index}, values) for index, each in enumerate(items or ())]
        views = [view for view in every if item.keep is None or item.keep.holds(view)]
        exchanges: list[list[Message]] = [[] for _ in views]
        jobs = [partial(self._with_retries, item, *pair) for pair in zip(views, exchanges, strict=True)]
        result = await self._graph.each(node, jobs, left_out=len(every) - len(views))
        self._work.knowledge_for(item).add(
            node.id, [message for exchange in exchanges for message in exchange]
        )
        return result

    async def _with_retries(
        self, item: Resolved, values: Values, exchange: list[Message] | None
    ) -> StepResult:
        step, scope = item.step, current_scope()
        for attempt in range(step.retries):
            try:
                result = await self._try(item, values, exchange)
                if isinstance(result, Done) or result.final:
                    return result
                problem = result.text
            except StepError:
                raise
            except Exception as error:
                problem = describe(error)
            scope.note("note", text=f'Step "{step.id}" failed ({problem}), and is tried again.')
            await self._work.held.apply_in_order()
            await scope.sleep(backoff_delay(attempt, _FIRST_BACKOFF, _LONGEST_BACKOFF))
        return await self._try(item, values, exchange)

    async def _try(self, item: Resolved, values: Values, exchange: list[Message] | None) -> StepResult:
        try:
            result = await self._perform(item, values, exchange)
        except UnfitResult as error:  # its work is done all the same
            if error.step is item:
                self._keep_undo(item, values, error.value)
            raise
        if isinstance(result, Done):
            self._keep_undo(item, values, result.value)
        return result

    def _keep_undo(self, item: Resolved, values: Values, result: Any) -> None:
        if item.undo:
            scope, name = current_scope(), str(getattr(item.undo, "name", item.undo))
            undo = Undo(label_of(item, values), name, scope.guards, partial(self._work.undo, item, result))
            self._undos.add([undo], scope.key)

    async def _perform(self, item: Resolved, values: Values, exchange: list[Message] | None) -> StepResult:
        step = item.step
        if item.tool:  # timed inside the call, so that waiting for an approval does not count
            return await self._work.call_tool(item, values)
        if step.approve is not None:
            return await waiting.approve(item, values)
        if step.wait is not None:
            return await waiting.wait_for_signal(item, values)
        if step.sleep is not None:
            return await waiting.sleep(item, values)
        if step.fail is not None:
            return Failed(render_text(step.fail, values), StopReason.cancelled, final=True)
        job = (
            partial(self._work.take_turn, item, values, exchange)
            if step.sop is None
            else partial(self._run_nested, item, values)
        )
        try:
            return await within(step.timeout, job)
        except TimedOut as error:
            return Failed(f"It {error}.", StopReason.timeout)


def label_of(item: Resolved, values: Values) -> str:
    """A step or one of its items as a result names it, such as `book[2]`."""
    return item.step.id if item.step.for_each is None else f"{item.step.id}[{values['index']}]"
