"""The body of a chat completion request. A target has its own model, tools and settings, so most fields are ignored."""

from __future__ import annotations

from typing import Annotated, Any, Literal
from urllib.parse import quote

from pydantic import BaseModel, Field

from rolecall.server.conversation import Said
from rolecall.server.errors import ApiError


class TextPart(BaseModel):
    type: Literal["text", "refusal"]
    text: str = ""


class ImageUrl(BaseModel):
    url: str


class ImagePart(BaseModel):
    type: Literal["image_url"]
    image_url: ImageUrl | str

    @property
    def url(self) -> str:
        return self.image_url if isinstance(self.image_url, str) else self.image_url.url


class File(BaseModel):
    file_data: str = Field(description="A PDF or a text file, as a data URL or in Base64.")
    filename: str = ""


class FilePart(BaseModel):
    type: Literal["file"]
    file: File

    @property
    def url(self) -> str:
        data, name = self.file.file_data, quote(self.file.filename, safe="", errors="replace")
        head, _, body = (data if data.startswith("data:") else f"data:;base64,{data}").partition(",")
        kind, *parameters = head.split(";")
        return f"{';'.join([kind, *([f'name={name}'] if name else []), *parameters])},{body}"


class ChatMessage(BaseModel):
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: list[Annotated[TextPart | ImagePart | FilePart, Field(discriminator="type")]] | str | None = None

    def said(self) -> Said:
        role = "tool" if self.role == "function" else self.role
        if not isinstance(self.content, list):
            return Said(role, self.content or "")
        text = "\n".join(part.text for part in self.content if isinstance(part, TextPart))
        images = [part.url for part in self.content if isinstance(part, ImagePart)]
        return Said(role, text, images, [part.url for part in self.content if isinstance(part, FilePart)])


class StreamOptions(BaseModel):
    include_usage: bool | None = False


class ChatRequest(BaseModel):
    model: str = Field(description="A target's name.")
    messages: list[ChatMessage] = Field(min_length=1)
    stream: bool | None = False
    stream_options: StreamOptions | None = None
    conversation: str | None = Field(None, description="Makes this the next turn of a stored conversation.")
    interrupt: bool = Field(False, description="Closes that conversation's paused turn, if it has one.")
    n: int | None = 1
    tool_choice: str | dict[str, Any] | None = None
    response_format: dict[str, Any] | None = None

    def refuse_what_cannot_be_given(self) -> None:
        if self.n not in (None, 1):
            raise ApiError(400, "unsupported", "A run gives one answer, so n must be 1.", param="n")
        if self.tool_choice not in (None, "auto", "none"):
            text = "A target calls its own tools and never the client's, so tool_choice cannot ask for one."
            raise ApiError(400, "unsupported", text, param="tool_choice")

    @property
    def wants_json(self) -> bool:
        return (self.response_format or {}).get("type") in ("json_object", "json_schema")
