"""`Team.check`: what can be told about who wakes whom, without running anything."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from rolecall.actions.action import Action, FinalAnswer
from rolecall.actions.tool import Tool
from rolecall.environment.coordinator import Coordinator
from rolecall.environment.moderator import Moderator
from rolecall.environment.router import Router
from rolecall.errors import suggest
from rolecall.messages import USER_REQUIREMENT, Message
from rolecall.roles.fields import has_tools, watch_lists
from rolecall.roles.handoffs import handoff_group, unknown_handoffs
from rolecall.roles.modes.named import mode_of
from rolecall.roles.modes.planning.mode import job_of
from rolecall.roles.modes.planning.planner import MakePlan
from rolecall.roles.modes.react.mode import ReAct
from rolecall.roles.role import Role


@dataclass(frozen=True, slots=True)
class Finding:
    """A fault in a team's wiring. One that is not `certain` depends on what custom code does."""

    kind: Literal["unproduced", "unreachable", "unknown_handoff", "unused_handoff"]
    role: str
    text: str
    certain: bool = True

    def __str__(self) -> str:
        return self.text


def produces(role: Role) -> set[str]:
    """The names under which the role's messages can be watched, as far as its set-up shows."""
    plain: list[Action] = [action for action in role.actions if not isinstance(action, Tool)]
    if role.mode == "by_order":
        plain = plain[-1:]  # only a turn's last message is published
    job = job_of(role)
    planned = [] if job is None else [job.__name__] if job is MakePlan else [job.__name__, "FinalAnswer"]
    names = {
        role.name,
        *planned,
        *(name for action in plain for name in (action.name, *action.__watched_as__)),
    }
    answers = role.mode != "by_order" and (len(plain) != 1 or has_tools(role) or role.mode != "react")
    return names.union(FinalAnswer.__watched_as__) if answers and not planned else names


def chooses(role: Role) -> bool:
    """Whether its model is offered the tools that come with a turn, as far as its mode shows."""
    mode = mode_of(role.mode)
    if not isinstance(mode, ReAct):
        return not type(mode).__module__.startswith("rolecall.")
    has_one_action = len(role.actions) == 1 and mode.style == "react" and not has_tools(role)
    return mode.style in ("react", "act_only") and not has_one_action and not role.is_human


def is_custom(role: Role) -> bool:
    """Whether the role has code of its own that may publish or address anything."""
    own = (cls for cls in type(role).__mro__ if not cls.__module__.startswith("rolecall.roles."))
    return any(name in vars(cls) for cls in own for name in ("_think", "_act", "_react"))


def check(coordinator: Coordinator, result: Sequence[str], task: Message | None) -> list[Finding]:
    router, roles = coordinator.router, coordinator.router.roles
    produced = {name: produces(role) for name, role in roles.items()}
    anywhere = {USER_REQUIREMENT}.union(*produced.values())
    relay = ["the environment"] if router.on_message else []
    custom = [name for name, role in roles.items() if is_custom(role)]
    awake = _reachable(router, task, produced)
    if isinstance(coordinator, Moderator) or (
        coordinator.collaborate and any(chooses(roles[n]) for n in awake)
    ):
        awake = set(roles)  # a model can call on any of them

    def finding(
        kind: Literal["unproduced", "unreachable"], role: str, text: str, authors: list[str]
    ) -> Finding:
        if not authors:
            return Finding(kind, role, text)
        who = ", ".join(authors[:5])
        doubt = f" This cannot be known for sure: custom code in {who} may send such a message."
        return Finding(kind, role, text + doubt, certain=False)

    findings = []
    for name, role in roles.items():
        for cause in dict.fromkeys(cause for names in watch_lists(role) for cause in names):
            if cause not in anywhere:
                text = f"{name} watches {cause}, which no role produces.{suggest(cause, anywhere)}"
                findings.append(finding("unproduced", name, text, custom + relay))
        findings += [Finding("unknown_handoff", name, text) for text in unknown_handoffs(role, roles)]
        if role.rc.handoffs and not (chooses(role) or name in custom):
            text = f"{name} has handoffs, but in its mode no model chooses tools, so it never makes one."
            findings.append(Finding("unused_handoff", name, text))
        if name not in awake:
            text = f"Nothing can wake {name}, unless a message is addressed to it."
            findings.append(
                finding("unreachable", name, text, [other for other in custom if other in awake] + relay)
            )
    for cause in result:
        if cause not in anywhere:
            text = f"The team's result is {cause}, which no role produces.{suggest(cause, anywhere)}"
            findings.append(finding("unproduced", "", text, custom + relay))
    return findings


def _reachable(router: Router, task: Message | None, produced: dict[str, set[str]]) -> set[str]:
    addressed = set(task.send_to) if task else set()
    awake, said = addressed & produced.keys(), set() if addressed else {USER_REQUIREMENT}
    while True:
        said = said.union(*(produced[name] for name in awake))
        woken = {
            name
            for name, role in router.roles.items()
            if name not in awake
            for watched, joined, _ in [watch_lists(role)]
            if said.intersection(watched) or (joined and said.issuperset(joined))
        }
        woken |= {to for name in awake for to in handoff_group(router.roles[name])} - awake
        if not woken:
            return awake
        awake |= woken
