"""Recorded the sample beside this file, with release 0.1.0 installed. It is never recorded again."""

from pathlib import Path

import anyio

import rolecall
from tests.released.own_timeout.programs import NAMES, build

JOURNAL = Path(__file__).with_name("0.1.0") / "runs.db"


async def record():
    assert rolecall.__version__ == "0.1.0"
    for name in NAMES:
        role, llm = build(name)
        result = await rolecall.run(role, "Go.", llm=llm, journal=JOURNAL, run_id=name)
        assert result.stop == "paused"


if __name__ == "__main__":
    anyio.run(record)
