"""OpenAI's routes, on which a target is a model."""

from __future__ import annotations

import re
import time
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing
from dataclasses import dataclass, field
from typing import Annotated

from fastapi import APIRouter, Header
from starlette.responses import Response

from rolecall import Approve, Question, Refuse, Reply, RunResult, StopReason
from rolecall.server.chat_requests import ChatRequest
from rolecall.server.conversation import task_and_history
from rolecall.server.errors import ApiError, json_response
from rolecall.server.guard import GuardedRoute
from rolecall.server.reports import answer_of, state_of
from rolecall.server.schemas import Answer, Data
from rolecall.server.service import ForCaller, Outcome, Service
from rolecall.server.streams import event_stream, frame, run_header
from rolecall.server.updates import Update

router = APIRouter(prefix="/v1", tags=["OpenAI"], route_class=GuardedRoute)
# A chat window has nothing but its text box, so a question is answered there.
_ANSWER = re.compile(
    r"[\s`]*(approve|refuse|reply)\s+([\w-]+):([0-9a-f]{8})\b[`.。]*(.*)", re.DOTALL | re.IGNORECASE
)
_FINISH_REASONS = {StopReason.blocked: "content_filter"} | dict.fromkeys(
    (StopReason.finished, StopReason.paused, StopReason.cancelled), "stop"
)


@router.get("/models")
async def list_models(service: ForCaller) -> Response:
    return json_response({"object": "list", "data": list(map(_model, service.names or ()))})


@router.get("/models/{name}")
async def get_model(name: str, service: ForCaller) -> Response:
    service.check_name(name)
    return json_response(_model(name))


def _model(name: str) -> Data:
    return {"id": name, "object": "model", "created": 0, "owned_by": "rolecall"}


@router.post("/chat/completions")
async def create_chat_completion(
    body: ChatRequest,
    service: ForCaller,
    idempotency_key: Annotated[str | None, Header(description="The same again starts no second run.")] = None,
    x_conversation: Annotated[str | None, Header(description="In place of `conversation`.")] = None,
) -> Response:
    """Runs a target on the last message. A run that pauses says so in its reply, with the id to answer."""
    body.refuse_what_cannot_be_given()
    service.check_name(body.model)
    said = [message.said() for message in body.messages]
    task, history = task_and_history(said)
    if said[-1].role == "user" and (command := _ANSWER.fullmatch(said[-1].text)):
        verb, run_id, question_id, words = command.groups()
        start = (await service.info(run_id)).events
        await service.answer(run_id, question_id, _answer(verb.lower(), words.strip()))
    else:
        in_header = x_conversation and x_conversation.encode("latin-1").decode(errors="replace")  # UTF-8
        conversation = in_header if body.conversation is None else body.conversation
        start = 0
        run_id = await service.submit(
            body.model,
            task,
            history=history,
            conversation=conversation,
            interrupt=body.interrupt,
            key=idempotency_key,
        )
    completion = _Completion(service, body, run_id, start)
    if body.stream:
        return event_stream(service, run_id, completion.chunks(), lambda error: frame(error.body()))
    return json_response(await completion.whole(), headers=run_header(run_id))


def _answer(verb: str, words: str) -> Answer:
    if verb == "approve" and words:
        raise ApiError(
            400, "invalid_request", "Send approve and the id alone. To ask for a change, refuse and say why."
        )
    return Approve() if verb == "approve" else Refuse(words) if verb == "refuse" else Reply(words)


@dataclass
class _Completion:
    """The reply to one request, which covers the run's events from seq `start` on."""

    service: Service
    request: ChatRequest
    run_id: str
    start: int
    created: int = field(default_factory=lambda: int(time.time()))

    async def whole(self) -> Data:
        outcome = await self._outcome()
        message = {"role": "assistant", "content": self._text(outcome.result), "refusal": None}
        choice = {
            "index": 0,
            "message": message,
            "logprobs": None,
            "finish_reason": _finish_reason(outcome.result),
        }
        return (
            self._head("chat.completion")
            | {"choices": [choice], "usage": self._usage(outcome.result)}
            | self._state(outcome)
        )

    async def chunks(self) -> AsyncGenerator[bytes]:
        yield self._chunk({"role": "assistant", "content": ""})
        deltas = _Deltas(streams_answer=not self.request.wants_json)
        async with aclosing(self.service.updates(self.run_id)) as updates:
            async for update in updates:
                if update.type == "started" or update.seq >= self.start:
                    for delta in deltas.of(update):
                        yield self._chunk(delta)
        outcome = await self._outcome()
        if rest := deltas.rest_of(self._text(outcome.result)):
            yield self._chunk({"content": rest})
        yield self._chunk({}, _finish_reason(outcome.result), **self._state(outcome))
        if self.request.stream_options and self.request.stream_options.include_usage:
            yield frame(
                self._head("chat.completion.chunk") | {"choices": [], "usage": self._usage(outcome.result)}
            )
        yield b"data: [DONE]\n\n"

    async def _outcome(self) -> Outcome:
        outcome = await self.service.outcome(self.run_id)
        if outcome.error:
            raise outcome.error
        return outcome

    def _text(self, result: RunResult) -> str:
        if answer := answer_of(self.service, result):
            return answer.content
        if result.stop is not StopReason.paused:
            return "" if result.ok else f"[Run {self.run_id} stopped without an answer: {result.stop.value}.]"
        asks = (f"{question.text}\n{_how_to_answer(self.run_id, question)}" for question in result.pending)
        return "\n\n".join(
            [f"[Run {self.run_id} is paused.]", *asks, *(f"It {wait}." for wait in result.waits)]
        )

    def _head(self, kind: str) -> Data:
        return {
            "id": f"chatcmpl-{self.run_id}",
            "object": kind,
            "created": self.created,
            "model": self.request.model,
        }

    def _chunk(self, delta: Data, finish_reason: str | None = None, **more: object) -> bytes:
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        return frame(self._head("chat.completion.chunk") | {"choices": [choice], **more})

    def _state(self, outcome: Outcome) -> Data:
        return {"rolecall": {"run_id": self.run_id, **state_of(outcome)}}

    def _usage(self, result: RunResult) -> Data:
        usage = result.usage_since(self.start)
        return {
            "prompt_tokens": usage.input_tokens,
            "completion_tokens": usage.output_tokens,
            "total_tokens": usage.tokens,
            "prompt_tokens_details": {"cached_tokens": usage.cache_read_tokens},
        }


def _finish_reason(result: RunResult) -> str:
    return _FINISH_REASONS.get(result.stop, "length")


def _how_to_answer(run_id: str, question: Question) -> str:
    name = f"{run_id}:{question.id}"
    if question.kind == "human":
        return f"To answer, send `reply {name}` and your words."
    return f"To answer, send `approve {name}`, or `refuse {name}` and any reason."


class _Deltas:
    """This protocol cannot take text back. So only a lone role's reply streams as content, and a void part stays,
    with a blank line after it. A team's answer is known only at its end, and until then its talk streams as reasoning.
    """

    def __init__(self, *, streams_answer: bool) -> None:
        self._streams_answer, self._is_one_voice = streams_answer, False
        self._message = ""  # the id of the one that is streaming
        self._shown: list[str] = []  # of that message, as content
        self._has_content = False

    def of(self, update: Update) -> Iterator[Data]:
        if update.type == "started":
            self._is_one_voice = update.data["one_voice"]
        elif not self._is_one_voice:
            if update.type == "message" and update.data["role"]:
                yield {"reasoning_content": f"{update.data['role']}: {update.data['text']}\n\n"}
        elif update.type == "text" and update.is_live and self._streams_answer:
            if "restart" in update.data or update.data["id"] != self._message:
                self._message, self._shown = update.data["id"], []
            if text := update.data["text"]:
                yield {"content": self._gap() + text}
                self._shown.append(text)
                self._has_content = True

    def _gap(self) -> str:
        return "\n\n" if self._has_content and not self._shown else ""

    def rest_of(self, answer: str) -> str:
        shown = "".join(self._shown)
        if answer.startswith(shown.rstrip()):
            return answer[len(shown) :] and self._gap() + answer[len(shown) :]
        return answer and f"\n\n{answer}"
