"""The three Actions of plan-and-execute. One role runs them all, or a team runs one each."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

from pydantic_core import to_jsonable_python

from rolecall.actions.calls import call_tool
from rolecall.actions.toolset import Toolset
from rolecall.errors import OutputError, describe
from rolecall.graph.executor import Done, Execution, Failed, Outcome
from rolecall.graph.references import StepError, fitted, literal, render, render_text
from rolecall.graph.shape import Node, reachable
from rolecall.limits import StopReason
from rolecall.llm.asking import answer
from rolecall.llm.chat import Chat
from rolecall.messages import Message, json_text, output_of
from rolecall.questions import Approve, Refuse, approves
from rolecall.roles.memory import Memory
from rolecall.roles.modes.base import Means, cut_short
from rolecall.roles.modes.planning.plan import Plan, PlanStep
from rolecall.roles.modes.planning.prompts import WORDS, Words
from rolecall.roles.modes.planning.reading import BadPlan, Finish, checked_steps, read_plan
from rolecall.roles.modes.react.mode import ReAct
from rolecall.roles.role import Role
from rolecall.roles.steps import take_step
from rolecall.roles.turn import act_as
from rolecall.runtime.gate import ask_person
from rolecall.runtime.scope import current_scope
from rolecall.text import clip, fill

if TYPE_CHECKING:
    from rolecall.roles.modes.planning.mode import PlanExecute

_TRIES = 3  # for a usable plan, and for an approved one
_SHOWN = 8000  # characters of one result in a prompt


class _Refused(Exception):
    """A person will not have the plan run."""


class PlanAction(Means):
    """Takes `plan`, and returns a message that carries the plan as it now stands."""

    plan: Plan
    executors: list[Any]
    if TYPE_CHECKING:
        settings: PlanExecute
    else:
        settings: Any

    @property
    def _role(self) -> Role:
        role: Role = current_scope().actor
        return role

    @property
    def _words(self) -> Words:
        return WORDS[self.settings.language]

    async def _toolsets(self) -> dict[str, Toolset]:
        return {role.name: await role._toolset(with_actions=False) for role in self.executors}

    def _message(self, **changes: Any) -> Message:
        plan = self.plan.model_copy(update=changes)
        plan._executors = self.executors
        return Message(str(plan) if plan.answer is None else plan.answer, instruct_content=plan)

    def _earlier(self) -> list[Message]:
        """The conversation before this task. Of an earlier plan, only its task is kept."""
        rc, tasks = self._role.rc, {self.plan.task}
        news, earlier = {message.id for message in rc.news}, []
        for message in rc.memory:
            plan = message.instruct_content
            if not isinstance(plan, Plan):
                earlier += [] if message.id in news or message.cause_by == "ExecuteStep" else [message]
            elif plan.task not in tasks:
                tasks.add(plan.task)
                earlier.append(Message(plan.task))
        return earlier

    def _chat(self, text: str) -> Chat:
        return Memory([*self._earlier(), Message(text)])._conversation(self._role.name)

    def _listed(self, title: str, steps: list[PlanStep]) -> str:
        lines = (f"{step}\n{clip(json_text(step.result), _SHOWN)}" for step in steps)
        return "\n".join([title, *lines]) if steps else ""


class _Planning(PlanAction):
    """What making a plan and revising it share."""

    async def _propose(self, chat: Chat, template: str, progress: str = "") -> list[PlanStep] | Finish | None:
        """Ask until there are approved steps or an answer. None if the model never gives either."""
        toolsets, scope = await self._toolsets(), current_scope()
        instructions = fill(template, tools=self._catalogue(toolsets), task=self.plan.task, progress=progress)
        system = "\n\n".join(filter(None, (self._role._persona(), instructions)))
        unusable = refusals = 0
        while unusable < _TRIES:
            response = await chat.complete(self.llm, system, budget=self._role.memory_tokens)
            if response.reasoning.strip():
                scope.note("thought", text=response.reasoning.strip())
            try:
                cut_off = response.finish_reason == "length"
                steps = read_plan(response.content, toolsets, self.plan.done, cut_off=cut_off)
                if isinstance(steps, Finish) or not self.settings.approval or self._is_unchanged(steps):
                    return steps
                verdict = await self._approval(steps, toolsets)
                if isinstance(verdict, list):
                    return verdict
                refusals += 1
                if not verdict or refusals == _TRIES:
                    raise _Refused(verdict)
                reason = self._words.refused.format(verdict)
            except BadPlan as fault:
                unusable += 1
                scope.note("unreadable", reason=str(fault))
                reason = self._words.again.format(fault)
            if response.content.strip():
                chat.add({"role": "assistant", "content": clip(response.content, 4000)})
            chat.tell(reason)
        return None

    async def _approval(self, steps: list[PlanStep], toolsets: dict[str, Toolset]) -> list[PlanStep] | str:
        """The steps, perhaps edited by the person, or the reason for refusing them."""
        as_json = [step.model_dump(exclude_defaults=True) for step in steps]
        match await ask_person("plan", f"Run this plan?\n{Plan(steps=steps)}", args={"steps": as_json}):
            case Approve(args):
                edited = args and args.get("steps")
                return checked_steps(edited, toolsets, self.plan.done) if edited else steps
            case Refuse(reason):
                return reason
            case reply:
                return steps if approves(reply) else reply.text

    def _is_unchanged(self, steps: list[PlanStep]) -> bool:
        return not self.plan.failed and [s.work for s in steps] == [s.work for s in self.plan.pending]

    def _catalogue(self, toolsets: dict[str, Toolset]) -> str:
        words = self._words

        def offer(role: Role) -> str:
            plain = [
                f"{a.name} ({a._summary()})" for a in role.actions if a.name not in toolsets[role.name].tools
            ]
            lines = (toolsets[role.name].listing, plain and words.actions.format("; ".join(plain)))
            return "\n".join(line for line in lines if line) or words.no_tools

        if len(toolsets) == 1:
            return offer(self.executors[0])
        described = (f"{role.name}: {role.goal or role.profile}\n{offer(role)}" for role in self.executors)
        return "\n\n".join([words.executors, *described])

    def _adopt(self, steps: list[PlanStep], replans: int) -> Message:
        scope, steps = current_scope(), [*self.plan.done, *steps]
        drawn = [
            {"id": s.id, "task": s.task, "needs": s.inputs, "role": s.executor, "tool": s.tool} for s in steps
        ]
        scope.note("graph", name="plan", source="plan", version=replans, steps=drawn)
        scope.note(
            "thought", text=f"Plan:\n{Plan(steps=[step for step in steps if step.status == 'pending'])}"
        )
        return self._message(steps=steps, replans=replans)

    def _stop_as_refused(self, refusal: Exception) -> None:
        cut_short(self._role, StopReason.cancelled, text=f"A person refused the plan. {refusal}".strip())


class MakePlan(_Planning):
    """Break the task into steps."""

    async def run(self, *args: Any, **kwargs: Any) -> Message | None:
        role, settings, words = self._role, self.settings, self._words
        await role._recall()
        chat = Chat(list(role.rc.memory._conversation(role.name).messages))
        chat.task_at = len(chat.messages) - 1
        ending = "\n\n" + (words.last_step_answers if settings.replan == "never" else words.no_summary)
        try:
            steps = await self._propose(chat, settings.planner_prompt or words.planner + ending)
            if steps is None:
                current_scope().note(
                    "note", text="The planner gave no usable plan, so the task runs as one step."
                )
                steps = [PlanStep(id="1", task=literal(self.plan.task))]
                if settings.approval:
                    verdict = await self._approval(steps, await self._toolsets())
                    if isinstance(verdict, str):
                        raise _Refused(verdict)
                    steps = verdict
        except (_Refused, BadPlan) as refusal:
            self._stop_as_refused(refusal)
            return None
        return self._message(answer=steps.answer) if isinstance(steps, Finish) else self._adopt(steps, 0)


class Replan(_Planning):
    """Give the answer, or the steps that remain."""

    async def run(self, *args: Any, **kwargs: Any) -> Message | None:
        plan, words = self.plan, self._words
        remaining = "\n".join([words.remaining, *map(str, plan.pending)]) if plan.pending else ""
        sections = (
            self._listed(words.results, plan.done),
            self._listed(words.failed, plan.failed),
            remaining,
        )
        progress = "\n\n".join(filter(None, sections))
        asked = f"{words.task.format(plan.task)}\n\n{progress}"
        template = self.settings.replanner_prompt or words.replanner
        try:
            steps = await self._propose(self._chat(asked), template, progress)
        except _Refused as refusal:
            self._stop_as_refused(refusal)
            return None
        if isinstance(steps, Finish):
            return self._message(answer=steps.answer)
        if steps is None:
            current_scope().note("note", text="The replanner gave no usable reply, so the plan stands.")
            if plan.pending and not plan.failed:
                return self._message()
            if plan.failed:
                cut_short(self._role, StopReason.error, text=f"Step {plan.failed[0].id} failed.")
        elif self._is_unchanged(steps):
            return self._message()
        elif plan.replans < self.settings.max_replans:
            return self._adopt(steps, plan.replans + 1)
        else:
            cut_short(self._role, StopReason.max_replans)
        chat = self._chat(f"{asked}\n\n{words.sum_up}")
        summary: str = await answer(chat, self.llm, self._role._persona(), None)
        return self._message(answer=summary.strip().removeprefix("FINISH:").strip())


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

        async def perform(node: Node) -> Outcome:
            step, values = steps[node.id], execution.values
            named = [role for role in self.executors if role.name == step.executor]
            able = [role for role in self.executors if step.tool in toolsets[role.name].tools]
            executor = (named or able or self.executors)[0]
            if step.tool:
                return await self._call(executor, toolsets[executor.name], step, values)
            earlier = sorted(reachable(inputs, inputs[step.id]), key=order.__getitem__)
            known = [steps[other].model_copy(update={"result": values[other]}) for other in earlier]
            return await self._work(executor, step, known, values)

        execution = Execution("plan", nodes, perform, results, self.settings.max_concurrency)
        with current_scope().branch() as scope:
            if self._role.permissions is not None:  # each step runs under its own executor's
                scope.permissions = scope.permissions[:-1]
            await execution.run()
        for name, status in execution.status.items():
            if status in ("done", "failed"):
                result = execution.values[name] if status == "done" else execution.failures[name].text
                steps[name] = steps[name].model_copy(update={"status": status, "result": result})
        return self._message(steps=list(steps.values()))

    async def _call(
        self, executor: Role, toolset: Toolset, step: PlanStep, values: dict[str, Any]
    ) -> Outcome:
        scope = current_scope().branch()
        act_as(executor, scope)
        with scope:
            if step.tool not in toolset.tools:
                return Failed(toolset.unknown(step.tool or ""))
            tool = toolset.tools[step.tool]
            try:
                return Done(
                    _as_json(await call_tool(tool, fitted(tool.parameters, render(step.args, values))))
                )
            except Exception as error:
                return Failed(describe(error))

    async def _work(
        self, executor: Role, step: PlanStep, known: list[PlanStep], values: dict[str, Any]
    ) -> Outcome:
        words, settings = self._words, self.settings
        try:
            task = words.step.format(render_text(step.task, values))
        except StepError as error:
            return Failed(str(error))
        prompt = "\n\n".join(
            filter(None, (words.task.format(self.plan.task), self._listed(words.results, known), task))
        )
        images = [image for message in self._role.rc.news for image in message.images]
        mode = settings.react or ReAct(language=settings.language)
        try:
            publish = partial(self._report, executor, self._role)
            reply = await take_step(
                executor,
                Message(prompt, images=images),
                knows=self._earlier(),
                publish=publish,
                setup={"mode": mode, "output": None},
            )
        except OutputError as error:
            return Failed(str(error))
        return reply if isinstance(reply, Failed) else Done(reply and _as_json(output_of(reply)))

    def _report(self, executor: Role, lead: Role, reply: Message) -> Message:
        """Another executor's result reaches the one that leads as a message."""
        if executor is lead or executor.rc.env is None:
            return reply
        published: Message = executor.rc.env._publish(
            reply.model_copy(update={"cause_by": "ExecuteStep"}), current_scope(), deliver=False
        )
        return published


def _as_json(value: Any) -> Any:
    try:
        return to_jsonable_python(value, fallback=str)
    except ValueError:
        return json_text(value)
