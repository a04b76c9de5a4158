"""Writes the samples of a new format version. A sample that a release has shipped is never written again.

python -m tests.runtime.sessions.samples.write journal3.db dump1.json
"""

import json
import sys
from pathlib import Path

import anyio

import rolecall
from rolecall.cli import main as command
from rolecall.testing import ScriptedLLM
from tests.runtime.sessions.samples.desks import FIRST, desk, panel, scripted

TURNS = [FIRST, *(f"note {order}" for order in range(1, 6))]


async def converse(build, session, journal, texts):
    for text in texts:
        target, options = build(), {"llm": ScriptedLLM(scripted), "on_question": lambda _: None}
        await rolecall.run(target, text, journal=journal, session=session, **options)
    return target


def main(journal, dump):
    rolecall.__version__ += "+sample"  # to every reader, it comes from another release
    anyio.run(converse, desk, "pruned", journal, TURNS)
    command(["prune", "--status", "finished", "--journal", journal])
    team = anyio.run(converse, desk, "finished", journal, TURNS)
    Path(dump).write_text(json.dumps(team.dump_state(), ensure_ascii=False) + "\n", "utf-8")
    anyio.run(converse, desk, "paused", journal, [*TURNS, "refund 5"])
    anyio.run(converse, panel, "panel", journal, ["First topic.", "Second topic."])


if __name__ == "__main__":
    main(*sys.argv[1:])
