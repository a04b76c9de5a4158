"""`rolecall demo`: real roles and tools on a scripted model, with no key, network or journal."""

from __future__ import annotations

import argparse
import sys
import time
from typing import Any

from rolecall import Action, Event, ModelRequest, Role, Team, run_sync, tool
from rolecall.actions.builtin import calculate
from rolecall.cli.display import Display
from rolecall.cli.execution import summary
from rolecall.cli.terminal import emit, say
from rolecall.model_types import ModelResponse
from rolecall.testing.scripted import ScriptedLLM, call

_OPENING = """\
The model in this demo is scripted: its words are written in advance, and say nothing of any real model.
The roles, tools and messages are real. Nothing is sent or stored."""
_CLOSING = """\
That model was scripted. To use a real one, name it in the environment or in a .env file:

  OPENAI_BASE_URL=https://api.deepseek.com/v1    # or OpenAI, Qwen, Ollama, vLLM, llama.cpp
  OPENAI_MODEL=deepseek-flash
  OPENAI_API_KEY=...                             # a server of your own needs none

For Claude, set ANTHROPIC_MODEL and ANTHROPIC_API_KEY in their place. Then:

  rolecall doctor                                # test the settings
  rolecall ask "What is 17% of 2,340?" --tool calculate
  rolecall new my-team                           # start a project"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--fast", action="store_true", help="do not slow down for reading at a terminal")


def main(args: argparse.Namespace) -> int:
    pace = 0.0 if args.fast or not sys.stderr.isatty() else 0.25
    say(_OPENING, "yellow")
    finished = [
        _show_run("1. One role, which chooses its tools (scripted model)", *_clerk(), pace),
        _show_run("2. A team, in which each role wakes the next (scripted model)", *_team(), pace),
        _show_run(
            "3. Werewolf for seven, played by rules (no model)",
            *_werewolf(),
            pace / 8,
            hide=("action", "observation", "private"),
        ),
    ]
    say(f"\n{_CLOSING}")
    return int(not all(finished))


def _show_run(title: str, target: Any, task: str, llm: Any, pace: float, hide: tuple[str, ...] = ()) -> bool:
    say(f"\n{title}\n", "bold")
    with Display(hide=hide, live=False) as display:

        def show(event: Event) -> None:
            display(event)
            if event.kind in ("message", "thought", "observation"):
                time.sleep(pace)

        result = run_sync(target, task, llm=llm, on_event=show)
    say()
    emit(result.answer or "")
    say(summary(result, stored=False), "dim")
    return result.ok


@tool
def price(fruit: str) -> float:
    """The price of one kilogram, in yuan."""
    return {"apple": 10, "banana": 6}.get(fruit.lower(), 20)


def _results(request: ModelRequest) -> list[str]:
    """The script takes its figures from what the tools really gave."""
    return [message["content"] for message in request.messages if message["role"] == "tool"]


def _thinking(thought: str, *calls: Any) -> ModelResponse:
    return ModelResponse(thought, list(calls), finish_reason="tool_calls", model="scripted")


def _clerk() -> tuple[Role, str, ScriptedLLM]:
    script = [
        _thinking("I need both prices.", call(price, fruit="apple"), call(price, fruit="banana")),
        lambda r: _thinking(
            "Now the total.", call(calculate, expression="3 * {} + 2 * {}".format(*_results(r)))
        ),
        lambda r: f"That comes to {_results(r)[-1]} yuan.",
    ]
    clerk = Role("Clerk", goal="Quote prices", tools=[price, calculate])
    return clerk, "What do 3 kg of apples and 2 kg of bananas cost?", ScriptedLLM(script)


def _team() -> tuple[Team, str, ScriptedLLM]:
    buyer = Role("Buyer", goal="Find the prices", tools=[price])
    accountant = Role("Accountant", goal="Work out the cost", tools=[calculate], watch=[buyer])
    writer = Role(
        "Writer", actions=[Action(name="Announce", instruction="Tell the office.")], watch=[accountant]
    )

    def figure(request: ModelRequest) -> str:
        heard: str = next(m["content"] for m in request.messages if m["role"] == "user")
        return next(word for word in heard.split() if word[0].isdigit())

    script = {
        "Buyer": [
            call(price, fruit="mango"),
            lambda r: f"Mangoes are {_results(r)[0]} yuan a kilogram. We need 6 kg for 8 people.",
        ],
        "Accountant": [
            lambda r: call(calculate, expression=f"6 * {figure(r)} / 8"),
            lambda r: f"Each person pays {_results(r)[0]} yuan.",
        ],
        "Writer": [lambda r: f"Mangoes on Friday! Please bring {figure(r)} yuan."],
    }
    return Team([buyer, accountant, writer]), "Plan 6 kg of mangoes for an office of 8.", ScriptedLLM(script)


def _werewolf() -> tuple[Team, str, None]:
    from rolecall.scenarios.werewolf import make_team

    return make_team(seed=1, seats="rules"), "Play one game.", None
