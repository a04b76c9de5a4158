"""A run that has stopped, as clients are told of it."""

from __future__ import annotations

from dataclasses import asdict

from rolecall import Message, Question, RunResult, StopReason
from rolecall.server.schemas import Data
from rolecall.server.service import Outcome, Service
from rolecall.server.updates import without_error


def answer_of(service: Service, result: RunResult) -> Message | None:
    """A team's result is its last message, which may be a private one, or only a step on the way."""
    reply = result.reply
    is_over = result.stop not in (StopReason.paused, StopReason.error, StopReason.cancelled)
    if not (reply and is_over) or (reply.send_to and "everything" not in service.show):
        return None
    return without_error(reply, service.show)


def state_of(outcome: Outcome) -> Data:
    result = outcome.result
    return {
        "status": result.stop.value,
        "pending": list(map(_question_data, result.pending)),
        "waits": list(map(asdict, result.waits)),
        "due": result.due and result.due.timestamp(),
        "error": outcome.error and outcome.error.detail,
    }


def _question_data(question: Question) -> Data:
    """Most questions have no deadline, and leave it out."""
    return {name: value for name, value in asdict(question).items() if name != "due" or value is not None}
