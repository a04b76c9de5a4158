"""Records what a permission function decided, since it may decide otherwise when it is asked again."""

from __future__ import annotations

from collections.abc import Awaitable, Callable

from rolecall.journal.events import Data
from rolecall.runtime.digests import digest_of
from rolecall.runtime.scope import Scope

Decide = Callable[[], Awaitable[str]]


async def recorded_verdict(scope: Scope, digest: str, decide: Decide) -> str:
    """The verdict on the scope's next call, whose request has this digest."""
    if not scope.run.is_stored:
        return await decide()
    return await _verdict(scope, scope.next_key("permission"), digest, decide)


async def verdict_after_pause(scope: Scope, digest: str, decide: Decide) -> str:
    """A person has approved a call, perhaps days after the function was asked, so it may now deny that call.

    A function that keeps count in a role's fields is not asked again, since it would count the call twice.
    """
    replay, key = scope.replay, scope.key_of(f"permission{scope.counters.get('permission')}")
    first = replay and replay.peek("permission", key)
    if not (replay and replay.starts(scope.last_key())) or (first and "state" in first.data):
        return "allow"
    return await _verdict(scope, f"{key}+", digest, decide)


async def _verdict(scope: Scope, key: str, digest: str, decide: Decide) -> str:
    replay = scope.replay
    if replay and (recorded := replay.peek("permission", key)):
        if recorded.digest == digest:
            await replay.play_event(recorded)
            return str(recorded.verdict)
        replay.take("permission", key)
    if replay and (start := replay.last_start(scope.peek_key())):  # the run went on with no verdict on record
        if start.kind == "tool_call" and start.digest == digest:
            return "allow"
        if start.kind == "question" and digest == _digest_of_call(scope, start.question):
            return "ask"
        return await decide()
    with scope.branch(key) as inside, inside.recording_changes():
        inside.call, inside.held = key, None
        verdict = await decide()
    if not replay or replay.drained:
        facts = {"verdict": verdict, "digest": digest, **scope.cleanup_facts()}
        scope.emit("permission", key, facts | scope.changes())
    return verdict


def _digest_of_call(scope: Scope, question: Data) -> str:
    return digest_of(scope, {"name": question["tool"], "args": question["args"]})
