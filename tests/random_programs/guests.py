"""Roles in MetaGPT's manner: one that steps with `_set_state`, and one whose turn is a whole MetaGPT program."""

from __future__ import annotations

import asyncio
from functools import partial
from typing import Any

from rolecall import Action, Message, RunContext
from rolecall.compat import metagpt
from rolecall.compat.metagpt import actions, roles, schema
from rolecall.compat.metagpt.config2 import Config
from rolecall.compat.metagpt.configs.llm_config import LLMConfig
from rolecall.compat.metagpt.context import Context
from rolecall.compat.metagpt.environment import Environment
from rolecall.hosting import current_host
from tests.random_programs.parts import Clerk, approve, attempt, pay, run_buyer
from tests.random_programs.world import digest

PLAYS = ["hosted role", "hosted calls", "hosted tools", "hosted delegate", "hosted team", "hosted fallback"]


class Ponder(Action):
    async def run(self, history: list[Message]) -> str:
        return str(await self._aask(f"Ponder {digest(self.name, history[-1].content)}"))


class Spend(Action):
    async def run(self, history: list[Message]) -> str:
        return await attempt(approve, digest(self.name, history[-1].content))


class Stepper(Clerk):
    """Takes two of its three Actions in a turn, and its next turn goes on with the one after."""

    steps_taken: list[int] = []

    def __init__(self, **fields: Any) -> None:
        super().__init__(actions=[Ponder(name="First"), Spend(), Ponder(name="Last")], **fields)
        self.rc.max_react_loop = 2

    async def _think(self) -> bool:
        self._set_state((self.rc.state + 1) % len(self.states))
        self.steps_taken.append(self.rc.state)
        return True


class Speak(actions.Action):
    async def run(self, history: list[schema.Message]) -> str:
        return await self._aask(f"Speak {digest([message.content for message in history])}")


class Reply(Speak):
    pass


def guest(plays: list[str], **fields: Any) -> metagpt.Program:
    """Its turn is the `plays`, by name, each of which builds on the one before."""
    return metagpt.Program(partial(_play_all, plays), **fields)


async def _play_all(plays: list[str], task: str) -> str:
    token, context = digest(task), Context(config=Config(llm=LLMConfig(stream=False, calc_usage=False)))
    for play in plays:
        token = digest(token, await globals()[play.replace(" ", "_")](token, context))
    return f"program says {token}"


async def hosted_role(token: str, context: Context) -> str:
    role = roles.Role(name="Ann", actions=[Speak, Reply], context=context)
    role._set_react_mode("by_order")
    return (await role.run(token)).content


async def hosted_calls(token: str, context: Context) -> list[str]:
    return await asyncio.gather(*(context.llm().aask(f"Think {token} {n}") for n in range(2)))


async def hosted_fallback(token: str, context: Context) -> str:
    try:
        return await context.llm().aask(f"Try {token}")
    except Exception as error:
        current_host().note_failure(error)
        return "failed"


async def hosted_tools(token: str, context: Context) -> list[str]:
    calls = (partial(attempt, tool, digest(token, tool.name)) for tool in (pay, approve))
    return [await current_host().call(call) for call in calls]


async def hosted_delegate(token: str, context: Context) -> str | None:
    return await current_host().call(lambda: run_buyer("Hosted", token, RunContext().deps))


async def hosted_team(token: str, context: Context) -> str:
    team = [roles.Role(name=name, profile=name, actions=[Speak], context=context) for name in ("Ben", "Cy")]
    team.append(roles.Role(name="Di", profile="Di", actions=[Reply], watch=[Speak], context=context))
    env = Environment(context=context)
    env.add_roles(team)
    env.publish_message(schema.Message(token))
    await env.run(k=2)
    return env.history
