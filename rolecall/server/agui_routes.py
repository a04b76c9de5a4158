"""AG-UI, for web front ends. A thread is a stored conversation, and a question is an interrupt."""

from __future__ import annotations

import json
from collections.abc import AsyncGenerator
from contextlib import aclosing

from ag_ui import core
from ag_ui.encoder import EventEncoder
from fastapi import APIRouter
from starlette.responses import Response

from rolecall import ConfigError, Refuse, StopReason, TooLate
from rolecall.server.agui_events import Translator
from rolecall.server.agui_requests import interrupt_for, resumption_of, said_in
from rolecall.server.conversation import task_and_history
from rolecall.server.errors import ApiError
from rolecall.server.guard import GuardedRoute
from rolecall.server.reports import answer_of
from rolecall.server.service import ForCaller, Outcome, Service
from rolecall.server.streams import event_stream
from rolecall.utils import json_line, output_of

router = APIRouter(tags=["AG-UI"], route_class=GuardedRoute)
_ENCODER = EventEncoder()


@router.post(
    "/ag-ui/{name}", response_class=Response, responses={200: {"content": {"text/event-stream": {}}}}
)
async def run_agent(name: str, body: core.RunAgentInput, service: ForCaller) -> Response:
    """Runs a target on the thread's last message, or answers its interrupts.

    A request with a `runId` that was sent before follows the same run again.
    """
    service.check_name(name)
    if not (body.thread_id + body.run_id).isprintable():
        raise ConfigError("threadId and runId must be printable text.")
    if body.resume:
        run_id, start = await _resume(service, body.resume)
    else:
        task, history = task_and_history(said_in(body.messages))
        key = json.dumps(["ag-ui", body.thread_id, body.run_id])
        start = 0
        run_id = await service.submit(
            name, task, history=history, conversation=body.thread_id, interrupt=True, key=key
        )
    return event_stream(service, run_id, _frames(service, body, run_id, start), _error_frame)


async def _resume(service: Service, entries: list[core.ResumeEntry]) -> tuple[str, int]:
    resumptions = list(map(resumption_of, entries))
    if len({each.run_id for each in resumptions}) > 1:
        raise ConfigError("One request can answer the interrupts of only one run.")
    for run_id, question_id, _, answer in resumptions:
        try:
            await service.answer(run_id, question_id, answer)
        except TooLate:  # a client has to cancel an interrupt that has expired
            if not isinstance(answer, Refuse):
                raise
    return resumptions[0].run_id, min(each.start for each in resumptions)


async def _frames(
    service: Service, request: core.RunAgentInput, run_id: str, start: int
) -> AsyncGenerator[bytes]:
    yield _frame(
        core.RunStartedEvent(thread_id=request.thread_id, run_id=request.run_id, metadata={"runId": run_id})
    )
    translator = Translator(run_id, request.messages)
    async with aclosing(service.updates(run_id)) as updates:
        async for update in updates:
            for event in translator.of(update) if update.seq >= start else ():
                yield _frame(event)
    for event in translator.end():
        yield _frame(event)
    yield _frame(_last_event(service, request, await service.outcome(run_id), start))


def _last_event(
    service: Service, request: core.RunAgentInput, outcome: Outcome, start: int
) -> core.BaseEvent:
    result = outcome.result
    reply, used = answer_of(service, result), result.usage_since(start)
    usage = [
        core.TokenUsage(
            input_tokens=used.input_tokens, output_tokens=used.output_tokens, total_tokens=used.tokens
        )
    ]
    finished = core.RunFinishedEvent(
        thread_id=request.thread_id,
        run_id=request.run_id,
        usage=usage,
        metadata={"status": result.stop.value},
    )
    if result.stop is StopReason.paused and result.pending:
        unseen = result.events[-1].seq + 1
        interrupts = [interrupt_for(result.run_id, each, unseen) for each in result.pending]
        finished.outcome = core.RunFinishedInterruptOutcome(interrupts=interrupts)
    elif result.stop is StopReason.cancelled:
        finished.outcome = core.RunFinishedCancelledOutcome()
    elif reply:
        finished.result = json.loads(json_line(output_of(reply)))
    elif result.stop not in (StopReason.finished, StopReason.paused):
        text = (
            outcome.error.detail
            if outcome.error
            else f"The run stopped without an answer: {result.stop.value}."
        )
        return core.RunErrorEvent(message=text, code=result.stop.value, usage=usage)
    return finished


def _error_frame(error: ApiError) -> bytes:
    return _frame(core.RunErrorEvent(message=error.detail, code=error.code))


def _frame(event: core.BaseEvent) -> bytes:
    return str(_ENCODER.encode(event)).encode()
