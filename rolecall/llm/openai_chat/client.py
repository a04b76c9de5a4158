"""`OpenAIChat`: one call is tried, adapted, retried, and then passed to the fallback models."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import count
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from rolecall.errors import SETUP_FAULT, ConfigError, ContextOverflow, ModelError, ToolsRejected, setup_fault
from rolecall.llm.base import LLM
from rolecall.llm.openai_chat import prices as pricing
from rolecall.llm.openai_chat.decode import ChatReader, cached_tokens, number
from rolecall.llm.openai_chat.encode import History, encode_json
from rolecall.llm.openai_chat.failures import EmptyReply, Failure, judge, stated_window
from rolecall.llm.openai_chat.quirks import Params, Quirks, history_quirks, least
from rolecall.llm.openai_chat.transport import Server, require
from rolecall.model_types import ModelRequest, ModelResponse, OnText
from rolecall.redaction import secrets_of

if TYPE_CHECKING:
    import httpx2

ROLE_HEADER = "X-Rolecall-Role"


class OpenAIChat(LLM):
    """A model on any OpenAI-compatible server.

    `model`, `base_url` and `api_key` default to the environment and then `.env`, read at first use.
    `timeout` is the longest wait, in seconds, for a reply or for the next piece of a stream.
    `fallback` takes models of the same server by name, or other `LLM`s. `prices` is US dollars for
    a million input and output tokens. `stream=None` streams when somebody listens.
    `http_client` is passed to the openai SDK in place of our own connections, and is never closed here.
    """

    def __init__(
        self,
        model: str | None = None,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        timeout: float | None = 300,
        max_retries: int = 4,
        backoff: float = 0.5,
        fallback: str | LLM | Sequence[str | LLM] | None = None,
        max_concurrency: int | None = None,
        prices: tuple[float, float] | None = None,
        context_window: int | None = None,
        stream: bool | None = None,
        temperature: float | None = None,
        max_tokens: int | None = None,
        extra_body: Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
        http_client: httpx2.AsyncClient | None = None,
    ) -> None:
        require("context_window", context_window, int, above=0)
        require("temperature", temperature, float)
        require("max_tokens", max_tokens, int, above=0)
        self._server = Server(
            model, base_url, api_key, headers, timeout, max_retries, backoff, max_concurrency, http_client
        )
        self._own = _own_params(extra_body, temperature=temperature, max_tokens=max_tokens)
        self.max_tokens = least(self._own.get("max_tokens"), self._own.get("max_completion_tokens"))
        self.context_window = context_window
        self._stream = stream
        self._pricing = None if prices is None else pricing.fixed(*_checked_prices(prices))
        self._quirks = Quirks()
        self._tools_rejected = ""

        def other_model(other: object) -> LLM:
            if isinstance(other, LLM):
                return other
            if not isinstance(other, str) or not other.strip():
                raise ConfigError(f"fallback= takes model names and LLMs, and got {other!r}.")
            return OpenAIChat(
                other,
                base_url=base_url,
                api_key=api_key,
                timeout=timeout,
                max_retries=max_retries,
                backoff=backoff,
                max_concurrency=max_concurrency,
                stream=stream,
                extra_body=self._own,
                headers=headers,
                http_client=http_client,
            )

        others = fallback if isinstance(fallback, list | tuple) else [] if fallback is None else [fallback]
        self._fallbacks = [other_model(other) for other in others]

    @property
    def model(self) -> str:
        """The model's name, or "" where none is set."""
        return self._server.settings.model

    def price(self, input_tokens: int, output_tokens: int) -> float | None:
        return self._cost(input_tokens, output_tokens, 0)

    def secret_values(self) -> set[str]:
        # Blanking a placeholder, such as "ollama", would damage the text that is stored.
        own = {secret for secret in self._server.secrets() if len(secret) >= 12}
        return own | secrets_of(*self._fallbacks)

    async def attach(self) -> None:
        self._server.hold()
        for other in self._fallbacks:
            await other.attach()

    async def detach(self) -> None:
        await self._server.release()
        for other in self._fallbacks:
            await other.detach()

    async def complete(self, request: ModelRequest, on_text: OnText | None = None) -> ModelResponse:
        errors: list[ModelError] = []
        for ask in (self._ask, *(other.complete for other in self._fallbacks)):
            if errors:
                self._server.log("model_fallback", errors[-1])
            try:
                return await ask(request, on_text)
            except ModelError as error:
                # A subclass, such as ContextOverflow, asks the caller to change the request.
                if type(error) is not ModelError or not self._fallbacks:
                    raise
                errors.append(error)
        failure = ModelError("\nThen the fallback: ".join(map(str, errors)))
        raise setup_fault(failure) if SETUP_FAULT in vars(errors[-1]) else failure

    async def _ask(self, request: ModelRequest, on_text: OnText | None) -> ModelResponse:
        server = self._server
        server.prepare()
        if request.tools and self._tools_rejected:
            raise ToolsRejected(self._tools_rejected)
        server.hold()
        try:
            return await self._keep_trying(request, on_text)
        except ToolsRejected as error:
            self._tools_rejected = str(error)
            raise
        finally:
            await server.release()

    async def _keep_trying(self, request: ModelRequest, on_text: OnText | None) -> ModelResponse:
        server, settings = self._server, self._server.settings
        headers = {ROLE_HEADER: quote(request.role, errors="replace")} if settings.is_loopback else {}
        stream = on_text is not None if self._stream is None else self._stream
        memo = {} if request.memo is None else request.memo
        quirks, retries = self._quirks, count()
        while True:
            params = quirks.params(request, self._own, stream)
            body, images = self._body(request, params, quirks, memo)
            reader = ChatReader(on_text)
            try:
                await server.post("/chat/completions", body, reader, headers)
                return self._accept(reader.response(settings.address), reader, params, quirks)
            except Failure as caught:
                # Handled outside this block: an error raised here would chain the server's text, keys and all.
                failure = caught
            if reader.streamed and (restart := getattr(on_text, "restart", None)):
                restart()
            verdict = judge(failure, tools=bool(request.tools), images=images)
            if adapted := quirks.adapt(failure, verdict, params):
                server.log("model_adapted", failure)
                quirks = adapted
                continue
            if isinstance(failure, EmptyReply):
                quirks = quirks.plus("skip_stop")
            if verdict.error is ContextOverflow:
                self.context_window = least(self.context_window, stated_window(failure))
            await server.wait_or_raise(failure, verdict, next(retries))

    def _body(
        self, request: ModelRequest, params: Params, quirks: Quirks, memo: dict[Any, Any]
    ) -> tuple[bytes, bool]:
        """The request's JSON, and whether it holds an image."""
        shape = (self._server.settings.address, history_quirks(quirks))
        history = memo.get((History, shape)) or memo.setdefault((History, shape), History(*shape))
        parts = [encode_json({"model": self.model, **params})[:-1]]
        if tools := list(request.tools):
            known = memo.get((History, "tools"))
            if known is None or known[0] != tools:
                known = memo[History, "tools"] = (tools, b',"tools":' + encode_json(tools))
            parts.append(known[1])
        parts += (b',"messages":[', history.encode(request.messages), b"]}")
        return b"".join(parts), history.images

    def _accept(
        self, reply: ModelResponse, reader: ChatReader, sent: Params, quirks: Quirks
    ) -> ModelResponse:
        content, cost = reply.content, reply.cost
        if "stop" in sent and reply.finish_reason == "stop":
            if not content.strip():  # vLLM matches stop words inside the reasoning
                quirks = quirks.plus("drop stop")
            content = _without_stop_piece(content, sent["stop"])
        # The request worked, so remember the adaptations that it took.
        if quirks is not self._quirks:
            self._quirks = self._quirks.learn(quirks)
        if cost is None and reply.input_tokens is not None and reply.output_tokens is not None:
            cost = self._cost(reply.input_tokens, reply.output_tokens, cached_tokens(reader.usage))
        return replace(reply, content=content, cost=cost, model=reply.model or self.model)

    def _cost(self, input_tokens: int, output_tokens: int, cached: int) -> float | None:
        if self._pricing is None:
            if not self.model:
                return None
            self._pricing = pricing.listed(self._server.settings)
        return self._pricing(input_tokens, output_tokens, cached)

    def __repr__(self) -> str:
        return f"OpenAIChat({self.model!r})"


def _own_params(extra_body: Mapping[str, Any] | None, **named: float | None) -> Params:
    try:
        params = dict(extra_body or {})
        encode_json(params)
    except (TypeError, ValueError) as error:
        raise ConfigError(f"extra_body= takes a dict of JSON values: {error}") from None
    if taken := sorted(params.keys() & {"model", "messages", "tools", "stream"}):
        raise ConfigError(f"extra_body= cannot set {taken[0]!r}, which OpenAIChat writes itself.")
    for name in ("max_tokens", "max_completion_tokens"):
        require(name, params.get(name), int, above=0)
    return params | {name: value for name, value in named.items() if value is not None}


def _checked_prices(prices: Any) -> tuple[float, float]:
    if not isinstance(prices, tuple | list) or len(prices) != 2 or None in map(number, prices):
        raise ConfigError(
            f"prices= takes US dollars per million tokens as (input, output), and got {prices!r}."
        )
    return prices[0], prices[1]


def _without_stop_piece(content: str, stops: Sequence[str]) -> str:
    """Some servers leave the start of the stop word, such as "Observ", as the last line."""
    before, _, last = content.rstrip().rpartition("\n")
    piece = last.strip()
    left = before.strip() and len(piece) > 1 and any(stop.strip().startswith(piece) for stop in stops)
    return before if left else content
