"""What the journal costs: time for each step, the size of the file, and the time to resume.

    python benchmarks/journal.py

The model is scripted and answers at once. A step is a model call and a tool call with a 1 KB result.
Each time is the best of three, by the clock and in CPU time.
"""

import json
import random
import tempfile
import time
from itertools import count
from pathlib import Path

import anyio

from rolecall import Environment, Limits, Role, Team, resume, run
from rolecall.journal.connect import open_store
from rolecall.testing import ScriptedLLM, call

UNLIMITED = Limits(max_steps=None, max_rounds=None)
EVENTS = 10_000
STEPS = 200


async def read(page: int) -> str:
    return random.Random(page).randbytes(512).hex()


def reader(steps):
    return Role(tools=[read]), ScriptedLLM([*(call("read", page=n) for n in range(steps)), "done"])


class Board(Environment):
    posts: int = 0

    def on_message(self, message):
        self.posts += 1


def debate():
    return Team([Role(name="A", watch=["UserRequirement", "B"]), Role(name="B", watch="A")], env=Board())


async def timed(prepare):
    """Milliseconds for the job that `prepare` returns."""
    times = []
    for _ in range(3):
        job = prepare()
        wall, cpu = time.perf_counter(), time.process_time()
        await job
        times.append((time.perf_counter() - wall, time.process_time() - cpu))
    return [1000 * min(column) for column in zip(*times, strict=True)]


def figures(times):
    return {"ms": round(times[0], 2), "cpu_ms": round(times[1], 2)}


def steps(number, journal):
    role, llm = reader(number)
    return run(role, "Go.", llm=llm, limits=UNLIMITED, journal=journal)


async def resume_time(journal, run_id, build):
    """From the call of `resume` to the end of a run that was cut off at its 10,000th event."""

    def crash():
        with open_store(journal) as store:
            events = store.read(run_id)
            end = next(event.seq for event in events[EVENTS:] if event.kind == "model_call")
            copy = f"{run_id}-{len(store.runs())}"
            store.create(copy, {}, events[: end + 1]).release("crashed")
        return resume(build(), copy, journal=journal, llm=ScriptedLLM(lambda _: "done"))

    return figures(await timed(crash))


class Idle(Role):
    notes: list[str] = []


async def step_among(idle, journal):
    """The time that 200 more steps take in a team with idle roles, for each step."""

    def job(number):
        role, llm = reader(number)
        team = Team([role, *(Idle(name=f"idle{n}", watch=[]) for n in range(idle))])
        return run(team, "Go.", llm=llm, limits=UNLIMITED, journal=journal)

    long, short = await timed(lambda: job(STEPS + 5)), await timed(lambda: job(5))
    return figures([(a - b) / STEPS for a, b in zip(long, short, strict=True)])


async def size_after(runs, journal):
    """One role serves run after run, each a task and a reply of 400 bytes."""
    noise = random.Random(0)
    role, llm = Role(), ScriptedLLM(lambda _: noise.randbytes(200).hex())
    for _ in range(runs):
        await run(role, noise.randbytes(200).hex(), llm=llm, journal=journal)
    return journal.stat().st_size


async def measure(folder):
    report, plain = {}, await timed(lambda: steps(STEPS, None))
    for sync in ("normal", "full"):
        url = f"sqlite:///{folder}/{sync}.db?sync={sync}"
        stored = await timed(lambda url=url: steps(STEPS, url))
        report[f"extra per step, sync={sync}"] = figures(
            [(a - b) / STEPS for a, b in zip(stored, plain, strict=True)]
        )
    for number in (STEPS, 10 * STEPS):
        journal = folder / f"{number}.db"
        turn = await steps(number, journal)
        report[f"bytes for {number} steps"] = journal.stat().st_size
    report["resume, one long turn"] = await resume_time(journal, turn.run_id, lambda: reader(0)[0])

    numbers, journal = count(), folder / "team.db"
    llm = ScriptedLLM(lambda _: f"Point {next(numbers)}.")
    team = await debate().run(EVENTS // 6 + 3, "Tea?", llm=llm, journal=journal)
    report["resume, a long team run"] = await resume_time(journal, team.run_id, debate)
    for idle in (0, 1000):
        report[f"a step among {idle} idle roles"] = await step_among(idle, folder / "idle.db")
    for runs in (100, 400):
        report[f"bytes for {runs} runs of one role"] = await size_after(runs, folder / f"runs{runs}.db")
    return report


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print(json.dumps(anyio.run(measure, Path(scratch)), indent=2))
