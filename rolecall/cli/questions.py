"""Puts a run's questions to the person at the terminal."""

from __future__ import annotations

import json
import os
import select
import sys
import textwrap
from contextlib import nullcontext
from typing import Any

import anyio

from rolecall.cli.display import Display, call_text
from rolecall.cli.terminal import say
from rolecall.errors import ConfigError
from rolecall.questions import Answer, Approve, Question, Refuse, Reply
from rolecall.runtime.scope import run_of_event
from rolecall.runtime.threads import in_thread
from rolecall.text import printable


def edited_args(question: Question, text: str) -> dict[str, Any]:
    """A call's arguments, with those in a JSON object changed."""
    if question.args is None:
        raise ConfigError(f"Question {question.id} has no arguments to edit.")
    try:
        changes = json.loads(text)
    except ValueError:
        changes = None
    if not isinstance(changes, dict):
        example = json.dumps(question.args, ensure_ascii=False, default=str)
        raise ConfigError(f"Give the arguments to change as a JSON object. They are now: {example}")
    return {**question.args, **changes}


def question_text(question: Question) -> str:
    """In full: a person must see all of what they approve."""
    text = question.text
    if question.tool and question.tool not in text:
        text += "\n" + call_text(question.tool, question.args)
    return textwrap.indent(text, "  ").lstrip(" ")


class TerminalPrompter:
    """Its `answer` is an `on_question`. Ctrl-D leaves this question, and those after it, for later."""

    def __init__(self, display: Display | None = None) -> None:
        self._display = display
        self._turn = anyio.Lock()
        self._gone = False

    async def answer(self, question: Question) -> Answer | None:
        async with self._turn:
            if self._gone:
                return None
            scrub = run.secrets.scrub if (run := run_of_event()) else str
            with self._display.paused() if self._display else nullcontext():
                try:
                    if question.kind == "human":
                        text = self._display.unseen(question.text) if self._display else question.text
                        say(text and f"\n{scrub(text)}", "yellow")
                        return Reply(await _read(f"{question.role}> "))
                    say(f"\n{scrub(question_text(question))}", "yellow")
                    return await _decide(question)
                except EOFError:
                    self._gone = True
                    return None
                finally:
                    say()


async def _decide(question: Question) -> Answer | None:
    choices = {"y": "[y]es", "n": "[n]o", "e": "[e]dit arguments", "r": "[r]eply", "l": "[l]ater"}
    if question.args is None:
        del choices["e"]
    words = {"yes": "y", "no": "n", "edit": "e", "reply": "r", "later": "l", "是": "y", "否": "n"}
    while True:
        typed = (await _read(f"{', '.join(choices.values())}? ")).strip().lower()
        match words.get(typed, typed):
            case "y":
                return Approve()
            case "n":
                return Refuse((await _read("Reason, for the model (optional): ")).strip())
            case "r":
                return Reply(await _read("The call's result: " if question.tool else "Reply: "))
            case "l":
                return None
            case "e" if "e" in choices:
                try:
                    return Approve(edited_args(question, await _read("Arguments to change, as JSON: ")))
                except ConfigError as error:
                    say(str(error), "red")


async def _read(prompt: str) -> str:
    print(printable(prompt), end="", file=sys.stderr, flush=True)
    if os.name == "posix":
        # A thread blocked on stdin would outlive Ctrl-C, and take the next line that is typed.
        while not select.select([sys.stdin], [], [], 0)[0]:
            await anyio.sleep(0.03)
        line = os.read(sys.stdin.fileno(), 65536).decode(sys.stdin.encoding, "replace")
    else:
        line = await in_thread(sys.stdin.readline)
    if not line:
        raise EOFError
    return line.rstrip("\r\n")
