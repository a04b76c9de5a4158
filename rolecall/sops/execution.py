"""One run of an SOP: each kind of step, on the graph executor."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from rolecall.actions.action import Action
from rolecall.actions.calls import ToolResult
from rolecall.actions.tool import Tool
from rolecall.actions.toolset import NO_TOOLS, Toolset, connected
from rolecall.backoff import backoff_delay
from rolecall.environment.environment import Environment
from rolecall.errors import describe
from rolecall.graph.executor import GraphRun
from rolecall.graph.references import StepError, as_data, look_up, references, render, render_text
from rolecall.graph.results import Done, Failed, StepResult
from rolecall.graph.shape import Node
from rolecall.limits import StopReason
from rolecall.llm.asking import output_for
from rolecall.messages import Message, attached, attachments_of, json_text, output_of, to_message
from rolecall.roles import ReAct, Role
from rolecall.roles.fields import flat_tools, language_of
from rolecall.roles.memory import copy_of
from rolecall.roles.steps import StepRunner
from rolecall.runtime.cleanup import unless_paused
from rolecall.runtime.hooks import hooks_attribute, with_hooks
from rolecall.runtime.membership import dismiss
from rolecall.runtime.scope import current_scope
from rolecall.runtime.tasks import Suspended
from rolecall.runtime.timeouts import TimedOut, within
from rolecall.sops import waiting
from rolecall.sops.changes import nodes_of_this_run
from rolecall.sops.checks import Resolved
from rolecall.sops.definition import SOPDefinition, ready
from rolecall.sops.knowledge import Knowledge
from rolecall.sops.outline import outline
from rolecall.sops.step_tools import undo_parameter
from rolecall.sops.undoing import Undo, UndoFailed, Undos, undo_all
from rolecall.text import brief
from rolecall.values import shown

Values = Mapping[str, Any]
Shortfall = tuple[str, StopReason, str]  # who, why, and in words
_FIRST_BACKOFF, _LONGEST_BACKOFF = 0.05, 5.0  # seconds
_RUNNER = StepRunner(replannable=False)


class _UnfitResult(StepError):
    def __init__(self, step: Resolved, value: Any, problem: ValueError) -> None:
        super().__init__(f'The result of step "{step.step.id}" does not fit its output: {problem}')
        self.step, self.value = step, value


class _WithArguments(Action):
    """An Action as a todo, called with a step's `args` in place of the history."""

    action: Any
    arguments: dict[str, Any]

    async def run(self, *args: Any, **kwargs: Any) -> Any:
        return await self.action.run(**self.arguments)


class SOPRun:
    """`host` is the role whose mode the SOP is, and `roles` has the role for each name."""

    def __init__(self, sop: SOPDefinition, env: Environment, host: Role | None, name: str = "") -> None:
        self.sop, self.env, self.host, self.name = sop, env, host, name or sop.name
        self.checked = checked = ready(sop, host)
        self.roles = {name: make() for name, make in checked.makers.items()}
        # An SOP that is a mode serves every clone of its host at once, so each turn gets clones of its roles.
        self.roles |= {name: role.clone() if host else role for name, role in checked.roles.items()}
        self.default = host or Role(name="Assistant")
        self.replies: list[Message] = []  # of the steps' turns
        self.order = {step: index for index, step in enumerate(checked.steps)}
        self.knowledge: dict[Role, Knowledge] = {}
        self.shortfalls: list[Shortfall] = []
        self.undos, self.within = Undos(), ""

    async def final_value(self, task: Message) -> Any:
        """Run it, and report each shortfall as a turn that was cut short. None if it failed."""
        try:
            result = await self.run(task)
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
        nodes, self.task = nodes_of_this_run(self.checked), task
        self.graph = graph = GraphRun(
            self.name, nodes, self._step, {"input": output_of(task)}, self.sop.max_concurrency
        )
        steps = outline(self.checked, nodes, graph.shape, self.roles)
        noted = current_scope().note(
            "graph", name=self.name, source="sop", version=0, steps=steps, keeps_summaries=True
        )
        # A run of version 0.1 made its summaries again at each step.
        self.is_old = "keeps_summaries" not in noted
        scope, guards = current_scope(), current_scope().guards
        # The SOP's hooks go outside its host's. If the SOP is the run's target they are there already.
        outer = guards[:-1] if guards and guards[-1] is scope.actor else guards
        scope.guards = (*with_hooks(outer, hooks_attribute(self.sop.hooks)), *guards[len(outer) :])
        try:
            with self._roles_in_environment():
                await self._run_or_undo()
        finally:
            scope.guards = guards
            for knowledge in self.knowledge.values():
                unless_paused(scope.run, scope.key, knowledge.remember)
            given = (self.host, *self.checked.roles.values())
            dismiss(scope, (role for role in (*self.roles.values(), self.default) if role not in given))
        return self._result()

    async def _run_or_undo(self) -> None:
        graph, status, error = self.graph, current_scope().run.status, None
        try:
            await graph.run()
            if not graph.failures:
                self._value()  # a `result` that cannot be filled in fails the SOP too
        except Exception as caught:
            error = caught
        blamed, failure = status.blamed, self._first_failure()
        if (error or failure) and (undos := self.undos.take(graph.finish_order)):
            culprit = blamed[1] if blamed and blamed[0] is error else "The SOP"
            why = f"{culprit} failed: {describe(error)}" if error else failure[2] if failure else ""
            is_stopped = any(isinstance(each, UndoFailed) for each in graph.errors.values())
            await undo_all(self.name, self.within, undos, f"{why.rstrip('.')}.", only_list=is_stopped)
            status.blamed = blamed
        if error:
            raise error

    @contextmanager
    def _roles_in_environment(self) -> Iterator[None]:
        """Lend the environment to the roles that have none. Unless there is a host, list them in it too."""
        roles, listed = self.roles.values(), self.env.roles
        guests = [role for role in roles if role.rc.env is None]
        added = [] if self.host else [role for role in roles if listed.setdefault(role.name, role) is role]
        for role in guests:
            role.rc.env = self.env
        try:
            yield
        finally:
            for role in guests:
                role.rc.env = None
            for role in added:
                listed.pop(role.name, None)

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
        for step in (step for step in self.order if step in failures):
            who, failure = self.checked.steps[step].role or step, failures[step]
            yield who, failure.reason, f'Step "{step}" failed: {failure.text}'

    def _loops_that_ran_out(self) -> Iterator[Shortfall]:
        for step in self.graph.ran_out:
            loop = self.graph.nodes[step].loop
            assert loop
            yield self.checked.steps[step].role or step, StopReason.max_rounds, loop.ran_out_text(step)

    def _result(self) -> StepResult:
        if failure := self._first_failure():
            self.shortfalls.append(failure)
            return Failed(failure[2], failure[1])
        self.shortfalls += self._loops_that_ran_out()
        return Done(self._value())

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
        item, values = self.checked.steps[node.id], self.graph.values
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
        result = await self.graph.each(node, jobs, left_out=len(every) - len(views))
        self._knowledge(item).add(node.id, [message for exchange in exchanges for message in exchange])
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
            await scope.sleep(backoff_delay(attempt, _FIRST_BACKOFF, _LONGEST_BACKOFF))
        return await self._try(item, values, exchange)

    async def _try(self, item: Resolved, values: Values, exchange: list[Message] | None) -> StepResult:
        try:
            result = await self._perform(item, values, exchange)
        except _UnfitResult as error:  # its work is done all the same
            if error.step is item:
                self._keep_undo(item, values, error.value)
            raise
        if isinstance(result, Done):
            self._keep_undo(item, values, result.value)
        return result

    def _keep_undo(self, item: Resolved, values: Values, result: Any) -> None:
        if item.undo:
            scope, name = current_scope(), str(getattr(item.undo, "name", item.undo))
            undo = Undo(_label(item, values), name, scope.guards, partial(self._undo, item, result))
            self.undos.add([undo], scope.key)

    async def _perform(self, item: Resolved, values: Values, exchange: list[Message] | None) -> StepResult:
        step = item.step
        if item.tool:  # timed inside the call, so that waiting for an approval does not count
            return await self._tool(item, values)
        if step.approve is not None:
            return await waiting.approve(item, values)
        if step.wait is not None:
            return await waiting.wait_for_signal(item, values)
        if step.sleep is not None:
            return await waiting.sleep(item, values)
        if step.fail is not None:
            return Failed(render_text(step.fail, values), StopReason.cancelled, final=True)
        job = (
            partial(self._turn, item, values, exchange)
            if step.sop is None
            else partial(self._nested, item, values)
        )
        try:
            return await within(step.timeout, job)
        except TimedOut as error:
            return Failed(f"It {error}.", StopReason.timeout)

    def _role(self, item: Resolved) -> Role:
        return self.roles.get(item.role or "", self.default)

    def _publish(self, item: Resolved, message: Message) -> Message:
        """A step's output is a message in the environment, and wakes nobody: the graph decides what is next."""
        fields: dict[str, Any] = {
            "cause_by": item.step.id,
            "cause_types": (message.cause_by, *message.cause_types),
        }
        if self.host:  # it may repeat what was told to the host in private
            fields["send_to"] = (
                frozenset({self.host.name}) if self.host.name in self.env.roles else frozenset()
            )
        return self.env.router.publish(message.model_copy(update=fields), current_scope(), deliver=False)

    def _typed(self, item: Resolved, value: Any) -> Any:
        output = output_for(item.output)
        if output is None:
            return value
        try:
            return output.read(json_text(value))
        except ValueError as error:
            raise _UnfitResult(item, value, error) from None

    async def _tool(self, item: Resolved, values: Values) -> StepResult:
        def finish(tool: Tool, result: ToolResult) -> Any:
            value, sender = self._typed(item, result.value), current_scope().role
            text, urls = result.shown if value is result.value else shown(value)
            self._publish(item, Message(text, role="tool", cause_by=tool, sent_from=sender, **attached(urls)))
            return value

        assert item.tool
        step, toolset = item.step, await self._toolset(item, item.tool)
        return await _RUNNER.call_tool(
            self._caller(item),
            item.tool,
            step.args or {},
            values,
            toolset=toolset,
            timeout=step.timeout,
            finish=finish,
        )

    async def _undo(self, item: Resolved, result: Any) -> StepResult:
        assert item.undo
        toolset = await self._toolset(item, item.undo)
        tool = toolset.tools.get(item.undo) if isinstance(item.undo, str) else item.undo
        args = {name: "${result}"} if tool and (name := undo_parameter(tool)) else {}
        return await _RUNNER.call_tool(
            self._caller(item),
            item.undo,
            args,
            {"result": result},
            toolset=toolset,
            finish=lambda _, got: got.value,
        )

    def _caller(self, item: Resolved) -> Role | None:
        return self._role(item) if item.role and self._role(item) is not self.host else None

    async def _toolset(self, item: Resolved, tool: Tool | str) -> Toolset:
        if not isinstance(tool, str):  # a name is that of one of a server's tools
            return NO_TOOLS
        offered = await connected([*self.checked.tools, *flat_tools(self._role(item))])
        return Toolset(list({each.name: each for each in offered}.values()))

    async def _nested(self, item: Resolved, values: Values) -> StepResult:
        given = render(item.step.prompt or ("${item}" if "item" in values else "${input}"), values)
        given = given + self._feedback(item) if isinstance(given, str) else given
        inner = SOPRun(item.step.sop, self.env, self.host, f"{self.name}/{item.step.id}")
        key, label = current_scope().key, _label(item, values)
        inner.within = f"{self.within}{label}/"
        result = None
        try:
            with current_scope().branch():
                result = await inner.run(to_message("" if given is None else given))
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
        self.replies += inner.replies
        return Done(self._typed(item, result.value))

    def _feedback(self, item: Resolved) -> str:
        """What a step that runs again is shown."""
        if item.step.id not in self.graph.sent_back:
            return ""
        by, why = self.graph.sent_back[item.step.id]
        if language_of(self._role(item)) == "zh":
            return f"\n\n这一步正在重做。上一轮中，步骤“{by}”的结果是：\n{why}"
        return f'\n\nThis step is being done again. On the last pass, the step "{by}" gave:\n{why}'

    async def _turn(self, item: Resolved, values: Values, exchange: list[Message] | None) -> StepResult:
        step, role = item.step, self._role(item)
        overrides: dict[str, Any] = {"mode": ReAct(), "output": None} if role is self.host else {}
        await _RUNNER.wait_for_next_turn()
        known = self._knowledge(item).at(step.id)
        memory = copy_of(known)
        if item.action:
            args = step.args and render(step.args, values)
            action = (
                item.action
                if args is None
                else _WithArguments(name=item.action.name, action=item.action, arguments=args)
            )
            overrides |= {"mode": "by_order", "actions": [action]}
        if step.prompt is not None:
            text = render_text(step.prompt, values)
            given = [look_up(path, values) for path in references(step.prompt)]
        else:  # an action is given what it needs as its history, the last of it as the news
            needed = [values.get(other) for other in self.graph.nodes[step.id].needs] or [values["input"]]
            given = [value for value in [*needed, values.get("item")] if value is not None]
            *earlier, text = list(map(json_text, given)) or [""]
            memory.add_batch(Message(each) for each in earlier)
        reads_task = not self.graph.nodes[step.id].needs if step.prompt is None else "${input" in step.prompt
        urls = [*(attachments_of(self.task) if reads_task else ()), *shown(given).attachments]
        prompt = Message(text + self._feedback(item), **attached(urls))
        stopped = self._knowledge(item).stopped

        def keep_work(work: str) -> None:
            stopped[step.id, text] = prompt, work

        reply = await _RUNNER.take_turn(
            role,
            prompt,
            memory=memory,
            output=item.output,
            publish=partial(self._publish, item),
            overrides=overrides,
            keep_work=keep_work,
        )
        if isinstance(reply, Failed):
            return reply
        stopped.pop((step.id, text), None)  # that of an earlier try
        said = [prompt, reply] if reply else [prompt]
        self.replies += said[1:]
        if exchange is None:
            self._knowledge(item).add_turn(step.id, said, known, memory)
        else:
            exchange += said
        return Done(reply and output_of(reply))

    def _knowledge(self, item: Resolved) -> Knowledge:
        role = self._role(item)
        if role not in self.knowledge:
            needs = self.graph.shape.needs
            self.knowledge[role] = Knowledge(role, self.order, needs, keeps_summaries=not self.is_old)
        return self.knowledge[role]


def _label(item: Resolved, values: Values) -> str:
    return item.step.id if item.step.for_each is None else f"{item.step.id}[{values['index']}]"
