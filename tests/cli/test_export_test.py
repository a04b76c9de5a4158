"""`rolecall export --test`: its file passes on unchanged code, and fails when the code takes another course."""

import runpy
import subprocess
import sys
from pathlib import Path

import anyio
import pytest

from rolecall import ConfigError, Role, RunError, run_sync
from rolecall.testing import ScriptedLLM, rerun

DESK = '''
from pathlib import Path
from rolecall import Role, Team, tool
from rolecall.testing import ScriptedLLM, call

ODD = {"from": "李 \\\\ \\"\\"\\" \'\'\' \\n {x} \\u2028"}

class Clerk(Role):
    cart: list[str] = []

    @tool
    def add(self, item: str, details: dict) -> str:
        """Add to the cart."""
        Path("ran.txt").touch()
        self.cart.append(item)
        return "added"

class Packer(Role):
    async def _act(self):
        cart = self.rc.env.roles["Clerk"].cart
        note = await self.llm.aask("Write a note.")
        return f"{note} {cart[0]}"

def build():
    script = [call("add", item="tea", details=ODD), "Added."]
    clerk = Clerk(name="Clerk", goal="Sell", llm=ScriptedLLM(script))
    clerk.tools = [clerk.add]
    return Team([clerk, Packer(name="Packer", watch="Clerk", llm=ScriptedLLM(["Packed:"]))])
'''


@pytest.fixture
def exported(cli, write):
    """Runs the desk, and gives a function that runs the exported test on an edited desk."""
    path, modules = list(sys.path), set(sys.modules)

    def export(source=DESK):
        write("desk.py", source)
        cli("run", "desk.py:build", "Tea, please.")
        done = cli("export", "last", "--test")
        assert done.code == 0, done.err
        write("checks/test_desk.py", done.out)
        Path("ran.txt").unlink()

        def run_test(old="", new=""):
            write("desk.py", source.replace(old, new) if old else source)
            sys.modules.pop("desk", None)
            (test,) = (v for n, v in runpy.run_path("checks/test_desk.py").items() if n.startswith("test_"))
            test()
            assert not Path("ran.txt").exists()

        return run_test

    yield export
    sys.path[:] = path
    for name in {"desk"} - modules:
        sys.modules.pop(name, None)


@pytest.mark.slow
def test_pytest_passes_the_file_from_any_folder_without_the_journal(exported):
    exported()
    text = Path("checks/test_desk.py").read_text(encoding="utf-8")
    assert "call('add', item='tea', details={'from': " in text and "result.answer == 'Packed: tea'" in text
    assert str(Path.cwd()) not in text
    for journal in Path().rglob("*.db*"):
        journal.unlink()
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q"], cwd="checks", capture_output=True, text=True
    )
    assert "1 passed" in done.stdout and not Path("checks/ran.txt").exists()


def test_new_wording_passes_and_a_new_course_or_answer_fails(exported):
    run_test = exported()
    run_test('goal="Sell"', 'goal="Sell politely"')
    with pytest.raises(AssertionError):
        run_test("{cart[0]}", "{cart[0].upper()}")
    with pytest.raises(AssertionError, match=r"no longer does what run .* At event \d+"):
        run_test("[clerk.add]", "[]")
    with pytest.raises(AssertionError):
        run_test("        return f", '        await self.llm.aask("And another.")\n        return f')


def test_the_test_of_a_failed_run_fails_until_the_code_is_mended(exported):
    run_test = exported(DESK.replace("cart[0]", "cart[1]"))
    with pytest.raises(RunError, match="IndexError"):
        run_test()
    run_test("cart[1]", "cart[0]")


def test_a_run_from_python_needs_its_target_named(cli, write):
    write("bare.py", "from rolecall import Role\nrole = Role(name='Bare')")
    run_sync(Role(name="Bare"), "Hi.", llm=ScriptedLLM(["Hello."]), journal="runs.db")
    assert "Add --target" in cli("export", "last", "--test", "--journal", "runs.db").err
    done = cli("export", "last", "--test", "--journal", "runs.db", "--target", "bare.py:role")
    assert "rerun('bare.py:role'" in done.out and "assert_tools_called(result)" in done.out
    assert "needs --test" in cli("export", "last", "--journal", "runs.db", "--target", "bare.py").err


def test_rerun_reads_a_plain_export_as_editors_save_it_and_names_what_is_wrong_with_one(cli):
    run_sync(Role(name="Bare"), "Hi.", llm=ScriptedLLM(["你好"]), journal="runs.db")
    lines = cli("export", "last", "--journal", "runs.db").out.splitlines()

    def answer(export):
        return anyio.run(rerun, lambda: Role(name="Bare"), export).answer

    assert answer(lines) == answer("\ufeff" + "\r\n\r\n".join(lines)) == "你好"
    for export, error in (
        ([lines[0], "{"], "Line 2 is not an event"),
        (lines[:2] + lines[3:], "Line 3 has event 3"),
        ([lines[0].replace('"version": 1', '"version": 2')], "format version 2"),
        ([], "no run"),
    ):
        with pytest.raises(ConfigError, match=error):
            answer(export)
