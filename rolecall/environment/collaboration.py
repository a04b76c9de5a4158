"""`Team(collaborate=True)`: the tools with which models lead a team, and who hears an answer."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import takewhile

from rolecall.actions.tool import Tool, tool
from rolecall.environment.prompts import TeamPrompts
from rolecall.environment.router import Router
from rolecall.errors import ToolError
from rolecall.messages import Message
from rolecall.roles.role import Role
from rolecall.runtime.context import RunContext

# The causes of the tools' messages. A request is answered to its sender, and a response needs no answer.
REQUEST, RESPONSE, FINISH = "TeamRequest", "TeamResponse", "TeamFinish"


def team_tools(router: Router, prompts: TeamPrompts) -> tuple[Tool, ...]:
    """They are idempotent, since a resumed run sends no message twice."""

    async def send_message(to: str, text: str, context: RunContext) -> str:
        sender, others = router.roles[context.role], [name for name in router.roles if name != context.role]
        if to not in others:
            raise ToolError(prompts.unknown_name.format(name=to, names=", ".join(others)))
        is_asked = any(m.cause_by == REQUEST and m.sent_from == to for m in sender.rc.news)
        sender.publish_message(Message(text, cause_by=RESPONSE if is_asked else REQUEST, send_to=to))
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


def waiting_for(router: Router, speaker: Role) -> Iterator[Role]:
    """The roles whose requests woke the speaker, and that it has not responded to in private."""
    for request in speaker.rc.news if speaker.rc.turn_state else ():
        if request.cause_by == REQUEST and request.sent_from in router.roles:
            since = takewhile(request.__ne__, reversed(router.history))
            if not any(m.sent_from == speaker.name and request.sent_from in m.send_to for m in since):
                yield router.roles[request.sent_from]
