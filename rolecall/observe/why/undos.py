"""Finds the undos that take a step back. They run as a graph of their own, under the steps' names."""

from __future__ import annotations

import re

from rolecall.journal.events import UNDO, parent_of
from rolecall.observe.why.graphs import StepRecord
from rolecall.observe.why.record import RunRecord

_ITEM_AND_PASS = re.compile(r"(\[\d+\])?(#\d+)?$")  # as in `seats[1]#2`


def undos_of(run: RunRecord, step: StepRecord) -> list[StepRecord]:
    """One for each item and pass. A nested SOP leaves them to an SOP around it, as `stay/room`, unless it fails."""
    if "undo" not in step.outline:
        return []
    place, path = step.place, step.id
    while True:
        listed = (undo for undo in run.steps if undo.place == f"{place}/{UNDO}".lstrip("/"))
        if found := [undo for undo in listed if _ITEM_AND_PASS.sub("", undo.id, count=1) == path]:
            return found
        around = run.spans.get(parent_of(place))
        if around is None or around.kind != "step_started":
            return []
        # The key of an item lies inside that of its step.
        place = parent_of(parent_of(around.key) if "items" in around.data else around.key)
        path = f"{around.step}/{path}"
