"""Finds out whether a stored run would resume on today's code, with no call made and nothing changed."""

from __future__ import annotations

import tempfile
import warnings
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from rolecall.errors import Diverged, RolecallError, describe
from rolecall.journal.connect import open_store
from rolecall.journal.store import Store
from rolecall.runtime.options import RunOptions
from rolecall.runtime.resume import resume_run
from rolecall.runtime.run import Run

Outlook = Literal["resumes", "needs_reworded", "will_not_resume"]
Build = Callable[[], Awaitable[Any]]


@dataclass(frozen=True, slots=True)
class Trial:
    """`why` is the reason that a plain resume fails."""

    outlook: Outlook
    why: str = ""
    can_finish_as_stored: bool = False


async def try_resuming(store: Store, run_id: str, build: Build, options: RunOptions) -> Trial:
    """Each try is a real resume of a copy of the run, which pauses before its first new call."""
    events, answers = store.read(run_id), store.answers(run_id)

    def stop_before_any_call(run: Run) -> None:
        run.status.handing_over = True

    async def problem(**flags: Any) -> RolecallError | None:
        with tempfile.TemporaryDirectory() as folder, open_store(journal := Path(folder, "runs.db")) as copy:
            copy.create(run_id, {}, events).release("crashed")
            for name, answer in answers.items():
                copy.put_answer(run_id, name, answer)
            with warnings.catch_warnings(action="ignore"):  # that the run's hooks and budget are not given
                try:
                    await resume_run(
                        await build(), run_id, journal, options, {}, adjust=stop_before_any_call, **flags
                    )
                except RolecallError as error:
                    return error
        return None

    if (error := await problem()) is None:
        return Trial("resumes")
    why = describe(error).partition(" Nothing was changed.")[0].partition(" Resume with the old code")[0]
    if isinstance(error, Diverged) and await problem(reworded=True) is None:
        return Trial("needs_reworded", why)
    has_definition = "definition" in events[0].data
    return Trial("will_not_resume", why, has_definition and await problem(stored_definition=True) is None)
