"""Writes the sample of a new format version. A sample that a release has shipped is never written again.

python -m tests.runtime.replay.samples.write tests/runtime/replay/samples/version2.db
"""

import sys
import tempfile
from pathlib import Path

import anyio

import rolecall
from rolecall.journal.connect import open_store
from rolecall.journal.events import is_result
from rolecall.testing import ScriptedLLM, call
from tests.runtime.replay.pausing import confirm
from tests.runtime.replay.test_delegates import WAYS, model
from tests.runtime.replay.worlds import World

NAMES = ("react", "market", "plan", "sop")  # a role, a team, a plan and an SOP


async def main(path):
    rolecall.__version__ += "+sample"  # to every reader, it comes from another release
    with tempfile.TemporaryDirectory() as folder, open_store(path) as sample:
        for name in NAMES:
            for run_id, approval in ((f"{name}-finished", False), (f"{name}-paused", True)):
                world = World(name, approval=approval)
                await rolecall.run(world.target, "Go.", llm=world.llm, journal=path, run_id=run_id)
            world, scratch = World(name), Path(folder, "runs.db")
            await rolecall.run(world.target, "Go.", llm=world.llm, journal=scratch, run_id=f"{name}-crashed")
            with open_store(scratch) as store:
                events, info = store.read(f"{name}-crashed"), store.info(f"{name}-crashed")
            # Inside a tool, with at least two results behind it.
            behind = [event.seq for event in events if is_result(event)][1]
            end = next(event.seq for event in events if event.kind == "tool_call" and event.seq > behind)
            sample.create(info.run_id, info.meta, events[: end + 1]).release("crashed")
        for build in WAYS:
            await rolecall.run(build(), "Go.", llm=model(), journal=path, run_id=build.__name__)
        veteran, llm = rolecall.Role(tools=[confirm]), ScriptedLLM([*["An answer. " * 40] * 8, call(confirm)])
        for number in range(9):  # the later ones share their past, and the last one pauses
            await rolecall.run(veteran, f"Task {number}.", llm=llm, journal=path, run_id=f"veteran{number}")


if __name__ == "__main__":
    anyio.run(main, sys.argv[1])
