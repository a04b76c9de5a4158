"""rolecall's own routes for runs and conversations."""

from __future__ import annotations

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Annotated

from fastapi import APIRouter, Header, Query
from starlette.responses import Response

from rolecall import RunInfo
from rolecall.server import schemas
from rolecall.server.conversation import Said, message_of, task_and_history
from rolecall.server.drafts import Cursor
from rolecall.server.errors import json_response
from rolecall.server.guard import GuardedRoute
from rolecall.server.reports import answer_of, state_of
from rolecall.server.schemas import Data
from rolecall.server.service import ForCaller, Service
from rolecall.server.streams import event_stream, frame, run_header
from rolecall.server.updates import message_data
from rolecall.utils import output_of

router = APIRouter(route_class=GuardedRoute, responses={"4XX": {"model": schemas.Error}})
_NOT_ENDED = ("queued", "running", "crashed", "paused")
_STREAM = {"description": "Server-sent events.", "content": {"text/event-stream": {}}}


@router.post("/runs", status_code=202, response_model=schemas.Run, tags=["Runs"])
async def submit(
    body: schemas.NewRun,
    service: ForCaller,
    idempotency_key: Annotated[str | None, Header(description="The same again starts no second run.")] = None,
) -> Response:
    """Starts a run, which goes on whatever becomes of this connection."""
    said = Said("user", body.task) if isinstance(body.task, str) else body.task and body.task.said()
    run_id = await service.submit(
        body.target,
        task_and_history([said])[0] if said else None,
        history=[message_of(message.said(message.role)) for message in body.history],
        conversation=body.conversation,
        interrupt=body.interrupt,
        key=idempotency_key,
    )
    return json_response(_listing(service, await service.info(run_id)), 202, run_header(run_id))


@router.get("/runs/{run_id}", response_model=schemas.Run, tags=["Runs"])
async def get_run(run_id: str, service: ForCaller) -> Response:
    """The run as it is now."""
    info = await service.info(run_id)
    if await service.runs.is_due(info):
        return json_response(
            _listing(service, info) | ({"status": "queued"} if info.status == "paused" else {})
        )
    return json_response(await _report(service, info))


@router.get("/runs/{run_id}/result", response_model=schemas.Run, tags=["Runs"])
async def get_result(run_id: str, service: ForCaller) -> Response:
    """Waits until the run ends or pauses."""
    return json_response(await _report(service, await service.info(run_id)))


@router.get("/runs/{run_id}/events", response_class=Response, responses={200: _STREAM}, tags=["Runs"])
async def get_events(
    run_id: str,
    service: ForCaller,
    last_event_id: Annotated[str | None, Header(description="Go on after this event.")] = None,
    paused: Annotated[bool, Query(description="End the stream at a pause too.")] = False,
) -> Response:
    """What has happened and what happens, up to an `end` event that has the run. After that one it gives 204."""
    info, cursor = await service.info(run_id), Cursor.parse(last_event_id or "-1")
    if cursor.has_ended and info.events - 1 == cursor.seq and info.status not in _NOT_ENDED:
        return Response(status_code=204)  # which stops a browser from connecting again

    async def frames() -> AsyncGenerator[bytes]:
        async with aclosing(service.updates(run_id, cursor, paused=paused)) as updates:
            async for update in updates:
                yield frame(update.data, update.type, update.id)
        yield frame(await _report(service, info), "end", f"{cursor}:end")

    # At shutdown it ends at once, as its client can go on from where it was.
    return event_stream(service, run_id, frames(), lambda error: frame(error.body(), "failure"), grace=0)


@router.post("/runs/{run_id}/answers", status_code=204, tags=["Runs"])
async def answer(run_id: str, body: schemas.NewAnswer, service: ForCaller) -> None:
    """Answers a question, and the run goes on. The same answer may be sent twice."""
    await service.answer(run_id, body.question, body.parsed())


@router.post("/runs/{run_id}/messages", status_code=204, tags=["Runs"])
async def send(run_id: str, body: schemas.NewMessage, service: ForCaller) -> None:
    """A further message for a run under way, which its role reads at its next step."""
    await service.info(run_id)
    await service.runs.send(run_id, task_and_history([body.said()])[0])


@router.post("/runs/{run_id}/signals", response_model=schemas.Signalled, tags=["Runs"])
async def signal(run_id: str, body: schemas.NewSignal, service: ForCaller) -> Response:
    """An outside event, before or after the run has come to wait for it."""
    await service.info(run_id)
    return json_response({"is_new": await service.runs.signal(run_id, body.name, body.value, id=body.id)})


@router.post("/runs/{run_id}/cancel", response_model=schemas.Cancelled, tags=["Runs"])
async def cancel(run_id: str, service: ForCaller) -> Response:
    await service.info(run_id)
    return json_response({"cancelled": await service.runs.cancel(run_id)})


@router.get("/conversations", response_model=list[schemas.Conversation], tags=["Conversations"])
async def list_conversations(
    service: ForCaller, limit: Annotated[int, Query(ge=1, le=1000)] = 50
) -> Response:
    """The caller's own, the most recently continued first."""
    return json_response(await service.conversations(limit))


@router.get(
    "/conversations/{conversation:path}", response_model=list[schemas.PublicMessage], tags=["Conversations"]
)
async def read_conversation(conversation: str, service: ForCaller) -> Response:
    return json_response(list(map(message_data, await service.messages(conversation))))


@router.delete("/conversations/{conversation:path}", status_code=204, tags=["Conversations"])
async def delete_conversation(conversation: str, service: ForCaller) -> None:
    """Deletes it with all its runs."""
    await service.delete(conversation)


def _listing(service: Service, info: RunInfo) -> Data:
    about = {"id": info.run_id, "target": info.meta["target"], "conversation": service.conversation_of(info)}
    return dict(schemas.Run.model_construct(**about, status=info.status))


async def _report(service: Service, info: RunInfo) -> Data:
    outcome = await service.outcome(info.run_id)
    reply, usage = answer_of(service, outcome.result), outcome.result.usage
    return (
        _listing(service, info)
        | state_of(outcome)
        | {"answer": reply and reply.content, "output": reply and reply.instruct_content and output_of(reply)}
        | {"usage": {name: getattr(usage, name) for name in schemas.Usage.model_fields}}
    )
