"""Where a program's model calls go, and who hears of its turns and messages."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TypeVar, cast

from rolecall.errors import ConfigError
from rolecall.llm.base import LLM
from rolecall.llm.calling import call_model
from rolecall.llm.content import text_of
from rolecall.llm.text_stream import ReplyStream
from rolecall.messages import Message
from rolecall.model_types import ModelRequest, ModelResponse, OnText
from rolecall.runtime.lifecycle import in_a_run
from rolecall.runtime.scope import current_scope, scope_if_any

T = TypeVar("T")
Job = Callable[[], Awaitable[T]]


@dataclass
class HostedTurn:
    """A turn of one of the program's own roles. Set `reply` to its answer, if it has one."""

    role: str
    reply: Message | None = None


turn_here: ContextVar[HostedTurn | None] = ContextVar("rolecall_hosted_turn", default=None)


class Host:
    """How the code inside a `Program` calls models and records its work in the run. Get it from `current_host`.

    Outside a `Program` each call is a small run of its own, and turns and messages are not recorded.
    """

    @property
    def is_recording(self) -> bool:
        """Whether this is the host of a `Program`."""
        return False

    @property
    def llm(self) -> LLM | None:
        """The `llm=` of the `Program`, or else of its run. None if neither has one."""
        scope = scope_if_any()
        return cast(LLM | None, scope.given_model()) if scope else None

    async def ask(
        self, request: ModelRequest, *, llm: LLM | None = None, on_text: OnText | None = None
    ) -> ModelResponse:
        """Ask a model, under the run's hooks and limits. On resume, a finished call gives its recorded reply.

        It is asked in the name of the role whose turn it is, or else of `request.role`. `on_text` gets the
        reply piece by piece while it is written, and so gets nothing of a recorded or reused one.
        """
        if not (
            isinstance(request, ModelRequest) and request.messages and isinstance(request.messages[-1], dict)
        ):
            raise ConfigError(
                'ask takes a request such as ModelRequest([{"role": "user", "content": "Hello."}]).'
            )
        if not isinstance(llm, LLM | None):
            raise ConfigError(f'llm= takes a model, such as OpenAIChat("name"), not {llm!r}.')
        turn, stream = turn_here.get(), ReplyStream(echo=on_text and self._called_back(on_text))
        return await self.call(
            lambda: call_model(llm, request, stream=stream),
            role=turn.role if turn else request.role,
            about=text_of(request.messages[-1]),
        )

    async def call(self, job: Job[T], *, role: str = "", about: str = "") -> T:
        """Await a function inside the run, where it can use tools, `RunContext` and `run`.

        Tasks may get here in any order, so a resume tells their first jobs apart by `about`.
        """

        async def as_role() -> T:
            with current_scope(lambda: about).branch() as scope:
                scope.role = role or scope.role
                return await job()

        return await in_a_run(as_role)

    def read_line(self, prompt: object = "") -> str:
        """Read a line as `input` does, and record it. Like `input`, it blocks the program's event loop."""
        return input(prompt)

    @contextmanager
    def turn(self, role: str, news: Sequence[Message] = ()) -> Iterator[HostedTurn]:
        """Record the block as one turn of a role that has read `news`. Use it inside an asyncio task."""
        check_turn(role, news)
        token = turn_here.set(turn := HostedTurn(role))
        try:
            yield turn
        finally:
            turn_here.reset(token)

    async def wait_to_publish(self) -> None:
        """Await this before a turn's last message. A resume then ends turns in the order in which they first did."""

    def note_message(
        self, message: Message, *, woke: Sequence[str] = (), heard: Sequence[str] = ()
    ) -> int | None:
        """Record a message, with the roles that it wakes and those that only remember it. Nothing is delivered.

        Gives the seq of its event, which on resume is the one that it first had. None if nothing is recorded.
        """
        return None

    def note_failure(self, error: Exception) -> None:
        """Report an error that the program caught. The program goes on, and the run then fails and can be resumed."""

    @contextmanager
    def in_every_thread(self) -> Iterator[None]:
        """Make `current_host` return this host in every thread, until the block ends.

        Use it only for a program that has the process to itself.
        """
        before, hosts.of_process = hosts.of_process, self
        try:
            yield
        finally:
            hosts.of_process = before

    def _called_back(self, function: OnText) -> OnText:
        """One of the program's functions, in a form that a job may call."""
        return function


def check_turn(role: object, news: object) -> None:
    if not (isinstance(role, str) and isinstance(news, list | tuple)):
        raise ConfigError(f"turn takes a role's name and a list of Messages, not {role!r} and {news!r}.")
    for message in news:
        checked_message(message)


def checked_message(message: object) -> Message:
    if not isinstance(message, Message):
        raise ConfigError(
            f"A host records only rolecall's Messages, such as Message(text), and not {message!r}."
        )
    return message


class _Hosts:
    def __init__(self) -> None:
        self.of_process = Host()  # a new thread does not inherit its starter's context
        self.of_context: ContextVar[Host] = ContextVar("rolecall_host")


hosts = _Hosts()


def current_host() -> Host:
    """The host of the `Program` that is running this code, or else one that records nothing."""
    return hosts.of_context.get(hosts.of_process)
