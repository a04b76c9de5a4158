"""The process in which the viewer has a run resumed or forked. Its flags come on stdin, as JSON."""

from __future__ import annotations

import json
import os
import sys

from rolecall.cli import main
from rolecall.journal.connect import open_store
from rolecall.journal.reading import is_due


def resume_while_answered(run_id: str, flags: list[str]) -> int:
    """A run reads its stored answers only as it starts, and the viewer that stored a later one may be gone."""
    with open_store(os.environ["ROLECALL_JOURNAL"], create=False) as store:
        while True:
            events_before = store.row(run_id).events
            code = main(["resume", "--quiet", *flags, "--", run_id])
            after = store.info(run_id)
            went_on = after and after.events > events_before
            if not (after and went_on and after.status == "paused" and is_due(store, after)):
                return code


if __name__ == "__main__":
    command, run_id, flags = sys.argv[1], sys.argv[2], json.load(sys.stdin)
    if command == "resume":
        sys.exit(resume_while_answered(run_id, flags))
    sys.exit(main([command, "--quiet", *flags, "--", run_id]))
