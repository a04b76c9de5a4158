"""`simulate`: a simulated user and a target take turns."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Unpack

from rolecall.errors import ConfigError, RunError
from rolecall.limits import StopReason
from rolecall.messages import Message
from rolecall.roles import Role
from rolecall.runtime.options import RunOptions, checked_options
from rolecall.runtime.result import RunResult
from rolecall.runtime.runner import run
from rolecall.runtime.target import is_runnable, target_of
from rolecall.testing.conversations import Conversation, Stop, message_lines, total_usage
from rolecall.testing.factories import resolved, with_fresh_llm
from rolecall.testing.prompts import prompts_in
from rolecall.testing.simulated_user import SimulatedUser, UserReply, role_for
from rolecall.text import fill


async def simulate(
    target: Any, user: SimulatedUser, *, max_turns: int = 10, **options: Unpack[RunOptions]
) -> Conversation:
    """Let a simulated user talk with a Role, Team or SOP, or with what a function makes.

    Each turn is a `run` with these options, of which the user shares only `llm`. One target serves all
    turns, but with `session` each gets a fresh one. Raises `RunError` if either side fails.
    """
    if not isinstance(user, SimulatedUser):
        raise ConfigError(f'simulate takes a SimulatedUser("its goal") after the target, not {user!r}.')
    if type(max_turns) is not int or max_turns < 1:
        raise ConfigError(f"max_turns= takes a whole number above 0, and got {max_turns!r}.")
    if options.get("run_id"):
        raise ConfigError("Each turn is a run with an id of its own, so leave out run_id=.")
    simulation = _Simulation(target, user, checked_options(await with_fresh_llm(options)))
    messages, turns = simulation.messages, simulation.turns
    try:
        stop, reason = await simulation.talk(max_turns)
    except RunError as error:
        if messages:
            error.add_note("\n".join(["The conversation so far:", *message_lines(messages, turns)]))
        raise
    return Conversation(stop, reason, messages, turns, total_usage(turns), total_usage(simulation.user_runs))


@dataclass
class _Simulation:
    source: Any  # a target, or a function that makes one
    user: SimulatedUser
    options: RunOptions
    messages: list[Message] = field(default_factory=list)
    turns: list[RunResult] = field(default_factory=list)
    user_runs: list[RunResult] = field(default_factory=list)

    async def talk(self, max_turns: int) -> tuple[Stop, str]:
        prompts, person = prompts_in(self.user.language), role_for(self.user)
        target = await self._build_target()  # now, so that a wrong one costs no model call
        shown = prompts.opening
        while True:
            reply = await self._ask_user(person, shown)
            if reply.stop:
                return reply.stop, reply.text
            if len(self.turns) == max_turns:
                return "max_turns", f"The user would have gone on: {reply.text}"
            if self.turns and self.options.get("session"):
                target = await self._build_target()
            result, answer = await self._take_turn(target, reply.text)
            if result.stop is StopReason.paused:
                return "paused", " ".join(["The run waits.", *(question.text for question in result.pending)])
            if answer:
                shown = fill(prompts.answer, answer=answer)
            elif result.stop is StopReason.blocked:
                shown = prompts.blocked
            elif result.ok:
                shown = prompts.no_answer
            else:
                return "cut_short", f"The run stopped with no answer: {result.stop.value}."
            shown += f"\n\n---\n{prompts.what_next}"

    async def _build_target(self) -> Any:
        if is_runnable(self.source):
            return self.source.clone() if self.options.get("session") else self.source
        target = await resolved(self.source()) if callable(self.source) else self.source
        target_of(target)
        return target

    async def _ask_user(self, person: Role[UserReply], shown: str) -> UserReply:
        result = await run(person, shown, llm=self.options.get("llm"))
        self.user_runs.append(result)
        if result.output is None:
            raise RunError(f"{person.name} stopped without a reply: {result.stop.value}.", result)
        return result.output

    async def _take_turn(self, target: Any, text: str) -> tuple[RunResult, str]:
        self.messages.append(Message(text))
        result = await run(target, text, **self.options)
        answer = _visible_answer(target, result)
        self.turns.append(result)
        self.messages.append(Message(answer, role="assistant"))
        return result, answer


def _visible_answer(target: Any, result: RunResult) -> str:
    """A team's answer is its last message, even if that is one role's private word to another."""
    reply = result.reply
    if reply is None or (reply.send_to and not isinstance(target, Role)):
        return ""
    return reply.content.strip()
