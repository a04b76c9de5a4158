"""Records the samples of a release. Those of a release that has shipped are never recorded again.

With that release installed: python -m tests.released.record tests/released/0.1.0
"""

import enum
import json
import pkgutil
import sys
from dataclasses import is_dataclass
from importlib import import_module
from pathlib import Path

import anyio
from pydantic import BaseModel

import rolecall
from tests.released.programs import PROGRAMS, build, golden, person


def storable_classes():
    """Every class of ours that a journal could name. Those that no run can store are then struck out."""
    for found in pkgutil.walk_packages(rolecall.__path__, "rolecall."):
        for cls in () if found.name.endswith("__main__") else vars(import_module(found.name)).values():
            is_ours = isinstance(cls, type) and cls.__module__ == found.name
            if is_ours and (is_dataclass(cls) or issubclass(cls, Exception | BaseModel | enum.Enum)):
                yield f"{found.name}:{cls.__qualname__}"


async def main(folder):
    folder.mkdir()
    journal, expected = folder / "runs.db", {}
    for name in PROGRAMS:
        target, llm = build(name)
        paused = await rolecall.run(target, "Figs.", llm=llm, journal=journal, run_id=f"{name}-paused")
        assert paused.stop == "paused", (name, paused)
        target, llm = build(name)
        result = await rolecall.run(
            target, "Figs.", llm=llm, journal=journal, run_id=name, on_question=person
        )
        expected[name] = golden(result, llm)
    (folder / "golden.json").write_text(json.dumps(expected, ensure_ascii=False, indent=1) + "\n", "utf-8")
    (folder / "classes.txt").write_text("".join(f"{label}\n" for label in sorted(storable_classes())))


if __name__ == "__main__":
    sys.stdin = None  # or a human role would ask the terminal
    anyio.run(main, Path(sys.argv[1]))
