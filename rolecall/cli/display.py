"""The live view of a run: a line for each thought, action, observation, message and step."""

from __future__ import annotations

import json
import sys
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, NamedTuple, TextIO

from rolecall.cli.terminal import padded, width
from rolecall.questions import Wait
from rolecall.runtime.scope import run_of_event
from rolecall.text import brief, printable
from rolecall.values import json_text

if TYPE_CHECKING:
    from rolecall.cli.screen import Screen
    from rolecall.journal.events import Event
    from rolecall.observe.usage import Usage

_COLOURS = ("cyan", "magenta", "green", "blue", "yellow", "bright_cyan", "bright_magenta", "bright_green")
_LABEL = len("observation")
_LONGEST_NAME = 16


class Line(NamedTuple):
    label: str
    text: str
    style: str = ""
    max_lines: int = 40


def call_text(name: str, args: dict[str, Any] | None) -> str:
    shown = (
        f"{key}={json.dumps(value, ensure_ascii=False, default=str)}" for key, value in (args or {}).items()
    )
    return f"{name}({', '.join(shown)})"


def usage_text(usage: Usage) -> str:
    parts = [_count(usage.model_calls, "model call"), _count(usage.tool_calls, "tool call")]
    if usage.model_calls:
        about = "about " if usage.estimated_calls else ""
        cache = {
            "read from the cache": usage.cache_read_tokens,
            "written to the cache": usage.cache_write_tokens,
        }
        cached = ", ".join(f"{count:,} {what}" for what, count in cache.items() if count)
        tokens_in = f"{about}{usage.input_tokens:,} tokens in" + (cached and f" ({cached})")
        parts.append(f"{tokens_in}, {usage.output_tokens:,} out")
    if usage.cost:
        parts.append(f"{'over ' if usage.unpriced_calls else ''}{dollars(usage.cost)}")
    return ", ".join([*parts, f"{usage.seconds:.1f} s"])


def dollars(cost: float) -> str:
    return f"${cost:.{2 if cost >= 1 else 4 if cost >= 0.001 else 6}f}"


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _message(event: Event) -> Line:
    message = event.message
    if "handoff" in event.data:
        return Line("handoff", message.content)
    if message.send_to:
        return Line("private", f"to {', '.join(sorted(message.send_to))}: {message.content}", "italic")
    if event.data.get("result"):
        return Line("result", message.content)
    return Line("message" if event.role or message.role == "tool" else "task", message.content)


def _graph(event: Event) -> Line:
    def row(step: dict[str, Any]) -> str:
        who = step.get("role") or step.get("tool")
        after = f" (after {', '.join(map(str, step['needs']))})" if step.get("needs") else ""
        return (
            f"{step['id']}{f' [{who}]' if who else ''}: {brief(step.get('task') or '')}".rstrip(": ") + after
        )

    label = "replan" if event.data.get("version") else event.source
    return Line(label, "\n".join(map(row, event.steps)))


def _step(event: Event) -> Line:
    again = f" (pass {event.attempt})" if event.data.get("attempt", 1) > 1 else ""
    status = event.data.get("status", "started")
    if status in ("failed", "blocked"):
        return Line("step", f"{event.step}{again} {status}: {event.data.get('text', '')}", "red", 8)
    return Line("step", f"{event.step}{again} {status}", "dim")


def _woken(event: Event) -> Line:
    if "value" in event.data:
        return Line("signal", f"{event.signal}: {json_text(event.value)}", "yellow", 8)
    return Line(
        "wait", "timed out" if "timed_out" in event.data else event.data.get("error", "is over"), "yellow"
    )


def _answer(event: Event) -> Line:
    if "timed_out" in event.data:
        return Line("timed out", event.text, "yellow")
    edited = event.data.get("args") and json.dumps(event.args, ensure_ascii=False, default=str)
    detail = event.data.get("text") or edited
    return Line("person", f"{event.answer}: {detail}" if detail else event.answer, "yellow")


def _cut_short(event: Event) -> Line:
    return Line("stopped", ": ".join(filter(None, (event.reason, event.data.get("text")))), "yellow")


_LINES: dict[str, Callable[[Event], Line]] = {
    "thought": lambda e: Line("thought", e.text, "dim", 12),
    "note": lambda e: Line("note", e.text, "dim"),
    "action": lambda e: Line("action", call_text(e.name, e.args), "bold", 8),
    "observation": lambda e: Line("observation", e.text, "red" if e.error else "", 8),
    "message": _message,
    "graph": _graph,
    "step_started": _step,
    "step_finished": _step,
    "question": lambda e: Line("question", e.question["text"], "yellow"),
    "answer": _answer,
    "wait": lambda e: Line("wait", str(Wait(e.role, e.signal, e.due)), "yellow"),
    "wait_result": _woken,
    "unreadable": lambda e: Line("unreadable", e.reason, "yellow", 3),
    "model_retry": lambda e: Line("retry", f"{e.model}, in {e.wait:g} s: {e.reason}", "yellow", 3),
    "model_fallback": lambda e: Line("fallback", e.reason, "yellow", 3),
    "model_adapted": lambda e: Line("adapted", f"{e.model}: {e.reason}", "dim", 3),
    "cut_short": _cut_short,
    "timed_out": lambda e: Line("timed out", f"after {e.seconds:g} s", "yellow"),
    "error": lambda e: Line("error", e.text, "red", 8),
}


class Display:
    """A listener for `on_event` that writes to stderr. Use it in a `with` block.

    Only at a terminal does it colour, and stream replies. `seen_by` shows just what that role may know,
    `hide` leaves kinds of event or labels out, `full` cuts nothing, and `numbered` adds each event's seq.
    """

    def __init__(
        self,
        file: TextIO | None = None,
        *,
        seen_by: str | None = None,
        hide: tuple[str, ...] = (),
        full: bool = False,
        numbered: bool = False,
        live: bool = True,
    ) -> None:
        self._file = file or sys.stderr
        self._seen_by, self._hide, self._full, self._numbered = seen_by, hide, full, numbered
        self._screen: Screen | None = None
        if self._file.isatty():
            from rolecall.cli.screen import Screen

            self._screen = Screen(self._file)
        self.wants_text = bool(live and self._screen and self._screen.can_redraw)
        self._colours: dict[str, str] = {}
        self._name_width = 0
        self._single_role = False
        self._scrub: Callable[[str], str] = str  # blanks the keys of the run that is shown
        self._plan_seq = -2
        self._tools: set[str] = set()
        self._deferred: dict[str, Event] = {}  # by role: not printed yet, as the next event may repeat it
        self._backlog: list[Event] | None = None
        self._shown_messages: deque[str] = deque(maxlen=100)  # messages shown whole, as a prompt has them

    def __enter__(self) -> Display:
        return self

    def __exit__(self, *_: object) -> None:
        for role in list(self._deferred):
            self._print(self._deferred.pop(role))
        if self._screen:
            self._screen.clear()

    def introduce(self, target: dict[str, Any]) -> None:
        """Learn the roles from a `run_started` event's `target`, which a resumed run does not repeat."""
        self._single_role = target["kind"] == "role"
        for role in target["roles"]:
            self._colour(role["name"])

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Keep off the screen while a person types."""
        self.__exit__()
        self._backlog = []
        try:
            yield
        finally:
            backlog, self._backlog = self._backlog, None
            for event in backlog:
                self(event)

    def unseen(self, prompt: str) -> str:
        """A human role's prompt, without the messages that are on the screen already."""
        rest = f"\n\n{prompt}\n\n"
        while self._shown_messages:
            rest = rest.replace(f"\n\n{self._shown_messages.popleft()}\n\n", "\n\n", 1)
        return rest.strip()

    def __call__(self, event: Event) -> None:
        if run := run_of_event():
            self._scrub = run.secrets.scrub
        if self._backlog is not None:
            self._backlog.append(event)
        elif event.kind == "run_started":
            self.introduce(event.target)
        elif self._may_see(event):
            if self.wants_text:
                self._stream(event)
            self._show_once(event)

    def _may_see(self, event: Event) -> bool:
        if self._seen_by is None or event.role == self._seen_by:
            return True
        return event.kind == "message" and self._seen_by in (event.message.send_to or [self._seen_by])

    def _stream(self, event: Event) -> None:
        assert self._screen
        if event.kind == "model_call":
            self._screen.start_stream(event.key, self._name(event.role), self._colour(event.role))
        elif event.kind == "text" or (event.kind == "reasoning" and "thought" not in self._hide):
            self._screen.stream(event.key, event.kind, event.text, "restart" in event.data, self._scrub)
        elif event.kind == "model_result":
            self._screen.end_stream(event.key)

    def _show_once(self, event: Event) -> None:
        """Print an event unless it repeats: an Action's result is also its role's message, and maybe the answer."""
        if event.kind == "tool_call":
            self._tools.add(event.name)
        if event.kind == "run_finished":
            self._deferred = {
                r: e for r, e in self._deferred.items() if e.kind != "message" or e.message.id != event.reply
            }
        if (event.kind not in _LINES and event.kind != "model_call") or _is_blank(event):
            return
        if event.kind == "graph" and event.source == "plan":
            self._plan_seq = event.seq
        elif event.kind == "thought" and event.seq == self._plan_seq + 1:  # the plan again, for the trace
            return
        if held := self._deferred.pop(event.role, None):
            repeated = event.kind == "message" and held.data.get("text") == event.message.content
            if not repeated:
                self._print(held)
        from_action = event.kind == "observation" and event.name not in self._tools and not event.error
        answer = event.kind == "message" and "stage" not in event.data and self._may_be_answer(event)
        if (from_action or answer) and not self._numbered:
            self._deferred[event.role] = event
        elif event.kind in _LINES:
            self._print(event)

    def _may_be_answer(self, message: Event) -> bool:
        return bool(message.data.get("result") or (self._single_role and message.role))

    def _colour(self, role: str) -> str:
        if role and role not in self._colours:
            self._colours[role] = _COLOURS[len(self._colours) % len(_COLOURS)]
            self._name_width = max(self._name_width, min(width(role), _LONGEST_NAME))
        return self._colours.get(role, "")

    def _name(self, role: str) -> str:
        self._colour(role)
        return padded(" ".join(printable(role).split()), self._name_width)

    def _print(self, event: Event) -> None:
        line = _LINES[event.kind](event)
        line = line._replace(text=self._scrub(line.text))
        if event.kind in self._hide or line.label in self._hide:
            return
        text = printable(line.text.strip() if self._full else _cut(line.text.strip(), line.max_lines))
        if event.kind == "message" and text == line.text.strip():
            self._shown_messages.append(": ".join(filter(None, (event.role, event.message.content))))
        name = (f"{event.seq:>4}  " if self._numbered else "") + self._name(event.role)
        label = line.label.ljust(_LABEL)
        if self._screen:
            self._screen.row(name, self._colour(event.role), label, text, line.style)
            return
        lead = f"{name}  {label}  "
        with suppress(OSError):  # nobody reads the view any more, which is no reason to lose the run
            print(lead + text.replace("\n", "\n" + " " * width(lead)), file=self._file, flush=True)


def _is_blank(event: Event) -> bool:
    """A question that was cancelled, or an Action that gave nothing."""
    if event.kind == "answer":
        return "answer" not in event.data
    return event.kind == "observation" and not event.text


def _cut(text: str, max_lines: int) -> str:
    kept = "\n".join(text[: max_lines * 150].split("\n")[:max_lines])
    return text if len(text) - len(kept) < 80 else f"{kept}\n[{len(text) - len(kept):,} more characters]"
