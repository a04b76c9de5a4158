"""Tells a resumed run that is stuck from one that is slow.

A line is a task that the framework started. It is parked while it waits for the journal or for another
line. If every line is parked, nothing can move any more, however long one waits.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

import anyio

_line: ContextVar[tuple[Lines, object] | None] = ContextVar("rolecall_line", default=None)
_NOTHING = nullcontext()


class Lines:
    def __init__(self, current_task: Callable[[], object]) -> None:
        self._current_task = current_task
        self._first_task = current_task()
        self._busy: set[object] = set()
        self._parked_tasks: Counter[object] = Counter()  # by line: those that its code started itself
        self._known = {task.id for task in anyio.get_running_tasks()}
        self.moves = 0  # goes up whenever a line starts, ends, parks or goes on

    @property
    def all_are_parked(self) -> bool:
        return not self._busy

    @property
    def others_are_parked(self) -> bool:
        return self._busy <= {self._current_task()}

    @property
    def any_is_at_work(self) -> bool:
        """Leaves out a line whose own tasks are parked: it is most likely waiting for them."""
        return any(not self._parked_tasks[line] for line in self._busy)

    @property
    def in_callers_task(self) -> bool:
        return self._current_task() is self._first_task

    def has_unknown_tasks(self) -> bool:
        """Whether a task that started after the run did is neither a line nor parked."""
        known = self._known | {anyio.get_current_task().id}
        return any(task.id not in known for task in anyio.get_running_tasks())

    @contextmanager
    def line(self) -> Iterator[None]:
        task = self._current_task()
        token = _line.set((self, task))
        self._busy.add(task)
        self._known.add(id(task))
        self.moves += 1
        try:
            yield
        finally:
            _line.reset(token)
            self._busy.discard(task)
            self._known.discard(id(task))
            self.moves += 1

    @contextmanager
    def parked(self, line: object) -> Iterator[None]:
        task = self._current_task()
        if is_line := task is line:
            self._busy.discard(line)
        else:
            self._parked_tasks[line] += 1
            self._known.add(id(task))
        self.moves += 1
        try:
            yield
        finally:
            if is_line:
                self._busy.add(line)
            else:
                self._parked_tasks[line] -= 1
                self._known.discard(id(task))
            self.moves += 1


def new_line() -> AbstractContextManager[None]:
    """Count the current task as a line of the resumed run that started it, if one did."""
    found = _line.get()
    return found[0].line() if found else _NOTHING


def parked() -> AbstractContextManager[None]:
    """Put this around a wait that only another line, or the journal, can end."""
    found = _line.get()
    return found[0].parked(found[1]) if found else _NOTHING


@contextmanager
def first_line(lines: Lines | None) -> Iterator[None]:
    """Around a run's work. A run inside another is none of that one's lines."""
    token = _line.set(None)
    try:
        with lines.line() if lines else _NOTHING:
            yield
    finally:
        _line.reset(token)
