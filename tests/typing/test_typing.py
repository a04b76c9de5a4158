"""Users' programs under mypy and pyright."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
FILES = [str(path) for path in (HERE / "valid.py", HERE / "mistakes.py", ROOT / "examples" / "reflexion.py")]


def output_of(*command):
    return subprocess.run([sys.executable, "-m", *command], capture_output=True, text=True, cwd=ROOT).stdout


def mypy():
    report = output_of("mypy", "--explicit-package-bases", *FILES)
    return report, re.findall(r"(\w+\.py):(\d+): error", report)


def pyright():
    config = Path("pyrightconfig.json").resolve()
    config.write_text(json.dumps({"extraPaths": [str(ROOT)], "reportUnnecessaryComparison": "error"}))
    report = output_of("pyright", "--project", str(config), "--pythonpath", sys.executable, *FILES)
    return report, re.findall(r"(\w+\.py):(\d+):\d+ - error", report)


@pytest.mark.slow
@pytest.mark.parametrize("checker", [mypy, pyright])
def test_a_checker_finds_every_planted_mistake_and_nothing_else(checker):
    lines = (HERE / "mistakes.py").read_text(encoding="utf-8").splitlines()
    planted = {("mistakes.py", str(number)) for number, line in enumerate(lines, 1) if "# wrong" in line}
    report, found = checker()
    assert set(found) == planted, report
