"""The work that an SOP's roles do for its steps: a turn, a tool call or an undo."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

from rolecall.actions.action import Action
from rolecall.actions.calls import ToolResult
from rolecall.actions.tool import Tool, ToolSource
from rolecall.actions.toolset import NO_TOOLS, Toolset, connected
from rolecall.environment.environment import Environment
from rolecall.graph.executor import GraphRun
from rolecall.graph.references import StepError, look_up, references, render, render_text
from rolecall.graph.results import Done, Failed, StepResult
from rolecall.llm.asking import output_for
from rolecall.messages import Message, attached, attachments_of, output_of
from rolecall.roles import ReAct, Role
from rolecall.roles.fields import flat_tools, language_of
from rolecall.roles.memory import copy_of
from rolecall.roles.steps import StepRunner
from rolecall.runtime.cleanup import unless_paused
from rolecall.runtime.membership import dismiss
from rolecall.runtime.scope import current_scope
from rolecall.sops.checks import Checked, Resolved
from rolecall.sops.knowledge import Knowledge
from rolecall.sops.step_tools import undo_parameter
from rolecall.values import json_text, shown

Values = Mapping[str, Any]


class UnfitResult(StepError):
    def __init__(self, step: Resolved, value: Any, problem: ValueError) -> None:
        super().__init__(f'The result of step "{step.step.id}" does not fit its output: {problem}')
        self.step, self.value = step, value


class _WithArguments(Action):
    """An Action as a todo, called with a step's `args` in place of the history."""

    action: Any
    arguments: dict[str, Any]

    async def run(self, *args: Any, **kwargs: Any) -> Any:
        return await self.action.run(**self.arguments)


class StepWork:
    """For one run of an SOP. `roles` has the role for each name, and `host` is the one whose mode the SOP is."""

    def __init__(
        self,
        checked: Checked,
        graph: GraphRun,
        task: Message,
        env: Environment,
        roles: dict[str, Role],
        host: Role | None,
        *,
        keeps_summaries: bool,
    ) -> None:
        self._graph, self._task, self._env = graph, task, env
        self._roles, self._host, self._default = roles, host, host or Role(name="Assistant")
        self._tools, self._order = checked.tools, {step: index for index, step in enumerate(checked.steps)}
        self._given = (host, *checked.roles.values())
        self._keeps_summaries = keeps_summaries
        self._knowledge: dict[Role, Knowledge] = {}
        self._runner = StepRunner(replannable=False)
        self.held = self._runner.held
        self.replies: list[Message] = []  # of the steps' turns

    def end(self) -> None:
        """The roles remember their steps, and those that were made for this run leave it."""
        self.held.apply()
        scope = current_scope()
        for knowledge in self._knowledge.values():
            unless_paused(scope.run, scope.key, knowledge.remember)
        dismiss(scope, (role for role in (*self._roles.values(), self._default) if role not in self._given))

    def _role(self, item: Resolved) -> Role:
        return self._roles.get(item.role or "", self._default)

    def _publish(self, item: Resolved, message: Message) -> Message:
        """A step's output is a message in the environment, and wakes nobody: the graph decides what is next."""
        fields: dict[str, Any] = {
            "cause_by": item.step.id,
            "cause_types": (message.cause_by, *message.cause_types),
        }
        if self._host:  # it may repeat what was told to the host in private
            fields["send_to"] = (
                frozenset({self._host.name}) if self._host.name in self._env.roles else frozenset()
            )
        return self._env.router.publish(message.model_copy(update=fields), current_scope(), deliver=False)

    def typed(self, item: Resolved, value: Any) -> Any:
        output = output_for(item.output)
        if output is None:
            return value
        try:
            return output.read(json_text(value))
        except ValueError as error:
            raise UnfitResult(item, value, error) from None

    async def call_tool(self, item: Resolved, values: Values) -> StepResult:
        def finish(tool: Tool, result: ToolResult) -> Any:
            value, sender = self.typed(item, result.value), current_scope().role
            text, urls = result.shown if value is result.value else shown(value)
            self._publish(item, Message(text, role="tool", cause_by=tool, sent_from=sender, **attached(urls)))
            return value

        assert item.tool
        step, toolset = item.step, await self._toolset(item, item.tool)
        return await self._runner.call_tool(
            self._caller(item),
            item.tool if isinstance(item.tool, str) else item.tool.among(self._offered(item)),
            step.args or {},
            values,
            toolset=toolset,
            timeout=step.timeout,
            finish=finish,
        )

    async def undo(self, item: Resolved, result: Any) -> StepResult:
        assert item.undo
        toolset = await self._toolset(item, item.undo)
        tool = toolset.tools.get(item.undo) if isinstance(item.undo, str) else item.undo
        args = {name: "${result}"} if tool and (name := undo_parameter(tool)) else {}
        return await self._runner.call_tool(
            self._caller(item),
            item.undo,
            args,
            {"result": result},
            toolset=toolset,
            finish=lambda _, got: got.value,
        )

    def _caller(self, item: Resolved) -> Role | None:
        return self._role(item) if item.role and self._role(item) is not self._host else None

    def _offered(self, item: Resolved) -> list[Tool | ToolSource]:
        return [*self._tools, *flat_tools(self._role(item))]

    async def _toolset(self, item: Resolved, tool: Tool | str) -> Toolset:
        if not isinstance(tool, str):  # a name is that of one of a server's tools
            return NO_TOOLS
        offered = await connected(self._offered(item))
        return Toolset(list({each.name: each for each in offered}.values()))

    def feedback(self, item: Resolved) -> str:
        """What a step that runs again is shown."""
        if item.step.id not in self._graph.sent_back:
            return ""
        by, why = self._graph.sent_back[item.step.id]
        if language_of(self._role(item)) == "zh":
            return f"\n\n这一步正在重做。上一轮中，步骤“{by}”的结果是：\n{why}"
        return f'\n\nThis step is being done again. On the last pass, the step "{by}" gave:\n{why}'

    def attachments_in(self, prompt: str, values: Values) -> list[str]:
        """The pictures and files of all that a prompt refers to."""
        paths = references(prompt)
        reads_task = any(path[0] == "input" for path in paths)
        return self._attachments([look_up(path, values) for path in paths], with_task=reads_task)

    def _attachments(self, given: list[Any], *, with_task: bool) -> list[str]:
        return [*(attachments_of(self._task) if with_task else ()), *shown(given).attachments]

    async def take_turn(self, item: Resolved, values: Values, exchange: list[Message] | None) -> StepResult:
        step, role = item.step, self._role(item)
        overrides: dict[str, Any] = {"mode": ReAct(), "output": None} if role is self._host else {}
        await self._runner.wait_for_next_turn()
        known = self.knowledge_for(item).at(step.id)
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
            urls = self.attachments_in(step.prompt, values)
        else:  # an action is given what it needs as its history, the last of it as the news
            needed = [values.get(other) for other in self._graph.nodes[step.id].needs] or [values["input"]]
            given = [value for value in [*needed, values.get("item")] if value is not None]
            *earlier, text = list(map(json_text, given)) or [""]
            memory.add_batch(Message(each) for each in earlier)
            urls = self._attachments(given, with_task=not self._graph.nodes[step.id].needs)
        prompt = Message(text + self.feedback(item), **attached(urls))
        stopped = self.knowledge_for(item).stopped

        def keep_work(work: str) -> None:
            if self._keeps_summaries:  # a run of version 0.1 keeps neither
                stopped[step.id, text] = prompt, work

        reply = await self._runner.take_turn(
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
            self.knowledge_for(item).add_turn(step.id, said, known, memory)
        else:
            exchange += said
        return Done(reply and output_of(reply))

    def knowledge_for(self, item: Resolved) -> Knowledge:
        role = self._role(item)
        if role not in self._knowledge:
            needs = self._graph.shape.needs
            self._knowledge[role] = Knowledge(role, self._order, needs, keeps_summaries=self._keeps_summaries)
        return self._knowledge[role]
