"""Building and configuring a role: its keywords, and their checks."""

from __future__ import annotations

import warnings
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from types import GenericAlias
from typing import TYPE_CHECKING, Any, Self, TypeAlias, cast

from pydantic import ConfigDict

from rolecall.actions.action import Action
from rolecall.actions.permissions import check_permissions, warn_of_near_misses
from rolecall.actions.tool import Tool, ToolSource
from rolecall.actions.toolset import Toolset
from rolecall.bases import StaticGeneric
from rolecall.errors import ConfigError
from rolecall.limits import Limits
from rolecall.llm.asking import output_for
from rolecall.llm.base import INHERITED, LLM
from rolecall.roles.fields import RoleFields, flat_tools, watch_lists
from rolecall.roles.handoffs import checked_handoffs, handoff_group, holds_handoffs
from rolecall.roles.ignored_names import warn_of_uncalled_methods
from rolecall.roles.modes.named import ModeName, RoleReactMode, mode_of
from rolecall.roles.modes.turn import Mode
from rolecall.roles.optional_names import OptionalName, optional_name
from rolecall.roles.part import RolePart
from rolecall.runtime.actor import Permissions
from rolecall.runtime.context import RunContext
from rolecall.runtime.hooks import Hook, checked_hooks, holds_hooks
from rolecall.runtime.membership import clone_parts, note_assignment, note_made
from rolecall.runtime.state import Part, is_assigned_by, note_if_given, set_field, take_recipe
from rolecall.runtime.target import Out

if TYPE_CHECKING:
    from types import UnionType
    from typing import _SpecialForm

    from rolecall.memory import LongTermMemory

    # `output=` infers `Out` from a class, and also takes unions and literals. mypy and pyright each need
    # their own spelling of that.
    MYPY = False
    if not MYPY:
        OutputType: TypeAlias = type[Out] | object
    else:
        OutputType: TypeAlias = type[Out] | UnionType | _SpecialForm

ToolLike = Callable[..., Any] | ToolSource | Iterable["ToolLike"]

_OTHER_FRAMEWORKS = {
    **dict.fromkeys(("instructions", "system_message"), "system_prompt="),
    **dict.fromkeys(("output_type", "output_schema", "response_format", "response_model"), "output="),
    **dict.fromkeys(("model", "model_client"), 'llm=OpenAIChat("name")'),
    **dict.fromkeys(("temperature", "model_settings"), "llm=OpenAIChat(temperature=...)"),
    **dict.fromkeys(("max_iter", "max_turns", "max_steps"), "limits=Limits(max_steps=...)"),
    **dict.fromkeys(("middleware", "input_guardrails", "output_guardrails"), "hooks="),
    "backstory": "desc=",
}


class RoleSetup(RoleFields, StaticGeneric[Out]):
    """The keywords of `Role`. Any other keyword sets a subclass's field, or becomes a plain attribute.

    `watch`, `watch_all` and `listen` take Action classes, instances, roles or names. `output` is the type
    of the answer. `memory_tokens` bounds the history in the prompt, and `long_term` is a `LongTermMemory`.
    `handoffs` lists the roles, or their names, that its model may give the conversation to.
    """

    model_config = ConfigDict(ignored_types=(Tool, OptionalName))

    if TYPE_CHECKING:
        hooks: Any
        handoffs: Any
        states: Any

        def __init__(
            self,
            name: str | None = None,
            *,
            profile: str = ...,
            goal: str = ...,
            constraints: str = ...,
            desc: str = ...,
            system_prompt: str | Callable[[RunContext], str | Awaitable[str]] | None = None,
            actions: Sequence[Action | type[Action]] = ...,
            tools: ToolLike | None = None,
            watch: object = None,
            watch_all: object = None,
            listen: object = None,
            mode: ModeName | RoleReactMode | Mode = ...,
            max_react_loop: int = ...,
            output: OutputType[Out] | None = None,
            llm: LLM | None = None,
            limits: Limits | None = None,
            permissions: Permissions | None = None,
            hooks: Sequence[Hook] | None = None,
            is_human: bool = ...,
            memory_tokens: int | None = None,
            long_term: LongTermMemory | None = None,
            handoffs: Sequence[RoleFields | str] | None = None,
            **fields: Any,
        ) -> None: ...

    else:

        def __init__(self, name=None, **fields):
            recipe = take_recipe(self)
            if fields.get("llm", INHERITED) is None:
                del fields["llm"]
            acts, mode = fields.pop("max_react_loop", None), fields.pop("react_mode", None)
            handoffs = fields.pop("handoffs", None) if _takes_handoffs(self, fields.get("handoffs")) else None
            super().__init__(**fields, **({} if name is None else {"name": name}))
            acts = acts or self.__dict__.get("max_react_loop")  # a subclass may declare it
            self.name = self.name or self.profile or type(self).__name__
            self._set_react_mode(mode or self.mode, acts or self.rc.max_react_loop)
            self.set_actions(self.actions)
            self.rc.handoffs = None if handoffs is None else checked_handoffs(self, handoffs)
            _check(self)
            if recipe:
                RolePart(self).note_arguments(recipe)
                note_made(RolePart(self), recipe)

        def __init_subclass__(cls, **keywords):
            super().__init_subclass__(**keywords)
            warn_of_uncalled_methods(cls, RoleSetup)

        @optional_name
        @property
        def states(self):
            """A line for each Action, such as "0. Draft"."""
            return [f"{index}. {action}" for index, action in enumerate(self.actions)]

        def __getattr__(self, name):
            # `hooks` is not a declared field, so that a subclass can have an attribute of that name.
            if name == "hooks" and "hooks" not in type(self).model_fields:
                return self.__pydantic_extra__.setdefault("hooks", [])
            if name == "handoffs" and "rc" in self.__dict__ and self.rc.handoffs is not None:
                return self.rc.handoffs
            return super().__getattr__(name)

        def __class_getitem__(cls, arguments):
            is_users_generic = getattr(cls, "__parameters__", ())
            return super().__class_getitem__(arguments) if is_users_generic else GenericAlias(cls, arguments)

        def __setattr__(self, name, value):
            if name == "handoffs" and _assigns_handoffs(self, value):
                self.rc.handoffs = checked_handoffs(self, value)
            else:
                super().__setattr__(name, value)
                if name == "handoffs":  # its own data takes the place of any empty list that it was given
                    self.rc.handoffs = None
            _apply_change(self, name, value)
            note_assignment(self, name, value)
            if name not in RolePart.framework_fields:
                note_if_given(self, value)

    def set_actions(self, actions: Sequence[Action | type[Action]]) -> None:
        """Replace its Actions with these classes or instances. Raises `ConfigError` for anything else."""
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

    @optional_name
    def _set_state(self, state: int) -> None:
        """Set `rc.todo` to `actions[state]`, or to None if `state` is -1.

        With `mode="by_order"`, the role then goes on with the Action after that one.
        """
        if state >= len(self.actions):
            raise IndexError(
                f"{self.name} has no state {state}: it has {len(self.actions)} Actions, counted from 0."
            )
        self.rc.move_to_action(state)
        self.rc.todo = self.rc.action_position.kept_todo = self.actions[state] if state >= 0 else None

    @optional_name
    def set_todo(self, value: Action | None) -> None:
        """Set `rc.todo`, and leave `rc.state` as it is. The turn's next `_think` still finds this todo."""
        self.rc.todo = value
        if self.rc.turn_state:
            self.rc.action_position.kept_todo = value

    def _watch(self, causes: Any) -> None:
        """Wake on the messages of these Actions or roles, in place of what the role watched before."""
        self.watch = causes

    def _set_react_mode(self, react_mode: str | Mode, max_react_loop: int = 1) -> None:
        """Set its `mode`, and how many Actions a turn may run."""
        mode_of(react_mode)
        self.mode, self.rc.max_react_loop = react_mode, max_react_loop

    @property
    def _setting(self) -> str:
        """Its name and profile, as in "Alice(Writer)", or its name alone if it has no profile."""
        return f"{self.name}({self.profile})" if self.profile else self.name

    def clone(self) -> Self:
        """A role with the same set-up and no past. The roles that it can hand over to are cloned with it."""
        return cast(Self, clone_parts(map(RolePart, handoff_group(self).values()))[id(self)])

    def __rolecall_part__(self) -> Part[Any]:
        return RolePart(self)


def _takes_handoffs(role: RoleFields, value: object) -> bool:
    """`handoffs` is not a declared field, so that a subclass can have an attribute of that name."""
    is_declared = "handoffs" in type(role).model_fields or hasattr(type(role), "handoffs")
    return not is_declared and holds_handoffs(value)


def _assigns_handoffs(role: RoleFields, value: object) -> bool:
    """A role that was given none may be keeping something of its own under that name."""
    if role.rc.handoffs:
        return True
    is_its_own = "handoffs" in (role.__pydantic_extra__ or {}) or is_assigned_by(role)
    return _takes_handoffs(role, value) and (role.rc.handoffs is not None or not is_its_own)


def _apply_change(role: RoleFields, name: str, value: object) -> None:
    if name in ("watch", "watch_all", "listen", "handoffs") and role.rc.router:
        role.rc.router.rewire()
    elif name in ("tools", "permissions", "system_prompt"):
        if name == "permissions":
            check_permissions(value)
        for step_copy in role.rc.step_copies:
            set_field(step_copy, name, value)


def _check(role: RoleFields) -> None:
    if not (
        role.system_prompt is None or isinstance(role.system_prompt, str) or callable(role.system_prompt)
    ):
        raise ConfigError(f"system_prompt= takes a text or a function, not {role.system_prompt!r}.")
    check_permissions(role.permissions)
    output_for(role.output)
    watch_lists(role)
    tools = Toolset([item for item in flat_tools(role) if isinstance(item, Tool)], role.name)
    warn_of_near_misses(role.permissions, tools.offered)
    extra = role.__pydantic_extra__ or {}
    if holds_hooks(hooks := extra.get("hooks") or role.__dict__.get("hooks")):
        checked_hooks(hooks)
    for text in _unknown_keywords(extra) if extra else ():
        warnings.warn(text, stacklevel=3)


def _unknown_keywords(extra: dict[str, Any]) -> Iterator[str]:
    from difflib import get_close_matches

    for name, value in extra.items():
        kept = f"Role keeps {name}= as a plain attribute"
        if name == "hooks":
            if value and not holds_hooks(value):
                yield f"{kept}, since it holds no Hook. Subclass Hook, and pass instances."
        elif name == "handoffs":
            yield from [f"{kept}, since it is not a list of roles or names."] if value else ()
        elif name in _OTHER_FRAMEWORKS:
            yield f"{kept}, which has no effect. In rolecall that is {_OTHER_FRAMEWORKS[name]}."
        elif close := get_close_matches(
            name, [*RoleFields.model_fields, "hooks", "handoffs"], n=1, cutoff=0.85
        ):
            yield f"{kept}. Did you mean {close[0]}=?"
