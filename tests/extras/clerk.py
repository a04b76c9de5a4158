"""What the programs beside this file share. tests/test_install.py runs them, with a scripted server in the settings."""

import subprocess
from contextlib import contextmanager

import anyio

from rolecall import LongTermMemory, Role

ANSWER = "Ten yuan."
clerk = Role(name="Clerk")


def remember(url):
    """Store a memory, and give what is then recalled."""

    async def remember_and_recall():
        memory = LongTermMemory(url)
        await memory.remember("Li likes apples.")
        return await memory.recall("apples")

    return anyio.run(remember_and_recall)


def rolecall(*words):
    return subprocess.run(["rolecall", *words], stdout=subprocess.PIPE, text=True, check=True).stdout


@contextmanager
def left_running(*words):
    """Gives the lines that the command prints."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(["rolecall", *words], text=True, **pipes) as process:
        try:
            yield process.stdout
        finally:
            process.kill()
