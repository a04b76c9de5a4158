"""A connection to one server, which reconnects when it is lost."""

from __future__ import annotations

import json
import math
import re
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

import anyio
import httpx2
from mcp import Client, types
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

from rolecall.actions.mcp.address import Address, Command, Endpoint, redact_secrets
from rolecall.actions.mcp.content import Content, content_of
from rolecall.actions.mcp.lost_state import LostState
from rolecall.actions.mcp.stdio import StdioTransport
from rolecall.errors import ConfigError, ToolError
from rolecall.messages import Message
from rolecall.runtime.tasks import TaskGroup, leaf_error
from rolecall.text import printable

_SHOWN_OUTPUT = 1500  # characters
_HINTS = {401: "Check the key in its headers.", 403: "Check the key in its headers.", 404: "Check the URL."}
_HINTS[405] = "Check the URL. A server with the older SSE transport needs sse=True."


class _Refused(Exception):
    """A call reached the server, and failed there."""


class Connection:
    def __init__(
        self,
        name: str,
        address: Address,
        group: TaskGroup,
        start_timeout: float | None,
        timeout: float | None,
    ) -> None:
        self._name, self._address, self._group = name, address, group
        self._start_timeout, self._timeout = start_timeout or math.inf, timeout or math.inf
        self._session: _Session | None = None
        self._sessions = 0  # how many have been started
        self._is_closed = False
        self.lost_state = LostState(name)

    async def tools(self) -> list[types.Tool]:
        return (await self._connected(ConfigError)).tools

    async def call(self, name: str, args: dict[str, Any], known_as: str) -> str | Message:
        """Call a tool, which roles know by another name if it has a prefix. Every failure is a `ToolError`."""
        try:
            content = await self._call(name, args)
        except _Refused as error:
            raise ToolError(self.lost_state.notice(known_as, failed=True) + str(error)) from None
        content.text = self.lost_state.notice(known_as, failed=False) + (content.text or "(no output)")
        return content.as_result()

    async def _call(self, name: str, args: dict[str, Any]) -> Content:
        # A lone surrogate would fail in the transport, and take the connection with it.
        args = json.loads(json.dumps(args, ensure_ascii=False).encode(errors="replace"))
        for is_last_try in (False, True):
            session = await self._connected(ToolError)
            self.lost_state.record_call(session.number, may_hold_state=session.may_hold_state)
            try:
                result = await session.call(name, args, self._timeout)
            except TimeoutError:
                what = f"did not answer within {self._timeout:g} s. {name} may still take effect."
            except ConnectionClosedError:
                session.end()
                await session.ended.wait()
                what = f"stopped during the call, so {name} may or may not have taken effect."
                what += f" The next call connects again.{session.exit_report()}"
            except SessionNotFoundError:  # The server has restarted and did not run the call, so retry.
                session.end()
                if not is_last_try:
                    continue
                what = "keeps losing its session."
            except Exception as error:
                raise _Refused(
                    f"The MCP server {self._name} failed to run {name}: {session.explain(error)}"
                ) from None
            else:
                content = content_of(result)
                content.text = redact_secrets(content.text, self._address, is_error=bool(result.is_error))
                if result.is_error:
                    raise _Refused(content.text or f"{name} failed, and gave no reason.")
                return content
            break
        raise ToolError(f"The MCP server {self._name} {what}")

    def close(self) -> None:
        self._is_closed = True
        if self._session:
            self._session.end()

    async def _connected(self, failure: type[Exception]) -> _Session:
        if self._is_closed:
            raise failure(
                f"The connection to the MCP server {self._name} ended with its run or its `async with`."
            )
        if self._session is None or not self._session.is_usable:
            if self._session:
                self._session.end()
            self._sessions += 1
            self._session = _Session(self._address, self._sessions)
            self._group.start(self._session.run, self._start_timeout)
        session = self._session
        await session.ready.wait()
        if session.client is None:
            raise failure(
                f"Cannot connect to the MCP server {self._name}. {session.problem}{session.exit_report()}"
            )
        return session


class _Session:
    """One SDK client. The SDK requires that one task both enters and leaves it, so `run` is that task."""

    def __init__(self, address: Address, number: int) -> None:
        self._address, self.number = address, number
        # Over streamable HTTP, a server that keeps anything for a connection gives it a session id.
        self.may_hold_state = isinstance(address, Command) or address.sse
        self._scope = anyio.CancelScope()
        self._calls: set[anyio.CancelScope] = set()
        self._stdio: StdioTransport | None = None
        self._http_status = 0
        self.ready, self.ended = anyio.Event(), anyio.Event()
        self.is_usable = True
        self.client: Client | None = None
        self.tools: list[types.Tool] = []
        self.problem = "It closed the connection."

    async def run(self, start_timeout: float) -> None:
        self._scope.deadline = deadline = anyio.current_time() + start_timeout
        try:
            with self._scope:
                # The call has taken effect even if its result breaks the server's own output schema.
                async with Client(self._transport(), validate_tool_results=False) as client:
                    self.tools = await _all_tools(client)
                    self.client, self._scope.deadline = client, math.inf
                    self.ready.set()
                    await anyio.sleep_forever()
            if anyio.current_time() >= deadline:
                self.problem = f"It did not answer within {start_timeout:g} s (start_timeout)."
        except Exception as error:
            self.problem = self.explain(error)
        finally:
            self._mark_unusable()
            self.ready.set()
            self.ended.set()
            for call in self._calls:
                call.cancel()

    def end(self) -> None:
        self._mark_unusable()
        self._scope.cancel()

    def _mark_unusable(self) -> None:
        self.is_usable = False

    async def call(self, name: str, args: dict[str, Any], timeout: float) -> types.CallToolResult:
        assert self.client
        if not self.ended.is_set():
            with anyio.fail_after(timeout), anyio.CancelScope() as scope:
                self._calls.add(scope)
                try:
                    return await self.client.call_tool(name, args)
                finally:
                    self._calls.remove(scope)
        raise ConnectionClosedError(types.CONNECTION_CLOSED, "Connection closed")

    def explain(self, error: BaseException) -> str:
        error = leaf_error(error)
        if isinstance(error, httpx2.HTTPStatusError):
            self._http_status = error.response.status_code
            error = ConfigError("The request was refused")
        while (inner := error.__cause__) and (isinstance(error, ConnectionClosedError) or not str(error)):
            error = inner
        text = redact_secrets(str(error) or type(error).__name__, self._address)[:_SHOWN_OUTPUT].rstrip(".")
        status = self._http_status
        return printable(
            f"{text} (HTTP {status}). {_HINTS.get(status, '')}".strip() if status else f"{text}."
        )

    def exit_report(self) -> str:
        """How a server that we started ended, and the last that it printed."""
        if self._stdio is None:
            return ""
        status = f" It exited with status {self._stdio.exit_status}." if self._stdio.exit_status else ""
        output = redact_secrets(self._stdio.output, self._address).strip()
        return status + (f" Its last output:\n{printable(output[-_SHOWN_OUTPUT:])}" if output else "")

    def _transport(self) -> Any:
        if isinstance(self._address, Command):
            self._stdio = StdioTransport(self._address, self._mark_unusable)
            return self._stdio.streams()
        return self._over_http(self._address)

    @asynccontextmanager
    async def _over_http(self, endpoint: Endpoint) -> AsyncIterator[Any]:
        async def note_status(response: httpx2.Response) -> None:
            self.may_hold_state |= "mcp-session-id" in response.headers
            if response.request.method == "POST":
                self._http_status = response.status_code if response.is_error else 0

        def make_client(**_: Any) -> httpx2.AsyncClient:
            # A proxy cannot reach this machine's loopback.
            is_local = re.fullmatch(r"localhost|::1|127(\.\d+){3}", endpoint.host)
            hooks = {"response": [note_status]}
            return httpx2.AsyncClient(
                headers=endpoint.headers, timeout=None, trust_env=not is_local, event_hooks=hooks
            )

        async with AsyncExitStack() as stack:
            if endpoint.sse:
                transport: Any = sse_client(endpoint.url, httpx_client_factory=make_client)  # type: ignore[arg-type]
            else:
                http = await stack.enter_async_context(make_client())
                transport = streamable_http_client(
                    endpoint.url, http_client=http, keep_open_on_network_error=True, max_sse_event_size=2**26
                )
            yield await stack.enter_async_context(transport)


async def _all_tools(client: Client) -> list[types.Tool]:
    tools: list[types.Tool] = []
    cursors: list[str | None] = [None]
    while client.server_capabilities.tools is not None:
        page = await client.list_tools(cursor=cursors[-1])
        tools += page.tools
        if not page.next_cursor or page.next_cursor in cursors:
            break
        cursors.append(page.next_cursor)
    return tools
