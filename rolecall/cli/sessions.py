"""`rolecall sessions`: list the stored conversations, read one, or delete one."""

from __future__ import annotations

import argparse
import time
from contextlib import suppress
from dataclasses import asdict

from rolecall.cli import options
from rolecall.cli.execution import message_json
from rolecall.cli.old_chats import adopt_old_chats
from rolecall.cli.terminal import emit, emit_json, emit_table, say
from rolecall.errors import ConfigError
from rolecall.journal.connect import open_store
from rolecall.journal.database import NoJournal
from rolecall.journal.store import Store
from rolecall.journal.turns import turns_of
from rolecall.messages import Message
from rolecall.runtime.sessions.stored import SessionInfo, delete, messages_of, session_infos
from rolecall.text import brief, printable


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("session", nargs="?", help="the id of a session whose messages to print")
    add("--delete", action="store_true", help="delete that session, with all its runs and their text")
    about = "list the latest N; 0 is all (default: 20)"
    add("-n", "--limit", type=options.number(int, 0), default=20, metavar="N", help=about)
    add("--json", action="store_true", help="print a JSON list")
    options.add_journal(parser)


def main(args: argparse.Namespace) -> int:
    if args.session is None:
        if args.delete:
            raise ConfigError("Say which session to delete: rolecall sessions ID --delete")
        _list(args)
        return 0
    with open_store(options.journal_of(args), create=False) as store:
        adopt_old_chats(store, args.session)
        if args.delete and delete(store, args.session):
            say(f'Deleted session "{args.session}".')
        else:
            _print(store, args)
    return 0


def _list(args: argparse.Namespace) -> None:
    infos: list[SessionInfo] = []
    with suppress(NoJournal), open_store(options.journal_of(args), create=False) as store:
        adopt_old_chats(store)
        infos = session_infos(store, args.limit + 1 if args.limit else None)
    shown = infos[: args.limit or None]
    if args.json:
        emit_json([{"version": 1, **asdict(info)} for info in shown])
    elif shown:
        emit_table([["SESSION", "TURNS", "STATUS", "UPDATED", "TARGET", "LATEST RUN"], *map(_row, shown)])
    else:
        say("No sessions yet. `rolecall chat` and `rolecall run --session ID` begin one.")
    if len(infos) > len(shown):
        say("There are older ones. --limit 0 lists all.", "dim")


def _row(info: SessionInfo) -> list[str]:
    updated = time.strftime("%Y-%m-%d %H:%M", time.localtime(info.updated))
    return [brief(info.id, 200), f"{info.turns:,}", info.status, updated, brief(info.target, 20), info.run_id]


def _print(store: Store, args: argparse.Namespace) -> None:
    if not any(turns_of(store, args.session)):
        raise ConfigError(f'The journal has no session "{args.session}". `rolecall sessions` lists them.')
    messages = messages_of(store, args.session)
    if args.json:
        emit_json([{"version": 1, **message_json(message)} for message in messages])
    else:
        emit(printable("\n".join(map(_line, messages))))


def _line(message: Message) -> str:
    to = f" (to {', '.join(sorted(message.send_to))})" if message.send_to else ""
    return f"{message.sent_from or 'user'}{to}: " + message.content.replace("\n", "\n  ")
