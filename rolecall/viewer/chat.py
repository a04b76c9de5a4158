"""The page's chats. Each is a stored session, whose turns the page reads as it reads any run."""

from __future__ import annotations

import secrets
from collections.abc import Sequence
from itertools import islice
from typing import Any

from anyio.to_thread import run_sync

from rolecall.errors import ConfigError, suggest
from rolecall.journal.store import Store
from rolecall.journal.turns import turn_counts, turns_of
from rolecall.viewer.api_data import listing
from rolecall.viewer.carriers import Runs

_CHATS_LISTED = 30


class Chats:
    """A chat's session is named `viewer/TARGET/RANDOM`, so the page cannot go on with another caller's."""

    def __init__(self, store: Store, runs: Runs | None, names: Sequence[str]) -> None:
        self._store, self._runs, self.names = store, runs, list(names)

    async def send(self, name: str, session: str, sent: dict[str, Any]) -> dict[str, str]:
        """Start the next turn of a chat, or with no `session` the first of a new one."""
        runs, text, interrupt = self._runs_for(name), sent.get("text"), sent.get("interrupt", False)
        if not (isinstance(text, str) and text.strip()):
            raise ConfigError('The message is empty. It needs a "text".')
        if not isinstance(interrupt, bool):
            raise ConfigError('"interrupt" is true or false.')
        if session and not await run_sync(self.turns, name, session, 1):
            raise ConfigError(f'The journal has no chat "{session}". Start a new one.')
        session = session or _prefix(name) + secrets.token_hex(6)
        return {"session": session, "id": await runs.submit(name, text, session=session, interrupt=interrupt)}

    def turns(self, name: str, session: str, limit: int) -> list[dict[str, Any] | None]:
        """The last `limit` turns, oldest first. None stands for one whose run was pruned. This blocks."""
        self._runs_for(name)
        if not _is_chat_with(name, session):
            raise ConfigError(f'"{session}" is not one of this page\'s chats with {name}.')
        newest = islice(turns_of(self._store, session), limit)
        return [listing(turn.run) if turn.run else None for turn in newest][::-1]

    def recent(self, name: str) -> list[dict[str, Any]]:
        """The chats with a target, the most recently continued first. This blocks."""
        self._runs_for(name)
        counts = turn_counts(self._store, None)
        sessions = islice((session for session in counts if _is_chat_with(name, session)), _CHATS_LISTED)
        return [
            {"session": session, "turns": counts[session], "last": last}
            for session in sessions
            for last in self.turns(name, session, 1)
        ]

    def _runs_for(self, name: str) -> Runs:
        if self._runs is None:
            raise ConfigError("This viewer has no chat. The viewer of `rolecall serve` has one.")
        if name not in self.names:
            known = ", ".join(self.names) or "none"
            raise ConfigError(f'No target "{name}" is served.{suggest(name, self.names)} Targets: {known}.')
        return self._runs


def _prefix(name: str) -> str:
    return f"viewer/{name}/"


def _is_chat_with(name: str, session: str) -> bool:
    return session.startswith(_prefix(name)) and session.removeprefix(_prefix(name)).isalnum()
