"""One call to a provider: it is tried, adapted, retried, and then passed to the fallback models."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import count
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import anyio

from rolecall.errors import (
    MEDIA_FAULT,
    SETUP_FAULT,
    ConfigError,
    ContextOverflow,
    ModelError,
    ToolsRejected,
    setup_fault,
)
from rolecall.llm.base import LLM
from rolecall.llm.client import prices as pricing
from rolecall.llm.client.cures import adapt
from rolecall.llm.client.failures import EmptyReply, Failure, PromptCut
from rolecall.llm.client.history import AS_WRITTEN, ECHO_VERSION
from rolecall.llm.client.keys import KeyFunction
from rolecall.llm.client.prices import Tokens
from rolecall.llm.client.quirks import Attempt, Params, Quirks, least
from rolecall.llm.client.readers import ReplyReader
from rolecall.llm.client.sent import note_sent
from rolecall.llm.client.server import Server, require
from rolecall.llm.client.truncation import CutDetector
from rolecall.llm.client.values import as_dict, encode_json
from rolecall.llm.client.verdicts import Verdict, judge, stated_window, wants_responses_api
from rolecall.llm.client.wire import WireFormat
from rolecall.llm.run_models import note_once
from rolecall.model_types import ModelRequest, ModelResponse, OnText
from rolecall.redaction import secrets_of
from rolecall.runtime.scope import enclosing_scope

if TYPE_CHECKING:
    import httpx2

ROLE_HEADER = "X-Rolecall-Role"
# What the user is told of the quirks that change how the model works.
_NOTES = {
    "moved": "{model} needs the Responses API, so this run uses it. "
    "To go there at once, name the model openai-responses:{model}.",
    "no_effort_with_tools": "On chat completions, {model} takes tools only with its reasoning off, "
    "so it is off. OpenAIResponses keeps it on.",
    "no_thinking": "{model} answered without thinking, because the tool calls before came without any.",
}


class Client(LLM):
    """A model behind an HTTP API. A provider's class adds the wire format."""

    _wire: WireFormat
    _wire_on_demand: WireFormat | None = None  # the one to move to, if the server asks for the Responses API

    def __init__(
        self,
        model: str | None = None,
        *,
        base_url: str | None = None,
        api_key: str | KeyFunction | None = None,
        timeout: float | None = 300,
        max_retries: int = 4,
        backoff: float = 0.5,
        fallback: str | LLM | Sequence[str | LLM] | None = None,
        max_concurrency: int | None = None,
        prices: tuple[float, ...] | None = None,
        context_window: int | None = None,
        stream: bool | None = None,
        temperature: float | None = None,
        max_tokens: int | None = None,
        extra_body: Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
        http_client: httpx2.AsyncClient | None = None,
        as_written: bool = False,
    ) -> None:
        require("context_window", context_window, int, above=0)
        require("temperature", temperature, float)
        require("max_tokens", max_tokens, int, above=0)
        wire = self._wire
        wire.check()
        self._server = Server(
            model,
            base_url,
            api_key,
            headers,
            timeout,
            max_retries,
            backoff,
            max_concurrency,
            http_client,
            wire.provider,
            wire.sdk,
        )
        self._own = _own_params(extra_body, wire, temperature=temperature, max_tokens=max_tokens)
        self.max_tokens = least(*map(self._own.get, wire.caps))
        self.context_window = context_window
        self._stream = stream
        self._prices = None if prices is None else pricing.checked(prices)
        self._served_as = ""  # the model that the server last named, which a deployment's name may hide
        self._quirks = Quirks().plus(AS_WRITTEN) if as_written else Quirks()
        self._cut_detector = CutDetector(self._server)
        self._tools_rejected = ""
        # Not `type(self)`: a user's subclass may take other arguments.
        self._provider_class: type[Client] = next(c for c in type(self).__mro__ if "_wire" in vars(c))

        def other_model(other: object) -> LLM:
            if isinstance(other, LLM):
                return other
            if not isinstance(other, str) or not other.strip():
                raise ConfigError(f"fallback= takes model names and LLMs, and got {other!r}.")
            return self._provider_class(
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
                as_written=as_written,
            )

        others = fallback if isinstance(fallback, list | tuple) else [] if fallback is None else [fallback]
        self._fallbacks = [other_model(other) for other in others]

    @property
    def model(self) -> str:
        """The model's name, or "" where none is set."""
        return self._server.settings.model

    def price(self, input_tokens: int, output_tokens: int) -> float | None:
        return self._cost(Tokens(input_tokens, output_tokens))

    async def _price_of_cache_write(self, tokens: int) -> float | None:
        """For the budget, which must reserve enough for a prompt that goes whole into the cache."""
        await self._load_prices()
        kept_1h = as_dict(self._own.get("cache_control")).get("ttl") == "1h"
        return self._cost(Tokens(tokens, cache_write=tokens, cache_write_1h=tokens if kept_1h else 0))

    def secret_values(self) -> set[str]:
        # Blanking a placeholder, such as "ollama", would damage the text that is stored.
        own = {secret for secret in self._server.secrets() if len(secret) >= 12}
        return own | secrets_of(*self._fallbacks)

    async def attach(self) -> None:
        # A run leaves the connections open for the next. A user who attaches says when they close.
        self._server.hold(then_close=enclosing_scope() is None)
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
        if any(MEDIA_FAULT in vars(error) for error in errors):
            vars(failure)[MEDIA_FAULT] = True
        raise setup_fault(failure) if SETUP_FAULT in vars(errors[-1]) else failure

    async def _ask(self, request: ModelRequest, on_text: OnText | None) -> ModelResponse:
        server = self._server
        await server.load()
        await self._load_prices()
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
        stream = (on_text is not None or self._wire.streams_unasked) if self._stream is None else self._stream
        memo = {} if request.memo is None else request.memo
        quirks, retries = self._quirks, count()
        while True:
            wire = self._wire_for(quirks)
            attempt = wire.attempt(request, self._own, stream, quirks)
            head = {"model": self.model, **attempt.params}
            body, has_media = wire.body(request, head, settings.address, quirks, memo)
            history_flags = wire.flags_for_history(quirks)
            note_sent(wire.provider, settings.address, wire.without_prompt(head), history_flags, body)
            reader = wire.reader(on_text, attempt)
            try:
                await server.post(wire.path, body, reader, headers)
                reply = await self._priced(reader)
                await self._check_for_cut(request, len(body), reader, reply)
                return self._accept(reply, request, attempt, quirks)
            except Failure as caught:
                # Handled outside this block: an error raised here would chain the server's text, keys and all.
                failure = caught
            reader.take_back()
            verdict = judge(failure, tools=bool(request.tools), media=has_media)
            if adapted := self._adapt(quirks, failure, verdict, attempt):
                server.log("model_adapted", failure)
                quirks = adapted
                continue
            if isinstance(failure, EmptyReply):
                quirks = quirks.plus("skip_stop")
            if isinstance(failure, PromptCut):
                note_once(f"{self.model} was not given the whole prompt: {failure.message}. {verdict.advice}")
            if verdict.error is ContextOverflow:
                self.context_window = least(self.context_window, stated_window(failure))
            await server.wait_or_raise(failure, verdict, next(retries))

    def _wire_for(self, quirks: Quirks) -> WireFormat:
        return self._wire_on_demand if self._wire_on_demand and "moved" in quirks.flags else self._wire

    def _adapt(self, quirks: Quirks, failure: Failure, verdict: Verdict, attempt: Attempt) -> Quirks | None:
        if (
            self._wire_on_demand
            and not quirks.flags & {"moved", "cannot_move"}
            and wants_responses_api(failure)
        ):
            return quirks.plus("moved")
        if "moved" in quirks.flags - self._quirks.flags and failure.status in (404, 405, 501):
            # A gateway passed on the provider's advice, and does not have that API itself.
            return replace(quirks, flags=quirks.flags - {"moved"} | {"cannot_move"})
        wire = self._wire_for(quirks)
        return adapt(quirks, failure, verdict, attempt, wire.history_faults, wire.cures)

    async def _priced(self, reader: ReplyReader) -> ModelResponse:
        reply = reader.response()
        if reply.model and reply.model != self._served_as:
            self._served_as = reply.model
            with anyio.CancelScope(shield=True):  # the reply is paid for
                await self._load_prices()
        if reply.cost is None and reply.input_tokens is not None and reply.output_tokens is not None:
            return replace(reply, cost=self._cost(reader.tokens()))
        return reply

    async def _check_for_cut(
        self, request: ModelRequest, size: int, reader: ReplyReader, reply: ModelResponse
    ) -> None:
        try:
            await self._cut_detector.check(request, size, reader, reply)
        finally:
            self.context_window = least(self.context_window, self._cut_detector.window)

    def _accept(
        self, reply: ModelResponse, request: ModelRequest, attempt: Attempt, quirks: Quirks
    ) -> ModelResponse:
        wire = self._wire_for(quirks)
        reply, quirks = wire.review(reply, attempt, quirks)
        # The request worked, so remember the adaptations that it took.
        if quirks is not self._quirks:
            self._quirks = self._quirks.learn(quirks)
        self._tell_of_changes(request, attempt, quirks)
        echo = (reply.echo or {}) | ({"afresh": True} if "stale_reasoning" in quirks.flags else {})
        stamp = {"v": ECHO_VERSION, "origin": wire.origin(self._server.settings.address)}
        return replace(
            reply,
            model=reply.model or self.model,
            echo=stamp | echo if echo else None,
            provider=wire.provider,
        )

    def _tell_of_changes(self, request: ModelRequest, attempt: Attempt, quirks: Quirks) -> None:
        """Every run that a change affects is told, and not only the one in which it was learned."""
        for flag in sorted(quirks.flags & _NOTES.keys()):
            if request.tools or flag != "no_effort_with_tools":
                note_once(_NOTES[flag].format(model=self.model))
        for name in sorted(attempt.left_out & {*self._own, "temperature", "tool_choice"}):
            note_once(f"{self.model} rejects the {name} that was set, so it is left out of such requests.")

    async def _load_prices(self) -> None:
        for name in (self.model, self._served_as) if self._prices is None else ():
            await pricing.load_table(name, self._server.settings)

    def _cost(self, tokens: Tokens) -> float | None:
        if self._prices is not None:
            return pricing.fixed(self._prices)(tokens)
        cost = pricing.listed(self._served_as, self._server.settings)(tokens)
        return pricing.listed(self.model, self._server.settings)(tokens) if cost is None else cost

    def __repr__(self) -> str:
        return f"{self._provider_class.__name__}({self.model!r})"


def _own_params(extra_body: Mapping[str, Any] | None, wire: WireFormat, **named: float | None) -> Params:
    try:
        params = dict(extra_body or {})
        encode_json(params)
    except (TypeError, ValueError) as error:
        raise ConfigError(f"extra_body= takes a dict of JSON values: {error}") from None
    if taken := sorted(params.keys() & wire.reserved):
        raise ConfigError(f"extra_body= cannot set {taken[0]!r}, which the client writes itself.")
    for name in wire.caps:
        require(name, params.get(name), int, above=0)
    return params | {name: value for name, value in named.items() if value is not None}
