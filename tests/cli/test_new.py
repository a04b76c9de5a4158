import subprocess
import sys
import tomllib
from pathlib import Path

import pytest


def python(*words):
    done = subprocess.run(
        [sys.executable, *words], cwd="My Team", capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.slow
def test_a_new_projects_example_runs_and_its_tests_pass_with_no_key(cli):
    assert cli("new", "My Team").code == 0
    assert tomllib.loads(Path("My Team/pyproject.toml").read_text())["project"]["name"] == "my-team"
    assert ".env" in Path("My Team/.gitignore").read_text().split()
    assert "30 yuan" in python("examples/order.py")
    assert "4 passed" in python("-m", "pytest", "-q", "-p", "no:hypothesispytest")


def test_new_never_overwrites(cli, write):
    write("one/README.md", "mine")
    write("two/roles", "a file where a folder would go")
    write("three", "a file")
    for name in ("one", "two", "three"):
        done = cli("new", name)
        assert done.code == 2 and "Nothing was written" in done.err
    assert Path("one/README.md").read_text() == "mine" and len(list(Path().rglob("*"))) == 5
