"""CPU time to append events to a SQLite store, one commit each, and to read them: python benchmarks/store.py"""

import random
import tempfile
import time
from pathlib import Path

from rolecall import Event
from rolecall.journal.connect import open_store

EVENTS = 10_000


def event(seq):
    text = random.Random(seq).randbytes(128).hex()
    return Event(seq, "thought", 0.0, "Reader", f"Reader#1/thought{seq}", {"text": text})


if __name__ == "__main__":
    events = [event(seq) for seq in range(EVENTS)]
    with tempfile.TemporaryDirectory() as folder, open_store(Path(folder) / "runs.db", create=True) as store:
        writer = store.create("run", {}, [])
        start = time.process_time()
        for each in events:
            writer.append([each], None)
        written = time.process_time()
        stored = store.read("run")
        read = time.process_time()
        writer.release("finished")
    assert stored == events
    print(f"append: {(written - start) / EVENTS * 1e3:.3f} ms an event")
    print(f"read: {(read - written) * 1e3:.0f} ms for {EVENTS:,} events")
