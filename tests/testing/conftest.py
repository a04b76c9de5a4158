import subprocess
import sys

import pytest


@pytest.fixture
def keep_imports(monkeypatch, tmp_path_factory):
    """pytester forgets every module that an inner run imported, which would leave later tests with two
    copies of a library's classes. Have it forget only the inner suite's own.
    """

    def forget_the_suite(snapshot):
        for name, module in list(sys.modules.items()):
            if str(getattr(module, "__dict__", {}).get("__file__")).startswith(
                str(tmp_path_factory.getbasetemp())
            ):
                del sys.modules[name]

    monkeypatch.setattr("_pytest.pytester.SysModulesSnapshot.restore", forget_the_suite)


@pytest.fixture
def pytester(pytester, monkeypatch):
    """Without the plugins that take most of an inner run's time, such as by collecting all garbage."""
    unused = ("unraisableexception", "hypothesispytest", "cacheprovider", "xdist", "xdist.looponfail")
    monkeypatch.setenv("PYTEST_ADDOPTS", " ".join(f"-p no:{name}" for name in unused))
    return pytester


# A scripted server in a process of its own, which is how a local model looks to the guard.
OTHER_PROCESS = """
import sys
from rolecall.testing import FakeServer
with FakeServer(lambda request: "from the other process") as server:
    print(server.url, flush=True)
    for _ in sys.stdin:
        print(len(server.requests), flush=True)
"""


class OtherProcess:
    def __init__(self, process):
        self._process = process
        self.url = process.stdout.readline().strip()

    def requests(self):
        print(file=self._process.stdin, flush=True)
        return int(self._process.stdout.readline())


@pytest.fixture(scope="session")
def other_process():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", OTHER_PROCESS], **pipes) as process:
        yield OtherProcess(process)
