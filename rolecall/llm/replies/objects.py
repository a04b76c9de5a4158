"""Calls written as JSON objects, under whichever keys a model was trained on."""

from __future__ import annotations

from typing import Any

from rolecall.llm.replies.patterns import MAX_PARTS
from rolecall.llm.replies.results import Unreadable
from rolecall.llm.replies.toolbox import FINISH, Toolbox
from rolecall.model_types import ToolCall

_NAMES = (
    "name",
    "action",
    "tool",
    "tool_name",
    "function",
    "function_name",
    "command",
    "行动",
    "动作",
    "工具",
)
_ARGUMENTS = (
    *("arguments", "args", "parameters", "params", "action_input", "tool_input", "tool_args", "input"),
    *("输入", "行动输入", "参数"),
)
_WRAPPERS = ("tool_calls", "tool_call", "function_call", "function", "command", "action", "actions")
_THOUGHTS = ("thought", "thoughts", "reasoning", "思考")
_ANSWERS = ("final_answer", "answer", "最终答案", "答案")
_OTHER = ("type", "id", "call_id", "tool_call_id", "index", "reason", *_THOUGHTS)

NAME_KEY = rf"""["'](?:{"|".join(_NAMES)})["']"""
WRAPPER_KEY = rf"""["'](?:{"|".join(_WRAPPERS)})["']"""
NAME_IN_JSON = rf"""{NAME_KEY}\s{{0,9}}:\s{{0,9}}["']([^"'\n]{{1,100}})["']"""
ARGUMENTS_IN_JSON = rf"""["'](?:{"|".join(_ARGUMENTS)})["']"""


def calls_in(value: Any, tools: Toolbox, *, announced: bool) -> list[ToolCall]:
    """The calls that `value` spells, or none if it is only data.

    When a tag or label has `announced` a call, a name is enough, and arguments may stand beside it.
    """
    if isinstance(value, list):
        if len(value) > MAX_PARTS:
            return []
        groups = [calls_in(item, tools, announced=announced) for item in value]
        return [call for group in groups for call in group] if all(groups) else []
    if not isinstance(value, dict):
        return []
    fields = {_spelling(key): item for key, item in value.items()}
    name_key = next((key for key in _NAMES if isinstance(fields.get(key), str)), None)
    if name_key is None:
        inner = next((fields[key] for key in _WRAPPERS if isinstance(fields.get(key), dict | list)), None)
        return calls_in(inner, tools, announced=announced)
    args_key = next((key for key in _ARGUMENTS if key in fields), None)
    beside = {key: item for key, item in value.items() if _spelling(key) not in (name_key, args_key, *_OTHER)}
    if not announced and (beside or args_key is None):
        known = tools.find(fields[name_key])
        if beside or name_key == "name" or not known or known.parameters:
            return []
    tool = tools.need(fields[name_key])
    if args_key is None or (args_key in tool.parameters and not isinstance(fields[args_key], dict)):
        own = {key: item for key, item in value.items() if key in tool.parameters and key != name_key}
        return [tool.call(beside | own)]
    if beside.keys() & tool.parameters.keys():
        raise tool.unreadable()
    return [tool.call_with(fields[args_key])]


def announced_calls(value: Any, tools: Toolbox) -> list[ToolCall]:
    if calls := calls_in(value, tools, announced=True):
        return calls
    raise Unreadable("broken")


def answer_in(value: Any) -> list[ToolCall]:
    """The answer in an object such as {"thought": ..., "final_answer": ...}."""
    if not isinstance(value, dict):
        return []
    rest = [key for key in value if _spelling(key) not in _THOUGHTS]
    return [FINISH.call_with(value[rest[0]])] if len(rest) == 1 and _spelling(rest[0]) in _ANSWERS else []


def thought_in(value: Any) -> str:
    if isinstance(value, dict):
        for key, item in value.items():
            if _spelling(key) in _THOUGHTS:
                thought = item.get("text") if isinstance(item, dict) else item
                return thought if isinstance(thought, str) else ""
    return ""


def _spelling(key: str) -> str:
    return key.lower().replace(" ", "_")
