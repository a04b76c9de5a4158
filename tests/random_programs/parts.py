"""The roles, tools and hooks that random programs are made of. The run's `deps` is the `World`."""

from __future__ import annotations

import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import replace
from datetime import timedelta
from typing import Any

import anyio

from rolecall import (
    Blocked,
    Environment,
    Hook,
    Message,
    ModelError,
    ModelRequest,
    Role,
    RunContext,
    RunError,
    Tool,
    ToolCall,
    ToolError,
    run,
    tool,
)
from rolecall.runtime.waits import LONGEST_NAP
from rolecall.testing import ScriptedLLM
from rolecall.utils import ask_model
from tests.random_programs.world import NEVER_SENT, PLENTY, World, digest, picture_of

Context = RunContext[World]


class Office(Environment):
    heard: int = 0
    ledger: list[str] = []

    def on_message(self, message: Message) -> None:
        self.heard += 1

    @tool
    async def book(self, token: str, context: Context) -> str:
        """Change the environment."""
        done = await context.deps.do("book", token)
        self.ledger.append(token)
        return done

    @tool
    async def announce(self, token: str, context: Context) -> str:
        """Publish a message."""
        done = await context.deps.do("announce", token)
        self.publish_message(Message(done, cause_by="News", wake=False))
        return done

    @tool
    async def hire(self, token: str, context: Context) -> str:
        """Bring in a role that works when the caller has spoken."""
        done = await context.deps.do("hire", token)
        if f"Hired{token}" in self.roles:  # a person has had the call run again
            raise ToolError("Hired already.")
        self.add_roles([Clerk(name=f"Hired{token}", watch=[context.role], kit=["note", "approve"])])
        return done


@tool
async def pay(token: str, context: Context) -> str:
    """A plain side effect."""
    return await context.deps.do("pay", token)


@tool(approval=True)
async def approve(token: str, context: Context) -> str:
    """A side effect that needs a person."""
    return await context.deps.do("approve", token)


@tool
async def fail(token: str, context: Context) -> str:
    """A side effect, and then an error."""
    raise ToolError(await context.deps.do("fail", token))


@tool
async def take_back(result: Any, context: Context) -> str:
    """An undo."""
    return await context.deps.do("take_back", result)


@tool(timeout=0.003)
async def hang(token: str, context: Context) -> None:
    """A side effect, and then nothing."""
    await context.deps.do("hang", token)
    await anyio.sleep_forever()


@tool
async def film(token: str, context: Context) -> AsyncIterator[str | bytes]:
    """A side effect inside a generator, and then a picture."""
    yield await context.deps.do("film", token)
    yield picture_of(token)


@tool
async def inquire(token: str, context: Context) -> str:
    """A model call inside a tool, and then a side effect."""
    reply = await ask_model(ModelRequest([{"role": "user", "content": f"Inquire {token}"}]))
    return digest(reply.content, await context.deps.do("inquire", token))


@tool(idempotent=True)
async def subrun(token: str, context: Context) -> str:
    """Make a role, and run it."""
    return str(await run_buyer("Temp", token, context.deps))


async def run_buyer(name: str, task: str, world: World) -> str | None:
    if not (journal := world.journal_for_children):
        return (await run(Buyer(name=name), task)).answer
    # A child has a seed of its own, so with chance it would differ from one run of the program to the next.
    buyer = Buyer(name=name, uses_chance=False, llm=ScriptedLLM(world.scripted_reply))
    return (await run(buyer, task, journal=journal, deps=world, on_question=world.person)).answer


def capped(call: ToolCall) -> str:
    """A permission whose verdict depends on what this process has done, as a spending cap's does."""
    return "allow" if len(RunContext[World]().deps.effects) % 2 else "ask"


class Clerk(Role):
    """`kit` names its tools."""

    notes: list[str] = []

    def __init__(self, kit: list[str] | None = None, office: Office | None = None, **fields: Any) -> None:
        super().__init__(**fields)
        self.tools = [self.find_tool(name, office) for name in kit or ()]

    def find_tool(self, name: str, office: Office | None) -> Tool[..., Any]:
        if name == "delegate":
            return Buyer(name="Buyer").as_tool(name="delegate")
        found: Tool[..., Any] = globals().get(name) or getattr(office, name, None) or getattr(self, name)
        return found

    @tool
    async def note(self, token: str, context: Context) -> str:
        """Change the role's own field."""
        done = await context.deps.do("note", token)
        self.notes.append(token)
        return done

    @tool
    async def retune(self, token: str, context: Context) -> str:
        """Change the role's set-up, and so its next prompt."""
        done = await context.deps.do("retune", token)
        self.constraints = done
        return done


class Buyer(Role):
    """Fills a cart in one turn, and checks that the cart is whole when a person has approved the purchase."""

    cart: list[str] = []
    uses_chance: bool = True

    @tool
    async def add(self, token: str, context: Context) -> str:
        """Add to the cart."""
        done = await context.deps.do("add", token)
        self.cart.append(token)
        return done

    async def _act(self) -> str:
        advice = await self.llm.aask(f"Buy {self.rc.news[-1].content}")
        first = digest(advice, self.uses_chance and self.rc.run.random.random())
        wanted = [token for token in (first, digest(first)) if await attempt(self.add, token) != "failed"]
        bought = await attempt(approve, digest(first, wanted))
        if list(dict.fromkeys(self.cart)) != wanted:  # a person may have had an `add` run again
            self.rc.run.deps.effects.append(("broken cart", repr((self.cart, wanted))))
        return bought


async def attempt(action: Tool[..., Any], token: str) -> str:
    try:
        return str(await action.run(token))
    except (ToolError, TimeoutError, Blocked):
        return "failed"


class Scripted(Clerk):
    """Its turn is the `moves` below, by name, each of which builds on the one before."""

    moves: list[str] = []
    colleague: str = ""
    turns: int = 0
    turns_ended: int = 0
    pays_at_the_end: bool = False

    async def _act(self) -> str:
        self.turns += 1
        token = digest(self.name, [message.content for message in self.rc.news], self.rc.run.random.random())
        async with self.cleaning_up(digest(token)):
            for move in self.moves:
                token = digest(token, await getattr(self, move)(token))
        return f"{self.name} says {token}"

    @asynccontextmanager
    async def cleaning_up(self, token: str) -> AsyncIterator[None]:
        try:
            yield
        finally:
            self.turns_ended += 1
            self.rc.run.now()
            # After a failure this call would make it final, and the run could never end.
            if self.pays_at_the_end and not isinstance(sys.exception(), Exception):
                with anyio.CancelScope(shield=True):
                    await self.rc.run.effect(self.rc.run.deps.do, "end", token)
                    if approve in self.tools:
                        await attempt(approve, digest("end", token))
                    if "consult" in self.moves:
                        await self.consult(digest("end", token))

    async def think(self, token: str) -> str:
        return str(await self.llm.aask(f"Think {token}"))

    async def ask_model(self, token: str) -> str:
        return (await ask_model(ModelRequest([{"role": "user", "content": f"Answer {token}"}]))).content

    async def nap(self, token: str) -> None:
        await self.rc.run.deps.delay(token)

    async def think_briefly(self, token: str) -> str | None:
        with anyio.move_on_after(0.001):
            return await self.think(token)
        return None

    async def use_tools(self, token: str) -> list[str]:
        return [await attempt(action, digest(token, n)) for n, action in enumerate(self.tools)]

    async def use_context(self, token: str) -> str:
        self.rc.run.now()
        return str(await self.rc.run.effect(self.rc.run.deps.do, "effect", token))

    async def in_parallel(self, token: str) -> list[str]:
        results = ["", ""]

        async def branch(index: int) -> None:
            results[index] = await attempt(self.tools[-index], digest(await self.think(f"{token} {index}")))

        async with anyio.create_task_group() as branches:
            for index in range(2):
                branches.start_soon(branch, index)
        return results

    async def make_role(self, token: str) -> str | None:
        return await run_buyer("Made", token, self.rc.run.deps)

    async def fall_back(self, token: str) -> str | None:
        try:
            return await run_buyer("First", token, self.rc.run.deps)
        except (ModelError, RunError):
            return await run_buyer("Second", token, self.rc.run.deps)

    async def await_signal(self, token: str) -> int:
        return int(await self.rc.run.wait_for(f"go {token}", timeout=PLENTY, output=int))

    async def await_in_vain(self, token: str) -> str:
        try:
            return str(await self.rc.run.wait_for(NEVER_SENT, timeout="30d"))
        except TimeoutError:
            return "timed out"

    async def sleep(self, token: str) -> None:
        context = self.rc.run
        before = context.now()
        await context.sleep("3d")
        with context.deps.noting_faults():
            # Its last seconds may pass in virtual time, which `now` does not follow.
            assert context.now() - before > timedelta(days=3, seconds=-LONGEST_NAP), "A sleep ended early."

    async def newer_code(self, token: str) -> str | None:
        is_new = self.rc.run.deps.is_deployed and self.rc.run.changed("add-audit")
        return await attempt(pay, token) if is_new else None

    async def consult(self, token: str) -> list[str]:
        replies = await self.ask(token, to=self.colleague) if self.colleague else {}
        return [reply.content for reply in replies.values()]

    async def consult_briefly(self, token: str) -> list[str]:
        replies = await self.ask(token, to=self.colleague, timeout=0.0027) if self.colleague else {}
        return [reply.content for reply in replies.values()]


class Stubborn(Scripted):
    """Catches the cancellation of its turn, whether that comes from a time limit or from the end of the run."""

    when_stopped: str

    async def _act(self) -> str:
        token = digest(self.name, self.turns, [message.content for message in self.rc.news])
        try:
            return await super()._act()
        except anyio.get_cancelled_exc_class():
            if self.when_stopped == "raises when stopped":
                raise ValueError("The clean-up failed.") from None
            if self.when_stopped == "pays when stopped":
                with anyio.CancelScope(shield=True):
                    await attempt(pay, token)
        return f"{self.name} gave up {token}"


class Censor(Hook):
    """Uses all four hooks, and has a side effect of its own after each tool call."""

    async def on_input(self, message: Message, context: Context) -> Message:
        return message.model_copy(update={"content": message.content.replace("secret", "blank")})

    async def on_model(
        self, request: ModelRequest, context: Context, proceed: Callable[..., Awaitable[Any]]
    ) -> Any:
        return await proceed(replace(request, temperature=0.5))

    async def on_tool(self, call: ToolCall, context: Context, proceed: Callable[..., Awaitable[Any]]) -> Any:
        if digest(call.args).endswith("0"):
            raise Blocked("Not allowed.")
        value = await proceed(call)
        await context.effect(context.deps.do, "audit", digest(call.name, call.args))
        return f"{value}, checked"

    async def on_output(self, message: Message, context: Context) -> Message:
        return message.model_copy(update={"content": f"{message.content}!"})
