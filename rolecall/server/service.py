"""What one caller can do with runs and conversations. All routes go through it, so none can reach another's."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from typing import Annotated, Any
from urllib.parse import quote

from fastapi import Depends
from starlette.requests import Request

from rolecall import (
    ConfigError,
    Message,
    NoSuchRun,
    NotServed,
    Reply,
    RunError,
    RunInfo,
    Runner,
    RunResult,
    RunTaken,
    SessionPaused,
    delete_session,
    read_session,
)
from rolecall.server.access import Caller
from rolecall.server.drafts import Cursor
from rolecall.server.errors import ApiError, as_api_error, log
from rolecall.server.schemas import Answer
from rolecall.server.updates import Show, Update, Updates, hashed_id, is_public, is_restated, without_error
from rolecall.utils import suggest
from rolecall.workers import Runs

_CALLERS = "@"  # starts the id of a session that belongs to a caller


@dataclass(frozen=True)
class Served:
    """With no `names`, any target that a worker serves may be asked for. `max_queue` is for workers."""

    runs: Runs
    names: Sequence[str] | None
    show: frozenset[Show]
    max_queue: int


@dataclass(frozen=True)
class Outcome:
    """How a run has stopped. `error` is only as much as clients may know."""

    result: RunResult
    error: ApiError | None


class Service:
    def __init__(self, served: Served, caller: Caller | None) -> None:
        self.runs, self.names, self.show = served.runs, served.names, served.show
        self._max_queue, self._caller = served.max_queue, caller and caller.id
        self._deps = caller and caller.deps
        self._prefix = f"{_CALLERS}{quote(caller.id, safe='')}/" if caller else ""
        if caller and caller.deps is not None:
            if not isinstance(self.runs, Runner):
                log.error(
                    "The deps from auth= cannot reach workers. Give each Worker deps_for= in their place."
                )
                raise ApiError(500, "server_error", "The server's auth function is faulty. Its log says how.")
            self.runs.set_deps(caller.id, caller.deps)

    def check_name(self, name: str) -> None:
        if self.names is not None and name not in self.names:
            hint, known = suggest(name, self.names), ", ".join(self.names)
            text = f'There is no model "{_shortened(name)}".{hint} Models: {known}.'
            raise ApiError(404, "model_not_found", text, param="model")

    async def submit(
        self,
        name: str,
        task: Message | None,
        *,
        history: Sequence[Message] = (),
        conversation: str | None = None,
        interrupt: bool = False,
        key: str | None = None,
    ) -> str:
        """A conversation that has begun has its own history. A request with a `key` seen before starts no run."""
        self.check_name(name)
        session = None if conversation is None else self._session(conversation)
        if session and (latest := await self.runs.latest_turn(session)):
            history = ()
            if not self._is_own_turn(latest) or latest.meta["target"] != name:
                text = f'This conversation is with another target. Begin a new one for "{name}".'
                raise ApiError(409, "other_target", text)
        run_id = None if key is None else hashed_id(f"{self._prefix}\n{key}", 12)
        options: dict[str, Any] = {
            "run_id": run_id,
            "session": session,
            "history": history,
            "caller": self._caller,
        }
        options |= {"interrupt": interrupt and session is not None, "need_worker": self.names is None}
        if isinstance(self.runs, Runner):
            return await self.runs.submit(name, task, deps=self._deps, **options)
        if await self.runs.backlog() >= self._max_queue and not (run_id and await self._find(run_id)):
            raise ApiError(
                429, "queue_full", f"{self._max_queue} runs wait, which is the most.", may_retry=True
            )
        try:
            return await self.runs.submit(name, task, **options)
        except NotServed:  # whose text has Temporal's address
            raise ApiError(
                404, "model_not_found", f'No worker serves "{_shortened(name)}".', param="model"
            ) from None

    async def info(self, run_id: str) -> RunInfo:
        """Another caller's run gives the same error as one that does not exist."""
        info = await self._find(run_id)
        if not (info and self._is_own(info)):
            raise ApiError(404, "run_not_found", f'There is no run "{_shortened(run_id)}".')
        return info

    async def _find(self, run_id: str) -> RunInfo | None:
        try:
            return await self.runs.info(run_id)
        except (NoSuchRun, ConfigError):  # the latter: no run can have that id, or it was not submitted here
            if not self.runs.is_open:
                raise
            return None

    async def answer(self, run_id: str, question_id: str, answer: Answer | str) -> None:
        if (await self.info(run_id)).status == "cancelled":
            raise ApiError(
                409, "cancelled", "The run was cancelled, or closed by its conversation's next turn."
            )
        text = answer.text if isinstance(answer, Reply) else answer
        if isinstance(text, str) and not text.strip():
            raise ConfigError("The reply is empty. Write something first, since an answer cannot be changed.")
        await self.runs.answer(run_id, question_id, answer)

    def _is_own(self, info: RunInfo) -> bool:
        is_served = self.names is None or info.meta.get("target") in self.names
        return is_served and info.meta.get("caller") == self._caller

    def _is_own_turn(self, info: RunInfo) -> bool:
        """The journal may also hold the sessions of other programs, whose turns were not submitted."""
        return "submitted" in info.meta and self._is_own(info)

    async def outcome(self, run_id: str) -> Outcome:
        """Wait until a run of this caller's ends or pauses."""
        try:
            return Outcome(await self.runs.result(run_id, paused=True), None)
        except RunError as error:
            return Outcome(error.result, self._failure(await self.info(run_id), error))

    def _failure(self, info: RunInfo, error: RunError) -> ApiError:
        if isinstance(error.__cause__, SessionPaused):
            return as_api_error(error.__cause__)
        hint = "" if info.events or info.meta["task"] else " It had no task, which its target may need."
        hidden = f"The run failed.{hint} The server's owner can see why with: rolecall show {info.run_id}"
        return ApiError(
            500, "run_failed", str(error) if "errors" in self.show else hidden, run_id=info.run_id
        )

    async def updates(
        self, run_id: str, after: Cursor | None = None, *, paused: bool = True
    ) -> AsyncGenerator[Update]:
        """What the caller may see of a run of theirs, as it happens."""
        updates = Updates(self.show, after or Cursor())
        async with aclosing(self.runs.events(run_id, paused=paused)) as events:
            async for event in events:
                for update in updates.of(event):
                    yield update

    def conversation_of(self, info: RunInfo) -> str | None:
        session: str | None = info.meta.get("session")
        return session and session.removeprefix(self._prefix)

    def _session(self, conversation: str) -> str:
        if not (conversation.strip() and conversation.isprintable() and len(conversation) <= 200):
            raise ConfigError("A conversation's id is printable text of 1 to 200 characters.")
        if not self._prefix and conversation.startswith(_CALLERS):
            raise ConfigError(f'A conversation\'s id may not start with "{_CALLERS}".')
        return self._prefix + conversation

    async def conversations(self, limit: int) -> list[dict[str, Any]]:
        """The most recently continued first."""
        found: list[dict[str, Any]] = []
        for session, turns in (await self.runs.sessions()).items():
            run = await self.runs.latest_turn(session) if session.startswith(self._prefix) else None
            if run and self._is_own_turn(run):
                about = {"id": self.conversation_of(run), "target": run.meta["target"], "turns": turns}
                found.append(about | {"run_id": run.run_id, "status": run.status, "updated": run.updated})
                if len(found) == limit:
                    break
        return found

    async def messages(self, conversation: str) -> list[Message]:
        session = await self._own_session(conversation)
        said = await read_session(session, journal=self.runs.journal)
        public = [without_error(message, self.show) for message in said if is_public(message, self.show)]
        return [
            now for before, now in zip([None, *public], public, strict=False) if not is_restated(now, before)
        ]

    async def delete(self, conversation: str) -> None:
        session = await self._own_session(conversation)
        try:
            await delete_session(session, journal=self.runs.journal)
        except RunTaken:
            raise ApiError(
                409, "busy", "A turn of this conversation is under way. Wait for it, or cancel it."
            ) from None

    async def _own_session(self, conversation: str) -> str:
        session = self._session(conversation)
        latest = await self.runs.latest_turn(session)
        if not (latest and self._is_own_turn(latest)):
            raise ApiError(
                404, "conversation_not_found", f'There is no conversation "{_shortened(conversation)}".'
            )
        return session


def _shortened(text: str) -> str:
    """What an error quotes of a client's text: at most 80 characters, on one line."""
    line = " ".join(text[:1000].split())  # it may be as long as the request's body
    return line if len(line) <= 80 else f"{line[:79]}…"


async def _service_of(request: Request) -> Service:
    service: Service = request.state.rolecall
    return service


ForCaller = Annotated[Service, Depends(_service_of)]
