"""`Team(collaborate=True)`: the tools with which models lead a team, and who hears an answer."""

from __future__ import annotations

import re
from collections.abc import Callable
from itertools import takewhile

from rolecall.actions.tool import Tool, tool
from rolecall.environment.prompts import TeamPrompts
from rolecall.environment.router import Router
from rolecall.errors import ToolError
from rolecall.messages import Message
from rolecall.roles.memory import place_of
from rolecall.roles.role import Role
from rolecall.runtime.context import RunContext

# The causes of the tools' messages. A request is answered to its sender, and a response needs no answer.
REQUEST, RESPONSE, FINISH = "TeamRequest", "TeamResponse", "TeamFinish"
_QUESTION = re.compile(r"\?(?!\w)|？")


def team_tools(
    router: Router, prompts: TeamPrompts, waiting_for: Callable[[Role], list[str]]
) -> tuple[Tool, ...]:
    """They are idempotent, since a resumed run sends no message twice."""

    async def send_message(to: str, text: str, context: RunContext) -> str:
        sender, others = router.roles[context.role], [name for name in router.roles if name != context.role]
        if to not in others:
            raise ToolError(prompts.unknown_name.format(name=to, names=", ".join(others)))
        is_answer = to in waiting_for(sender) and not _QUESTION.search(text)
        sender.publish_message(Message(text, cause_by=RESPONSE if is_answer else REQUEST, send_to=to))
        return prompts.sent.format(to)

    async def stay_silent() -> str:
        return prompts.silent

    async def finish(answer: str) -> str:
        return answer

    def final_message(answer: object) -> Message:
        return Message(str(answer), cause_by=FINISH)

    return (
        tool(send_message, description=prompts.send_message, idempotent=True),
        tool(stay_silent, description=prompts.stay_silent, idempotent=True, ends_turn=lambda _: None),
        tool(finish, description=prompts.finish, idempotent=True, ends_turn=final_message),
    )


def open_requests(router: Router, role: Role, task_id: str) -> list[Message]:
    """The requests about the task that a role has read and has yet to answer, perhaps from earlier turns."""
    memory, requests, awaited = role.rc.memory, list[Message](), set[str]()
    since_the_task = list(takewhile(lambda message: message.id != task_id, reversed(router.history)))
    for message in reversed(since_the_task):
        if message.sent_from != role.name:
            if message in memory:
                awaited.discard(message.sent_from)
                requests += [message] if message.cause_by == REQUEST else []
        elif message.cause_by == REQUEST:
            awaited |= message.send_to
        elif message.cause_by == RESPONSE:
            oldest = next((request for request in requests if request.sent_from in message.send_to), None)
            requests = [request for request in requests if request is not oldest]
        elif not message.send_to and not awaited and (said_at := place_of(memory, message)) is not None:
            # A reply answers what had been read by then, unless the role is itself waiting for an answer.
            requests = [request for request in requests if (place_of(memory, request) or 0) > said_at]
    return [request for request in requests if role.name in request.send_to]
