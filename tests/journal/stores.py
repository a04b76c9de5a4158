"""What the stores' tests share."""

import base64
import random
import subprocess
import sys
import textwrap
from contextlib import contextmanager

from rolecall.journal.events import Event

PRELUDE = """
import os, sys, time
from rolecall.errors import JournalError, RunTaken
from rolecall.journal.events import Event
from rolecall.journal.connect import open_store
journal = sys.argv[1]
def event(seq, **data): return Event(seq, "note", 1.5, "Writer", f"Writer#1/{seq}", data)
"""


def event(seq, **data):
    return Event(seq, "note", 1.5, "Writer", f"Writer#1/{seq}", data)


def noise(seed, size=1024):
    return base64.b64encode(random.Random(seed).randbytes(size))[:size].decode()


@contextmanager
def child(code, journal):
    """Another process, with `journal` and the store's names at hand. It is killed on the way out."""
    command = [sys.executable, "-u", "-c", PRELUDE + textwrap.dedent(code), str(journal)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def hear(process):
    return process.stdout.readline().strip()


def tell(process):
    process.stdin.write("\n")
    process.stdin.flush()
