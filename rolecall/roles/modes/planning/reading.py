"""Reads a planner's or replanner's reply, as models really write them."""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from rolecall.actions.toolset import Toolset
from rolecall.errors import suggest
from rolecall.graph.references import REFERENCE, STEP_ID, map_texts, path_of
from rolecall.graph.shape import cycles, describe_cycle
from rolecall.llm.replies import json_values, read_json, split_thinking
from rolecall.roles.modes.planning.faults import BadPlan, Fault
from rolecall.roles.modes.planning.plan import PlanStep
from rolecall.values import json_text

MOST_STEPS = 10_000
_FINISH = re.compile(
    r"(?im:^[ \t>#]{0,8}([*_`]{0,3})(?:finish(?:ed)?|final answer|完成|最终答案)([*_`]{0,3})[ \t]?[:：])"
    r"|(?<=[^\d][.!。！，,]) ?([*_`]{0,3})FINISH([*_`]{0,3})[:：]"
)
_OWN_LINE = re.compile(r"^[ \t]{0,8}(?:(?i:plan|steps|计划)[:：] ?)?[\[{]", re.M)
_NUMBERED = re.compile(
    r"[#*\s]{0,8}(?:(?:step|步骤|第)\s?[\d一二三四五六七八九十]{1,4}\s?步?[*\s]{0,3}(?:[:：.、)-]|$)"
    r"|\d{1,4}(?:\.(?!\d)|[、．)）:：])|[(（]\d{1,4}[)）]|[一二三四五六七八九十]{1,3}、)(?:\*\*)?\s*(.*)",
    re.I,
)
_BULLET = re.compile(r"[-*•·]\s+(.*)")
_KEYS = {
    "steps": ("steps", "plan", "tasks", "remaining_steps", "new_steps", "步骤", "计划"),
    "answer": ("finish", "final_answer", "answer", "response", "答案"),
    "id": ("id", "step_id", "task_id", "step_number", "step", "编号"),
    "task": ("task", "description", "instruction", "step", "title", "goal", "action", "name", "任务", "描述"),
    "needs": ("needs", "depends_on", "dependencies", "dependent_task_ids", "deps", "dep", "after", "依赖"),
    "tool": ("tool", "tool_name", "function", "工具"),
    "args": ("args", "arguments", "parameters", "params", "tool_input", "input", "参数"),
    "executor": ("executor", "role", "agent", "assignee", "执行者"),
}
_NOTHING = ("", "none", "null", "n/a", "无")


@dataclass(frozen=True, slots=True)
class Finish:
    answer: str


def read_plan(
    reply: str, executors: Mapping[str, Toolset], done: list[PlanStep], *, cut_off: bool = False
) -> list[PlanStep] | Finish:
    """The steps still to run, or the answer. Steps that repeat what is `done` are left out."""
    text = split_thinking(reply)[1].replace("\r\n", "\n").strip()
    if (answer := _final_answer(text)) is not None:
        if cut_off or not answer:
            raise BadPlan(Fault.no_answer)
        return Finish(answer)
    items = _json_items(text)
    if isinstance(items, Finish):
        return items
    if not items and cut_off:
        raise BadPlan(Fault.cut_off)
    items = items or listed_items(text)
    if not items:
        raise BadPlan(Fault.empty)
    return checked_steps(items, executors, done)


def read_reply(
    reply: str, executors: Mapping[str, Toolset], done: list[PlanStep], *, cut_off: bool = False
) -> list[PlanStep] | Finish:
    """As `read_plan`, but first as the object that the prompt asks for, whose answer may be any JSON value."""
    text, whole = split_thinking(reply)[1].strip(), None
    if text.startswith(("{", "```")):
        with suppress(ValueError):
            whole = read_json(text)
    if not (isinstance(whole, dict) and whole.keys() <= {"answer", "steps"}) or whole.get("answer") in (
        None,
        "",
    ):
        return read_plan(reply, executors, done, cut_off=cut_off)
    # A JSON mode lets a model fill in both. Beside new steps, the answer is only a guess.
    if whole.get("steps") and isinstance(whole["steps"], list):
        try:
            return checked_steps(whole["steps"], executors, done)
        except BadPlan as bad:
            if bad.fault is not Fault.all_done:
                raise
    return Finish(json_text(whole["answer"]).strip().removeprefix("FINISH:").strip())


def _final_answer(text: str) -> str | None:
    found = _FINISH.search(text)
    if found is None:
        return None
    before, answer = text[: found.start()], text[found.end() :].strip()
    # After a list of steps, FINISH is a guess at how they will turn out. JSON in a sentence is a quotation.
    if (start := _OWN_LINE.search(before)) and isinstance(_json_items(text[start.start() :]), list):
        return None
    # "Finished: the lookup." may be a report on progress, with the remaining steps after it.
    if re.search("(?i)finished|完成", found[0]) and re.search(
        "(?i)remaining|next|剩余|接下来|下一步", answer
    ):
        return None
    opened = (found[1] or found[3] or "") if not (found[2] or found[4]) else ""
    closer = "```" if before.count("```") % 2 else opened
    return (answer.removeprefix(closer) if answer.startswith(closer) else answer.removesuffix(closer)).strip()


def field_of(item: Mapping[str, Any], name: str, kinds: Any = object) -> Any:
    folded = {re.sub(r"[\s_-]", "", str(key)).casefold(): value for key, value in item.items()}
    found = (folded.get(key.replace("_", "")) for key in _KEYS[name])
    return next((value for value in found if value is not None and isinstance(value, kinds)), None)


def _json_items(text: str) -> list[Any] | Finish | None:
    """The last JSON value that is a plan. JSON on a line of a numbered list is part of that step."""
    prose = "\n".join(line for line in text.split("\n") if not (_NUMBERED.match(line) or _BULLET.match(line)))
    found: list[Any] | Finish | None = None
    loose: list[Any] = []
    try:
        for value in json_values(prose):
            while isinstance(value, dict) and (inner := field_of(value, "steps", list | dict)):
                value = inner
            if isinstance(value, dict):
                if answer := field_of(value, "answer", str | int | float):
                    found = Finish(str(answer))
                elif field_of(value, "task", str) or field_of(value, "tool", str):
                    found = loose = [*loose, value]
            elif value and all(isinstance(item, str | dict) for item in value):
                only = _FINISH.match(value[0]) if len(value) == 1 and isinstance(value[0], str) else None
                found = Finish(value[0][only.end() :].strip()) if only else value
    except ValueError:
        raise BadPlan(Fault.not_json) from None
    return found


def listed_items(text: str) -> list[str]:
    """A numbered list, or else a bulleted one. What is indented or bulleted under a step belongs to it."""
    lines = text.split("\n")
    for marker in (_NUMBERED, _BULLET):
        steps: list[list[str]] = []
        indent, is_open = None, False
        for line in lines:
            depth, item = len(line) - len(line.lstrip()), marker.match(line.strip())
            if item and (indent is None or depth <= indent):
                steps.append([item[1]])
                indent, is_open = depth, True
            elif line.strip():
                is_open = is_open and bool(
                    depth > (indent or 0) or _BULLET.match(line.strip()) or not steps[-1][-1]
                )
                if is_open:
                    steps[-1].append(line.strip())
        if found := [task for step in steps if (task := "\n".join(step).replace("**", "").strip())]:
            return found
    return []


def checked_steps(items: list[Any], executors: Mapping[str, Toolset], done: list[PlanStep]) -> list[PlanStep]:
    if len(items) > MOST_STEPS:
        raise BadPlan(Fault.too_many, most=MOST_STEPS)
    objects = [{"task": item} if isinstance(item, str) else item for item in items]
    if not all(isinstance(item, dict) for item in objects):
        raise BadPlan(Fault.not_a_step)
    written = [_written_id(item) or str(number) for number, item in enumerate(objects, 1)]
    in_order = not any(map(_belongs_to_a_graph, objects))
    if len(set(written)) < len(written):
        raise BadPlan(Fault.same_id, step=next(w for w in written if written.count(w) > 1))
    drafts = [_draft(item, name, executors) for item, name in zip(objects, written, strict=True)]
    repeats = _repeats(drafts, done, in_order)
    ids = _final_ids(drafts, done, repeats, in_order)
    steps: list[PlanStep] = []
    for draft in drafts:
        if draft.id not in repeats:
            step = _linked(draft, ids)
            if in_order:
                step = step.model_copy(update={"needs": [s.id for s in steps[-1:] or done]})
            steps.append(step)
    if not steps:
        raise BadPlan(Fault.all_done)
    if found := cycles({step.id: step.inputs for step in steps}):
        raise BadPlan(Fault.cycle, described=describe_cycle(found[0]), steps=" → ".join(found[0][:8]))
    return steps


def _belongs_to_a_graph(item: dict[str, Any]) -> bool:
    """A bare step number, as in {"step": 2}, only says what comes after what."""
    return (
        field_of(item, "needs") is not None
        or "id" in item
        or bool(_written_id(item) and _named(item, "tool"))
    )


def _repeats(drafts: list[PlanStep], done: list[PlanStep], in_order: bool) -> dict[str, str]:
    """The drafts that are finished steps over again: the same work, on inputs that are themselves finished."""
    finished, repeats = {step.work: step.id for step in done}, dict[str, str]()
    redefined = {draft.id for draft in drafts}
    for draft in drafts if done else ():
        old = {step.id: step.id for step in done if step.id not in redefined or step.id == draft.id}
        try:
            work = _linked(draft, {draft.id: draft.id} | old | repeats).work
        except BadPlan:  # it builds on a new step
            work = None
        if work in finished:
            repeats[draft.id] = finished[work]
        elif in_order:
            break
    return repeats


def _as_id(value: Any) -> str:
    return re.sub(r"[^\w-]+", "_", str(value).strip().removeprefix("${").removesuffix("}")).strip("_")


def _written_id(item: dict[str, Any]) -> str:
    value = field_of(item, "id", str | int | float)
    return "" if value is None or value == field_of(item, "task", str) else _as_id(value)


def _named(item: dict[str, Any], name: str) -> str | None:
    value = field_of(item, name, str)
    return None if value is None or value.strip().casefold() in _NOTHING else value.strip()


def _match(name: str, known: Any) -> str | None:
    same = [other for other in known if other.casefold() == name.removeprefix("functions.").casefold()]
    return name if name in known else same[0] if len(same) == 1 else None


def _draft(item: dict[str, Any], name: str, executors: Mapping[str, Toolset]) -> PlanStep:
    needs = field_of(item, "needs")
    needs = (
        re.split(r"[,，]", needs) if isinstance(needs, str) else needs if isinstance(needs, list) else [needs]
    )
    if any(isinstance(other, dict | list) for other in needs):
        raise BadPlan(Fault.bad_needs, step=name)
    needs = [_as_id(other) for other in needs if str(other).strip().casefold() not in (*_NOTHING, "-1")]
    executor = _named(item, "executor") if len(executors) > 1 else None
    if executor:
        executor, asked = _match(executor, executors), executor
        if executor is None:
            raise BadPlan(Fault.unknown_executor, step=name, name=asked, known=", ".join(executors))
    task, tool, args = (
        (field_of(item, "task", str) or "").strip(),
        _named(item, "tool"),
        field_of(item, "args"),
    )
    if tool:
        offers = {n: tools for n, tools in executors.items() if executor in (None, n)}
        names = {known: owner for owner, tools in reversed(offers.items()) for known in tools.tools}
        wanted, tool = tool, _match(tool, names)
        if tool is None:
            fault = Fault.unknown_tool if names else Fault.no_tools
            raise BadPlan(fault, step=name, name=wanted, hint=suggest(wanted, names), known=", ".join(names))
        executor = names[tool] if len(executors) > 1 else None
        args = _arguments(name, tool, executors[names[tool]].tools[tool].parameters, args, bool(task))
        task, tool = task or f"{tool}({json_text(args)})", tool if args is not None else None
    if not task:
        raise BadPlan(Fault.no_task, step=name)
    return PlanStep(id=name, task=task, needs=needs, tool=tool, args=args if tool else {}, executor=executor)


def _arguments(
    step: str, tool: str, schema: dict[str, Any], args: Any, has_task: bool
) -> dict[str, Any] | None:
    """None if the step only hints at a tool, and leaves the arguments to its executor."""
    required = schema.get("required") or []
    if isinstance(args, str) and args.lstrip().startswith("{"):
        with suppress(ValueError):
            args = read_json(args)
    if args in (None, {}, "", []):
        args = {}
        if required and has_task:
            return None
    if not isinstance(args, dict):
        if len(required) != 1:
            raise BadPlan(Fault.bad_args, step=step)
        args = {required[0]: args}
    if missing := [name for name in required if name not in args]:
        raise BadPlan(Fault.missing_args, step=step, tool=tool, names=", ".join(missing))
    return {str(key): value for key, value in args.items()}


def _final_ids(
    drafts: list[PlanStep], done: list[PlanStep], repeats: dict[str, str], in_order: bool
) -> dict[str, str]:
    """What each id in the reply means. Replanners number from 1 again, so a new step may need another."""
    ids = {step.id: step.id for step in done}
    taken, number = {*ids, *(() if in_order else (draft.id for draft in drafts))}, 0
    for draft in drafts:
        if draft.id in repeats:
            ids[draft.id] = repeats[draft.id]
        elif in_order or draft.id in ids or not STEP_ID.fullmatch(draft.id):
            while str(number := number + 1) in taken:
                pass
            ids[draft.id] = str(number)
        else:
            ids[draft.id] = draft.id
    return ids | {f"{step.id} as done": step.id for step in done}


def _linked(draft: PlanStep, ids: dict[str, str]) -> PlanStep:
    def known(name: str) -> str | None:
        name = name if name in ids else re.sub(r"(?i)^(step|task|e|s)[_-]?(?=\d)", "", name)
        # A step cannot need itself, so its own id there means the finished step that had it.
        return ids.get(f"{name} as done", ids[name]) if name == draft.id else ids.get(name)

    def missing(name: str) -> BadPlan:
        return BadPlan(Fault.missing_step, step=draft.id, other=name)

    def relink(found: re.Match[str]) -> str:
        if not found[1]:
            return "$${"
        head, *fields = path_of(found[1])
        if target := known(head):
            return "${" + ".".join([target, *fields]) + "}"
        if found[0] == found.string or head[-1].isdigit():
            raise missing(head)
        return f"${found[0]}"  # such as ${HOME} in a script

    for other in draft.needs:
        if not known(other):
            raise missing(other)
    task, args = map_texts([draft.task, draft.args], lambda text: REFERENCE.sub(relink, text))
    needs = list(dict.fromkeys(map(known, draft.needs)))
    return draft.model_copy(update={"id": ids[draft.id], "needs": needs, "task": task, "args": args})
