"""Finds runs by their words and by filters.

A journal stores text in shared pieces that SQL cannot search. So each run is read once, and its text is
kept in memory. Matching is by substring, which needs no word breaks and so suits Chinese too.
"""

from __future__ import annotations

import re
import threading
import time
from collections import OrderedDict
from dataclasses import dataclass
from typing import Any, NamedTuple

from rolecall.clock import clock
from rolecall.errors import ConfigError, JournalError
from rolecall.journal.store import RunInfo, Store
from rolecall.viewer.api_data import listing
from rolecall.viewer.run_text import Hit, RunText, folded

_TERM = re.compile(r'(?:(role|tool|model|session|has):)?(?:["“]([^"”]*)["”]?|(\S+))')
_HAS = ("error", "retry", "question")
_QUERIES_KEPT = 4
_Version = tuple[float, int, str]  # when a run started, how many events it has, and its status


@dataclass(frozen=True, slots=True)
class Query:
    """A run must have every phrase, and every tag. All are folded."""

    phrases: tuple[str, ...]
    tags: frozenset[str]
    sessions: frozenset[str]

    @classmethod
    def parse(cls, typed: str) -> Query:
        phrases, tags, sessions = [], set(), set()
        for prefix, quoted, word in _TERM.findall(typed.replace("\n", " ")):
            term = folded(quoted or word)
            if prefix == "has" and term not in _HAS:
                raise ConfigError(f'After "has:" comes one of {", ".join(_HAS)}, and not "{term}".')
            if prefix == "session":
                sessions.add(term)
            elif prefix:
                tags.add(f"{prefix}:{term}")
            elif term:
                phrases.append(term)
        return cls(tuple(phrases), frozenset(tags), frozenset(sessions))


class Filters(NamedTuple):
    """What can be told without reading a run's events. An empty one lets every run pass."""

    status: str = ""
    target: str = ""
    within: int = 0  # seconds since the run started
    leave_out: str = ""  # a run's id

    def passes(self, info: RunInfo) -> bool:
        return (
            self.status in ("", info.status)
            and self.target in ("", info.meta.get("target"))
            and (not self.within or info.started >= time.time() - self.within)
            and info.run_id != self.leave_out
        )


class _Verdict(NamedTuple):
    version: _Version
    matches: bool
    hit: Hit | None = None


class Search:
    """One call reads runs for about `seconds`, and says how many it has left for the next.

    The text of runs is kept up to `most_characters`. Other runs are read again for each new query.
    """

    def __init__(self, store: Store, *, seconds: float = 0.5, most_characters: int = 100_000_000) -> None:
        self._store, self._seconds, self._room = store, seconds, most_characters
        self._texts: dict[str, tuple[_Version, RunText]] = {}
        self._verdicts: OrderedDict[Query, dict[str, _Verdict]] = OrderedDict()
        self._lock = threading.Lock()

    def find(self, typed: str, filters: Filters, limit: int) -> dict[str, Any]:
        """The newest `limit` runs that match, with counts and the choices for the filters. This blocks."""
        query, runs = Query.parse(typed), self._store.runs()
        candidates = [
            info
            for info in runs
            if filters.passes(info) and query.sessions <= {folded(info.meta.get("session", ""))}
        ]
        with self._lock:
            self._forget_all_but({info.run_id for info in runs})
            found, unread, unreadable = self._matching(query, candidates)
        return {
            "runs": [listing(info) | ({"hit": hit._asdict()} if hit else {}) for info, hit in found[:limit]],
            "matched": len(found),
            "total": len(runs),
            "now": clock.now(),
            "unread": unread,
            "unreadable": unreadable,
            "statuses": sorted({info.status for info in runs}),
            "targets": sorted({info.meta["target"] for info in runs if "target" in info.meta}),
        }

    def _matching(
        self, query: Query, runs: list[RunInfo]
    ) -> tuple[list[tuple[RunInfo, Hit | None]], int, list[str]]:
        """The runs that match, how many there was no time to read, and the errors of those that cannot be."""
        if not (query.phrases or query.tags):
            return [(info, None) for info in runs], 0, []
        verdicts, deadline = self._verdicts_for(query), time.monotonic() + self._seconds
        found, unread, unreadable, has_read = [], 0, [], False
        for info in runs:
            verdict = verdicts.get(info.run_id)
            if verdict is None or verdict.version != _version(info):
                text = self._kept_text(info)
                if text is None and has_read and time.monotonic() > deadline:
                    unread += 1
                    continue
                try:
                    if text is None:
                        text, has_read = self._read(info), True
                except JournalError as error:
                    unreadable.append(str(error))
                    continue
                verdict = verdicts[info.run_id] = _judge(query, info, text)
            if verdict.matches:
                found.append((info, verdict.hit))
        return found, unread, unreadable

    def _verdicts_for(self, query: Query) -> dict[str, _Verdict]:
        """The page asks again every few seconds, and then only the runs that have changed are searched."""
        verdicts = self._verdicts.setdefault(query, {})
        self._verdicts.move_to_end(query)
        if len(self._verdicts) > _QUERIES_KEPT:
            self._verdicts.popitem(last=False)
        return verdicts

    def _kept_text(self, info: RunInfo) -> RunText | None:
        version, text = self._texts.get(info.run_id, (None, None))
        return text if version == _version(info) else None

    def _read(self, info: RunInfo) -> RunText:
        # The past that a run shares with earlier ones is found in those.
        text = RunText(self._store.read(info.run_id, with_past=False))
        self._forget(info.run_id)
        if len(text.folded) <= self._room:
            self._room -= len(text.folded)
            self._texts[info.run_id] = _version(info), text
        return text

    def _forget(self, run_id: str) -> None:
        if kept := self._texts.pop(run_id, None):
            self._room += len(kept[1].folded)

    def _forget_all_but(self, run_ids: set[str]) -> None:
        for run_id in self._texts.keys() - run_ids:
            self._forget(run_id)


def _version(info: RunInfo) -> _Version:
    return info.started, info.events, info.status


def _judge(query: Query, info: RunInfo, text: RunText) -> _Verdict:
    """A phrase may also be in what the list shows of a run."""
    about = (
        info.run_id,
        info.status,
        *(info.meta.get(name, "") for name in ("target", "task", "forked_from")),
    )
    listed = folded("\n".join(about))
    if not (query.tags <= text.tags and all(p in text.folded or p in listed for p in query.phrases)):
        return _Verdict(_version(info), False)
    hits = (text.hit(phrase) for phrase in query.phrases)
    return _Verdict(_version(info), True, next(filter(None, hits), None))
