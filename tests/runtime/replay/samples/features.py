"""The programs of features.db. They stay as they are, since the sample is never written again.

Each uses some features, and then pauses at `confirm`. `done` lists the side effects that it has.
"""

import datetime as dt
from collections import Counter, OrderedDict, defaultdict, deque
from dataclasses import dataclass, replace
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from pathlib import Path
from random import Random
from types import SimpleNamespace
from typing import NamedTuple
from uuid import UUID

import anyio
from pydantic import AnyUrl

from rolecall import (
    SOP,
    Action,
    Embeddings,
    Hook,
    Message,
    ModelError,
    ModelRequest,
    Role,
    Step,
    Team,
    run,
    tool,
)
from rolecall.hosting import Program, current_host
from rolecall.testing import ScriptedLLM

JOURNAL = "runs.db"


@tool(approval=True)
def confirm() -> str:
    """Wait for a person."""
    return "Confirmed."


class Work(Action):
    """A role with one action asks no model what to do."""


def hosted(done):
    """A program whose agents each answer one letter, and which goes on when the model fails."""

    async def main(task):
        host, replies = current_host(), []
        for letter in task:
            try:
                with host.turn(f"Agent {letter}", [Message(letter)]) as turn:
                    reply = await host.ask(ModelRequest([{"role": "user", "content": letter}]))
                    await host.wait_to_publish()
                    turn.reply = Message(reply.content)
                replies.append(reply.content)
            except ModelError as error:
                host.note_failure(error)
        if len(replies) == len(task):
            replies.append(await host.call(confirm.run))
        return " ".join(replies)

    return Program(main)


def hooked(done):
    """Hooks, a permission function, and a tool that changes a field."""

    class Censor(Hook):
        async def on_input(self, message, context):
            done.append("on_input")
            return message.model_copy(update={"content": message.content.replace("secret", "***")})

        async def on_model(self, request, context, proceed):
            return await proceed(replace(request, temperature=0.5))

        async def on_tool(self, call, context, proceed):
            result = await proceed(call)
            if call.name == "count":
                await context.effect(done.append, "audit")
            return result

    class Counting(Role):
        total: int = 0

        @tool
        def count(self, amount: int) -> str:
            """Add to the total."""
            done.append("count")
            self.total += amount
            return f"The total is {self.total}."

    def is_small(request):
        done.append("permission")
        return "allow" if request.args["amount"] < 10 else "deny"

    role = Counting(hooks=[Censor()], permissions={"count": is_small})
    role.tools = [role.count, confirm]
    return role


def nested(done, embeddings_url="http://127.0.0.1:1/v1"):
    """A child run, a role that a tool runs, an embedding, and a message put in an inbox."""

    class Manager(Role):
        aide: Role

        async def _act(self):
            @tool
            async def brief() -> str:
                """Brief the aide."""
                done.append("brief")
                self.put_message(Message("A reminder.", wake=False))
                return (await run(self.aide, "briefing")).answer

            llm = ScriptedLLM(lambda request: done.append("errand") or "ERRAND")
            child = await run(Role(name="Child"), "errand", llm=llm, journal=JOURNAL, run_id="child")
            [vector] = await Embeddings("scripted", base_url=embeddings_url).embed(["a text"])
            facts = [child.answer, len(vector), self.rc.run.changed("briefing") and await brief.run()]
            return f"{facts} {await confirm.run()} {len(self.aide.get_memories())}"

    return Manager(aide=Role(name="Aide"), actions=[Work])


def racing(done):
    """Two roles at work at once, one of which changes a field after a wait of its own."""

    class Early(Role):
        seen: int = 0

        async def _act(self):
            await anyio.sleep(0.01)
            self.seen += 1
            await anyio.sleep(0.01)
            has_changed.set()
            return f"{await confirm.run()} {self.seen}"

    class Late(Role):
        async def _act(self):
            await has_changed.wait()

    has_changed = anyio.Event()
    return Team([Late(actions=[Work]), Early(actions=[Work])])


def timed(done):
    """A step that runs out of time while another role works for it, and asks that role again on its way out."""

    @tool
    async def hang() -> str:
        """Never return."""
        done.append("hang")
        await anyio.sleep_forever()

    class Aide(Role):
        async def _act(self):
            return await hang.run() if self.rc.news[-1].content == "Hang." else "Goodbye."

    class Slow(Role):
        async def _act(self):
            try:
                await self.ask("Hang.", to="Aide")
            finally:
                with anyio.CancelScope(shield=True):
                    await self.ask("Farewell.", to="Aide")

    steps = [
        Step(id="slow", role="Slow", prompt="Go.", timeout=0.2, on_error="continue"),
        Step(id="ok", tool=confirm, needs=["slow"]),
    ]
    roles = {"Slow": Slow(actions=[Work]), "Aide": Aide(actions=[Work])}
    return SOP(roles=roles, steps=steps, result="${slow.timed_out} ${ok}")


def reviewed(done):
    """A hook that asks a person about a tool's result."""

    @tool
    def draft() -> str:
        """Write a draft."""
        done.append("draft")
        return "A draft."

    class Review(Hook):
        async def on_tool(self, call, context, proceed):
            result = await proceed(call)
            return f"{result} {await confirm.run()}" if call.name == "draft" else result

    class Writer(Role):
        async def _act(self):
            return await draft.run()

    return Writer(actions=[Work], hooks=[Review()])


def impatient(done):
    """A call that is given up while it waits for another to free their budget."""

    class Impatient(Role):
        async def _act(self):
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self.llm.aask, "slow")
                await anyio.sleep(0.02)
                with anyio.move_on_after(0.02):
                    await self.llm.aask("never")
            return await confirm.run()

    return Impatient(actions=[Work])


class Size(Enum):
    small = "S"


class Point(NamedTuple):
    x: int
    y: int


@dataclass
class Parcel:
    size: Size
    place: Point


def double(number: int) -> int:
    """Double a number."""
    return number * 2


VALUES = [
    (1, {2}, frozenset({3}), deque([4], maxlen=5)),
    ({1: "a"}, {"$": "b"}, Counter("aab"), OrderedDict(b=1, a=2), defaultdict(list, a=[1])),
    (b"\xff", bytearray(b"\x00"), range(1, 9, 2), SimpleNamespace(名="值\ud800")),
    (dt.datetime(2027, 1, 31, 9, tzinfo=dt.UTC), dt.date(2027, 1, 31), dt.time(9, 30), dt.timedelta(1, 2, 3)),
    (Decimal("1.10"), Fraction(1, 3), 1 + 2j, UUID(int=7), Path("a/b"), AnyUrl("https://example.com/")),
    (Parcel(Size.small, Point(1, 2)), float("inf"), 10**30),
    Message("A picture.", id="1", send_to="Ann", images=b"GIF89a", files=[b"%PDF-1.7", b"Some notes."]),
]


def keeper(done):
    """A tool that leaves a value of each type in its role's fields."""

    class Keeper(Role):
        kept: list = []

        @tool
        def keep(self) -> str:
            """Keep the values."""
            done.append("keep")
            # Found by name, so that it is not taken for part of the role's set-up.
            self.kept = [VALUES, Random(7), globals()["double"]]
            return "Kept."

        async def _act(self):
            await self.keep.run()
            return await confirm.run()

    return Keeper(actions=[Work])


def plain(done):
    return Role(tools=[double, confirm])
