"""Notices a server that cuts a long prompt and answers as if it had read it all, as Ollama does."""

from __future__ import annotations

import re
from contextlib import suppress
from urllib.parse import urlsplit

import anyio

from rolecall.llm.client.failures import Failure, PromptCut
from rolecall.llm.client.readers import JsonReader, ReplyReader
from rolecall.llm.client.server import Server
from rolecall.llm.client.values import as_count, as_dicts, as_text, dump_json
from rolecall.llm.content import text_of, tokens_of
from rolecall.model_types import ModelRequest, ModelResponse

_OLLAMA_PORT = 11434
_TO_ASK = 5  # seconds
_SMALLEST_WINDOW = 2048
_NEAR = 8  # tokens between a cut prompt's count and the length that it was cut to
_TEMPLATE = 256  # tokens that a chat template may add
# Text that no tokenizer writes with less than one token: a word, or three Chinese or Japanese characters.
_AT_LEAST_A_TOKEN = re.compile(r"[\u3040-\u9fff]{1,3}|[^\W_\u3040-\u9fff]+")


class CutDetector:
    """For one model. `window` is its context window, once a prompt has been cut to it.

    A role shortens ahead of a known window, by an estimate that errs high, so until then it is not told.
    """

    def __init__(self, server: Server) -> None:
        self.window: int | None = None
        self._server = server
        self._stated: int | None = None  # the window that Ollama gave when asked, or 0
        self._largest_count = 0
        self._full_at: dict[int, int] = {}  # a suspect count, and the size of the request that had it

    async def check(
        self, request: ModelRequest, size: int, reader: ReplyReader, reply: ModelResponse
    ) -> None:
        """Raise `PromptCut` if the reply to a request of `size` bytes may come from a part of its prompt."""
        url, counted = urlsplit(self._server.settings.address), reply.input_tokens or 0
        is_ollama = reader.fingerprint == "fp_ollama" or url.port == _OLLAMA_PORT
        if is_ollama and self._stated is None and size > _SMALLEST_WINDOW * 2:
            self._stated = await self._ask_ollama()
        if window := self._stated or self.window:
            if _is_cut_to(window, request, size, counted):
                self.window = window
                raise PromptCut(f"the server reads only {window} tokens, and cuts a longer prompt")
        # A hosted provider refuses a long prompt, and a gateway to one may leave cached tokens uncounted.
        elif is_ollama or (url.scheme == "http" and not reply.cost):
            is_cut = self._is_full(request, size, counted) or _is_too_few(request, size, counted)
            self._largest_count = max(self._largest_count, counted)
            if is_cut:
                raise PromptCut(f"the server counted only {counted} tokens, so it has cut the prompt")

    async def _ask_ollama(self) -> int:
        """The window of the loaded model, or 0 from an Ollama that is too old to say."""
        settings, reader = self._server.settings, JsonReader()
        names = {settings.model, f"{settings.model}:latest"}
        with suppress(Failure), anyio.move_on_after(_TO_ASK):
            await self._server.get_from_root("/api/ps", reader)
            for model in as_dicts(reader.body().get("models")):
                if as_text(model.get("name")) in names:
                    return as_count(model.get("context_length"))
        return 0

    def _is_full(self, request: ModelRequest, size: int, counted: int) -> bool:
        """Whether the count is just that of a usual window, for a prompt that seems longer."""
        is_round = counted >= _SMALLEST_WINDOW - 1 and 1 in (counted.bit_count(), (counted + 1).bit_count())
        if (
            not is_round
            or counted < self._largest_count
            or len(_text(request).encode(errors="replace")) <= counted * 4
        ):
            return False
        # One such count may be chance. The same count for another prompt is not.
        if self._full_at.setdefault(counted, size) != size:
            self.window = counted
        return True


def _is_cut_to(window: int, request: ModelRequest, size: int, counted: int) -> bool:
    """Ollama drops whole messages, oldest first. If the last is still too long, it keeps the window or half of it."""
    kept = _estimate(request)
    if kept < window * 0.75:
        return False
    if not counted:
        return kept > window
    if counted >= window - _NEAR or 0 <= counted - window // 2 <= _NEAR:
        return True
    for message in [message for message in request.messages if message["role"] != "system"][:-1]:
        tokens = tokens_of(message)
        kept -= tokens
        # Would this one have passed the window, and could the rest have that many tokens, at most one a byte?
        if counted + tokens * 1.25 > window and counted <= kept * 3 + _TEMPLATE:
            return True
    return _is_too_few(request, size, counted)


def _is_too_few(request: ModelRequest, size: int, counted: int) -> bool:
    if counted < _SMALLEST_WINDOW // 2 or counted * 5 > size:  # most requests stop here, unread
        return False
    return counted < 0.9 * len(_AT_LEAST_A_TOKEN.findall(_text(request)))


def _text(request: ModelRequest) -> str:
    return "\n".join(map(text_of, request.messages))


def _estimate(request: ModelRequest) -> int:
    return sum(map(tokens_of, request.messages)) + len(dump_json(list(request.tools))) // 4
