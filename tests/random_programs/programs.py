"""Builds the program of a seed: a Role, a Team or an SOP. A new feature joins by adding a choice here."""

from __future__ import annotations

from random import Random
from typing import Any

from rolecall import SOP, GroupChat, Hook, Limits, PlanExecute, Repeat, Role, Step, Team, tool
from rolecall.guardrails import BlockByModel, Redact
from rolecall.roles.today import TellDate
from tests.random_programs.chats import SPEAKERS, Chair, is_last
from tests.random_programs.depot import DEPOT, DYING_DEPOT
from tests.random_programs.guests import PLAYS, Stepper, guest
from tests.random_programs.parts import (
    Censor,
    Clerk,
    Office,
    Scripted,
    Stubborn,
    approve,
    capped,
    pay,
    take_back,
)
from tests.random_programs.providers import PROVIDERS
from tests.random_programs.skill import SKILL_TOOLS
from tests.random_programs.workflows import ADDED_STEP, FOLLOWERS, MadeForEachRun

TOOLS = ["pay", "approve", "fail", "hang", "note", "retune", "delegate", "delegate", "subrun"]
OFFICE_TOOLS = ["book", "announce", "hire"]
MOVES = ["think", "use_tools", "use_context", "in_parallel", "make_role", "consult", "consult_briefly"]
MOVES += ["fall_back"]
LONG_MOVES = ["await_signal", "await_in_vain", "sleep", "newer_code"]
OWN_MOVES = ["ask_model", "nap", "think_briefly"]
WHEN_STOPPED = ["answers when stopped", "pays when stopped", "raises when stopped"]
STEPS = ["turn", "tool step", "approval step", "loop", "step timeout", "retries", "for_each", "nested"]
STARTS_RUNS = {"subrun", "make_role", "fall_back", "hosted delegate"}
# With any of these, the outcome rightly depends on which call finishes first.
RACES = {"consult", "consult_briefly", "listen", "outside messages", "capped", "step timeout", "shared role"}
RACES |= {
    "retune",
    "hire",
    "for_each",
    "role timeout",
    "watched announcer",
    "collaborate",
    "until",
    "hosted team",
}
RACES |= {"new connections", "dying server"}  # and here on which connection it went over
RACES |= {"follow-ups", "newer_code", "added step"}  # and here on when the message or the new code came
RACES |= {"think_briefly", *WHEN_STOPPED}  # and here on whether its own code was stopped
CONNECTIONS = ["kept connection", "new connections", "dying server"]


class Program:
    """Every process builds its own, and the same seed gives the same one."""

    def __init__(self, seed: int, *, is_deployed: bool = True) -> None:
        self._chance = chance = Random(seed)
        self._second_chance = Random(f"conversations {seed}")  # apart, so that a seed keeps its other choices
        self._third_chance = Random(f"results {seed}")
        self._provider_chance = Random(f"providers {seed}")
        self._toolset_chance = Random(f"tool sources {seed}")
        self._workflow_chance = Random(f"workflows {seed}")
        self._prompt_chance = Random(f"prompts {seed}")
        self._guest_chance = Random(f"guests {seed}")
        self._own_code_chance = Random(f"own code {seed}")
        self._is_deployed = is_deployed
        self.features: set[str] = set()
        # With reasoning, the scripted model is reached through a provider's real client.
        if self._has("reasoning", 0.3, self._provider_chance):
            self._has("provider moves", 0.6, self._provider_chance)
        self.first_provider = self._provider_chance.randrange(len(PROVIDERS))
        self._connections = self._toolset_chance.choice(CONNECTIONS)
        self.roles: list[Role] = []
        self.kind = self._choose(["role", "team", "team", "team", "sop"])
        self.office = Office() if self.kind == "team" else None
        self.hooks: list[Hook] = [Censor()] if self._has("run's hooks", 0.2) else []
        if self._also_has("guardrail hooks", 0.12):
            self.hooks = [Redact(), BlockByModel("Be kind.", on=["input", "tool_result"]), *self.hooks]
        self.has_budget = self._also_has("shared budget", 0.2)
        self.is_turn = self.kind != "sop" and self._also_has("session", 0.3)
        self.spills_events = self._has("spilled events", 0.3, self._own_code_chance)
        self.receivers: list[Role] = []
        self.limits = Limits(max_rounds=chance.randint(2, 4), max_steps=chance.choice([2, 6]))
        self.takes_messages = self.kind == "team" and self._has("outside messages", 0.4)
        self.takes_follow_ups = self.kind != "sop" and self._has("follow-ups", 0.2, self._workflow_chance)
        self.target: Role | Team | SOP
        if self.kind == "role":
            self.target = self._role("Solo")
        elif self.kind == "team":
            self.target = self._team()
        else:
            self.target = self._sop()
        # Then each run that the program starts has a journal of its own.
        self.has_children = bool(self.features & STARTS_RUNS) and self._has("child runs", 0.4)

    @property
    def is_exact(self) -> bool:
        """Whether an interrupted run must end just as an uninterrupted one does."""
        return not self.features & RACES

    @property
    def has_hooks(self) -> bool:
        return any("hooks" in feature for feature in self.features)

    def state(self) -> dict[str, Any]:
        """By `role.field`."""
        state: dict[str, Any] = {}
        for role in self.office.roles.values() if self.office else (*self.roles, *self.receivers):
            for name in ("notes", "turns", "turns_ended", "constraints", "steps_taken"):
                state[f"{role.name}.{name}"] = getattr(role, name, [])
            state[f"{role.name}.memory"] = [message.content for message in role.rc.memory.get()]
        if self.office:
            state["office.history"] = [message.content for message in self.office.history]
            state |= {"office.heard": self.office.heard, "office.ledger": self.office.ledger}
        return state

    def _choose(self, features: list[str], chance: Random | None = None) -> str:
        self.features.add(feature := (chance or self._chance).choice(features))
        return feature

    def _has(self, feature: str, share: float, chance: Random | None = None) -> bool:
        if is_chosen := (chance or self._chance).random() < share:
            self.features.add(feature)
        return is_chosen

    def _also_has(self, feature: str, share: float) -> bool:
        return self._has(feature, share, self._second_chance)

    def _team(self) -> Team:
        names = [f"Role{n}" for n in range(self._chance.randint(2, 3))]
        for index, name in enumerate(names):
            watch = [self._chance.choice(["UserRequirement", *names[:index]])]
            watch += ["Chat"] * (self.takes_messages and self._chance.random() < 0.4)
            listen = ["Chat", "News", *set(names[:1]) - {name}] if self._has("listen", 0.2) else []
            if watch[0] in [role.name for role in self.roles if "announce" in (t.name for t in role.tools)]:
                self.features.add("watched announcer")
            self._role(name, names[index + 1 :], watch=watch, listen=listen)
        options: dict[str, Any] = {"env": self.office, "collaborate": self._also_has("collaborate", 0.25)}
        options["until"] = is_last if self._also_has("until", 0.15) else None
        if not self._also_has("group chat", 0.2):
            return Team(self.roles, **options)
        speaker = self._second_chance.choice(list(SPEAKERS))
        if self._has("speaker object", 0.4, self._own_code_chance):
            return GroupChat(self.roles, Chair(), **options)
        self.features.add(speaker)
        return GroupChat(self.roles, SPEAKERS[speaker], **options)

    def _role(self, name: str, later: list[str] | None = None, **fields: Any) -> Role:
        chance, names = self._chance, TOOLS + OFFICE_TOOLS * bool(self.office)
        fields["kit"] = sorted({self._choose(names) for _ in range(chance.randint(1, 3))})
        if self._has("role's hooks", 0.15):
            fields["hooks"] = [Censor()]
        if self._has("date", 0.1, self._prompt_chance):  # as a role with long-term memory has
            fields["hooks"] = [*fields.get("hooks", ()), TellDate(name, "en")]
        if self._has("capped", 0.15):
            fields["permissions"] = capped
        if self.kind != "role" and self._has("role timeout", 0.1):  # a lone role's would be the run's
            fields["limits"] = Limits(max_seconds=0.0043)
        if self._guest_chance.random() < 0.1:
            self.roles.append(self._guest(name=name, **fields))
            return self.roles[-1]
        kind = self._choose(["react", "react", "scripted", "scripted", "plan"])
        if kind == "scripted":
            fields["moves"] = [self._choose(MOVES) for _ in range(chance.randint(1, 3))]
            if self._workflow_chance.random() < 0.35:
                place = self._workflow_chance.randint(0, len(fields["moves"]))
                fields["moves"].insert(place, self._choose(LONG_MOVES, self._workflow_chance))
            self._add_own_code(fields)
            fields["pays_at_the_end"] = self._has("clean-up call", 0.2)
            fields["colleague"] = chance.choice(later or [""])
            if fields["pays_at_the_end"] and fields["colleague"] and "consult" in fields["moves"]:
                self.features.add("clean-up ask")
        elif kind == "plan":
            prompts = {"planner_prompt": "Plan: {task}", "replanner_prompt": "Replan: {task} {progress}"}
            if self._has("built-in planner prompts", 0.5, self._prompt_chance):
                prompts = {}
            fields["mode"] = PlanExecute(**prompts, approval=self._has("plan approval", 0.3))  # type: ignore[arg-type]
        if kind == "react" and self._also_has("handoff", 0.35):
            kit = self._second_chance.sample(["pay", "approve", "note", "delegate"], 2)
            self.receivers.append(Clerk(name=f"{name}Desk", kit=kit, handoffs=[name]))
            fields["handoffs"] = self.receivers[-1:]
        if self._has_pictures(kind):
            fields["kit"].append("film")
        if self._has("inquire", 0.1, self._own_code_chance):
            fields["kit"].append("inquire")
        make = Stubborn if "when_stopped" in fields else Scripted if kind == "scripted" else Clerk
        role = make(name=name, office=self.office, **fields)
        if self._has("sequential", 0.3, self._third_chance):
            role.tools = [tool(each, sequential=True) for each in role.tools]
        if kind != "scripted":
            role.tools = [*role.tools, *self._toolsets()]
        self.roles.append(role)
        return role

    def _add_own_code(self, fields: dict[str, Any]) -> None:
        chance = self._own_code_chance
        if chance.random() < 0.4:
            fields["moves"].insert(chance.randint(0, len(fields["moves"])), self._choose(OWN_MOVES, chance))
        if chance.random() < 0.2:
            # Only a step can go on after an error.
            fields["when_stopped"] = self._choose(WHEN_STOPPED[: 3 if self.kind == "sop" else 2], chance)
            if self.kind != "role" and self._has("role timeout", 0.6, chance):
                fields["limits"] = Limits(max_seconds=0.0023)

    def _guest(self, kit: list[str], **fields: Any) -> Role:
        chance = self._guest_chance
        if self._choose(["set_state", "hosted", "hosted"], chance) == "set_state":
            return Stepper(**fields)
        return guest([self._choose(PLAYS, chance) for _ in range(chance.randint(1, 3))], **fields)

    def _has_pictures(self, kind: str) -> bool:
        has_pictures = self._has("pictures", 0.15, self._third_chance)
        if "reasoning" in self.features and kind != "scripted":  # here a picture goes to a provider
            has_pictures |= self._has("pictures", 0.5, self._provider_chance)
            if has_pictures:
                self._has("refused pictures", 0.5, self._provider_chance)
        return has_pictures

    def _toolsets(self) -> list[Any]:
        """Tools that only a model calls."""
        tools: list[Any] = [*SKILL_TOOLS] if self._has("skills", 0.12, self._toolset_chance) else []
        if self._has(self._connections, 0.12, self._toolset_chance):
            tools.append(DYING_DEPOT if self._connections == "dying server" else DEPOT)
        return tools

    def _sop(self) -> SOP:
        chance, steps = self._chance, []
        for index in range(chance.randint(2, 4)):
            needs = chance.sample(range(index), min(index, chance.randint(0, 2)))
            text = " ".join([f"Step {index} ${{input}}", *(f"${{s{n}}}" for n in needs)])
            steps.append({"id": f"s{index}", **self._step(index, text)})
        kind = MadeForEachRun if self._has("for_run", 0.25, self._prompt_chance) else SOP
        return kind("flow", self._long_running(steps), max_concurrency=chance.choice([1, 16]))

    def _long_running(self, steps: list[dict[str, Any]]) -> list[Step]:
        """Adds steps that wait or fail, undos, and a step that only the newer code has."""
        chance, followers = self._workflow_chance, []
        for step in steps:
            if not step.keys() & {"approve", "for_each", "sop"} and self._has("undo", 0.5, chance):
                step["undo"] = take_back
            if chance.random() < 0.5:
                followers += FOLLOWERS[self._choose(list(FOLLOWERS), chance)](step["id"])
        added = [ADDED_STEP] if self._has("added step", 0.25, chance) and self._is_deployed else []
        steps[-1]["needs"] = [step.id for step in added]
        return [*added, *(Step(**step) for step in (*steps, *followers))]

    def _step(self, index: int, text: str) -> dict[str, Any]:
        kind = self._choose(STEPS)
        if kind == "tool step":
            return {"tool": self._chance.choice([pay, approve]), "args": {"token": text}}
        if kind == "approval step":
            return {"approve": text}
        is_shared = self.roles and self._has("shared role", 0.3)
        step: dict[str, Any] = {
            "role": self._chance.choice(self.roles) if is_shared else self._role(f"Role{index}"),
            "prompt": text,
        }
        if getattr(step["role"], "when_stopped", "") == "raises when stopped":
            step["on_error"] = "continue"
        if kind == "nested":
            inner = Step(id="inner", **step | {"prompt": "Inner ${input}"})
            return {"sop": SOP("inner", [inner, Step(id="ok", approve="${inner}")]), "prompt": text}
        extras: dict[str, dict[str, Any]] = {
            "loop": {"repeat": Repeat(max=2)},
            "step timeout": {"timeout": 0.0061},
            "retries": {"retries": 2},
            "for_each": {"for_each": ["a", "b"], "prompt": text + " ${item}"},
        }
        return step | extras.get(kind, {})
