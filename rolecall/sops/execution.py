"""One run of an SOP: each kind of step, on the graph executor."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import anyio

from rolecall.actions.action import Action
from rolecall.actions.calls import NotAllowed, OutcomeUnknown, call_tool
from rolecall.actions.tool import Tool
from rolecall.actions.toolset import Toolset, connected
from rolecall.environment.environment import Environment
from rolecall.errors import describe
from rolecall.graph.executor import Done, Execution, Failed, Outcome
from rolecall.graph.references import StepError, as_data, fitted, render, render_text
from rolecall.graph.shape import Node, reachable
from rolecall.limits import StopReason
from rolecall.llm.asking import output_for
from rolecall.messages import Message, json_text, output_of, to_message
from rolecall.questions import Refuse, approves
from rolecall.roles import ReAct, Role
from rolecall.roles.steps import take_step
from rolecall.roles.turn import act_as
from rolecall.runtime.gate import ask_person
from rolecall.runtime.scope import TimedOut, current_scope, within
from rolecall.sops.checks import Approval, Checked, Resolved
from rolecall.text import brief

if TYPE_CHECKING:
    from rolecall.sops.sop import SOP

Values = Mapping[str, Any]
_FIRST_BACKOFF, _LONGEST_BACKOFF = 0.05, 5.0  # seconds


class _WithArguments(Action):
    """An Action as a todo, called with a step's `args` in place of the history."""

    action: Any
    arguments: dict[str, Any]

    async def run(self, *args: Any, **kwargs: Any) -> Any:
        return await self.action.run(**self.arguments)


class Performance:
    """`host` is the role whose mode the SOP is, and `cast` has the role for each name."""

    def __init__(
        self, sop: SOP, checked: Checked, env: Environment, host: Role | None, prefix: str = ""
    ) -> None:
        self.sop, self.checked, self.env, self.host, self.name = sop, checked, env, host, prefix or sop.name
        self.cast = {name: make() for name, make in checked.makers.items()}
        # A mode serves every clone of its role, so the roles in it are never used up.
        self.cast |= {name: role.clone() if host else role for name, role in checked.roles.items()}
        self.default = host or Role(name="Assistant")
        self.order = {step: index for index, step in enumerate(checked.steps)}
        self.said: dict[str, dict[str, list[Message]]] = {}  # prompts and replies, by role and step
        self.shortfalls: list[tuple[str, StopReason, str]] = []  # who, why, and in words

    async def run(self, task: Message) -> Outcome:
        checked = self.checked
        self.task = task
        self.execution = execution = Execution(
            self.name, checked.nodes, self._step, {"input": output_of(task)}, self.sop.max_concurrency
        )
        current_scope().note(
            "graph", name=self.name, source="sop", version=0, steps=[self._drawn(n) for n in checked.nodes]
        )
        lodgers = [role for role in self.cast.values() if role.rc.env is None]
        for role in lodgers:
            role.rc.env = self.env
        added = (
            []
            if self.host
            else [role for role in self.cast.values() if self.env.roles.setdefault(role.name, role) is role]
        )
        try:
            await execution.run()
        finally:
            for role in lodgers:
                role.rc.env = None
            for role in added:
                self.env.roles.pop(role.name, None)
            self._remember()
        return self._result()

    def _drawn(self, node: Node) -> dict[str, Any]:
        item = self.checked.steps[node.id]
        tool = item.tool.name if isinstance(item.tool, Tool) else item.tool
        task = item.step.prompt or item.step.approve or tool or str(item.action or item.step.sop.name)
        return {
            "id": node.id,
            "task": brief(task, 200),
            "needs": list(node.needs),
            "role": item.role,
            "tool": tool,
        }

    def _remember(self) -> None:
        """The steps' exchanges join their roles' memories, in step order whichever finished first."""
        for role in {*self.cast.values(), self.default}:
            steps = self.said.get(role.name, {})
            role.rc.memory.add_batch(
                m for step in sorted(steps, key=self.order.__getitem__) for m in steps[step]
            )

    def _result(self) -> Outcome:
        execution = self.execution
        for step in self.order:
            who = self.checked.steps[step].role or step
            if step in execution.failures:
                failure = execution.failures[step]
                self.shortfalls.append((who, failure.reason, f'Step "{step}" failed: {failure.text}'))
                return Failed(self.shortfalls[-1][2], failure.reason)
        for step in execution.ran_out:
            loop = execution.nodes[step].loop
            assert loop and loop.until
            text = f'The loop at step "{step}" ran out: after {loop.max} passes, {loop.until.text} does not hold.'
            self.shortfalls.append((self.checked.steps[step].role or step, StopReason.max_rounds, text))
        if self.sop.result is not None:
            return Done(render(self.sop.result, execution.values))
        done = (step for step in reversed(self.order) if execution.status[step] == "done")
        return Done(next((execution.values[step] for step in done), None))

    async def _step(self, node: Node) -> Outcome:
        item, values = self.checked.steps[node.id], self.execution.values
        if item.step.for_each is None:
            return await self._keep_trying(item, values, None)
        items = as_data(render(item.step.for_each, values))
        if not isinstance(items, list | tuple | None):
            raise StepError(
                f'for_each of step "{node.id}" needs a list, and got {brief(json_text(items))!r}.'
            )
        views = [ChainMap({"item": each, "index": index}, values) for index, each in enumerate(items or ())]
        views = [view for view in views if item.keep is None or item.keep.holds(view)]
        exchanges: list[list[Message]] = [[] for _ in views]
        jobs = [partial(self._keep_trying, item, *pair) for pair in zip(views, exchanges, strict=True)]
        outcome = await self.execution.each(node, jobs)
        self._heard(item, [message for exchange in exchanges for message in exchange])
        return outcome

    async def _keep_trying(self, item: Resolved, values: Values, exchange: list[Message] | None) -> Outcome:
        step, scope = item.step, current_scope()
        for attempt in range(step.retries):
            try:
                outcome = await self._try(item, values, exchange)
                if isinstance(outcome, Done) or outcome.final:
                    return outcome
                problem = outcome.text
            except StepError:
                raise
            except Exception as error:
                problem = describe(error)
            scope.note("note", text=f'Step "{step.id}" failed ({problem}), and is tried again.')
            if scope.run.caught_up:
                await anyio.sleep(min(_FIRST_BACKOFF * 2**attempt, _LONGEST_BACKOFF))
        return await self._try(item, values, exchange)

    async def _try(self, item: Resolved, values: Values, exchange: list[Message] | None) -> Outcome:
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
        return self.cast.get(item.role or "", self.default)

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
        return self.env._publish(message.model_copy(update=fields), current_scope(), deliver=False)

    def _typed(self, item: Resolved, value: Any) -> Any:
        output = output_for(item.output)
        if output is None:
            return value
        try:
            return output.read(json_text(value))
        except ValueError as error:
            raise StepError(f'The result of step "{item.step.id}" does not fit its output: {error}') from None

    async def _tool(self, item: Resolved, values: Values) -> Outcome:
        role, scope = self._role(item), current_scope().branch()
        if item.role and role is not self.host:
            act_as(role, scope)
        with scope:
            tool = item.tool
            if not isinstance(tool, Tool):
                found = {
                    each.name: each for each in await connected([*self.checked.tools, *role._flat_tools()])
                }
                if tool not in found:
                    raise StepError(Toolset(list(found.values())).unknown(str(tool)))
                tool = found[tool]
            try:
                value = await call_tool(
                    tool, fitted(tool.parameters, render(item.step.args or {}, values)), item.step.timeout
                )
            except NotAllowed as error:
                return Failed(str(error), StopReason.cancelled, final=True)
            except (TimeoutError, OutcomeUnknown) as error:
                return Failed(str(error), StopReason.timeout, final=isinstance(error, OutcomeUnknown))
            value = self._typed(item, value)
            self._publish(item, Message(json_text(value), role="tool", cause_by=tool, sent_from=scope.role))
        return Done(value)

    async def _approve(self, item: Resolved, values: Values) -> Outcome:
        scope = current_scope().branch()
        scope.role = item.role or scope.role
        with scope:
            answer = await ask_person("step", render_text(item.step.approve or "", values))
        if approves(answer):
            return Done(Approval(approved=True))
        reason = answer.reason if isinstance(answer, Refuse) else getattr(answer, "text", "")
        refusal = Approval(approved=False, reason=reason)
        return Failed(f"A person refused. {reason}".strip(), StopReason.cancelled, True, True, refusal)

    async def _nested(self, item: Resolved, values: Values) -> Outcome:
        sop: SOP = item.step.sop
        given = render(item.step.prompt or ("${item}" if "item" in values else "${input}"), values)
        given = given + self._feedback(item) if isinstance(given, str) else given
        inner = Performance(sop, sop._ready(self.host), self.env, self.host, f"{self.name}/{item.step.id}")
        with current_scope().branch():
            outcome = await inner.run(to_message("" if given is None else given))
        if isinstance(outcome, Failed):
            return outcome
        self.shortfalls += inner.shortfalls
        return Done(self._typed(item, outcome.value))

    def _feedback(self, item: Resolved) -> str:
        """What a step that runs again is shown."""
        if item.step.id not in self.execution.sent_back:
            return ""
        by, why = self.execution.sent_back[item.step.id]
        if getattr(self._role(item).mode, "language", "en") == "zh":
            return f"\n\n这一步正在重做。上一轮中，步骤“{by}”的结果是：\n{why}"
        return f'\n\nThis step is being done again. On the last pass, the step "{by}" gave:\n{why}'

    async def _turn(self, item: Resolved, values: Values, exchange: list[Message] | None) -> Outcome:
        step, role = item.step, self._role(item)
        setup: dict[str, Any] = {"mode": ReAct(), "output": None} if role is self.host else {}
        knows = self._knows(role, step.id)
        if item.action:
            args = step.args and render(step.args, values)
            action = (
                item.action
                if args is None
                else _WithArguments(name=item.action.name, action=item.action, arguments=args)
            )
            setup |= {"mode": "by_order", "actions": [action]}
        if step.prompt is not None:
            text = render_text(step.prompt, values)
        else:  # an action is given what it needs as its history, the last of it as the news
            needed = [values.get(other) for other in self.execution.nodes[step.id].needs] or [values["input"]]
            *earlier, text = [
                json_text(value) for value in [*needed, values.get("item")] if value is not None
            ] or [""]
            knows += [Message(each) for each in earlier]
        prompt = Message(
            text + self._feedback(item), images=self.task.images if "${input" in (step.prompt or "") else ()
        )
        publish = partial(self._publish, item)
        reply = await take_step(role, prompt, knows=knows, output=item.output, publish=publish, setup=setup)
        if isinstance(reply, Failed):
            return reply
        said = [prompt, reply] if reply else [prompt]
        if exchange is None:
            self._heard(item, said)
        else:
            exchange += said
        return Done(reply and output_of(reply))

    def _heard(self, item: Resolved, messages: list[Message]) -> None:
        self.said.setdefault(self._role(item).name, {}).setdefault(item.step.id, []).extend(messages)

    def _knows(self, role: Role, step: str) -> list[Message]:
        """The role's memory, and its own part in the steps that this one depends on.

        What ran beside it is left out, so that a prompt never depends on which step finished first.
        """
        said = self.said.get(role.name, {})
        earlier = said.keys() & reachable(self.execution.shape.needs, [step]) if said else ()
        return [
            *role.rc.memory,
            *(m for other in sorted(earlier, key=self.order.__getitem__) for m in said[other]),
        ]
