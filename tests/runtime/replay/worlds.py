"""Targets for the crash tests. The scripted model's reply depends only on the request, as after a crash it must."""

import json
import random
import re
from collections import Counter
from typing import Any

import anyio
from pydantic import BaseModel, Field

from rolecall import (
    SOP,
    Action,
    Environment,
    Executor,
    Message,
    PlanExecute,
    Planner,
    Repeat,
    Replanner,
    Role,
    Step,
    Team,
    tool,
)
from rolecall.testing import ScriptedLLM, call


class World:
    """Builds a target, and logs each model call and tool call that is really made."""

    def __init__(self, name, seed=0, latency=0.002, log=None, approval=False):
        self.calls = []
        self.log = log or self.calls.append
        self.random, self.latency, self.approval = random.Random(seed), latency, approval
        self.llm = ScriptedLLM(self._reply)
        self.target, self._answer, self.state = BUILDERS[name](self)

    async def delay(self):
        await anyio.sleep(self.random.choice((0, 0, self.latency * self.random.random())))

    async def _reply(self, request):
        label, reply = self._answer(request)
        self.log(f"model {request.role} {label}")
        await self.delay()
        return reply

    def shipper(self, shipped=None):
        @tool(approval=self.approval)
        async def ship(parcel: str) -> str:
            """Send a parcel."""
            self.log(f"tool ship {parcel}")
            await self.delay()
            if shipped:
                shipped(parcel)
            return f"shipped:{parcel}"

        return ship

    def outcome(self, result):
        """What every run must come to, whatever the order of its concurrent parts."""
        said = sorted(f"{message.sent_from}: {message.content}" for message in result.messages)
        return {"stop": result.stop.value, "answer": result.answer, "said": said, "state": self.state()}


def results(request):
    return [message["content"] for message in request.messages if message["role"] == "tool"]


def last_said(request):
    return next(message["content"] for message in reversed(request.messages) if message["role"] == "user")


def react(world):
    clerk = Role(name="Clerk", shipped=[])
    clerk.tools = [world.shipper(lambda parcel: clerk.shipped.append(parcel))]

    def answer(request):
        done = results(request)
        steps = {
            0: call("ship", parcel="a"),
            1: [call("ship", parcel=p) for p in "bcd"],
            4: call("ship", parcel="e"),
        }
        return len(done), steps.get(len(done), " ".join(done))

    return clerk, answer, lambda: sorted(clerk.shipped)


def delegation(world):
    packer = Role(name="Packer", tools=[world.shipper()])
    boss = Role(name="Boss", tools=[packer.as_tool()])

    def answer(request):
        done, task = results(request), last_said(request)
        if request.role == "Boss":
            return len(done), " ".join(done) or [call("Packer", task=task) for task in "xy"]
        return f"{task}{len(done)}", " ".join(done) if len(done) == 2 else call(
            "ship", parcel=f"{task}{len(done)}"
        )

    return boss, answer, lambda: None


class Bid(BaseModel):
    amount: int
    tags: set[str] = set()


class Market(Environment):
    heard: int = 0
    ledger: list[str] = []
    parcels: list[str] = []
    totals: Counter[str] = Field(default_factory=Counter)

    def on_message(self, message):
        self.heard += 1
        if isinstance(message.instruct_content, Bid):
            self.totals[message.sent_from] += message.instruct_content.amount


class Trader(Role):
    """Its prompt shows the shared ledger, so a resume in any other order would diverge."""

    turns: int = 0
    ship: Any = None

    async def _act(self):
        env = self.rc.env
        self.turns += 1
        env.ledger.append(f"{self.name} opens {self.turns}")
        amount = await self.llm.aask(f"turn {self.turns}; ledger {env.ledger}; parcels {env.parcels}")
        env.ledger.append(f"{self.name} bids {amount}")
        self.publish_message(Message(f"bid {amount}", instruct_content=Bid(amount=int(amount)), wake=False))
        await self.ship.run(parcel=f"{self.name}{self.turns}")
        self.dice = self.rc.run.random.random()
        return Message(f"turn {self.turns}", send_to=self) if self.turns < 2 else None


def market(world):
    env = Market()
    ship = world.shipper(lambda parcel: env.parcels.append(parcel))
    traders = [Trader(name=name, ship=ship) for name in ("Ann", "Bob", "小明")]
    courier = Role(name="Courier", tools=[ship])

    def answer(request):
        if request.role == "Courier":
            done = results(request)
            return len(done), "sent" if done else [call("ship", parcel=parcel) for parcel in "pq"]
        turn = re.match(r"turn (\d)", last_said(request))[1]
        return turn, str(int(turn) * 10)

    def state():
        turns = [trader.turns for trader in traders]
        return [env.heard, sorted(env.ledger), sorted(env.parcels), dict(env.totals), turns]

    return Team([*traders, courier], env=env, result=courier), answer, state


class Chair(Role):
    async def _act(self):
        votes = await self.ask("Vote.", to=["Left", "Right"], output=Bid)
        self.rc.env.ledger += [f"{name} {vote.instruct_content.amount}" for name, vote in votes.items()]
        return Message(f"minutes of {len(self.rc.news)}: {self.rc.env.ledger}")


def council(world):
    env = Market()
    members = [Role(name=name, tools=[world.shipper()]) for name in ("Left", "Right")]
    chair = Chair(name="Chair", watch_all=members)
    scribe = Role(
        name="Scribe", watch=[chair], listen=members, actions=[Action(name="Note", instruction="Note it.")]
    )

    def answer(request):
        done, voting = results(request), "Vote." in last_said(request)
        if request.role == "Scribe":
            return "note", "noted"
        label = f"{voting} {len(done)}"
        if len(done) == voting:
            return label, call("ship", parcel=f"{request.role}{len(done)}")
        return label, {"amount": len(request.role)} if voting else f"{request.role} spoke"

    return Team([*members, chair, scribe], env=env), answer, lambda: [env.heard, env.ledger, dict(env.totals)]


STEPS = [
    {"id": "a", "task": "Ship a", "tool": "ship", "args": {"parcel": "a"}},
    {"id": "b", "task": "JOB-b"},
    {"id": "c", "task": "JOB-c"},
    {"id": "d", "task": "JOB-d", "needs": ["a", "b", "c"]},
]


def planning(request):
    system, asked = request.messages[0]["content"], last_said(request)
    if system.endswith("PLAN NOW"):
        return "plan", json.dumps(STEPS)
    if system.endswith("REVIEW NOW"):
        if "shipped:e" in asked:
            return "finish", "FINISH: " + " ".join(sorted(set(re.findall(r"shipped:\w", asked))))
        return "replan", json.dumps([{"id": "e", "task": "JOB-e"}])
    job, done = re.findall(r"JOB-(\w)", asked)[-1], results(request)
    return f"{job}{len(done)}", done[0] if done else call("ship", parcel=job)


PROMPTS = {"planner_prompt": "PLAN NOW", "replanner_prompt": "REVIEW NOW"}


def plan(world):
    approval, world.approval = world.approval, False
    role = Role(name="Agent", tools=[world.shipper()], mode=PlanExecute(approval=approval, **PROMPTS))
    return role, planning, lambda: None


def planning_team(world):
    return Team([Planner(**PROMPTS), Executor(tools=[world.shipper()]), Replanner()]), planning, lambda: None


class Review(BaseModel):
    verdict: str


def sop(world):
    approval, world.approval = world.approval, False
    ship = world.shipper()
    writer, editor = Role(name="Writer"), Role(name="Editor")
    again = Repeat(back_to="draft", until="review.verdict == 'approve'", max=5)
    steps = [
        Step(id="draft", role=writer, prompt="Write about ${input}."),
        Step(id="proof", tool=ship, args={"parcel": "${draft}"}),
        Step(id="review", role=editor, prompt="Review ${proof}", output=Review, repeat=again),
        Step(id="copies", tool=ship, args={"parcel": "copy-${item}"}, for_each=[1, 2, 3]),
        *([Step(id="sign", approve="Publish ${draft}?", needs=["review"])] if approval else []),
        Step(
            id="send", tool=ship, args={"parcel": "final-${draft}"}, needs=["sign" if approval else "review"]
        ),
    ]

    def answer(request):
        text = " ".join(message["content"] for message in request.messages[1:])
        version = max(map(int, re.findall(r"draft(\d)", text)), default=0)
        if request.role == "Writer":
            return version, f"draft{version + 1}"
        return version, {"verdict": "approve" if version == 3 else f"revise draft{version}"}

    def state():
        return [
            [message.content for message in role.get_memories() if message.sent_from]
            for role in (writer, editor)
        ]

    return SOP("article", steps, "${send} ${copies}"), answer, state


class Gatherer(Role):
    """Starts tasks of its own."""

    ship: Any = None
    found: list[str] = []

    async def _act(self):
        async def one(parcel):
            word = await self.llm.aask(f"{parcel}")
            self.found.append(await self.ship.run(parcel=word))

        async with anyio.create_task_group() as group:
            for parcel in "abc":
                group.start_soon(one, parcel)
        return await self.llm.aask(f"sum {self.found}")


def own_tasks(world):
    role = Gatherer(ship=world.shipper())

    def answer(request):
        word = last_said(request).split()[0]
        return word, word.upper()

    return role, answer, lambda: sorted(role.found)


BUILDERS = {
    build.__name__: build
    for build in (react, delegation, market, council, plan, planning_team, sop, own_tasks)
}
