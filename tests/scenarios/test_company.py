import json
import re
import subprocess
import sys
from pathlib import Path

import anyio
import pytest

from rolecall import Approve, ConfigError, Refuse, Reply, resume, run
from rolecall.actions.builtin import sandbox
from rolecall.scenarios.company import make_team, qa
from rolecall.scenarios.company.engineering import file_in
from rolecall.testing import ScriptedLLM, assert_resumable
from tests.slow import slow_after

pytestmark = pytest.mark.anyio
runs_tests = pytest.mark.usefixtures("sandbox_optional")
ADD = "def add(a, b):\n    return a + b  # ${input} {brief}\n"
BUG = ADD.replace("+", "-")
TESTS = """import unittest
from main import total

class Total(unittest.TestCase):
    def test_total(self):
        self.assertEqual(total(2, 3), "5")
"""
FILES = {
    "main.py": "from adder import add\nfrom shown import show\ntotal = lambda a, b: show(add(a, b))\n",
    "adder.py": ADD,
    "shown.py": "show = str\n",
    "test_project.py": TESTS,
}
DOCUMENTS = {
    "ProductManager": {"title": "Adder", "requirements": ["total(2, 3) gives '5', not ${x}"]},
    "Architect": {"approach": "Three parts.", "interfaces": ["main: total(a, b) -> str"]},
    "ProjectManager": {
        "files": [
            {"path": "main.py", "purpose": "${x}", "needs": ["adder.py", "shown"]},
            {"path": "adder.py", "purpose": "adds"},
            {"path": "shown.py", "purpose": "shows"},
        ]
    },
}


@pytest.fixture
def anyio_backend():
    """Each sandboxed run takes a while, so only the first test also runs on trio."""
    return "asyncio"


def prompt(request):
    return request.messages[-1]["content"]


def scripted(first=None, mended=None, documents=None):
    """Writes `first`, and `mended` only if it is shown a real test run."""

    def reply(request):
        if request.role in DOCUMENTS:
            return (DOCUMENTS | (documents or {}))[request.role]
        if "Which files must change?" in prompt(request):
            return {"reason": "It subtracts.", "files": ["adder.py"]}
        path = re.search(r"^Write (\S+):", prompt(request), re.MULTILINE)[1]
        was_shown = re.search("AssertionError: '-1' != '5'|0 passed, 0 failed", prompt(request))
        return f"Here:\n```python\n{(FILES | ((mended if was_shown else first) or {}))[path]}```"

    return reply


@pytest.mark.slow
@pytest.mark.parametrize("anyio_backend", ["asyncio", "trio"])
@runs_tests
async def test_a_real_failure_is_repaired_and_the_project_passes_its_tests(anyio_backend):
    result = await run(make_team("p"), "Add two numbers", llm=ScriptedLLM(scripted({"adder.py": BUG})))
    report = result.output
    assert result.ok and report.ok and (report.tests.passed, report.repairs) == (1, [["adder.py"]])
    assert result.answer.startswith("The tests pass: 1 passed")
    assert {name: Path("p", name).read_text() for name in report.files} == FILES
    outside = subprocess.run([sys.executable, "-m", "unittest"], cwd="p", capture_output=True, text=True)
    assert outside.returncode == 0 and "Ran 1 test" in outside.stderr
    typed = {type(message.instruct_content).__name__ for message in result.messages}
    assert typed >= {"Requirements", "Design", "Tasks", "Report"}


@runs_tests
async def test_independent_files_are_written_at_once_and_a_file_sees_what_it_needs():
    reply, writing, both = scripted(), [], anyio.Event()

    async def engineer(request):
        writing.append(request)
        if len(writing) == 2:
            both.set()
        with anyio.fail_after(10):
            await both.wait()
        return reply(request)

    assert (await run(make_team("p"), "Add", llm=ScriptedLLM({"Engineer": engineer, "*": reply}))).output.ok
    assert "Write main.py" in prompt(writing[2]) and ADD in prompt(writing[2])


@pytest.mark.slow
@runs_tests
async def test_a_bug_that_stays_is_reported_after_the_last_repair():
    llm = ScriptedLLM(scripted({"adder.py": BUG}, {"adder.py": BUG}))
    result = await run(make_team("p", repairs=2), "Add", llm=llm)
    assert not result.output.ok and result.output.repairs == [["adder.py"]] * 2
    assert result.answer.startswith("The tests do NOT pass") and "'-1' != '5'" in result.answer


@pytest.mark.slow
@pytest.mark.parametrize(("repairs", "status"), [(0, "no tests"), (1, "passed")])
@runs_tests
async def test_no_tests_is_not_a_pass_and_goes_back_to_qa(repairs, status):
    llm = ScriptedLLM(scripted({"test_project.py": "import main\n"}))
    report = (await run(make_team("p", repairs=repairs), "Add", llm=llm)).output
    assert (report.tests.status, report.ok, llm.requests[-1].role) == (status, bool(repairs), "QA")


@runs_tests
async def test_a_file_name_outside_the_folder_is_asked_for_again():
    escape = {"files": [{"path": "../adder.py", "purpose": ""}]}
    llm = ScriptedLLM({"ProjectManager": [escape], "*": scripted()})
    assert (await run(make_team("p"), "Add", llm=llm)).output.ok
    assert [path.name for path in Path().iterdir()] == ["p"]


@pytest.mark.slow
@runs_tests
async def test_a_change_request_starts_from_the_folder_as_its_owner_left_it():
    await run(make_team("p"), "Add", llm=ScriptedLLM(scripted()))
    Path("p/shown.py").write_text("show = repr  # mine\n")
    Path("p/notes.txt").write_text("mine")
    tasks = {"ProjectManager": {"files": [{"path": "shown.py", "purpose": "", "needs": ["adder"]}]}}
    llm = ScriptedLLM(scripted({"shown.py": "show = format\n"}, documents=tasks))
    report = (await run(make_team("p"), "Use format", llm=llm)).output
    assert report.ok and report.files == sorted(FILES) and len(llm.requests) == 5
    assert all("# mine" in prompt(request) for request in llm.requests[:4])
    assert "notes.txt" in prompt(llm.requests[2]) and TESTS in prompt(llm.requests[4])
    assert [Path("p", name).read_text() for name in ("shown.py", "notes.txt")] == ["show = format\n", "mine"]
    assert json.loads(Path("p/.company.json").read_text())["requests"] == ["Add", "Use format"]


@pytest.mark.parametrize("folder", ["mine", "mine/main.py"])
def test_a_folder_that_it_did_not_make_is_refused(folder):
    Path("mine").mkdir()
    Path("mine/main.py").write_text("mine")
    with pytest.raises(ConfigError, match="did not make it"):
        make_team(folder)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("answer", "status"), [(Approve(), "passed"), (Refuse("No."), "not run"), (Reply("passed"), "not run")]
)
async def test_without_a_sandbox_the_run_waits_for_approval(monkeypatch, answer, status):
    for module in (qa, sandbox):
        monkeypatch.setattr(module, "sandbox_problem", lambda: "there is none")
    paused = await run(make_team("p"), "Add", llm=ScriptedLLM(scripted()), journal="runs.db")
    (question,) = paused.pending
    assert paused.usage.tool_calls == 2 and "no sandbox" in question.text
    answers = {question.id: answer}
    result = await resume(
        make_team("p"), paused.run_id, journal="runs.db", answers=answers, llm=ScriptedLLM()
    )
    assert result.output.tests.status == status


@pytest.mark.slow
@pytest.mark.parametrize("at", slow_after(1, [4, 1, 8]))
@runs_tests
async def test_a_broken_run_resumes_without_asking_anything_twice(survives, at):
    result, calls = await survives(lambda: make_team("p"), "Add", scripted({"adder.py": BUG}), at)
    assert result.output.ok and result.output.repairs == [["adder.py"]] and len(calls) == 9


@pytest.mark.parametrize(
    ("reply", "path", "text"),
    [
        ("x = 1", "a.py", "x = 1\n"),
        ("```python\r\nx = 1\r\n```\r\nRun:\r\n```sh\r\npython a.py --long\r\n```", "a.py", "x = 1\n"),
        ("```py\nx = 1", "a.py", "x = 1\n"),
        ("````\nx = '''\n```\n'''\n````", "a.py", "x = '''\n```\n'''\n"),
        ("Here:\n```markdown\n# A\n```sh\nb\n```\nc\n```", "README.md", "# A\n```sh\nb\n```\nc\n"),
        ("# A\n```\nb\n```", "README.md", "# A\n```\nb\n```\n"),
    ],
)
def test_the_file_is_taken_from_the_reply(reply, path, text):
    assert file_in(reply, path) == text


@pytest.mark.slow
@runs_tests
async def test_the_company_resumes_from_every_event():
    llm = ScriptedLLM(scripted({"adder.py": BUG}))
    result = await assert_resumable(lambda: make_team("p"), "Add two numbers", llm=llm)
    assert result.output.ok and result.output.repairs
