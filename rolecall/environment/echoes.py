"""Notices roles that only echo each other."""

from __future__ import annotations

from typing import Any

from rolecall.environment.router import Router
from rolecall.messages import Message
from rolecall.roles.part import RolePart
from rolecall.roles.role import Role
from rolecall.runtime.state import Part
from rolecall.text import short_hash


def is_echo(router: Router, role: Role, reply: Message, limit: int | None) -> bool:
    """A role echoes when it keeps answering the same words with the same words, and no state changes.

    A role's row in `router.echoes` has the hashes of its recent exchanges, its count of repeats, and a hash
    of the state after the last. A row is replaced and never changed, so that checkpoints see the difference.
    """
    echoes, news = router.echoes, role.rc.news
    heard = [(message.sent_from, message.content) for message in news]
    exchange = short_hash(repr((reply.content, sorted(reply.send_to), heard)), 4)
    recent, count, before = echoes.get(role.name, ([], 0, ""))
    if limit is None or exchange not in recent:
        echoes[role.name] = [[*recent[-3:], exchange], 0, ""]
        return False
    state = short_hash(_state(RolePart(role)) + _state(router.part))
    count = count + 1 if before in ("", state) else 0
    echoes[role.name] = [recent, count, state]
    others = {message.sent_from for message in news} - {role.name}
    return count >= limit and bool(others) and all(name in echoes and echoes[name][1] for name in others)


def _state(part: Part[Any]) -> str:
    """Enough to tell that it changed, without walking through a long list."""
    state = part.all_state()
    return repr([len(v) if isinstance(v, list | dict | set) and len(v) > 50 else v for v in state.values()])
