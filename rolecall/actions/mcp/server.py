"""`MCPServer`: where a server is, and which of its tools a role gets."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, closing
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, Self

from rolecall.actions.mcp.address import Address, Command, Endpoint
from rolecall.actions.mcp.keeping import keep, kept_or_new, let_go
from rolecall.actions.tool import Tool, ToolSource
from rolecall.errors import ConfigError, MissingExtra, suggest
from rolecall.messages import Message
from rolecall.runtime.tasks import TaskGroup
from rolecall.runtime.threads import in_thread

if TYPE_CHECKING:
    from mcp import types

    from rolecall.actions.mcp.connection import Connection

Word = str | os.PathLike[str]


class MCPServer(ToolSource):
    """The tools of an MCP server, for `tools=[...]`. Give its command (stdio) or its URL (streamable HTTP).

    `args`, `env` and `cwd` are for a command. `headers` is for a URL, and so is `sse`, which selects the older
    SSE transport. Each run connects at first need and disconnects at its end. Inside `async with server:`, all
    runs share one connection, and so the server's state.

    `only` and `exclude` choose among its tools, and `approval` makes all or some of them ask a person first.
    These name tools as the server does, before `prefix` is added. `timeout` is the seconds for one call, and
    `start_timeout` for connecting. `sequential` keeps a reply's calls in order. By default that is so if the
    server marks one of the tools as not read-only.
    """

    def __init__(
        self,
        command_or_url: Word | Sequence[Word],
        args: Sequence[Word] = (),
        *,
        env: Mapping[str, str] | None = None,
        cwd: Word | None = None,
        headers: Mapping[str, str] | None = None,
        sse: bool = False,
        name: str | None = None,
        prefix: str = "",
        only: Collection[str] | None = None,
        exclude: Collection[str] = (),
        approval: bool | Collection[str] = False,
        sequential: bool | None = None,
        timeout: float | None = 120,
        start_timeout: float | None = 60,
    ) -> None:
        if find_spec("mcp") is None:
            raise MissingExtra("MCPServer", "mcp")
        for keyword, seconds in (("timeout", timeout), ("start_timeout", start_timeout)):
            if seconds is not None and not (isinstance(seconds, int | float) and seconds > 0):
                raise ConfigError(f"{keyword} is a number of seconds above 0, or None, not {seconds!r}.")
        self._address: Address
        if isinstance(command_or_url, str) and re.match(r"\s*[A-Za-z][\w+.-]+://", command_or_url):
            if args or env or cwd:
                raise ConfigError("args, env and cwd are for a command. A URL takes headers.")
            self._address = Endpoint(command_or_url.strip(), _texts("headers", headers), sse)
        else:
            if headers or sse:
                raise ConfigError("headers and sse are for a URL, which starts with http:// or https://.")
            self._address = Command(
                _words(command_or_url, args), _texts("env", env), os.fspath(cwd) if cwd else None
            )
        self.name = name or self._address.label
        self._prefix = prefix
        self._only = None if only is None else _names(only)
        self._exclude = _names(exclude)
        self._approval = approval if isinstance(approval, bool) else _names(approval)
        self._sequential = sequential
        self._timeouts = start_timeout, timeout

    async def __aenter__(self) -> Self:
        """Connect now, and keep the connection for the runs in the block."""
        await keep(self, self._connect)
        return self

    async def __aexit__(self, *error: object) -> None:
        await let_go(self)

    def open(self) -> AbstractAsyncContextManager[Sequence[Tool]]:
        """Connect, and give the tools. Raises `ConfigError` if the server does not start or answer."""
        return kept_or_new(self, self._connect)

    @asynccontextmanager
    async def _connect(self) -> AsyncIterator[Sequence[Tool]]:
        # The SDK takes most of a second to import, which other runs should not wait for.
        await in_thread(partial(import_module, "rolecall.actions.mcp.connection"))
        from rolecall.actions.mcp.connection import Connection

        async with TaskGroup() as group:
            with closing(Connection(self.name, self._address, group, *self._timeouts)) as connection:
                chosen = self._chosen(await connection.tools())
                sequential = any(map(_writes, chosen)) if self._sequential is None else self._sequential
                tools = [self._tool(connection, listed, sequential) for listed in chosen]
                connection.lost_state.tool_names = {tool.name for tool in tools}
                yield tools

    def _chosen(self, listed: Sequence[types.Tool]) -> list[types.Tool]:
        tools = {tool.name: tool for tool in listed}
        named = {*(self._only or ()), *(() if isinstance(self._approval, bool) else self._approval)}
        for name in sorted(named - tools.keys()):
            raise ConfigError(
                f'The MCP server {self.name} has no tool "{name}".{suggest(name, tools)} '
                f"Its tools: {', '.join(tools) or 'none'}."
            )
        wanted = (tools.keys() if self._only is None else self._only) - self._exclude
        return [tool for name, tool in tools.items() if name in wanted]

    def _tool(self, connection: Connection, listed: types.Tool, sequential: bool) -> Tool:
        async def call(**args: Any) -> str | Message:
            return await connection.call(listed.name, args, self._prefix + listed.name)

        hints = listed.annotations
        make = partial(
            Tool.from_schema,
            function=call,
            name=self._prefix + listed.name,
            description=listed.description or listed.title or "",
            sequential=sequential,
            idempotent=bool(hints and (hints.read_only_hint or hints.idempotent_hint)),
            approval=self._approval if isinstance(self._approval, bool) else listed.name in self._approval,
        )
        try:
            return make({"parameters": listed.input_schema})
        except ConfigError:  # One broken schema should not cost the other tools. The server checks the call.
            return make({"parameters": {"type": "object"}})

    def __repr__(self) -> str:
        return f"MCPServer({self.name!r})"

    def __deepcopy__(self, memo: Any) -> Self:
        return self


def _writes(listed: types.Tool) -> bool:
    hints = listed.annotations
    return hints is not None and (hints.read_only_hint is False or hints.destructive_hint is True)


def _names(given: Collection[str]) -> frozenset[str]:
    return frozenset([given] if isinstance(given, str) else given)


def _texts(keyword: str, given: Any) -> dict[str, str]:
    if not isinstance(given, Mapping | None):
        raise ConfigError(f"{keyword} takes names with their values, as a dict.")
    for key, value in (given or {}).items():
        if not isinstance(value, str | int | float | os.PathLike):
            raise ConfigError(f"{key} in {keyword} must be a text, not {type(value).__name__}.")
    return {str(key): str(value) for key, value in (given or {}).items()}


def _split_keeping_backslashes(line: str) -> list[str]:
    """On Windows a backslash belongs to a path, and escapes nothing."""
    lexer = shlex.shlex(line, posix=True)
    lexer.whitespace_split, lexer.commenters, lexer.escape = True, "", ""
    return list(lexer)


def _words(command: Any, args: Any) -> list[str]:
    """A command line is split as a shell would split it, and no shell runs it."""
    try:
        if isinstance(command, str) and not args and not os.path.exists(command):
            command = shlex.split(command) if os.name != "nt" else _split_keeping_backslashes(command)
        words = [command] if isinstance(command, str | os.PathLike) else list(command)
        if words and words[0] and not isinstance(args, str):
            return [os.fspath(word) for word in (*words, *args)]
    except (TypeError, ValueError):
        pass
    raise ConfigError(
        'An MCP server is a URL, or a command with a list of arguments: MCPServer("python", ["server.py"]).'
    )
