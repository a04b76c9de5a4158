"""A Team's rules beyond who watches what: what its roles are told, and when its work is over."""

from __future__ import annotations

from collections.abc import Callable

from rolecall.actions.tool import Tool
from rolecall.environment.collaboration import FINISH, team_tools, waiting_for
from rolecall.environment.prompts import PROMPTS, TeamPrompts
from rolecall.environment.router import Router
from rolecall.environment.routing import Route, is_from_user
from rolecall.messages import Message
from rolecall.roles.context import Briefing
from rolecall.roles.fields import language_of, summary_of_role
from rolecall.roles.role import Role

Until = Callable[[Message], object]


class Coordinator:
    """With the defaults, it changes nothing."""

    def __init__(self, router: Router, until: Until | None = None, *, collaborate: bool = False) -> None:
        self.router, self.until, self.collaborate = router, until, collaborate
        self.task_id = ""
        self._tools: dict[str, tuple[Tool, ...]] = {}  # by language

    @property
    def introduces_roles(self) -> bool:
        """Whether each role is told the task and its teammates."""
        return self.collaborate

    def ends(self, message: Message) -> bool:
        is_finish = self.collaborate and message.cause_by == FINISH
        return is_finish or bool(self.until and self.until(message))

    def reroute(self, message: Message, route: Route) -> Route:
        if not self.introduces_roles:
            return route
        roles, woke = self.router.roles, route.woke
        if message.wake and not message.send_to and message.sent_from in roles:
            woke = list(dict.fromkeys([*woke, *waiting_for(self.router, roles[message.sent_from])]))
        is_task = message.id == self.task_id or (is_from_user(message) and not message.send_to)
        joining = [role for role in route.joining if role not in woke]
        heard = roles.values() if is_task else route.heard
        return Route(woke, joining, [role for role in heard if role not in woke and role not in joining])

    def briefing(self, role: Role) -> Briefing:
        is_over = self._is_over if self.until or self.collaborate else None
        if not self.introduces_roles:
            return Briefing(is_over=is_over)
        prompts = PROMPTS[language := language_of(role)]
        others = roster([other for other in self.router.roles.values() if other is not role])
        text = f"{prompts.teammates.format(others)}\n{prompts.senders}\n{self.audience(role, prompts)}"
        if not self.collaborate:
            return Briefing(text, is_over=is_over)
        if language not in self._tools:
            self._tools[language] = team_tools(self.router, prompts)
        return Briefing(text, self._tools[language], prompts.about_tools, is_over=is_over)

    def audience(self, role: Role, prompts: TeamPrompts) -> str:
        """Who gets the role's replies, in words."""
        names = [other.name for other in self.router.watchers_of(role)]
        return prompts.readers.format(", ".join(names)) if names else prompts.no_readers

    def _is_over(self) -> bool:
        return self.router.progress.is_over


def roster(roles: list[Role]) -> str:
    return "\n".join(f"- {summary_of_role(role)}" for role in roles)
