"""What a reply can turn out to be, and the reasons for asking again."""

from __future__ import annotations

from dataclasses import dataclass

from rolecall.model_types import ToolCall


@dataclass(frozen=True, slots=True)
class Calls:
    """Tools to run. `text` is the reply as it should be kept in the history."""

    thought: str
    calls: tuple[ToolCall, ...]
    text: str


@dataclass(frozen=True, slots=True)
class Final:
    """The answer."""

    thought: str
    text: str


@dataclass(frozen=True, slots=True)
class Retry:
    """Nothing runs. `reason` is written for the model."""

    reason: str
    thought: str = ""


Reading = Calls | Final | Retry

_REASONS = {
    "empty": (
        "Your reply had no tool call and no answer. Call a tool or give your answer.",
        "你的回复里没有工具调用，也没有答案。请调用工具或给出答案。",
    ),
    "no_step": (
        'Your reply had neither a tool call nor a final answer. Write "Action:" and "Action Input:" '
        'to call a tool, or "Final Answer:" to answer.',
        "你的回复既没有调用工具，也没有给出最终答案。调用工具请写“行动：”和“输入：”，作答请写“最终答案：”。",
    ),
    "observation": (
        "You wrote an Observation yourself, but only tools give those. Call a tool, or write "
        '"Final Answer:" with no Observation before it.',
        "“观察”只能来自工具，不能自己写。请调用工具，或直接写“最终答案：”。",
    ),
    "unknown_tool": (
        'There is no tool named "{name}". The tools are: {tools}.',
        "没有名为“{name}”的工具。可用的工具有：{tools}。",
    ),
    "no_tools": (
        'You cannot call "{name}": no tools are available. Give your final answer.',
        "无法调用“{name}”：现在没有可用的工具。请给出最终答案。",
    ),
    "missing": (
        "The call to {name} is missing required arguments: {missing}. Write the call again with them.",
        "调用 {name} 时缺少必填参数：{missing}。请补上后重新调用。",
    ),
    "arguments": (
        "The arguments for {name} could not be read. Write them as one JSON object with the keys: {keys}.",
        "无法读取 {name} 的参数。请写成一个 JSON 对象，键为：{keys}。",
    ),
    "broken": (
        "The tool call could not be read, so nothing ran. Write it again: the tool's name, then its "
        "arguments as one JSON object.",
        "无法读取工具调用，因此没有执行。请重写：先写工具名，再把参数写成一个 JSON 对象。",
    ),
    "cut": (
        "Your reply was cut off, or a quote or bracket was left open. Write it again in full, "
        "and shorter if it was long.",
        "你的回复被截断了，或者有引号、括号没有闭合。请完整地重写一遍，内容太长就缩短。",
    ),
    "cut_answer": (
        "Your answer was cut off at the length limit. Give a shorter one.",
        "你的答案超出长度限制，被截断了。请给出更短的答案。",
    ),
    "too_many": (
        "Your reply had too many parts to read. Write a shorter one.",
        "你的回复包含的内容太多，无法读取。请写得短一些。",
    ),
    "bad_json": (
        "The JSON is not valid near: {near}\nWrite it again, escaping any quote inside a string.",
        "JSON 在此处附近有误：{near}\n请重写，字符串里的引号需要转义。",
    ),
    "no_json": ("Your reply had no JSON value. Reply with one.", "你的回复里没有 JSON。请回复一个 JSON 值。"),
    "many_json": (
        "Your reply had several JSON values. Reply with exactly one.",
        "你的回复里有多个 JSON 值。请只回复一个。",
    ),
}


class Unreadable(ValueError):
    """Raised by a reader that would have to guess. `end` is how far it looked, where that is known."""

    def __init__(self, kind: str, end: int = 0, **details: str) -> None:
        self.kind, self.end, self.details = kind, end, details

    def __str__(self) -> str:
        return self.retry("en").reason

    def retry(self, language: str, thought: str = "") -> Retry:
        return Retry(_REASONS[self.kind][language == "zh"].format(**self.details), thought)


def joined(*thoughts: str) -> str:
    return "\n".join(filter(None, map(str.strip, thoughts)))
