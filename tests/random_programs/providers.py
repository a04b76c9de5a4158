"""The scripted model behind each provider's real client. Requests go to a function, with no socket."""

from __future__ import annotations

import base64
import json
import re
from dataclasses import replace
from functools import cache
from itertools import pairwise
from typing import Any
from urllib.parse import unquote

import anyio
import httpx2

from rolecall import LLM, AnthropicChat, ModelError, ModelRequest, ModelResponse, OpenAIChat, OpenAIResponses
from rolecall.testing.apis import anthropic, chat, responses
from tests.random_programs.world import World, digest, picture_of

Json = dict[str, Any]
KEY = "sk-scripted-0123456789abcdef"
PROVIDERS = ["chat", "responses", "anthropic"]
_CLIENTS = {"chat": OpenAIChat, "responses": OpenAIResponses, "anthropic": AnthropicChat}
_APIS = {"chat": chat, "responses": responses, "anthropic": anthropic}
_PICTURE_LABEL = "From the result of tool call"  # on chat completions, where pictures follow the results


class ScriptedProvider:
    """Each reply has reasoning. That and the ids of its calls name the provider, so it needs no memory."""

    def __init__(self, name: str, world: World, *, refuses_pictures: bool = False) -> None:
        self._name, self._api, self._world = name, _APIS[name], world
        self._refuses_pictures = refuses_pictures

    def client(self, *, stream: bool) -> LLM:
        return _CLIENTS[self._name](
            "scripted",
            base_url="http://localhost/v1",  # only a loopback server is told which role asks
            api_key=KEY,
            http_client=httpx2.AsyncClient(transport=httpx2.MockTransport(self._answer)),
            stream=stream,
            prices=(1, 1),
            timeout=None,
            max_retries=0,
        )

    async def _answer(self, sent: httpx2.Request) -> httpx2.Response:
        body = json.loads(sent.content)
        request = ModelRequest(**self._api.request(body), role=unquote(sent.headers["X-Rolecall-Role"]))
        if self._refuses_pictures and "image_url" in repr(request.messages):
            return _error(400, "This model does not support image input.")
        with self._world.noting_faults():
            _check_calls(request.messages)
            self._check_pictures(request.messages)
            self._check_reasoning(body)
        try:
            said = await self._world.scripted_reply(replace(request, messages=_in_common(request.messages)))
        except ModelError as outage:
            return _error(503, str(outage))
        reply = self._with_reasoning(said, prompt_size=len(sent.content))
        if body.get("stream"):
            return httpx2.Response(200, content=b"".join(self._api.events(reply, body)))
        return httpx2.Response(200, json=self._api.reply(reply, body))

    def _with_reasoning(self, said: Any, prompt_size: int) -> ModelResponse:
        written = said if isinstance(said, str) else [(call.name, call.args) for call in said]
        reply_id = f"{self._name}_{digest(written)}"
        reply = ModelResponse(reasoning=_thought(reply_id), input_tokens=prompt_size // 4, output_tokens=10)
        if isinstance(said, str):
            return replace(reply, content=said)
        calls = [replace(call, id=f"{reply_id}_{index}") for index, call in enumerate(said)]
        return replace(reply, tool_calls=calls, finish_reason="tool_calls")

    def _check_reasoning(self, body: Json) -> None:
        """This provider's calls come back just after their reasoning, signed as it was. No other's comes."""
        authors = set(re.findall(_thought("([a-z]+)_"), json.dumps(body)))
        assert authors <= {self._name}, f"{self._name} was sent the reasoning of {authors}."
        for before, block in pairwise(_blocks(self._name, body)):
            call_id = block.get("call_id") or block.get("id", "")
            is_call = block.get("type") in ("function", "function_call", "tool_use")
            if is_call and (first := re.fullmatch(rf"({self._name}_\w+)_0", call_id)):
                expected = self._reasoning_block(_thought(first[1]))
                assert before == expected, f"The call {call_id} came back after {before}, not {expected}."

    def _reasoning_block(self, thought: str) -> Json:
        if self._name == "chat":
            return {"reasoning_content": thought}
        reply = self._api.reply(ModelResponse(reasoning=thought), {})
        return dict(reply["output" if self._name == "responses" else "content"][0])

    def _check_pictures(self, messages: list[Json]) -> None:
        """The model gets each picture of `film`, or is told that it was refused."""
        for result in (_text_of(message) for message in messages if message["role"] == "tool"):
            if film := re.match(r'\["film (\w+)"', result):
                is_shown = base64.b64encode(picture_of(film[1])).decode() in repr(messages)
                is_told = "not shown, because your server refused it" in result
                assert is_told if self._refuses_pictures else is_shown, f"A picture is missing: {result}"


@cache
def load_sdks() -> None:
    """A client's first call loads its SDK in a thread, which a virtual clock would not wait for."""
    for name in PROVIDERS:
        anyio.run(ScriptedProvider(name, World(0)).client(stream=False).aask, "Hello.")


def _thought(reply_id: str) -> str:
    return f"The reasoning of {reply_id}"


def _error(status: int, message: str) -> httpx2.Response:
    return httpx2.Response(status, json={"error": {"message": message}})


def _blocks(provider: str, body: Json) -> list[Json]:
    """A request's history as one list, in which reasoning and calls are items."""
    if provider == "responses":
        return list(body["input"])
    if provider == "anthropic":
        return [block for message in body["messages"] for block in message["content"]]
    return [
        block
        for message in body["messages"]
        for block in ({"reasoning_content": message.get("reasoning_content")}, *message.get("tool_calls", ()))
    ]


def _check_calls(messages: list[Json]) -> None:
    """Each call comes back with a result, and as it was written, whichever provider wrote it."""
    for own in filter(None, (message.get("tool_calls") for message in messages)):
        if first := re.fullmatch(r"[a-z]+_(\w+)_0", own[0]["id"]):  # a client replaces an id that is repeated
            is_redacted = "[phone]" in repr(own) or "[card]" in repr(own)  # a token can look like either
            is_same = digest(list(map(_name_and_args, own))) == first[1]
            assert is_same or is_redacted, f"These calls were changed: {own}"
    calls = [call["id"] for message in messages for call in message.get("tool_calls", ())]
    results = [message["tool_call_id"] for message in messages if message["role"] == "tool"]
    assert calls == results, f"The calls {calls} have the results {results}."
    assert "This call has no result." not in repr(messages), "A call's result was lost."


def _in_common(messages: list[Json]) -> list[Json]:
    """What must be the same through every API: who said what, and the calls without their ids.

    The scripted reply depends on all of it, so a move that loses anything changes the run's outcome.
    """
    common: list[Json] = []
    for message in messages:
        calls = [repr(_name_and_args(call)) for call in message.get("tool_calls", ())]
        if not (text := " ".join([*_text_of(message).split(), *calls])):
            continue
        if common and common[-1]["role"] == message["role"] != "tool":  # only some APIs join these
            common[-1]["content"] += f" {text}"
        else:
            common.append({"role": message["role"], "content": text})
    return common


def _name_and_args(call: Json) -> tuple[str, Json]:
    return call["function"]["name"], json.loads(call["function"]["arguments"])


def _text_of(message: Json) -> str:
    if isinstance(content := message.get("content") or "", str):
        return content
    texts = (part["text"] for part in content if part["type"] == "text")
    return " ".join(text for text in texts if not text.startswith(_PICTURE_LABEL))
