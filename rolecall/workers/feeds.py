"""Passes the events of a Runner's runs straight to those who follow them, so that nobody has to poll."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import anyio

from rolecall.journal.events import Event, is_under


class Follower:
    """Its queue has no bound but the run's own length, so a slow follower never holds up the run."""

    def __init__(self, *, wants_events: bool) -> None:
        self.events: deque[Event] = deque()
        self._wants_events, self._news = wants_events, anyio.Event()

    def add(self, events: Sequence[Event]) -> None:
        if self._wants_events:
            self.events.extend(events)
            self.wake()

    def wake(self) -> None:
        self._news.set()

    async def wait(self, seconds: float | None = None) -> None:
        """Until it is woken, which may have happened since the last wait."""
        if seconds is None:
            await self._news.wait()
        else:
            with anyio.move_on_after(seconds):
                await self._news.wait()
        if self._news.is_set():
            self._news = anyio.Event()


class Feed:
    """One run, while this process is at work on it. An event is passed on only once it is stored."""

    def __init__(self, followers: set[Follower]) -> None:
        self.followers = followers
        self.stored = 0  # how many events the journal has
        self.replies: dict[
            str, list[Event]
        ] = {}  # the live events of each call under way, for late followers

    def add_stored(self, events: Sequence[Event]) -> None:
        for event in events:
            self.stored = event.seq + 1
            if self.replies and event.kind in ("model_result", "turn_finished"):
                self.replies = {
                    key: said for key, said in self.replies.items() if not is_under(key, event.key)
                }
        for follower in self.followers:
            follower.add(events)

    def add_live(self, event: Event) -> None:
        event = event._replace(seq=self.stored - 1)
        self.replies.setdefault(event.key, []).append(event)
        for follower in self.followers:
            follower.add((event,))


class Feeds:
    def __init__(self) -> None:
        self.open: dict[str, Feed] = {}  # by run id
        self._followers: defaultdict[str, set[Follower]] = defaultdict(set)

    @contextmanager
    def feeding(self, run_id: str) -> Iterator[Feed]:
        try:
            self.open[run_id] = Feed(self._followers[run_id])
            yield self.open[run_id]
        finally:
            del self.open[run_id]
            self.wake(run_id)
            self._tidy(run_id)

    @contextmanager
    def following(self, run_id: str, *, wants_events: bool) -> Iterator[Follower]:
        follower = Follower(wants_events=wants_events)
        for said in self.open[run_id].replies.values() if run_id in self.open else ():
            follower.add(said)
        self._followers[run_id].add(follower)
        try:
            yield follower
        finally:
            self._followers[run_id].remove(follower)
            self._tidy(run_id)

    def wake(self, run_id: str) -> None:
        for follower in self._followers.get(run_id, ()):
            follower.wake()

    def wake_all(self) -> None:
        for run_id in self._followers:
            self.wake(run_id)

    def _tidy(self, run_id: str) -> None:
        if not (self._followers[run_id] or run_id in self.open):
            del self._followers[run_id]
