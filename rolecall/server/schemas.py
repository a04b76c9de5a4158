"""The bodies of rolecall's own routes, as the OpenAPI document describes them."""

from __future__ import annotations

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, StrictBool

from rolecall import Approve, ConfigError, Question, Refuse, Reply, Wait
from rolecall.server.conversation import Said

Data = dict[str, Any]  # a JSON object
Answer = Approve | Refuse | Reply


class _Request(BaseModel):
    model_config = ConfigDict(extra="forbid")


class NewMessage(_Request):
    text: str
    images: list[str] = Field([], description="http, https or data URLs.")
    files: list[str] = Field([], description="PDFs and text files, as data URLs.")

    def said(self, role: str = "user") -> Said:
        return Said(role, self.text, self.images, self.files)


class EarlierMessage(NewMessage):
    role: Literal["user", "assistant"]


class NewRun(_Request):
    target: str
    task: str | NewMessage | None = Field(None, description="Only an SOP that uses no input can do without.")
    history: list[EarlierMessage] = Field([], description="Ignored if the conversation has begun.")
    conversation: str | None = Field(None, description="Makes this the next turn of a stored conversation.")
    interrupt: StrictBool = Field(False, description="Closes that conversation's paused turn, if it has one.")


class NewAnswer(_Request):
    question: str = Field(description="Its id.")
    answer: Literal["approve", "refuse", "reply"]
    text: str = Field("", description="The reason for a refusal, or the words of a reply.")
    args: dict[str, Any] | None = Field(None, description="With approve: the arguments to change.")

    def parsed(self) -> Answer:
        if self.answer == "approve":
            return Approve(self.args)
        if self.args is not None:
            raise ConfigError('Only "approve" takes args.')
        return Refuse(self.text) if self.answer == "refuse" else Reply(self.text)


class NewSignal(_Request):
    name: str
    value: Any = None
    id: str | None = Field(None, description="A signal that is sent again with the same id counts once.")


class Signalled(BaseModel):
    is_new: bool


class Cancelled(BaseModel):
    cancelled: bool = Field(description="False if the run had stopped already.")


class Usage(BaseModel):
    model_calls: int
    tool_calls: int
    input_tokens: int
    output_tokens: int


class Run(BaseModel):
    """All after `status` is filled in once the run has ended or paused."""

    id: str
    target: str
    conversation: str | None
    status: str = Field(description="queued, running, crashed, paused, finished, or another stop reason.")
    answer: str | None = None
    output: Any = Field(None, description="The answer as a value, if it is typed.")
    pending: list[Question] = []
    waits: list[Wait] = []
    due: float | None = Field(None, description="When it will go on by itself, in seconds since the epoch.")
    error: str | None = None
    usage: Usage | None = None


class Conversation(BaseModel):
    """`run_id`, `status` and `updated` are those of its latest turn."""

    id: str
    target: str
    turns: int
    run_id: str
    status: str
    updated: float


class PublicMessage(BaseModel):
    role: str = Field(description="The role that said it. It is empty for the user.")
    text: str
    images: list[str] = []
    files: list[str] = []
    output: Any = None


class ErrorDetail(BaseModel):
    message: str
    type: str
    param: str | None
    code: str


class Error(BaseModel):
    error: ErrorDetail
