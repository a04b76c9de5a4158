"""How long it takes to find the runs that are due, among many that are paused, on SQLite.

python benchmarks/due.py [--runs 10000]
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import anyio

from rolecall import SOP, Step, run
from rolecall.clock import clock
from rolecall.journal.connect import open_store

DAY = 86400


async def main(count):
    sop = SOP("reminder", [Step(id="nap", sleep="${input}")])
    with tempfile.TemporaryDirectory() as folder, open_store(journal := Path(folder, "runs.db")) as store:
        for number in range(count):  # a hundredth of them is due on each of the next hundred days
            await run(sop, f"{number % 100 + 1}d", journal=journal)
        for days in (0, 1, 10, 100):
            times = []
            for _ in range(11):
                began = time.perf_counter()
                found = store.due(clock.now() + days * DAY)
                times.append(time.perf_counter() - began)
            assert len(found) == count * days // 100
            print(f"{len(found):,} due of {count:,} paused: {statistics.median(times) * 1000:.2f} ms")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=10_000)
    anyio.run(main, parser.parse_args().runs)
