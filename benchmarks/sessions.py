"""The size of a session's journal, and the time from `run` to a turn's first model call. The model is scripted.

python benchmarks/sessions.py [POSTGRES_URL]
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path
from random import Random

import anyio

from rolecall import Role, Team, run
from rolecall.testing import ScriptedLLM

TARGETS = {
    "a role": Role,
    "a team of one": lambda **fields: Team([Role(**fields)]),
    "a collaborating team of one": lambda **fields: Team([Role(**fields)], collaborate=True),
    "a team of two": lambda **fields: Team([Role(**fields), Role(name="B", watch=["Role"], **fields)]),
}


async def converse(make, journal, turns, length, **fields):
    """Each message and each reply is `length` random hexadecimal digits. Returns the seconds to each start."""
    chance, starts, session = Random(0), [], str(time.time())

    def reply(request):
        calls.append(time.perf_counter())
        return chance.randbytes(length // 2).hex()

    for _ in range(turns):
        calls, began, text = [], time.perf_counter(), chance.randbytes(length // 2).hex()
        await run(make(**fields), text, llm=ScriptedLLM(reply), journal=journal, session=session)
        starts.append(calls[0] - began)
    return starts


async def main():
    for name, make in TARGETS.items():
        for length, fields in ((500, {}), (1000, {}), (500, {"memory_tokens": 4000})):
            with tempfile.TemporaryDirectory() as folder:
                await converse(make, journal := Path(folder, "runs.db"), 200, length, **fields)
                size = journal.stat().st_size / 1e6
                print(f"{name}, 200 turns, messages of {length} bytes {fields or ''}: {size:.2f} MB")
        with tempfile.TemporaryDirectory() as folder:
            journal = sys.argv[1] if sys.argv[1:] else Path(folder, "runs.db")
            starts = await converse(make, journal, 1000, 500, memory_tokens=4000)
        early, late = (statistics.median(starts[end - 50 : end]) * 1000 for end in (100, 1000))
        print(f"{name}, memory_tokens=4000: turns 51-100 start in {early:.1f} ms, 951-1000 in {late:.1f} ms")


if __name__ == "__main__":
    anyio.run(main)
