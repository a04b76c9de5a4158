"""Carrying out the steps of a plan."""

from __future__ import annotations

from functools import partial
from typing import Any

from pydantic_core import to_jsonable_python

from rolecall.actions.calls import ToolResult
from rolecall.actions.tool import Tool
from rolecall.graph.executor import GraphRun
from rolecall.graph.references import StepError, render_text
from rolecall.graph.results import Done, Failed, StepResult
from rolecall.graph.shape import Node, reachable
from rolecall.messages import Message, attached, attachments_of, output_of
from rolecall.roles.memory import Memory
from rolecall.roles.modes.planning.actions import PlanAction
from rolecall.roles.modes.planning.plan import PlanStep, tag_of
from rolecall.roles.modes.react.mode import ReAct
from rolecall.roles.outgoing import publish_quietly
from rolecall.roles.role import Role
from rolecall.roles.steps import StepRunner
from rolecall.values import described, json_text


class ExecutePlan(PlanAction):
    """Run the steps that are pending; under `each_step`, only those that are ready."""

    async def run(self, *args: Any, **kwargs: Any) -> Message:
        plan, steps = self.plan, {step.id: step for step in self.plan.steps}
        results, inputs = {step.id: step.result for step in plan.done}, {s.id: s.inputs for s in plan.steps}
        nodes = [
            Node(s.id, tuple(other for other in inputs[s.id] if other not in results)) for s in plan.pending
        ]
        if self.settings.replan == "each_step":
            nodes = [node for node in nodes if not node.needs]
        toolsets, order = await self._toolsets(), {step: index for index, step in enumerate(steps)}
        runner = StepRunner(replannable=True)

        def finish(name: str, tool: Tool, result: ToolResult) -> Any:
            steps[name] = steps[name].model_copy(update={"attachments": result.attachments})
            return _as_json(result.value)

        async def perform(node: Node) -> StepResult:
            step, values = steps[node.id], graph.values
            named = [role for role in self.executors if role.name == step.executor]
            able = [role for role in self.executors if step.tool in toolsets[role.name].tools]
            executor = (named or able or self.executors)[0]
            if step.tool:
                toolset = toolsets[executor.name]
                return await runner.call_tool(
                    executor,
                    step.tool,
                    step.args,
                    values,
                    toolset=toolset,
                    finish=partial(finish, step.id),
                )
            earlier = sorted(reachable(inputs, inputs[step.id]), key=order.__getitem__)
            known = [steps[other].model_copy(update={"result": values[other]}) for other in earlier]
            return await self._work(runner, executor, step, known, values)

        graph = GraphRun("plan", nodes, perform, results, self.settings.max_concurrency, plan=tag_of(plan))
        try:
            await runner.run_for_others(graph)
        finally:
            done = (name for name in steps if graph.status.get(name) == "done")
            self.finished = [steps[name].model_copy(update={"result": graph.values[name]}) for name in done]
        for name, status in graph.status.items():
            if status in ("done", "failed"):
                result = graph.values[name] if status == "done" else graph.failures[name].text
                steps[name] = steps[name].model_copy(update={"status": status, "result": result})
        return self._message(steps=list(steps.values()))

    async def _work(
        self,
        runner: StepRunner,
        executor: Role,
        step: PlanStep,
        known: list[PlanStep],
        values: dict[str, Any],
    ) -> StepResult:
        prompts, settings = self._prompts, self.settings
        try:
            task = prompts.step.format(render_text(step.task, values))
        except StepError as error:
            return Failed(str(error))
        prompt = "\n\n".join(
            filter(None, (prompts.task.format(self.plan.task), self._listed(prompts.results, known), task))
        )
        urls = [
            *attachments_of(*self.turn.role.rc.news),
            *(url for other in known for url in other.attachments),
        ]
        mode = settings.react or ReAct(language=settings.language)
        reply = await runner.take_turn(
            executor,
            Message(prompt, **attached(urls)),
            memory=Memory(self._earlier()),
            publish=partial(self._report, executor),
            overrides={"mode": mode, "output": None},
            keep_work=lambda work: self.unfinished.append(step.model_copy(update={"result": work})),
        )
        return reply if isinstance(reply, Failed) else Done(reply and _as_json(output_of(reply)))

    def _report(self, executor: Role, reply: Message) -> Message:
        """Another executor's result is published, so that the team's history has it."""
        if executor is self.turn.role or executor.rc.env is None:
            return reply
        return publish_quietly(executor, reply.model_copy(update={"cause_by": "ExecuteStep"}))


def _as_json(value: Any) -> Any:
    try:
        return to_jsonable_python(described(value, []), fallback=str)
    except ValueError:
        return json_text(value)
