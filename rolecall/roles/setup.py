"""How a role is configured: its fields, what it watches, and what it offers its model."""

from __future__ import annotations

import copy
import warnings
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar, Self

from pydantic import ConfigDict, Field

from rolecall.actions.action import Action, watched_names
from rolecall.actions.permissions import check_permissions, warn_of_near_misses
from rolecall.actions.tool import Tool, flatten
from rolecall.actions.toolset import NO_TOOLS, Toolset, connected
from rolecall.errors import ConfigError
from rolecall.limits import Limits
from rolecall.llm.asking import answer, output_for
from rolecall.llm.base import LLM
from rolecall.llm.calling import INHERITED
from rolecall.messages import USER_REQUIREMENT
from rolecall.redaction import secrets_of
from rolecall.roles.context import RoleContext
from rolecall.roles.modes.base import mode_of
from rolecall.roles.modes.react.prompts import WORDS
from rolecall.runtime.context import RunContext
from rolecall.runtime.state import Stateful, fresh

_TEXTS = ("profile", "goal", "constraints", "desc", "system_prompt")


class RoleSetup(Stateful):
    """The keywords of `Role`.

    `watch`, `watch_all` and `listen` take Action classes, instances, roles or names. `output` is the type
    of the answer. `memory_tokens` bounds the history in the prompt, and `long_term` is a `LongTermMemory`.
    """

    model_config = ConfigDict(ignored_types=(Tool,))

    name: str = ""
    profile: str = ""
    goal: str = ""
    constraints: str = ""
    desc: str = ""
    system_prompt: str | None = None
    actions: list[Any] = Field(default_factory=list, repr=False)
    tools: Any = Field(default_factory=list, repr=False)
    watch: Any = Field(default=None, repr=False)
    watch_all: Any = Field(default=None, repr=False)
    listen: Any = Field(default=None, repr=False)
    mode: Any = Field(default="react", repr=False)
    output: Any = Field(default=None, repr=False)
    llm: LLM = Field(default=INHERITED, repr=False, exclude=True)
    limits: Limits | None = Field(default=None, repr=False)
    permissions: Any = Field(default=None, repr=False)
    is_human: bool = Field(default=False, repr=False)
    memory_tokens: int | None = Field(default=None, gt=0, repr=False)
    long_term: Any = Field(default=None, repr=False, exclude=True)
    rc: RoleContext = Field(default_factory=RoleContext, repr=False, exclude=True)

    _causes: ClassVar[tuple[str, ...]] = ()  # what a built-in role publishes, for `Team.check`

    def __init__(self, name: str | None = None, **fields: Any) -> None:
        if fields.get("llm", INHERITED) is None:
            del fields["llm"]
        acts, mode = fields.pop("max_react_loop", None), fields.pop("react_mode", None)
        super().__init__(**fields, **({} if name is None else {"name": name}))
        acts = acts or self.__dict__.get("max_react_loop")  # a subclass may declare it
        self.name = self.name or self.profile or type(self).__name__
        self._set_react_mode(mode or self.mode, acts or self.rc.max_react_loop)
        self.set_actions(self.actions)
        check_permissions(self.permissions)
        output_for(self.output)
        tools = Toolset([item for item in self._flat_tools() if isinstance(item, Tool)], self.name)
        self._watched()
        if self.permissions or self.__pydantic_extra__:
            for text in _mistyped(self.__pydantic_extra__ or ()):
                warnings.warn(text, stacklevel=2)
            warn_of_near_misses(self.permissions, tools.offered)

    def set_actions(self, actions: Sequence[Action | type[Action]]) -> None:
        if not isinstance(actions, list | tuple):
            raise ConfigError(f"{self.name}'s set_actions takes a list of Actions, not {actions!r}.")
        made = [
            action() if isinstance(action, type) and issubclass(action, Action) else action
            for action in actions
        ]
        for action in made:
            if not isinstance(action, Action):
                raise ConfigError(
                    f"{self.name}'s actions must be Actions, not {action!r}. A function goes in tools=."
                )
        self.actions = made

    def _watch(self, causes: Any) -> None:
        """Wake on these, in place of what the role watched before."""
        self.watch = causes

    def _set_react_mode(self, react_mode: Any, max_react_loop: int = 1) -> None:
        mode_of(react_mode)
        self.mode, self.rc.max_react_loop = react_mode, max_react_loop

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name in ("watch", "watch_all", "listen") and self.rc.env is not None:
            self.rc.env._rewire()

    @property
    def _setting(self) -> str:
        return f"{self.name}({self.profile})" if self.profile else self.name

    def clone(self) -> Self:
        """A role with the same set-up and no past."""
        twin = self._blank()
        self._fill(twin, {id(self): twin})
        return twin

    def _fill(self, twin: Self, twins: dict[int, Any]) -> None:
        twin.rc = RoleContext(self.rc.max_react_loop)
        twin.actions, twin.tools = _moved(self.actions, twins), _moved(self.tools, twins)
        twin.permissions = fresh(self.permissions, twins)
        twin.watch, twin.watch_all, twin.listen = map(copy.copy, (self.watch, self.watch_all, self.listen))
        if twin.tools == self.tools:  # then their schemas need not be made again
            twin.rc._tools, twin.rc._toolset = self.rc._tools, self.rc._toolset
        self._fill_clone(twin, self.rc._unused, twins)

    def _watched(self) -> tuple[list[str], list[str], list[str]]:
        """The names in `watch`, `watch_all` and `listen`."""
        joined = watched_names(self.watch_all)
        watched = [USER_REQUIREMENT] if self.watch is None and not joined else watched_names(self.watch)
        return watched, joined, watched_names(self.listen)

    def _profile(self) -> dict[str, Any]:
        watched, joined, listened = self._watched()
        return {
            "name": self.name,
            "profile": self.profile,
            "watch": watched,
            "watch_all": joined,
            "listen": listened,
        }

    @property
    def _language(self) -> str:
        return getattr(self.mode, "language", "en")

    def _persona(self) -> str:
        """The system prompt, before a mode adds its instructions."""
        if self.system_prompt is not None:
            return self.system_prompt
        words = WORDS[self._language]
        who = ", ".join(dict.fromkeys(name for name in (self.name, self.profile) if name not in ("", "Role")))
        lines = (
            (words.identity, who),
            ("{}", self.desc),
            (words.goal, self.goal),
            (words.constraints, self.constraints),
            (words.setting, self.rc.env and self.rc.env.desc),
        )
        return "\n".join(template.format(text) for template, text in lines if text)

    def _has_tools(self) -> bool:
        given = (self.tools or self.long_term) and self._flat_tools()
        return bool(given) or any(isinstance(action, Tool) for action in self.actions)

    def _flat_tools(self) -> list[Any]:
        given = [*self.tools] if isinstance(self.tools, list | tuple) else [self.tools] if self.tools else []
        given += self.long_term.tools if self.long_term else ()
        if given != self.rc._tools[0]:
            self.rc._tools = given, flatten(given)
        return self.rc._tools[1]

    async def _toolset(self, *, with_actions: bool) -> Toolset:
        if not (self.tools or self.actions or self.long_term):
            return NO_TOOLS
        actions = [action for action in self.actions if with_actions or isinstance(action, Tool)]
        offered = [*await connected(self._flat_tools()), *actions]
        known: Toolset | None = self.rc._toolset
        if known is None or list(map(id, known.offered.values())) != list(map(id, offered)):
            known = self.rc._toolset = Toolset(offered, self.name)
            if not all(isinstance(item, Tool) for item in self._flat_tools()):  # not known until now
                warn_of_near_misses(self.permissions, known.tools)
        return known

    async def _recall(self) -> None:
        """Put what long-term memory has on the news into the prompt, ahead of the news."""
        rc = self.rc
        if self.long_term and rc.news and not rc._recalled:
            rc._recalled, query = True, "\n".join(message.content for message in rc.news)
            known = await RunContext().effect(self.long_term._recalled, query, idempotent=True)
            chat = rc.memory._conversation(self.name, before=rc.news[0])
            if known and {"role": "user", "content": known} not in chat.messages:
                chat.tell(known)

    async def _converse(self, action: Action) -> Any:
        """Follow a bare Action's instruction, in the role's own conversation."""
        await self._recall()
        chat = self.rc.memory._conversation(self.name)
        if action.instruction or not chat.messages or chat.messages[-1]["role"] != "user":
            chat.tell(action.instruction or action.name)
        output = self.rc._output if not self.actions or action is self.actions[-1] else None
        return await answer(chat, action.llm, self._persona(), output, self.memory_tokens, goes_on=True)

    async def _ask_the_person(self) -> Any:
        chat = self.rc.memory._conversation(self.name)
        if not chat.messages or chat.messages[-1]["role"] != "user":
            chat.tell("…")
        reply = await answer(chat, None, "", self.rc._output)
        return None if reply == "" else reply

    # What checkpoints and runs need of a part.

    def _secrets(self) -> set[str]:
        tools = (getattr(item, "function", item) for item in self._flat_tools())
        holders = (
            self.llm,
            getattr(self.long_term, "_embeddings", None),
            *(a.llm for a in self.actions),
            *tools,
        )
        return set().union(*map(secrets_of, holders))

    def _texts(self) -> dict[str, Any]:
        return {name: self.__dict__[name] for name in _TEXTS}

    def _wiring(self) -> tuple[Any, ...]:
        tools = self.tools if isinstance(self.tools, list) else [self.tools]
        parts = (*self.actions, *tools, self.mode, self.output, self.llm, self.permissions)
        return self.name, self.is_human, self.rc.max_react_loop, self._watched(), *map(id, parts)

    def _books(self) -> dict[str, list[Any]]:
        return self.rc._books()

    def _restore_books(self, books: dict[str, list[Any]]) -> None:
        self.rc._restore_books(books)

    def _claim(self, run: Any) -> bool:
        rc = self.rc
        if rc._run is run:
            return False
        if rc._run is not None:
            raise ConfigError(
                f"{self.name} is already in another run. Give each run its own: {self.name}.clone()."
            )
        rc._run = run
        if rc._unused is None:
            rc._unused = fresh(self._all_state(), {})
        if rc._inbox or rc._joining:  # left from an earlier run, whose seqs and rounds mean nothing now
            rc._inbox, rc._joining = (
                [item._replace(seq=-1, round=0) for item in items] for items in (rc._inbox, rc._joining)
            )
        return True

    def _release(self) -> None:
        self.rc._run, self.rc._lock, self.rc._stuck = None, None, False


RoleSetup._base_fields = frozenset(RoleSetup.model_fields)


def _mistyped(keywords: Iterable[str]) -> list[str]:
    from difflib import get_close_matches

    return [
        f"Role keeps {name}= as a plain attribute. Did you mean {close}=?"
        for name in keywords
        for close in get_close_matches(name, RoleSetup._base_fields, n=1, cutoff=0.85)
    ]


def _moved(given: Any, twins: dict[int, Any]) -> Any:
    """Tools or actions for a clone. Those that are methods of something cloned must act on its twin."""
    if isinstance(given, list | tuple):
        return [_moved(item, twins) for item in given]
    return given._moved(twins) if isinstance(given, Tool) else fresh(given, twins)
