import os
import shutil
import signal
import subprocess
import sys
import time
import uuid
from pathlib import Path

import anyio
import pytest

from tests.services import postgres, postgres_url, temporal_address  # noqa: F401

PATIENCE = 90  # seconds; generous, for a loaded machine


def until(condition, patience=PATIENCE):
    deadline = time.monotonic() + patience
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return found


async def eventually(condition):
    with anyio.fail_after(PATIENCE):
        while not (found := condition()):
            await anyio.sleep(0.005)
    return found


def said_to(llm):
    """Its last request."""
    return [(message["role"], message["content"]) for message in llm.requests[-1].messages]


@pytest.fixture(autouse=True)
def no_temporal_settings(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith("TEMPORAL_")]:
        monkeypatch.delenv(name)
    (tmp_path / "temporal.toml").touch()
    monkeypatch.setenv("TEMPORAL_CONFIG_FILE", str(tmp_path / "temporal.toml"))


@pytest.fixture
def site(postgres_url, temporal_address, monkeypatch):  # noqa: F811
    """The keywords that a Client and a Worker share: a journal and a queue of this test's own."""
    monkeypatch.setenv("TEMPORAL_ADDRESS", temporal_address)
    monkeypatch.setenv("ROLECALL_JOURNAL", postgres_url)
    return {"journal": postgres_url, "queue": uuid.uuid4().hex}


class Processes:
    """`rolecall` commands as real processes, in the test's folder, which has shop.py."""

    def __init__(self, queue):
        self.queue, self.started = queue, []
        shutil.copy(Path(__file__).with_name("shop.py"), ".")

    def _command(self, words):
        queue = ["--queue", self.queue] if words[0] in ("worker", "submit") else []
        return [sys.executable, "-m", "rolecall", *words, *queue]

    def run(self, *words):
        command = self._command(words)
        return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, input="")

    def start(self, *words):
        log = Path(f"process-{len(self.started)}.log")
        with log.open("w") as file:
            process = subprocess.Popen(
                self._command(words), stdin=subprocess.DEVNULL, stdout=file, stderr=file
            )
        process.output = log.read_text
        self.started.append(process)
        return process

    def worker(self, *words):
        process = self.start("worker", *words)
        until(lambda: "Serving" in process.output() or process.poll() is not None)
        assert "Serving" in process.output(), process.output()
        return process


@pytest.fixture
def processes(site):
    made = Processes(site["queue"])
    yield made
    for process in made.started:
        process.send_signal(signal.SIGKILL)
        process.wait()
        print(process.output()[-3000:])
