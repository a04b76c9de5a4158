"""What a role is told of a turn that was stopped for good, when its session goes on."""

from __future__ import annotations

from collections.abc import Iterator

from rolecall.journal.events import Event, is_result, outermost_of
from rolecall.messages import Message
from rolecall.observe.why import recipients
from rolecall.roles.fields import RoleFields, language_of
from rolecall.runtime.state import Unfinished
from rolecall.text import clip
from rolecall.values import json_text

_LONGEST = 2000  # characters of a call's arguments, and of its result
_WORDING = {
    "en": {
        "start": "(Your last turn was stopped before its end, and will not go on.",
        "done": "- {call} ran, and gave: {text}",
        "failed": "- {call} failed: {text}",
        "unknown": "- {call} was started, and may or may not have had its effect.",
        "unapproved": "- {call} did NOT run, because it was not approved.",
        "back": "- The handoff is undone, and you have the conversation again.",
        "by_other": "- {role} called {call}, and knows what came of it.",
        "end": "No other tool was run. Do not repeat what has been done.)",
        "nothing": "No tool was run.)",
    },
    "zh": {
        "start": "（你的上一轮在结束前被中止，不会再继续。",
        "done": "- {call} 已执行，结果：{text}",
        "failed": "- {call} 失败：{text}",
        "unknown": "- {call} 已开始执行，但不确定是否生效。",
        "unapproved": "- {call} 未获批准，没有执行。",
        "back": "- 转交已撤销，对话重新由你负责。",
        "by_other": "- {role}调用了 {call}，结果只有{role}知道。",
        "end": "除此之外没有执行任何工具。不要重复已经完成的操作。）",
        "nothing": "没有执行任何工具。）",
    },
}


def close_turn(role: RoleFields, unfinished: Unfinished) -> None:
    """Give a role the messages and calls that came after its stored memory. None of them wakes it."""
    rc, own = role.rc, list(_own_events(role.name, unfinished))
    rc.inbox.take(rc.memory)
    for event in unfinished.messages:
        knows = role.name in (event.role, *recipients(event)) or event.data.get("via") == role.name
        if knows and "handoff" not in event.data:
            rc.memory.add(event.message)
    wording = _WORDING[language_of(role)]
    lines = [wording[outcome].format(call=call, text=text) for call, outcome, text in _calls(own)]
    if receivers := _receivers(role.name, unfinished):
        lines.append(wording["back"])
        for name in receivers:  # their results stay theirs, but the calls must not be made again
            made = [
                call
                for call, outcome, _ in _calls(list(_own_events(name, unfinished)))
                if outcome != "unapproved"
            ]
            lines += [wording["by_other"].format(role=name, call=call) for call in made]
    open_turns = {e.key for e in own if e.kind == "turn_started"} - {
        e.key for e in own if e.kind == "turn_finished"
    }
    if lines or (open_turns and unfinished.keeps_messages):
        text = "\n".join([wording["start"], *lines, wording["end" if lines else "nothing"]])
        rc.memory.add(Message(text, cause_by="TurnClosed", send_to=role.name))


def _receivers(name: str, unfinished: Unfinished) -> list[str]:
    """The roles that the conversation went on to from this one. A handoff after the stored state does not stand."""
    holders = [name]
    for event in unfinished.events:
        if event.kind == "message" and "handoff" in event.data and event.role in holders:
            holders += [receiver for receiver in event.message.send_to if receiver not in holders]
    return holders[1:]


def _own_events(name: str, unfinished: Unfinished) -> Iterator[Event]:
    """With those of its delegates and steps, but not of a colleague whom it asked."""
    turns = {event.key for event in unfinished.events if event.kind == "turn_started" and event.role == name}
    for event in unfinished.events:
        if event.role == name or (event.role not in unfinished.roles and outermost_of(event.key) in turns):
            yield event


def _calls(events: list[Event]) -> Iterator[tuple[str, str, str]]:
    """Each call as text, what became of it, and its result."""
    asked = [(event.name, event.args) for event in events if event.kind == "action"]
    results = {event.key: event for event in events if is_result(event)}

    def shown(name: str, args: object) -> str:
        """Arguments that a hook put in, such as a key, are not for the model."""
        return f"{name}({clip(json_text(args), _LONGEST) if (name, args) in asked else '…'})"

    for key, start in {e.key: e for e in events if e.kind in ("tool_call", "question")}.items():
        result = results[key].data if key in results else None
        if start.kind == "question":
            if start.question["kind"] == "tool" and (result is None or result.get("answer") == "refuse"):
                yield shown(start.question["tool"], start.question["args"]), "unapproved", ""
        elif result is None or "superseded" in result:
            yield shown(start.name, start.args), "unknown", ""
        else:
            text = result.get("error") or result.get("text") or json_text(result.get("value"))
            yield (
                shown(start.name, start.args),
                "failed" if "error" in result else "done",
                clip(text, _LONGEST),
            )
