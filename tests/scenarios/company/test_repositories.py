"""The company in a repository that it did not make, and in its own older folders. The replies are scripted."""

import json
import shutil
from pathlib import Path

import pytest

from rolecall import ConfigError, Limits, RunError, fork, resume, run
from rolecall.scenarios.company import make_team
from rolecall.scenarios.company.folders import request_in
from rolecall.scenarios.company.prompts import PROMPTS
from rolecall.scenarios.company.record import read_record
from rolecall.testing import ScriptedLLM, call
from tests.scenarios.company.script import ADD, TESTS, build, git, prompt, put, scripted, write

pytestmark = pytest.mark.anyio
DOUBLE = [
    call("edit_file", path="adder.py", old="def add", new="def double(a):\n    return 2 * a\n\n\ndef add")
]
NEW_TEST = {"tests/test_double.py": "import adder\n\n\ndef test_double():\n    assert adder.double(2) == 4\n"}


@pytest.fixture
def repository(has_git):
    def make(files=None, inside="p"):
        put(
            {"adder.py": ADD, "tests/test_adder.py": TESTS, "docs/design.md": "theirs"} | (files or {}),
            inside,
        )
        git("init", "--quiet", "--initial-branch=main")
        git("add", ".")
        git("commit", "--quiet", "-m", "Theirs")

    return make


def snapshot():
    files = {
        path: path.read_bytes()
        for path in Path("p").rglob("*")
        if path.is_file() and ".git" not in path.parts
    }
    return files, git("status", "--porcelain", "--branch"), git("diff", "--cached"), git("worktree", "list")


@pytest.mark.slow
async def test_it_works_on_a_branch_and_leaves_the_checkout_alone(repository):
    repository()
    put({"staged.py": "x = 1\n"})
    git("add", "staged.py")
    put(
        {
            "adder.py": ADD + "half done (",
            "notes.txt": "mine",
            ".git/hooks/post-commit": f"#!/bin/sh\ntouch '{Path('ran').absolute()}'",
        }
    )
    Path("p/.git/hooks/post-commit").chmod(0o755)
    before = snapshot()
    result, _ = await build("Add double()!", code=DOUBLE, tests=NEW_TEST)
    report = result.output
    assert snapshot() == before and not list(Path().rglob("ran"))
    assert report.ok and (report.tests_before.passed, report.tests.passed) == (1, 2)
    assert report.branch == "rolecall/add-double" and "left alone" in result.answer
    assert git("log", "--format=%h", f"main..{report.branch}") == report.commit
    documents = [
        f"docs/changes/add-double/{name}.md" for name in ("design", "requirements", "review", "tasks")
    ]
    assert report.files == git("diff", "--name-only", "main", report.branch).split()
    assert report.files == ["adder.py", *documents, "tests/test_double.py"]
    again, _ = await build("Add double()!", code=DOUBLE, tests=NEW_TEST)
    assert again.output.branch == "rolecall/add-double-2"


@pytest.mark.slow
async def test_a_folder_inside_a_repository_is_a_project_too(repository):
    repository(inside="p/服务 a")
    result, _ = await build("加倍", "p/服务 a", code=DOUBLE, tests=NEW_TEST)
    git("merge", "rolecall/加倍")
    assert result.output.ok and "adder.py" in result.output.files
    assert "def double" in Path("p/服务 a/adder.py").read_text()


@pytest.mark.slow
async def test_a_test_that_failed_before_is_not_repaired_and_one_that_it_breaks_is(repository):
    repository({"tests/test_old.py": "def test_old():\n    assert False\n"})
    broken = [*DOUBLE, call("edit_file", path="adder.py", old="a + b", new="a - b")]
    mend = [call("edit_file", path="adder.py", old="a - b", new="a + b")]
    result, _ = await build("Double", code=broken, tests=NEW_TEST, mend=mend)
    assert result.output.repairs == [["adder.py"]] and result.output.tests.failures == ["test_old"]
    assert "Every test that fails had failed before." in result.answer and not result.output.ok


@pytest.mark.slow
@pytest.mark.parametrize("at", [0, 4, 7])
async def test_a_broken_run_goes_on_in_its_worktree(repository, survives, at):
    repository()
    result, calls = await survives(lambda: make_team("p"), "Double", scripted(DOUBLE, NEW_TEST), at)
    assert (
        result.output.ok
        and len(calls) == 8
        and git("show", "rolecall/double:adder.py").count("def double") == 1
    )
    assert git("branch", "--format=%(refname:short)").split() == ["main", "rolecall/double"]


@pytest.mark.slow
def test_a_crash_while_the_branchs_name_is_noted_does_not_block_the_request(repository):
    repository()
    put({".git/rolecall/id.branch": ""})
    request = request_in(Path("p").resolve(), "id")
    request.open("Double", PROMPTS["en"])
    assert request.branch == "rolecall/double" and request.read("adder.py") == ADD.encode()


@pytest.mark.slow
async def test_prompts_do_not_grow_with_the_project(repository):
    body = "".join(
        f"def function_{number}(value):\n    return value + {number}\n\n\n" for number in range(100)
    )
    repository({f"package_{number % 20}/module_{number}.py": body for number in range(2000)})
    result, llm = await build("Double", code=DOUBLE, tests=NEW_TEST)
    assert result.output.ok and max(len(prompt(request)) for request in llm.requests) < 12_000


@pytest.mark.slow
@pytest.mark.parametrize("is_foreign", [True, False])
@pytest.mark.parametrize("from_the_start", [True, False])
async def test_a_fork_has_a_commit_of_its_own(repository, is_foreign, from_the_start):
    if is_foreign:
        repository()
    first = await run(
        make_team("p"), "Add", llm=ScriptedLLM(scripted({"adder.py": ADD + "# 1\n"})), journal="j.db"
    )
    asked = next(event for event in first.events if event.kind == "model_call" and event.role == "Engineer")
    llm = ScriptedLLM(scripted({"adder.py": ADD + "# 2\n"}))
    second = await fork(
        make_team("p"), first.run_id, journal="j.db", at=0 if from_the_start else asked.seq - 1, llm=llm
    )
    assert [git("show", f"{each.output.commit}:adder.py")[-3:] for each in (first, second)] == ["# 1", "# 2"]
    assert (first.output.branch != second.output.branch) == (is_foreign and from_the_start)


@pytest.mark.slow
async def test_a_test_that_qa_removes_is_reported_first(repository):
    repository()
    result, _ = await build(
        "Double", code=DOUBLE, tests=[*write(NEW_TEST), call("delete_file", path="tests/test_adder.py")]
    )
    assert result.answer.startswith(
        "Existing tests were CHANGED or removed, so check them: tests/test_adder.py"
    )


def link_the_docs():
    Path("p/docs").rename("p/site")
    Path("p/docs").symlink_to("site")
    git("add", "--all")
    git("commit", "-m", "Link")


HABITS = {
    "safecrlf": lambda: [git("config", f"core.{name}", "true") for name in ("autocrlf", "safecrlf")],
    "sparse": lambda: git("sparse-checkout", "set", "src"),
    "a branch named rolecall": lambda: git("branch", "rolecall"),
    "docs is a link": link_the_docs,
}


@pytest.mark.slow
@pytest.mark.parametrize("habit", HABITS)
async def test_it_copes_with_how_people_keep_their_repositories(repository, habit):
    repository()
    HABITS[habit]()
    before = snapshot()
    result, _ = await build("Double", code=DOUBLE, tests=NEW_TEST)
    assert result.output.tests.passed == 2 and snapshot() == before
    git("checkout", result.output.branch)


@pytest.mark.slow
@pytest.mark.usefixtures("has_git")
async def test_its_folder_inside_the_users_repository_gets_no_repository_of_its_own():
    await build(folder="p/app")
    shutil.rmtree("p/app/.git")
    for command in (["init"], ["add", "."], ["commit", "-m", "Mine"]):
        git(*command)
    result, _ = await build("Double", "p/app", code=DOUBLE, tests=NEW_TEST)
    assert result.output.ok and "left for you to commit" in result.answer
    assert not Path("p/app/.git").exists() and "+def double" in git("diff")


@pytest.mark.slow
@pytest.mark.usefixtures("has_git")
async def test_what_the_user_ignores_is_not_committed_and_not_lost():
    await build()
    put({".gitignore": "docs/\n", "docs/design.md": "private"})
    git("rm", "-r", "--cached", "--force", "docs")
    git("commit", "-am", "Ignore")
    result, _ = await build("Double", code=DOUBLE, tests=NEW_TEST)
    assert (
        git("log", "-2", "--format=%s").splitlines() == ["Double", "Ignore"] and git("ls-files", "docs") == ""
    )
    assert Path(result.answer.rpartition("before: ")[2], "docs/design.md").read_text() == "private"


@pytest.mark.slow
async def test_a_run_whose_folder_has_gone_says_so_and_goes_on_once_it_is_back():
    options = {"llm": ScriptedLLM(scripted()), "journal": "j.db"}
    stopped = await run(make_team("p"), "Add", limits=Limits(max_tool_calls=1), **options)
    Path("p").rename("moved")
    with pytest.raises(RunError, match="no longer in"):
        await resume(make_team("p"), stopped.run_id, limits=Limits(max_tool_calls=99), **options)
    assert not Path("p").exists()
    Path("moved").rename("p")
    assert (await resume(make_team("p"), stopped.run_id, **options)).output.ok


def test_its_own_folder_is_refused_during_a_merge():
    put({".company.json": "{}", ".git/MERGE_HEAD": ""})
    with pytest.raises(ConfigError, match="middle of a git merge"):
        make_team("p")


def test_a_repository_with_no_commit_is_refused(has_git):
    put({"main.py": "mine"})
    git("init", "--quiet")
    with pytest.raises(ConfigError, match="commit this one to git"):
        make_team("p")


@pytest.mark.slow
@pytest.mark.usefixtures("has_git")
async def test_a_folder_of_version_1_gets_its_documents_and_a_first_commit():
    put({"adder.py": ADD, "test_project.py": TESTS, "docs/design.md": "mine"})
    shutil.copy(Path(__file__).with_name("record_v1.json"), "p/.company.json")
    result, llm = await build("Double", code=DOUBLE, tests=NEW_TEST)
    assert result.output.ok and "adder: add(a: int, b: int) -> int" in prompt(llm.requests[1])
    assert Path("p/docs/design.md").read_text() == "mine" and "company-docs/design.md" in result.output.files
    assert read_record(Path("p")).requests == ["Add two numbers", "Double"]
    git("revert", "--no-edit", "HEAD")
    assert Path("p/adder.py").read_text() == ADD and read_record(Path("p")).version == 1


@pytest.mark.parametrize("version", [1, 2])
def test_each_kept_sample_of_the_record_is_read_and_a_newer_one_is_refused(version):
    sample = json.loads(Path(__file__).with_name(f"record_v{version}.json").read_text())
    put({".company.json": json.dumps(sample)})
    record = read_record(Path("p"))
    assert (record.version, record.requests, record.files) == (version, ["Add two numbers"], sample["files"])
    for change in ({"version": 3}, {"files": ["../outside.py"]}):
        put({".company.json": json.dumps(sample | change)})
        with pytest.raises(ConfigError, match="damaged, or from a newer"):
            make_team("p")
