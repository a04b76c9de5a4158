"""`Role.ask`: a private question to other roles, in the middle of a turn."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

from rolecall.errors import ConfigError, OutputError
from rolecall.messages import Message, names_of, said_again
from rolecall.roles.role import Role
from rolecall.roles.turn import signed, take_turn
from rolecall.runtime.scope import TimedOut, current_scope, gather, within

if TYPE_CHECKING:
    from rolecall.environment.environment import Environment


async def ask_roles(
    env: Environment, asker: Role, text: str | Message, to: Any, output: Any, timeout: float | None
) -> dict[str, Message]:
    names = list(dict.fromkeys(names_of(to)))
    roles = [env.router.named(name, asker.name) for name in names]
    if not roles:
        return {}
    scope = current_scope(lambda: f"{names}{text}")
    draft = signed(asker, text)
    assert draft is not None
    draft = said_again(draft) if env._has(draft) else draft
    await scope.wait_in_line("message", scope.peek_key("message"))
    question = env._publish(
        draft.model_copy(update={"send_to": frozenset(names)}), scope, deliver=False, asked=names
    )
    asker.rc.memory._put(question)
    for name in names:
        if circle := _waits_for(env.router.asking, name, asker.name):
            chain = " → ".join([asker.name, *circle])
            raise ConfigError(f"{asker.name} cannot ask {name}: they would wait on each other ({chain}).")

    def send_back(role: Role, reply: Message) -> Message:
        reply = reply.model_copy(update={"send_to": frozenset({asker.name})})
        reply = env._publish(reply, current_scope(), deliver=False, heard=[asker.name])
        role.rc.memory._put(reply)
        return reply

    async def answer(role: Role) -> Message | None:
        branch = current_scope()
        turn = branch.branch(branch.key_of(role.name))
        # A colleague answers under its own permissions and limits, not the asker's.
        team = env.router.stage or branch
        turn.permissions, turn.limits, turn.meters = team.permissions, team.limits, team.meters
        turn.in_step = True
        tolerate = Exception if env.router.tolerant else OutputError
        job = partial(
            take_turn,
            role,
            turn,
            asked=question,
            output=output,
            publish=partial(send_back, role),
            tolerate=tolerate,
        )
        try:
            return await within(timeout, job)
        except TimedOut:
            branch.note("note", text=f"{role.name} did not answer {asker.name} within {timeout:g} s.")
            return None
        finally:
            waiting.remove(role.name)

    waiting = env.router.asking.setdefault(asker.name, [])
    waiting += names
    scope.run.waiting[asker.name] += 1
    try:
        answers = await gather([partial(answer, role) for role in roles])
    finally:
        scope.run.waiting[asker.name] -= 1
    replies = {name: reply for name, reply in zip(names, answers, strict=True) if reply is not None}
    asker.rc.memory.add_batch(replies.values())
    return replies


def _waits_for(asking: dict[str, list[str]], name: str, asker: str) -> list[str] | None:
    """The chain of unanswered questions that leads from a role back to the asker."""
    if name == asker:
        return [name]
    return next(
        ([name, *rest] for other in asking.get(name, ()) if (rest := _waits_for(asking, other, asker))), None
    )
