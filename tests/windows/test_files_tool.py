"""The `files` tools, given the kinds of path that only Windows has."""

import os
import subprocess
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from rolecall import ToolError
from rolecall.actions.builtin import documents, files
from rolecall.scenarios.company import Engineer


@pytest.fixture
def root(tmp_path):
    Path("root").mkdir()
    for name in ("secret.txt", "root/.env", "root/a.txt"):
        Path(name).write_text(f"walrus in {name}")
    return tmp_path / "root"


@pytest.fixture
def t(root):
    return SimpleNamespace(**{tool.name: tool for tool in files(root)})


def assert_refused(t, path, message):
    before = {file: file.read_bytes() for file in Path().rglob("*") if file.is_file()}
    for name, args in {
        "read_file": [path],
        "write_file": [path, "x"],
        "edit_file": [path, "walrus", "x"],
        "list_files": [path],
        "search_files": ["walrus", path],
    }.items():
        with pytest.raises(ToolError, match=message):
            getattr(t, name)(*args)
    assert {file: file.read_bytes() for file in Path().rglob("*") if file.is_file()} == before


def test_either_slash_any_case_and_a_full_path_inside_are_taken(t, root):
    t.write_file("源码\\console.py", "a")
    for path in ("源码/console.py", ".\\源码\\..\\源码\\CONSOLE.PY", str(root / "源码/console.py").upper()):
        assert t.read_file(path) == "a"
    assert t.list_files("源码\\") == "源码/console.py"


def test_a_path_that_leads_outside_is_refused(t, root):
    secret = root.parent / "secret.txt"
    for path in ("..\\secret.txt", str(secret), secret.as_posix(), str(secret).removeprefix(secret.drive)):
        assert_refused(t, path, "outside the folder")


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("\\\\localhost\\share\\a.txt", "outside the folder"),
        ("//localhost/share/a.txt", "outside the folder"),
        ("\\\\?\\UNC\\localhost\\share\\a.txt", "outside the folder"),
        ("\\\\?\\{root}\\a.txt", "outside the folder"),
        ("\\\\.\\NUL", "outside the folder"),
        ("\\??\\{root}\\a.txt", "not a valid path"),
        ("{root.drive}a.txt", "current folder of drive"),
        ("Q:a.txt", "current folder of drive Q"),
        ("a.txt:hidden", "one of < > :"),
        (".env::$DATA", "one of < > :"),
        ("*.txt", "one of < > :"),
        (".env ", "ends with a dot or a space"),
        ("a.txt.", "ends with a dot or a space"),
        (".. \\secret.txt", "ends with a dot or a space"),
        *[
            (name, "a device")
            for name in ("NUL", "con", "sub/aux.py", "COM1 .txt", "lpt¹", "CONIN$", "prn/a")
        ],
    ],
)
def test_a_share_a_device_or_a_second_name_is_refused_before_windows_sees_it(
    t, root, monkeypatch, path, message
):
    def must_not_resolve(path, **_):
        raise AssertionError(f"{path} was resolved")

    with monkeypatch.context() as patch:
        patch.setattr(os.path, "realpath", must_not_resolve)
        assert_refused(t, path.format(root=root), message)


def test_keys_are_closed_in_any_case_and_under_their_short_name(t, root):
    import win32api

    assert_refused(t, ".ENV", "may hold keys")
    assert_refused(t, Path(win32api.GetShortPathName(str(root / ".env"))).name, "may hold keys")


@pytest.mark.not_under_wine("it cannot make a junction")
def test_a_junction_does_not_lead_outside(t, root):
    Path("elsewhere").mkdir()
    Path("elsewhere/b.txt").write_text("walrus")
    subprocess.run("mklink /J root\\link elsewhere", shell=True, check=True)
    assert_refused(t, "link/b.txt", "outside the folder")
    assert t.list_files() == "a.txt"
    assert [hit["source"] for hit in documents(root)[0]("walrus")] == ["a.txt:1"]


def test_a_write_waits_for_a_reader_to_close_the_file(t, root, monkeypatch):
    with (root / "a.txt").open() as reader:
        monkeypatch.setattr(time, "sleep", lambda seconds: reader.close())
        t.write_file("a.txt", "new")
        assert reader.closed
    assert t.read_file("a.txt") == "new"


def test_the_companys_write_waits_too(root, monkeypatch):
    engineer = Engineer(folder=root)
    with (root / "a.txt").open() as reader:
        monkeypatch.setattr(time, "sleep", lambda seconds: reader.close())
        engineer.write_file("a.txt", "new")
    assert (root / "a.txt").read_text() == "new"


def test_a_file_that_stays_open_is_left_whole(t, root):
    with (root / "a.txt").open(), pytest.raises(ToolError, match=r'"a\.txt": '):
        t.write_file("a.txt", "new")
    assert (t.read_file("a.txt"), sorted(os.listdir(root))) == ("walrus in root/a.txt", [".env", "a.txt"])
