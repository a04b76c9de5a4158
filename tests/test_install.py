"""Installs rolecall in new virtualenvs, as a user would: from a wheel, from a git URL, and with each extra alone.

The other tests run with every extra installed, so only these notice an extra that lacks a package. Models are scripted.
"""

import os
import re
import shutil
import subprocess
import sys
import tarfile
import tomllib
import zipfile
from pathlib import Path

import pytest

from rolecall.testing import call
from tests.services import postgres, postgres_url, temporal_address  # noqa: F401

pytestmark = [
    pytest.mark.slow,
    pytest.mark.posix("a virtualenv's bin folder"),
    pytest.mark.xdist_group("services"),
]

ROOT = Path(__file__).parents[1]
PROGRAMS = Path(__file__).with_name("extras")  # one for each extra, which uses it and asserts what it sees
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
EXTRAS = sorted(PROJECT["optional-dependencies"].keys() - {"dev", "docs", "test"})
UV = (sys.executable, "-m", "uv")  # it installs from its cache in a second, where pip takes a minute


def output_of(*command, cwd=None, exit_codes=(0,)):
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    done = subprocess.run(command, cwd=cwd, text=True, timeout=600, **pipes)
    assert done.returncode in exit_codes, done.stdout
    return done.stdout


def install(folder, *requirements):
    """Make a virtualenv with only these, and give the folder of its commands."""
    output_of(*UV, "venv", "--python", sys.executable, folder)
    output_of(*UV, "pip", "install", "--python", folder, *requirements)
    return folder / "bin"


@pytest.fixture(autouse=True)
def users_environment(monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)  # or each process would compile all again


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """A repository with what a build reads, as it is now."""
    folder = tmp_path_factory.mktemp("clone")
    shutil.copytree(ROOT / "rolecall", folder / "rolecall", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore", ".gitattributes"):
        shutil.copy(ROOT / name, folder)
    git = ("git", "-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false")
    for words in (["init"], ["add", "."], ["commit", "-m", "Everything"]):
        output_of(*git, *words, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def wheel(clone):
    """It is built from the sdist, which lies beside it."""
    output_of(*UV, "build", "--python", sys.executable, cwd=clone)
    [path] = clone.glob("dist/*.whl")
    return path


@pytest.fixture(scope="module")
def core(wheel, tmp_path_factory):
    return install(tmp_path_factory.mktemp("core"), wheel)


def test_the_wheel_and_the_sdist_hold_every_file_of_the_package(clone, wheel):
    files = {path.relative_to(clone).as_posix() for path in clone.glob("rolecall/**/*") if path.is_file()}
    assert {"rolecall/py.typed", "rolecall/viewer/static/index.html"} <= files
    [sdist] = wheel.parent.glob("*.tar.gz")
    with zipfile.ZipFile(wheel) as zipped, tarfile.open(sdist) as tarred:
        assert files - set(zipped.namelist()) == set()
        assert files - {name.partition("/")[2] for name in tarred.getnames()} == set()


def test_from_a_git_url_the_demo_runs_and_a_new_project_passes_its_tests(clone, tmp_path):
    commands = install(tmp_path / "venv", f"git+{clone.as_uri()}", "pytest")
    assert "scripted" in output_of(commands / "rolecall", "demo")
    output_of(commands / "rolecall", "new", "shop")
    output_of(commands / "python", "examples/order.py", cwd="shop")
    output_of(commands / "pytest", cwd="shop")


def test_the_readmes_programs_run_on_the_core_install(core, server):
    programs = re.findall(r"^```python\n(.*?)^```", (ROOT / "README.md").read_text("utf-8"), re.M | re.S)
    server.script({"Clerk": [call("price", fruit="apple"), "30"], "Writer": ["A poem"]})
    server.script({"Critic": [call("finish", answer="A good poem")]})
    printed = output_of(core / "python", "-c", "\n".join(programs))
    assert printed.startswith("30 finished 2\nA good poem")


def test_every_command_gives_its_help_on_the_core_install(core):
    program = (
        "from rolecall.cli import COMMANDS, main; exit(max(main([name, '--help']) for name in COMMANDS))"
    )
    assert "usage: rolecall serve" in output_of(core / "python", "-c", program)


@pytest.mark.parametrize(
    "extra, command",
    [
        ("analyst", ["rolecall", "play", "analyst", "Why?", "--data", "clerk.py"]),
        ("anthropic", ["rolecall", "ask", "Why?", "--model", "anthropic:scripted"]),
        ("mcp", ["rolecall", "mcp", "clerk.py:clerk"]),
        ("mcp", ["python", "-c", "from rolecall.actions.mcp import MCPServer; MCPServer('python')"]),
        ("otel", ["rolecall", "run", "clerk.py:clerk", "Why?", "--otel"]),
        ("otel", ["python", "-c", "import rolecall.otel"]),
        ("postgres", ["rolecall", "runs", "--journal", "{postgres_url}"]),
        ("postgres", ["python", "-c", "import clerk; clerk.remember('{postgres_url}')"]),
        ("server", ["rolecall", "serve", "clerk.py:clerk", "--port", "0"]),
        ("server", ["python", "-c", "from rolecall.server import create_app"]),
        ("temporal", ["rolecall", "worker", "clerk.py:clerk", "--journal", "{postgres_url}"]),
        ("temporal", ["rolecall", "submit", "clerk", "Why?", "--journal", "{postgres_url}"]),
        ("temporal", ["python", "-c", "from rolecall.workers import Client"]),
        ("viewer", ["rolecall", "view"]),
    ],
    ids=lambda value: value if isinstance(value, str) else value[1],
)
def test_without_its_extra_a_feature_says_how_to_install_it(core, servers, extra, command):
    program, *words = (word.format(postgres_url=os.environ["POSTGRES_URL"]) for word in command)
    printed = output_of(core / program, *words, exit_codes=(1, 2))
    assert f'pip install ".[{extra}]"' in printed
    assert program == "python" or "Traceback" not in printed


@pytest.mark.parametrize("extra", EXTRAS)
def test_each_extra_is_enough_for_its_feature(wheel, servers, monkeypatch, tmp_path, extra):
    commands = install(tmp_path / "venv", f"{wheel}[{extra}]")
    monkeypatch.setenv("PATH", str(commands), prepend=os.pathsep)
    output_of(commands / "python", f"use_{extra}.py")


@pytest.fixture
def servers(server, postgres_url, temporal_address, monkeypatch):  # noqa: F811
    """Put the programs in the working folder, and the addresses of this test's own servers in the settings."""
    shutil.copytree(PROGRAMS, ".", dirs_exist_ok=True)
    server.script(lambda request: "Ten yuan.")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url.removesuffix("/v1"))
    monkeypatch.setenv("ANTHROPIC_API_KEY", "unused")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", server.url)
    monkeypatch.setenv("POSTGRES_URL", postgres_url)
    monkeypatch.setenv("TEMPORAL_ADDRESS", temporal_address)
