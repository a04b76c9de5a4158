"""What planner, executors and replanner are told, by language."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Prompts:
    planner: str
    replanner: str
    executors: str
    last_step_answers: str
    no_summary: str
    actions: str
    no_tools: str
    task: str
    results: str
    step: str
    failed: str
    remaining: str
    again: str
    refused: str
    sum_up: str
    unfinished: str


_EN_FORM = """\
A step is {"id": "1", "task": "what to do", "needs": ["ids of the steps whose results it uses"]}.
Steps that need nothing from each other run at the same time.
If a step is a single tool call whose arguments you know, add "tool": "its name" and "args": {...}.
In args, "${1}" stands for the result of step 1.

The tools:
{tools}"""

_ZH_FORM = """\
每个步骤的格式是 {"id": "1", "task": "要做什么", "needs": ["它用到其结果的步骤 id"]}。
互不依赖的步骤会同时执行。
如果某个步骤只是一次参数已知的工具调用，请加上 "tool": "工具名" 和 "args": {...}。
在 args 中，"${1}" 表示步骤 1 的结果。

可用的工具：
{tools}"""

PROMPTS = {
    "en": Prompts(
        planner=f"Make a short plan for the task. Reply with only a JSON list of steps.\n{_EN_FORM}",
        replanner="You review the progress on a task. If the results answer it, reply with FINISH: and then the "
        "answer. Otherwise reply with only a JSON list of the steps that remain. Never repeat a finished "
        f"step; its id may be used in needs.\n{_EN_FORM}",
        executors='Give each step an "executor", one of the names below.',
        last_step_answers="The result of the last step is the answer, so end with a step that gives it.",
        no_summary="The answer is written from the results afterwards, so add no step that only sums up.",
        actions='A step without "tool" can also do: {}',
        no_tools="(none)",
        task="The task: {}",
        results="Results so far:",
        step="Do only this step, and reply with its result: {}",
        failed="Failed:",
        remaining="Not yet run:",
        again="That plan cannot be used. {} Reply again.",
        refused="A person refused that plan: {} Make another.",
        sum_up="No more steps can run. Answer the task as well as these results allow, and say what is missing.",
        unfinished="Begun, but stopped:",
    ),
    "zh": Prompts(
        planner=f"请为任务制定一个简短的计划，只回复一个由步骤组成的 JSON 列表。\n{_ZH_FORM}",
        replanner="你负责检查任务的进展。如果已有结果足以回答任务，请回复 FINISH: 并在其后写出答案。"
        f"否则只回复剩余步骤的 JSON 列表。不要重复已完成的步骤，但可以在 needs 中使用它们的 id。\n{_ZH_FORM}",
        executors='请为每个步骤指定 "executor"，取下面的名字之一。',
        last_step_answers="最后一个步骤的结果就是答案，所以请以给出答案的步骤结尾。",
        no_summary="之后会根据各步骤的结果写出答案，所以不要添加只做总结的步骤。",
        actions='不带 "tool" 的步骤还可以做：{}',
        no_tools="（无）",
        task="任务：{}",
        results="已有结果：",
        step="只完成这一个步骤，并回复它的结果：{}",
        failed="失败的步骤：",
        remaining="尚未执行：",
        again="这个计划无法使用。{} 请重新回复。",
        refused="这个计划被人工拒绝：{} 请重新制定。",
        sum_up="不能再执行更多步骤。请根据已有结果尽量回答任务，并说明还缺少什么。",
        unfinished="已开始但被中止的步骤：",
    ),
}
