"""`rc`: what a role has received, remembers and is about to do."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import anyio

from rolecall.actions.action import Action
from rolecall.actions.toolset import ToolCache
from rolecall.limits import StopReason
from rolecall.messages import Message
from rolecall.roles.ignored_names import IgnoredSetting, holds_causes, is_metagpt_mode
from rolecall.roles.inbox import Inbox
from rolecall.roles.memory import Memory
from rolecall.roles.modes.policy import Policy
from rolecall.roles.position import Position
from rolecall.runtime.context import RunContext
from rolecall.runtime.membership import note_use_of_records
from rolecall.runtime.scope import Scope
from rolecall.runtime.state import ActiveRun, Anchor, Part, Stateful

# In a union, stands for None without making users check for it, as in typeshed.
MaybeNone = Any


class MessageRouter(Protocol):
    """What a role needs of its environment."""

    @property
    def part(self) -> Part[Any]: ...

    @property
    def active_run(self) -> ActiveRun | None: ...

    def send(self, message: Message) -> Message: ...

    def publish(
        self, message: Message, scope: Scope | None, *, deliver: bool = True, **facts: Any
    ) -> Message: ...

    def seq_of(self, message: Message) -> int: ...

    def waits_for_handoff(self, name: str) -> bool: ...

    def has(self, message: Message) -> bool: ...

    def admit(self, message: Message, accept: Callable[[Message], object], reader: str) -> None: ...

    def wake(self, role: Stateful) -> None: ...

    def rewire(self) -> None: ...

    async def ask(
        self,
        asker: str,
        draft: Message,
        names: list[str],
        output: Any,
        timeout: float | None,
        memory: Memory,
    ) -> dict[str, Message]: ...


class RoleEnvironment(Protocol):
    """An Environment, as `rc.env`. Any other attribute is taken for one of a user's subclass."""

    desc: str

    @property
    def router(self) -> MessageRouter: ...

    @property
    def history(self) -> list[Message]: ...

    def publish_message(self, message: Message) -> None: ...

    def __getattr__(self, name: str) -> Any: ...


class Briefing(NamedTuple):
    """What a role gets for one turn from its team, or from the roles that it can hand over to."""

    text: str = ""  # goes after its system prompt
    tools: tuple[Action, ...] = ()  # for a model that chooses its steps
    about_tools: str = ""  # goes with them
    handoffs: tuple[str, ...] = ()  # the names that it may hand the conversation to
    is_over: Callable[[], bool] | None = None  # whether the team's work has ended meanwhile
    answer_tool: Action | None = None  # of the tools, one that only ends the turn with its `answer` argument


NO_BRIEFING = Briefing()


@dataclass(slots=True)
class TurnState:
    """What lasts for one turn."""

    output: Any = None  # the type of its answer
    briefing: Briefing = NO_BRIEFING
    remembered_before: int = 0  # the length of the memory when it began
    unobserved: list[Message] = field(default_factory=list)  # the news, until `_observe` takes it
    published: dict[str, Message] = field(default_factory=dict)  # by id
    policy: Policy | None = None
    has_recalled: bool = False  # from long-term memory
    cut: StopReason | None = None  # why it was cut short
    reply: Message | None = None


class RoleContext(Anchor):
    """A role's working state."""

    watch = IgnoredSetting(holds_causes, "Use the role's own watch, or call its _watch([...]).")
    react_mode = IgnoredSetting(is_metagpt_mode, "Use the role's mode, or call its _set_react_mode(...).")

    def __init__(self, max_react_loop: int = 1) -> None:
        super().__init__()
        self.todo: Action | MaybeNone = None
        """The Action that `_think` chose and `_act` runs, or None."""
        self.news: list[Message] = []
        """The messages that woke the role for this turn."""
        self.env: RoleEnvironment | MaybeNone = None
        """The `Environment` that the role is in, or None."""
        self.max_react_loop = max_react_loop
        """How many Actions a turn may run. The model's tool calls do not count."""
        self._memory = Memory()

        # The rest is the framework's.
        self.inbox = Inbox()
        self.action_position = Position()
        self.first_position: list[int] = []  # its record before the role's first run, for clones
        self.handoffs: list[Any] | None = None  # roles and names; None if it was never given any
        self.handed_to = ""  # the role that it last gave the conversation to, until it gets that back
        self.turn_state: TurnState | None = None
        self.turn_lock: anyio.Semaphore | None = None
        self.is_suspended = False  # its turn is paused, so it can take no other in this process
        self.has_failed = False  # its last turn raised, or was cancelled with no time limit involved
        self.tool_cache = ToolCache()
        self.step_copies: list[Stateful] = []  # those that are doing its steps of a plan or an SOP

    @property
    def memory(self) -> Memory:
        note_use_of_records(self)
        # What a role only listens to is remembered even if it never wakes.
        if self.inbox.items and not self.turn_state and (self.active_run is None or self.active_run.is_live):
            self.inbox.take_quiet(self._memory)
        return self._memory

    @memory.setter
    def memory(self, memory: Memory) -> None:
        note_use_of_records(self)
        self._memory = memory

    @property
    def state(self) -> int | Any:
        """The index in `actions` of the Action that was chosen last in this turn, or -1."""
        if "state" in self.__dict__:
            return self.__dict__["state"]
        self.action_position.is_in_use = True
        return self.action_position.index

    @state.setter
    def state(self, value: Any) -> None:
        if self.action_position.is_in_use and isinstance(value, int) and "state" not in self.__dict__:
            self.move_to_action(value)
        else:  # a program that assigns it without reading it first keeps something of its own there
            self.__dict__["state"] = value

    def move_to_action(self, index: int) -> None:
        note_use_of_records(self)
        self.__dict__.pop("state", None)
        self.action_position.move_to(index)

    def restore_position(self, record: list[int], actions: list[Action]) -> None:
        if record != self.action_position.record():
            self.action_position = Position.from_record(record, actions)
            self.todo = self.action_position.kept_todo

    @property
    def history(self) -> list[Message]:
        """A new list of all the messages in `memory`."""
        return self.memory.get()

    @property
    def run(self) -> RunContext:
        """The run in progress."""
        return RunContext()

    @property
    def router(self) -> MessageRouter | None:
        return None if self.env is None else self.env.router
