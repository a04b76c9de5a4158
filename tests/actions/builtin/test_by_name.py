import subprocess
import sys
from pathlib import Path

import pytest

from rolecall.actions import builtin
from rolecall.actions.builtin import NAMES, by_name
from rolecall.errors import ConfigError


def test_every_name_gives_its_tools_with_paths_relative_to_the_base():
    Path("base/a b").mkdir(parents=True)
    Path("base/a b/note.md").write_text("hello")
    Path("base/shop.db").touch()
    specs = {"sql": "sql:shop.db", "files": "files('./a b')", "documents": " documents: a b/ "}
    names = [tool.name for name in NAMES for tool in by_name(specs.get(name, name), Path("base"))]
    assert " ".join(names) == (
        "calculate search_wiki weather web_search fetch_url python sql_schema sql_query "
        "read_file write_file edit_file list_files search_files search_documents"
    )
    assert [by_name(spec)[0].name for spec in ("python:work", "search_wiki:zh")] == ["python", "search_wiki"]
    assert all(callable(getattr(builtin, name)) for name in builtin.__all__ if name != "NAMES")


def test_the_tools_that_share_a_folder_are_sequential():
    assert [tool.sequential for tool in by_name("files:.") + by_name("python")] == [True] * 6


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("calculator", 'Did you mean "calculate"'),
        ("file:.", 'Did you mean "files"'),
        ("", "one of: calculate"),
        ("sql", "needs a path"),
        ("weather:Paris", "takes no argument"),
        ("files:nowhere", "nowhere is not a folder"),
    ],
)
def test_a_wrong_name_says_what_to_write(spec, message):
    with pytest.raises(ConfigError, match=message):
        by_name(spec)


@pytest.mark.slow
def test_importing_tools_does_not_import_the_http_stack():
    code = "import sys; from rolecall.actions.builtin import calculate, fetch_url; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"httpx2", "openai", "rolecall.actions.builtin.sandbox"} & set(modules.split())
