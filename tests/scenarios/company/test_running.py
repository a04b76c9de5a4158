"""Really running a project: its packages, its tests, and what counts as a pass."""

import json
import subprocess
from pathlib import Path

import pytest

from rolecall import Refuse, resume, run
from rolecall.scenarios.company import QA, make_team
from rolecall.scenarios.company.dependencies import python_packages
from rolecall.scenarios.company.installing import python_in
from rolecall.testing import ScriptedLLM, call
from tests.scenarios.company.script import ADD, TESTS, approve, build, put, scripted

pytestmark = pytest.mark.anyio
slow = pytest.mark.slow
CASE = "import unittest\nclass T(unittest.TestCase):\n"
PYTHON = {
    "unittest": (CASE + " def test_a(self): pass\n def test_b(self): self.fail()", "failed", 1, 1),
    "functions": ("def test_a(): pass\nasync def test_b(): pass", "passed", 2, 0),
    "plain class": (
        "class TestA:\n def setup_method(self): self.n = 1\n"
        " def test_a(self): assert self.n\n def test_b(self): assert 0",
        "failed",
        1,
        1,
    ),
    "fixture": ("def test_a(tmp_path, capsys): assert tmp_path.exists()", "passed", 1, 0),
    "pytest fails": ("import pytest\ndef test_a(): pass\ndef test_b(): pytest.fail()", "failed", 1, 1),
    "pytest dies": ("import os, pytest\ndef test_a(): pass\ndef test_b(): os._exit(0)", "failed", 0, 0),
    "never run": (CASE + " async def test_a(self): assert 0\ndef test_b(): yield", "failed", 0, 2),
    "empty": ("assert True", "no tests", 0, 0),
    "skipped": (CASE + " @unittest.skip('later')\n def test_a(self): pass", "no tests", 0, 0),
    "syntax": ("def test_a(:", "failed", 0, 1),
    "exits": ("import sys\nsys.exit(0)", "failed", 0, 1),
    "dies": ("import os\ndef test_a(): pass\ndef test_b(): os._exit(0)", "failed", 0, 0),
    "rolecall's own package": ("import pydantic\ndef test_a(): pass", "failed", 0, 1),
}
HASHED = "six==1.16.0 --hash=sha256:8abb2f1d86890a2dfb989f9a77cfcfd3e47c2a354b01111771326f8aa26e0254"
NODE = {
    "passes": ("test('a', () => {}); test.skip('b')", "passed", 1, 0),
    "fails": ("test('a', () => {}); test('b', () => { throw Error() })", "failed", 1, 1),
    "empty": ("", "no tests", 0, 0),
    "undeclared": ("require('is-number')", "failed", 0, 1),
}


async def use(name, qa=None, **args):
    llm = ScriptedLLM([call(name, **args), "Done."])
    result = await run(qa or QA(folder="p"), "Go.", llm=llm, on_question=approve)
    text = llm.requests[-1].messages[-1]["content"]
    assert result.ok
    return json.loads(text) if name == "run_tests" else text


@slow
@pytest.mark.parametrize("suite", PYTHON)
async def test_only_python_tests_that_really_ran_count_as_passed(suite):
    source, *expected = PYTHON[suite]
    put({"src/adder.py": ADD, "tests/test_it.py": f"import adder\n{source}"})
    outcome = await use("run_tests")
    assert [outcome["status"], outcome["passed"], outcome["failed"]] == expected, outcome["output"]


@slow
@pytest.mark.usefixtures("has_node")
@pytest.mark.parametrize("suite", NODE)
async def test_only_javascript_tests_that_really_ran_count_as_passed(suite):
    source, *expected = NODE[suite]
    start = "const { test } = require('node:test'); require('../游戏 a.js');"
    put({"游戏 a.js": "exports.a = 1", "tests/it.test.js": start + source})
    outcome = await use("run_tests")
    assert [outcome["status"], outcome["passed"], outcome["failed"]] == expected, outcome["output"]


@slow
async def test_tests_that_only_read_a_page_are_no_tests():
    reads = "def test_a():\n    assert 'function' in open('game.js').read()\n"
    put({"game.js": "function play() {}", "test_page.py": reads})
    outcome = await use("run_tests")
    assert outcome["status"] == "no tests" and "none of the project's code" in outcome["output"]


@slow
async def test_a_program_that_a_test_starts_counts_as_run():
    starts = (
        "import subprocess, sys\ndef test_a():\n    subprocess.run([sys.executable, 'cli.py'], check=True)\n"
    )
    put({"cli.py": "import adder", "adder.py": ADD, "other.py": ADD, "test_cli.py": starts})
    assert (await use("run_tests"))["loaded"] == ["adder.py", "cli.py"]


@slow
async def test_a_project_runs_as_it_would_in_its_own_checkout():
    test = "import unittest, linked.a, venv\nclass T(unittest.TestCase):\n def test_a(self): assert venv.mine"
    put(
        {
            "tests.py": test,
            "real/a.py": "from importlib.metadata import version\nassert version('my-shop') == '1.2'",
        }
    )
    put({"venv/__init__.py": "mine = 1", "tests/static/app.js": "document.title = 1"})
    put({"pyproject.toml": '[project]\nname = "my-shop"\nversion = "1.2"', "requirements.txt": HASHED})
    Path("p/linked").symlink_to("real")
    outcome = await use("run_tests")
    assert (outcome["status"], outcome["passed"]) == ("passed", 1), outcome["output"]


@slow
async def test_another_runners_tests_are_said_not_to_have_run():
    put({"a.test.js": "", "package.json": '{"scripts": {"test": "jest"}}'})
    outcome = await use("run_tests")
    assert outcome["status"] == "not run" and "use jest" in outcome["output"]


@slow
async def test_code_cannot_change_the_project_read_keys_or_run_for_ever(monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "sk-in-a-variable")
    put({"test_it.py": "import os\nos.remove('test_it.py')\nwhile True: pass", ".env": "sk-in-a-file"})
    outcome = await use("run_tests", QA(folder="p", test_seconds=1))
    assert outcome["status"] == "failed" and "more than 1 s" in outcome["output"]
    shown = await use("run_command", command="env; cat .env; ls; rm test_it.py")
    assert "test_it.py" in shown and "sk-in" not in shown and Path("p/test_it.py").exists()


SIX = {"adder.py": f"import six\n{ADD}", "requirements.txt": "six==1.16.0\n"}


@slow
async def test_packages_are_installed_after_approval_and_a_pause_costs_nothing():
    code = [call("write_file", path=path, content=text) for path, text in SIX.items()] + [call("run_tests")]
    paused = await run(make_team("p"), "Add", llm=ScriptedLLM(scripted(code)), journal="runs.db")
    (question,) = paused.pending
    assert question.args == {"pip": ["six==1.16.0", "pytest"], "npm": []} and not Path("p/.venv").exists()
    llm = ScriptedLLM(scripted(code))
    result = await resume(
        make_team("p"), paused.run_id, journal="runs.db", llm=llm, answers={question.id: True}
    )
    assert result.output.ok and (result.usage.model_calls, len(llm.requests)) == (8, 4)
    subprocess.run([python_in(Path("p/.venv").absolute()), "adder.py"], cwd="p", check=True)
    stamp = json.loads(Path("p/.venv/rolecall-packages.json").read_text())
    assert stamp == {"version": 1, "items": ["six==1.16.0", "pytest"]}
    put({"requirements.txt": "iniconfig\n"})
    assert "No module named 'six'" in (await use("run_tests"))["output"]


@slow
async def test_a_refusal_is_asked_for_once_and_nothing_passes():
    asked = []
    tests = [call("write_file", path="tests/test_adder.py", content=TESTS), call("run_tests")]
    result, _ = await build(code=SIX, tests=tests, answer=lambda question: asked.append(question) or Refuse())
    assert len(asked) == 1 and not Path("p/.venv").exists()
    assert result.answer.startswith("The tests were NOT run.") and "six==1.16.0" in result.answer


@slow
async def test_a_package_that_cannot_be_installed_goes_back_to_the_engineer():
    result, _ = await build(code=SIX | {"requirements.txt": "six==999\n"}, mend=SIX)
    assert result.output.ok and result.output.repairs == [["requirements.txt"]]


@slow
@pytest.mark.usefixtures("has_node")
async def test_node_packages_are_installed_beside_the_users_own_and_no_script_of_the_project_runs():
    manifest = {
        "dependencies": {"is-number": "7.0.0"},
        "scripts": {"postinstall": f"touch {Path('ran').absolute()}"},
    }
    test = "require('node:test')('a', () => require('node:assert')(require('./a.js')(1)))"
    put(
        {
            "package.json": json.dumps(manifest),
            "a.js": "module.exports = require('is-number')",
            "a.test.js": test,
        }
    )
    put({"node_modules/mine.js": "mine"})
    assert (await use("run_tests"))["status"] == "passed"
    assert [file.name for file in Path("p/node_modules").iterdir()] == ["mine.js"] and not Path(
        "ran"
    ).exists()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_requirements_file_from_powershell_is_read(encoding):
    put({"requirements.txt": "flask==3.1\r\nsix\r\n".encode(encoding)})
    assert python_packages(QA(folder="p")._project.text) == ["flask==3.1", "six"]


def test_dependencies_are_read_from_where_projects_keep_them():
    files = {
        "requirements.txt": "flask>=3  # web\n-e .\n-r more/base.txt\n",
        "more/base.txt": "six \\\n  --hash=sha256:0\n-r ../requirements.txt\n-r ../../outside.txt",
        "../outside.txt": "secret",
        "requirements-dev.txt": "pytest\nflask>=3",
        "pyproject.toml": '[project]\nname = "shop"\ndependencies = ["rich"]\n'
        '[project.optional-dependencies]\ntest = ["shop[db]"]\ndb = ["psycopg"]\ngpu = ["torch"]\n'
        '[dependency-groups]\ndev = ["ruff", {include-group = "test"}]\n',
    }
    found = python_packages(lambda name: files.get(name, ""))
    assert found == ["flask>=3", "six --hash=sha256:0", "pytest", "rich", "ruff", "psycopg"]
