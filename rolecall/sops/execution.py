"""One run of an SOP: each kind of step, on the graph executor."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

from rolecall.actions.action import Action
from rolecall.actions.calls import ToolResult
from rolecall.actions.tool import Tool
from rolecall.actions.toolset import NO_TOOLS, Toolset, connected
from rolecall.backoff import backoff_delay
from rolecall.environment.environment import Environment
from rolecall.errors import describe
from rolecall.graph.executor import Done, Failed, GraphRun, StepResult
from rolecall.graph.references import StepError, as_data, look_up, references, render, render_text
from rolecall.graph.shape import Node
from rolecall.limits import StopReason
from rolecall.llm.asking import output_for
from rolecall.messages import Message, attached, attachments_of, json_text, output_of, to_message
from rolecall.questions import Refuse, approves
from rolecall.roles import ReAct, Role
from rolecall.roles.fields import flat_tools, language_of
from rolecall.roles.memory import copy_of
from rolecall.roles.steps import StepRunner
from rolecall.runtime.asking import ask_person
from rolecall.runtime.cleanup import unless_paused
from rolecall.runtime.hooks import hooks_attribute, with_hooks
from rolecall.runtime.membership import dismiss
from rolecall.runtime.scope import current_scope
from rolecall.runtime.timeouts import TimedOut, within
from rolecall.sops.checks import Approval, Resolved
from rolecall.sops.definition import SOPDefinition, ready
from rolecall.sops.knowledge import Knowledge
from rolecall.sops.outline import outline
from rolecall.text import brief
from rolecall.values import shown

Values = Mapping[str, Any]
_FIRST_BACKOFF, _LONGEST_BACKOFF = 0.05, 5.0  # seconds
_RUNNER = StepRunner(replannable=False)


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
        self.shortfalls: list[tuple[str, StopReason, str]] = []  # who, why, and in words

    async def final_value(self, task: Message) -> Any:
        """Run it, and report each shortfall as a turn that was cut short. None if it failed."""
        result = await self.run(task)
        for who, reason, text in self.shortfalls:
            scope = current_scope().branch(current_scope().next_key("shortfall"))
            scope.role = self.host.name if self.host else who
            scope.note("cut_short", reason=reason.value, in_step=scope.in_step, text=text)
            scope.note("note", text=text)
            if self.host and self.host.rc.turn_state:
                self.host.rc.turn_state.cut = reason
        return result.value if isinstance(result, Done) else None

    async def run(self, task: Message) -> StepResult:
        checked = self.checked
        self.task = task
        self.graph = graph = GraphRun(
            self.name, checked.nodes, self._step, {"input": output_of(task)}, self.sop.max_concurrency
        )
        steps = outline(checked, graph.shape, self.roles)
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
                await graph.run()
        finally:
            scope.guards = guards
            for knowledge in self.knowledge.values():
                unless_paused(scope.run, scope.key, knowledge.remember)
            given = (self.host, *self.checked.roles.values())
            dismiss(scope, (role for role in (*self.roles.values(), self.default) if role not in given))
        return self._result()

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

    def _result(self) -> StepResult:
        graph = self.graph
        for step in self.order:
            who = self.checked.steps[step].role or step
            if step in graph.failures:
                failure = graph.failures[step]
                self.shortfalls.append((who, failure.reason, f'Step "{step}" failed: {failure.text}'))
                return Failed(self.shortfalls[-1][2], failure.reason)
        for step in graph.ran_out:
            loop = graph.nodes[step].loop
            assert loop and loop.until
            text = f'The loop at step "{step}" ran out: after {loop.max} passes, {loop.until.text} does not hold.'
            self.shortfalls.append((self.checked.steps[step].role or step, StopReason.max_rounds, text))
        if self.sop.result is not None:
            return Done(render(self.sop.result, graph.values))
        done = (step for step in reversed(self.order) if graph.status[step] == "done")
        return Done(next((graph.values[step] for step in done), None))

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
        step = item.step
        if item.tool:  # timed inside the call, so that waiting for an approval does not count
            return await self._tool(item, values)
        if step.approve is not None:
            job = partial(self._approve, item, values)
        elif step.sop is not None:
            job = partial(self._nested, item, values)
        else:
            job = partial(self._turn, item, values, exchange)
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
            raise StepError(f'The result of step "{item.step.id}" does not fit its output: {error}') from None

    async def _tool(self, item: Resolved, values: Values) -> StepResult:
        def finish(tool: Tool, result: ToolResult) -> Any:
            value, sender = self._typed(item, result.value), current_scope().role
            text, urls = result.shown if value is result.value else shown(value)
            self._publish(item, Message(text, role="tool", cause_by=tool, sent_from=sender, **attached(urls)))
            return value

        role, step, toolset = self._role(item), item.step, NO_TOOLS
        assert item.tool
        if isinstance(item.tool, str):  # one of a server's tools
            offered = await connected([*self.checked.tools, *flat_tools(role)])
            toolset = Toolset(list({tool.name: tool for tool in offered}.values()))
        caller = role if item.role and role is not self.host else None
        return await _RUNNER.call_tool(
            caller, item.tool, step.args or {}, values, toolset=toolset, timeout=step.timeout, finish=finish
        )

    async def _approve(self, item: Resolved, values: Values) -> StepResult:
        scope = current_scope().branch()
        scope.role = item.role or scope.role
        with scope:
            answer = await ask_person("step", render_text(item.step.approve or "", values))
        if approves(answer):
            return Done(Approval(approved=True))
        reason = answer.reason if isinstance(answer, Refuse) else getattr(answer, "text", "")
        refusal = Approval(approved=False, reason=reason)
        return Failed(f"A person refused. {reason}".strip(), StopReason.cancelled, True, True, refusal)

    async def _nested(self, item: Resolved, values: Values) -> StepResult:
        given = render(item.step.prompt or ("${item}" if "item" in values else "${input}"), values)
        given = given + self._feedback(item) if isinstance(given, str) else given
        inner = SOPRun(item.step.sop, self.env, self.host, f"{self.name}/{item.step.id}")
        with current_scope().branch():
            result = await inner.run(to_message("" if given is None else given))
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
