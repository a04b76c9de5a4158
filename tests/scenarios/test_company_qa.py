import json
import shutil
from pathlib import Path

import pytest
from pydantic import ValidationError

from rolecall import ConfigError, ToolError
from rolecall.scenarios.company.documents import Tasks
from rolecall.scenarios.company.folder import RECORD, Folder
from rolecall.scenarios.company.qa import make_run_tests

CASE = "import unittest\nclass T(unittest.TestCase):\n"
SUITES = {
    "unittest": (CASE + " def test_a(self): pass\n def test_b(self): self.fail()", "failed", 1, 1),
    "functions": ("def test_a(): pass\nasync def test_b(): pass", "passed", 2, 0),
    "failing function": ("def test_a(): assert 1 == 2", "failed", 0, 1),
    "plain class": (
        "class TestA:\n def setup_method(self): self.n = 1\n"
        " def test_a(self): assert self.n\n def test_b(self): assert 0",
        "failed",
        1,
        1,
    ),
    "fixture": ("def test_a(tmp_path): pass", "failed", 0, 1),
    "never run": (CASE + " async def test_a(self): assert 0\ndef test_b(): yield", "failed", 0, 2),
    "empty": ("assert True", "no tests", 0, 0),
    "skipped": (CASE + " @unittest.skip('later')\n def test_a(self): pass", "no tests", 0, 0),
    "syntax": ("def test_a(:", "failed", 0, 1),
    "exits": ("import sys\nsys.exit(0)", "failed", 0, 1),
    "dies": ("import os\ndef test_a(): pass\ndef test_b(): os._exit(0)", "failed", 0, 0),
}


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.mark.slow
@pytest.mark.anyio
@pytest.mark.parametrize("suite", SUITES)
async def test_only_tests_that_really_ran_count_as_passed(suite):
    source, *expected = SUITES[suite]
    Path("tests").mkdir()
    Path("tests/test_it.py").write_text(source)
    outcome = await make_run_tests(Path.cwd(), 30)()
    assert [outcome.status, outcome.passed, outcome.failed] == expected, outcome.output


@pytest.mark.slow
@pytest.mark.anyio
async def test_tests_cannot_change_the_project_or_run_for_ever():
    Path("test_it.py").write_text("import os\nos.remove('test_it.py')\nwhile True: pass")
    outcome = await make_run_tests(Path.cwd(), 0.5)()
    assert outcome.status == "failed" and "more than 0.5 s" in outcome.output
    assert Path("test_it.py").exists()


def tasks(*files):
    return Tasks(files=[{"path": path, "purpose": "", "needs": needs} for path, *needs in files])


@pytest.mark.parametrize(
    "path",
    [
        *("../a.py", "/a.py", "a/../../b.py", "C:\\a.py", "a\\b.py", "~/a.py", "a/", "", "a\0.py", "a\nb.py"),
        *(".git/config", RECORD, ".env", "nul.py", "名" * 90, "json.py", "test_project.py"),
    ],
)
def test_a_file_name_that_is_not_plainly_inside_the_project_is_refused(path):
    with pytest.raises(ValidationError):
        tasks([path])


@pytest.mark.parametrize(
    "files", [[["a.py"], ["A.py"]], [["a"], ["a/b.py"]], [["a.py", "b"], ["b.py", "a.py"]]]
)
def test_files_that_clash_or_need_each_other_are_refused(files):
    with pytest.raises(ValidationError):
        tasks(*files)


def test_needs_may_name_modules_and_libraries():
    planned = tasks(["./主程序.py", "shop.cart", "json", "主程序"], ["shop/cart.py"])
    assert planned.files[0].needed(["主程序.py", "shop/cart.py", "b.py"]) == ["shop/cart.py"]


def test_a_file_or_link_that_is_not_the_companys_is_left_alone():
    folder = Folder("project")
    folder.save("a.py", "ours")
    Path("project/notes.py").write_text("theirs")
    Path("elsewhere").mkdir()
    Path("elsewhere/a.py").write_text("theirs")
    Path("project/link").symlink_to("../elsewhere")
    Path("project/a.py").unlink()
    Path("project/a.py").symlink_to("../elsewhere/a.py")
    for name in ("notes.py", "link/new.py", "a.py"):
        with pytest.raises(ToolError, match="not the company's own"):
            folder.save(name, "ours")
    assert folder.sources() == {} and folder.others() == ["link", "notes.py"]
    assert [file.read_text() for file in (Path("project/notes.py"), *Path("elsewhere").iterdir())] == [
        "theirs"
    ] * 2


def test_the_kept_sample_of_the_record_is_still_read_and_a_newer_one_is_refused():
    shutil.copy(Path(__file__).with_name("company_record_v1.json"), RECORD)
    record = Folder(".").record()
    assert (record.requirements.title, record.files) == ("Adder", ["adder.py", "test_project.py"])
    assert record.model_dump() == json.loads(Path(RECORD).read_text())
    for change in ({"version": 2}, {"files": ["../outside.py"]}):
        Path(RECORD).write_text(json.dumps(record.model_dump() | change))
        with pytest.raises(ConfigError, match="damaged, or from a newer"):
            Folder(".").record()
