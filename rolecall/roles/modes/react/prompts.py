"""What ReAct and its baselines say to a model, by language."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Prompts:
    """`native` and `text` are the instructions for each style in that protocol."""

    native: dict[str, str]
    text: dict[str, str]
    identity: str
    goal: str
    constraints: str
    setting: str
    examples: str
    action: str
    observation: str
    final: str
    go_on: str
    repeated: str
    wrap_up: str
    merged: str
    unfinished: str
    too_late: str


_EN_TEXT = """\
You have these tools:
{tools}

To use a tool, reply in exactly this form and then stop:
%sAction: one of {tool_names}
Action Input: the arguments as a JSON object

You will get the result as an Observation. Never write the Observation yourself.
When you have the answer, reply:
%sFinal Answer: the answer"""
_EN_COT = 'Think step by step. Then give the answer alone on a last line that starts with "Final Answer:".'

_ZH_TEXT = """\
你可以使用这些工具：
{tools}

需要使用工具时，严格按下面的格式回复，然后停止：
%s行动：{tool_names} 之一
输入：JSON 对象形式的参数

工具的结果会以“观察”返回给你，不要自己编写观察。
得到答案后，按下面的格式回复：
%s最终答案：答案"""
_ZH_COT = "请一步一步思考，最后另起一行，以“最终答案：”开头，只写答案。"

PROMPTS = {
    "en": Prompts(
        native={
            "direct": "Give the answer directly, without working it out.",
            "cot": _EN_COT,
            "act_only": "Call the tools that you need and then answer. Do not write out any reasoning.",
        },
        text={
            "react": _EN_TEXT % ("Thought: what you need next\n", "Thought: why this is the answer\n"),
            "act_only": _EN_TEXT % ("", ""),
        },
        identity="You are {}.",
        goal="Your goal: {}",
        constraints="Constraints: {}",
        setting="The setting: {}",
        examples="Examples:",
        action="Action: {}\nAction Input: {}",
        observation="Observation: ",
        final="Final Answer: ",
        go_on="Go on.",
        repeated="You have made this same call before and got this same result. "
        "Do something else or give your answer; repeating it again ends your turn.",
        wrap_up="You have no steps left. Do not call a tool. "
        "Give your best answer from what you know so far.",
        merged="(This result is part of another call's.)",
        unfinished="This call has no result, because the turn was stopped. It may not have run.",
        too_late="This call had no effect, because an earlier one had ended the turn.",
    ),
    "zh": Prompts(
        native={
            "react": "需要时调用工具，并用中文回答。",
            "direct": "请直接给出答案，不要写推理过程。",
            "cot": _ZH_COT,
            "act_only": "调用所需的工具，然后用中文回答。不要写推理过程。",
        },
        text={
            "react": _ZH_TEXT % ("思考：下一步需要什么\n", "思考：为什么这就是答案\n"),
            "act_only": _ZH_TEXT % ("", ""),
        },
        identity="你是{}。",
        goal="你的目标：{}",
        constraints="约束：{}",
        setting="场景：{}",
        examples="示例：",
        action="行动：{}\n输入：{}",
        observation="观察：",
        final="最终答案：",
        go_on="请继续。",
        repeated="你之前做过同样的调用，结果也相同。请换一种做法或给出答案；再次重复将结束本轮。",
        wrap_up="步数已用完，不要再调用工具。请根据已知信息给出最好的答案。",
        merged="（此结果已并入另一个调用的结果。）",
        unfinished="本轮已中止，这次调用没有结果，可能并未执行。",
        too_late="这次调用没有生效，因为之前的调用已经结束了本轮。",
    ),
}
