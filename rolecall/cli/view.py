"""`rolecall view`: browse a journal's runs in a local web page."""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
from contextlib import suppress
from functools import partial

import anyio

from rolecall.cli import options
from rolecall.cli.terminal import emit, say
from rolecall.errors import RolecallError
from rolecall.journal.connect import open_store
from rolecall.journal.store import RunInfo, Store
from rolecall.text import clip


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_journal(parser)
    parser.add_argument(
        "--port", type=options.number(int, 0), default=0, metavar="P", help="default: a free one"
    )


def main(args: argparse.Namespace) -> int:
    from rolecall.viewer.server import Viewer

    journal = options.journal_of(args)
    with open_store(journal, create=False) as store, suppress(KeyboardInterrupt):
        viewer = Viewer(store, args.port, partial(_wake, store, journal))
        say("Open this address. Whoever has it can read and answer the runs. Ctrl-C stops the viewer.", "dim")
        emit(viewer.url)
        viewer.serve()
    return 0


async def _wake(store: Store, journal: str, info: RunInfo) -> bool:
    if "temporal" in info.meta:
        from rolecall.workers.client import wake

        await wake(info)
    elif "recipe" in info.meta:
        await _resume(store, journal, info)
    else:
        return False
    return True


async def _resume(store: Store, journal: str, info: RunInfo) -> None:
    """Resume in a process that outlives the viewer, and raise if it could not start."""
    with tempfile.TemporaryFile() as errors:
        child = subprocess.Popen(
            # -P, as the `rolecall` script has it: no file in the working folder may stand in for a package.
            [sys.executable, "-P", "-m", "rolecall", "resume", "--quiet", "--", info.run_id],
            env=os.environ | {"ROLECALL_JOURNAL": journal},  # others can read a command line
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=errors,
            start_new_session=True,
        )
        while child.poll() is None:
            await anyio.sleep(0.1)
        after = await anyio.to_thread.run_sync(store.info, info.run_id)
        if child.returncode and after and after.events == info.events:
            errors.seek(0)
            raise RolecallError(clip(errors.read().decode(errors="replace").strip(), 2000))
