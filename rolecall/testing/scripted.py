"""A stand-in for a model that gives the replies you wrote."""

from __future__ import annotations

import inspect
import threading
from collections import Counter
from collections.abc import Iterable, Mapping
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, Self

import anyio
import anyio.lowlevel
from pydantic import BaseModel

from rolecall.errors import ConfigError, RolecallError
from rolecall.llm.base import LLM
from rolecall.llm.calling import call_id
from rolecall.messages import name_of
from rolecall.model_types import ModelRequest, ModelResponse, OnText, ToolCall
from rolecall.testing.apis.pieces import words
from rolecall.text import clip, printable
from rolecall.values import json_text

_ANY_ROLE = "*"
_TAKING = threading.Lock()  # one script may serve runs in several threads

# While `explore` sets this, each script that is touched leaves a mark in it, by id.
bookmarks: ContextVar[dict[int, Bookmark] | None] = ContextVar("rolecall_bookmarks", default=None)


class ScriptError(RolecallError, AssertionError):
    """The code under test asked for a reply that the script does not have."""


def call(tool: Any, /, **args: Any) -> ToolCall:
    """Make a tool call, as a reply in a script or as an expected call for `assert_tools_called`."""
    return ToolCall(getattr(tool, "__name__", None) or name_of(tool), args)


class ScriptedLLM(LLM):
    """A model for tests that replies from a script: a list, or a dict of lists by role name (`"*"` for any other).

    A reply is a string, a `call(...)`, a list of calls, a dict or pydantic model (sent as JSON), a
    `ModelResponse`, an exception to raise, or a function of the request that returns one of these.
    A function in place of a list answers every request. `latency` is the seconds before each reply.
    """

    model = "scripted"

    def __init__(self, replies: Any = (), *, latency: float = 0) -> None:
        self.requests: list[ModelRequest] = []
        self.latency = latency
        self._replies: dict[str, list[Any]] = {}
        self._always: dict[str, Any] = {}
        self._used: Counter[str] = Counter()
        self._ever_used: Counter[str] = Counter()  # before a rewind
        self._missing_replies: list[str] = []
        self._add(replies)

    def script(self, replies: Any) -> Self:
        """Add replies after those that are still unused."""
        self._bookmark()
        self._add(replies)
        return self

    def _add(self, replies: Any) -> None:
        for role, items in replies.items() if isinstance(replies, Mapping) else [(_ANY_ROLE, replies)]:
            if callable(items):
                self._always[name_of(role)] = items
            else:
                several = isinstance(items, Iterable) and not isinstance(items, str | Mapping | BaseModel)
                self._replies.setdefault(name_of(role), []).extend(items if several else [items])

    @property
    def unused(self) -> dict[str, list[Any]]:
        """The replies that nobody has asked for, by role."""
        used = self._used | self._ever_used
        return {role: left for role, replies in self._replies.items() if (left := replies[used[role] :])}

    async def complete(self, request: ModelRequest, on_text: OnText | None = None) -> ModelResponse:
        reply = self._next(request)
        if inspect.isawaitable(reply):
            reply = await reply
        await (anyio.sleep(self.latency) if self.latency else anyio.lowlevel.checkpoint())
        response = self._response(reply, request)
        stream_words(response.content, on_text)
        return response

    def _next(self, request: ModelRequest) -> Any:
        self._bookmark()
        with _TAKING:
            self.requests.append(request)
            reply = self._take(request)
        return reply(request) if callable(reply) and not isinstance(reply, type) else reply

    def _take(self, request: ModelRequest) -> Any:
        for role in (request.role, _ANY_ROLE):
            if self._used[role] < len(self._replies.get(role, ())):
                self._used[role] += 1
                return self._replies[role][self._used[role] - 1]
            if role in self._always:
                return self._always[role]
        shown = "\n".join(
            f"  {m['role']}: {clip(json_text(m.get('content') or m.get('tool_calls', '')), 600)}"
            for m in request.messages[-6:]
        )
        left = f" Replies are left for: {', '.join(self.unused)}." if self.unused else ""
        self._missing_replies.append(
            f"The scripted model has no reply left for {request.role or 'this caller'} "
            f"(request {len(self.requests)}).{left} The request ends:\n{printable(shown)}"
        )
        raise ScriptError(self._missing_replies[-1])

    def _response(self, reply: Any, request: ModelRequest) -> ModelResponse:
        match reply:
            case ModelResponse():
                return reply
            case BaseException():
                raise reply
            case type() if issubclass(reply, BaseException):
                raise reply
            case str() | Mapping() | BaseModel():
                return ModelResponse(json_text(reply), model=self.model)
            case ToolCall():
                return self._response([reply], request)
            case [*items] if items and all(isinstance(item, ToolCall) for item in items):
                calls = with_ids(items, request)
                return ModelResponse(tool_calls=calls, finish_reason="tool_calls", model=self.model)
        raise ConfigError(
            f"A scripted reply is a string, calls, a dict, an exception or a function: {reply!r}"
        )

    def _bookmark(self) -> None:
        marks = bookmarks.get()
        if marks is not None and id(self) not in marks:
            marks[id(self)] = Bookmark(self)


class Bookmark:
    """Where a script stood, so that it can serve another run from there."""

    def __init__(self, llm: ScriptedLLM) -> None:
        self._llm, self._used = llm, llm._used.copy()
        self._lengths = {role: len(replies) for role, replies in llm._replies.items()}
        self._requests, self._missing_replies = len(llm.requests), len(llm._missing_replies)

    @property
    def missing_replies(self) -> list[str]:
        """The errors for the requests since then that found no reply."""
        return self._llm._missing_replies[self._missing_replies :]

    def rewind(self, *, keep_requests: bool) -> None:
        llm = self._llm
        llm._ever_used |= llm._used
        llm._ever_used &= Counter(self._lengths)
        llm._used = self._used
        llm._replies = {role: llm._replies[role][:length] for role, length in self._lengths.items()}
        del llm._missing_replies[self._missing_replies :]
        if not keep_requests:
            del llm.requests[self._requests :]


def script_of(llm: ScriptedLLM) -> tuple[object, ...]:
    return llm._replies, llm._always


def with_ids(calls: Iterable[ToolCall], request: ModelRequest) -> list[ToolCall]:
    """Ids come from the request, so they do not depend on which role happened to ask first."""
    place = f"{request.role}{len(request.messages)}{request.messages[-1:]}"
    return [replace(c, id=c.id or call_id(f"{place}{n}")) for n, c in enumerate(calls)]


def stream_words(text: str, on_text: OnText | None) -> None:
    if on_text:
        for word in words(text):
            on_text(word)
