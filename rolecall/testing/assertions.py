"""Assertions on a run's result. A failure shows the part of the run that it is about."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from pydantic import BaseModel

from rolecall.actions.action import watched_names
from rolecall.errors import ConfigError, suggest
from rolecall.journal.events import Event, is_under, prompt_of
from rolecall.limits import StopReason
from rolecall.messages import Message, name_of, names_of
from rolecall.model_types import ToolCall
from rolecall.observe.why import explain, no_such_role, recipients, role_names
from rolecall.runtime.result import RunResult, all_events, memories_of
from rolecall.testing.scripted import call
from rolecall.testing.transcripts import call_text, excerpt
from rolecall.text import printable
from rolecall.values import json_text

Text = str | re.Pattern[str]


def assert_tools_called(
    result: RunResult, *calls: Any, role: Any = None, ordered: bool = True, others: bool = False
) -> None:
    """Assert that these tools ran, in this order, and no others. A denied or invalid call did not run.

    Each is a tool, its name, or `call(tool, **args)`, which also checks the arguments that it names. `role`
    looks only at one role's calls. `ordered=False` allows any order, and `others=True` allows further calls.
    """
    __tracebackhide__ = True
    name = _known(result, role)
    given = calls[0] if len(calls) == 1 and isinstance(calls[0], list | tuple) else calls
    wanted = [each if isinstance(each, ToolCall) else call(each) for each in given]
    events = [event for event in _events(result) if name in (None, event.role)]
    ran = tool_calls(events)
    found = _in_order(wanted, ran) if ordered else _in_any_order(wanted, ran)
    if found and (others or len(ran) == len(wanted)):
        return
    expected = ", ".join(call_text(c.name, c.args) if c.args else c.name for c in wanted) or "no tool calls"
    actual = ", ".join(call_text(event.name, event.args) for event in ran) or "no tool calls"
    by = f" by {name}" if name else ""
    raise _failure(f"Expected{by}: {expected}", f"Ran: {actual}", "The trace:", excerpt(events))


def assert_message_sent(
    result: RunResult,
    containing: Text | None = None,
    *,
    sent_from: Any = None,
    send_to: Any = None,
    cause_by: Any = None,
    times: int | None = None,
) -> Message | None:
    """Assert that a message which fits all the given conditions was sent, and return the first such message.

    `containing` is a text or a compiled pattern. `send_to` fits a message that reached each of those roles,
    whether addressed to them or not. With `times`, exactly that many must fit.
    """
    __tracebackhide__ = True
    sender, causes = _known(result, sent_from, ""), set(watched_names(cause_by))
    readers = [str(_known(result, name)) for name in names_of(send_to)]
    sent = [event for event in _events(result) if event.kind == "message"]
    found: list[Message] = [
        event.message
        for event in sent
        if sender in (None, event.message.sent_from)
        and _reached(event).issuperset(readers)
        and (not causes or not causes.isdisjoint((event.message.cause_by, *event.message.cause_types)))
        and (containing is None or _pattern(containing).search(event.message.content))
    ]
    if found if times is None else len(found) == times:
        return found[0] if found else None
    terms = {"from": sender, "to": ", ".join(readers), "caused by": " or ".join(sorted(causes))}
    terms["containing"] = containing and repr(containing)
    what = "".join(f" {term} {value}" for term, value in terms.items() if value)
    count = "a message" if times is None else f"{times} message{'s' * (times != 1)}"
    reasons = [explain(result.events, name) for name in filter(None, (sender, *readers))]
    raise _failure(f"Expected {count}{what}, and found {len(found)}. The messages:", excerpt(sent), *reasons)


def assert_stopped(result: RunResult, reason: StopReason | str, *, role: Any = None) -> None:
    """Assert that the run stopped for this reason. With `role`, check that role's entry in `result.stops`."""
    __tracebackhide__ = True
    name, reasons = _known(result, role), [each.value for each in StopReason]
    if reason not in reasons:
        raise ConfigError(
            f"There is no stop reason {reason!r}.{suggest(str(reason), reasons)} Use: {', '.join(reasons)}."
        )
    events = [event for event in _events(result) if name in (None, event.role)]
    actual = result.stop if name is None else result.stops.get(name, StopReason.finished)
    if actual != reason:
        head = f"Expected {name or 'the run'} to stop as {reason}, and it stopped as {actual}."
        raise _failure(f"{head} The end of the trace:", excerpt(events, 12))


def assert_never_saw(result: RunResult, role: Any, text: Text) -> None:
    """Assert that a text or pattern was in none of the role's prompts, messages, tool results or memories."""
    __tracebackhide__ = True
    name, pattern = str(_known(result, name_of(role))), _pattern(text)
    if pattern.search(""):
        raise ConfigError(f"assert_never_saw needs a text to look for, and {text!r} is found anywhere.")
    leaks: list[str] = []
    for where, value in _all_seen(result, name):
        if found := next(filter(None, map(pattern.search, _texts(value))), None):
            around = found.string[max(found.start() - 80, 0) : found.end() + 80]
            leaks.append(f"  in {where}: {' '.join(around.split())}")
            if len(leaks) == 5:
                break
    if leaks:
        raise _failure(f"{name} saw {text!r}:", *leaks)


def _all_seen(result: RunResult, name: str) -> Iterator[tuple[str, Any]]:
    events = all_events(result)  # including those that a resume discarded
    askers = {event.key: event.role for event in events if event.kind == "model_call"}
    for event in events:
        if event.kind == "message" and (name == event.role or name in _reached(event)):
            yield f"a message from {event.role or 'the user'} [{event.message.cause_by}]", event.message
        elif event.role == name and event.kind == "model_call":
            yield f"the prompt of {event.key}", _new_in_prompt(events, event, askers)
        elif event.role == name and event.kind == "observation":
            yield f"the result of {event.name} in {event.key}", event.text
        elif event.role == name and event.kind in ("question", "answer"):
            yield f"the {event.kind} at {event.key}", event.data.get("question", event.data).get("text")
    for label, record, length in memories_of(result):
        if label == name:
            yield "its memory", record[:length]


def _new_in_prompt(events: list[Event], event: Event, askers: dict[str, str]) -> Any:
    """An event stores only what its prompt adds to an earlier one, which is enough if that was this role's."""
    if "base" in event.data and askers.get(event.base) != event.role:
        return prompt_of(events, event)
    return [event.data.get(part) for part in ("messages", "tools", "output_schema")]


def _texts(value: Any) -> Iterator[str]:
    """Every text inside a value. Text that is JSON is also decoded, since escapes would hide a match."""
    match value:
        case str():
            yield value
            if "\\" in value:
                for quoted in re.findall(r'"(?:[^"\\]|\\.)*"', value):
                    with suppress(ValueError):
                        yield from _texts(json.loads(quoted))
        case Message():
            yield from _texts([value.content, value.instruct_content and json_text(value.instruct_content)])
        case {"role": _, "content": content}:
            calls = [each["function"]["arguments"] for each in value.get("tool_calls") or ()]
            yield from _texts([content, calls])
        case Mapping():
            yield from _texts(list(value.values()))
        case list() | tuple():
            for item in value:
                yield from _texts(item)


def _events(result: RunResult) -> list[Event]:
    if not isinstance(result, RunResult):
        hint = " `role.run` returns a Message: use `run(role, ...)`." if isinstance(result, BaseModel) else ""
        raise ConfigError(f"Expected the RunResult of a run, and got {type(result).__name__}.{hint}")
    return result.events


def _known(result: RunResult, role: Any, *also: str) -> str | None:
    """A misspelt name must not make an assertion pass."""
    names = role_names(_events(result))
    if role is None:
        return None
    name = name_of(role)
    if name not in (*names, *also):
        raise ConfigError(no_such_role(name, names))
    return name


def _pattern(text: Text) -> re.Pattern[str]:
    if not isinstance(text, str | re.Pattern):
        raise ConfigError(f"Expected a text or a compiled pattern to look for, and got {text!r}.")
    return re.compile(re.escape(text)) if isinstance(text, str) else text


def _reached(event: Event) -> set[str]:
    return {*event.message.send_to, *recipients(event)}


def tool_calls(events: list[Event]) -> list[Event]:
    """In the order chosen: the calls of one reply start together, in any order."""
    chosen: list[Event] = []
    ran: list[tuple[int, Event]] = []
    for event in events:
        if event.kind == "action":
            chosen.append(event)
        elif event.kind == "tool_call" and not event.data.get("again"):
            same = (a for a in chosen if (a.name, a.args) == (event.name, event.args))
            action = next((a for a in same if is_under(event.key, a.key.rpartition("/")[0])), None)
            if action:
                chosen.remove(action)
            ran.append(((action or event).seq, event))
    return [event for _, event in sorted(ran, key=lambda pair: pair[0])]


def _fits(wanted: ToolCall, event: Event) -> bool:
    return bool(wanted.name == event.name and wanted.args.items() <= event.args.items())


def _in_order(wanted: Sequence[ToolCall], ran: list[Event]) -> bool:
    rest = iter(ran)
    return all(any(_fits(each, event) for event in rest) for each in wanted)


def _in_any_order(wanted: Sequence[ToolCall], ran: list[Event]) -> bool:
    """Bipartite matching: an expectation is moved to another call when a stricter one needs its own."""
    taken: dict[int, ToolCall] = {}

    def place(each: ToolCall, tried: set[int]) -> bool:
        for index in sorted(range(len(ran)), key=taken.__contains__):
            if index not in tried and _fits(each, ran[index]):
                tried.add(index)
                if index not in taken or place(taken[index], tried):
                    taken[index] = each
                    return True
        return False

    return all(place(each, set()) for each in wanted)


def _failure(*lines: str) -> AssertionError:
    return AssertionError(printable("\n".join(lines)))
