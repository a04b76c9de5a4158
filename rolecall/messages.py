"""The message: all that roles know of each other."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterable, Mapping
from contextvars import ContextVar
from enum import Enum
from functools import lru_cache
from io import IOBase
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    RootModel,
    SerializeAsAny,
    field_validator,
    model_validator,
)

from rolecall.attachments import file_url, image_url, is_picture
from rolecall.errors import ConfigError, describe
from rolecall.values import HasAttachments, shown

USER_REQUIREMENT = "UserRequirement"
FOLLOW_UP = "FollowUp"  # among the `cause_types` of what the user sends to a run under way
_EVERYONE = "<all>"  # MetaGPT's spelling of "no addressee"
NOBODY = "<none>"

# Inside a run, ids come from the place in the run, so that resumed code makes the same ones again.
id_source: ContextVar[Callable[[], str] | None] = ContextVar("rolecall_ids", default=None)


class Cause:
    """The base of Action. `__watched_as__` has the names under which a class is watched, its own first."""

    __watched_as__: ClassVar[tuple[str, ...]] = ()


def _new_id() -> str:
    source = id_source.get()
    return source() if source else os.urandom(8).hex()


def name_of(thing: Any) -> str:
    """The name of a role or action, given as a name, an instance or a class."""
    if isinstance(thing, str):
        return thing
    if isinstance(thing, type):
        declared = getattr(thing, "model_fields", {}).get("name")
        if declared is not None and isinstance(declared.default, str) and declared.default:
            return declared.default
        return thing.__name__
    name = getattr(thing, "name", None)
    if not isinstance(name, str):
        raise ConfigError(f"Expected a role, an Action or a name, and got {thing!r}.")
    return name


def names_of(things: Any) -> list[str]:
    """The names of one or several roles or actions."""
    if things is None:
        return []
    if isinstance(things, str | type | BaseModel) or not isinstance(things, Iterable):
        return [name_of(things)]
    return [name_of(thing) for thing in things]


def cause_fields(cause: Any) -> dict[str, Any]:
    """A message's `cause_by`, and the other names under which a watcher may know that action."""
    name = name_of(cause)
    cls = cause if isinstance(cause, type) else type(cause)
    return {
        "cause_by": name,
        "cause_types": _without(name, cls.__watched_as__ if issubclass(cls, Cause) else ()),
    }


@lru_cache(maxsize=1024)  # so that the messages of one action share a tuple
def _without(name: str, names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(other for other in names if other != name)


def _with_names(given: Mapping[str, Any]) -> dict[str, Any]:
    fields = dict(given)
    if not isinstance(fields.get("cause_by", ""), str):
        fields.update(cause_fields(fields["cause_by"]))
    if "sent_from" in fields:
        fields["sent_from"] = name_of(fields["sent_from"])
    if "send_to" in fields:
        names = frozenset(names_of(fields["send_to"]))
        # An empty list of addressees means nobody, so that a filter which matches no role cannot make
        # a secret public. An empty `send_to` taken from another message, or a stored one, means everybody.
        if not (names or isinstance(fields["send_to"], frozenset | None) or "id" in fields):
            names = frozenset({NOBODY})
        fields["send_to"] = frozenset() if _EVERYONE in names or names == {""} else names
    return fields


def _several(things: Any) -> Iterable[Any]:
    is_one = isinstance(things, str | bytes | bytearray | IOBase) or not isinstance(things, Iterable)
    return [things] if is_one else things


def _file_urls(files: Any) -> tuple[str, ...]:
    return tuple(map(file_url, _several(files)))


_AS_FILE_URLS = BeforeValidator(_file_urls)


class Message(BaseModel, HasAttachments):
    """What a role says. With `send_to` it is private to those named; without, it is for whoever watches.

    `images` takes URLs, `Path`s, bytes and PIL images. `files` takes PDFs and text files, as `Path`s, bytes
    and data URLs. In a turn, `role`, `cause_by` and `sent_from` default to the role and its todo.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    id: str = Field(default_factory=_new_id)
    content: str
    role: str = "user"
    cause_by: str = USER_REQUIREMENT
    cause_types: tuple[str, ...] = ()
    sent_from: str = ""
    send_to: frozenset[str] = frozenset()
    instruct_content: SerializeAsAny[BaseModel] | None = None
    images: tuple[str, ...] = ()
    wake: bool = True
    files: Annotated[tuple[str, ...], _AS_FILE_URLS] = Field(default=(), exclude_if=lambda files: not files)

    if TYPE_CHECKING:

        def __init__(
            self,
            content: str = "",
            *,
            id: str | None = None,
            role: str | None = None,
            cause_by: object = None,
            cause_types: Iterable[str] | None = None,
            sent_from: object = None,
            send_to: object = None,
            instruct_content: BaseModel | None = None,
            images: object = None,
            wake: bool | None = None,
            files: str | Path | bytes | Iterable[str | Path | bytes] | None = None,
        ) -> None: ...

    else:

        def __init__(self, content="", **fields):
            super().__init__(content=content, **fields)

    @model_validator(mode="before")
    @classmethod
    def _names(cls, fields: Any) -> Any:
        if not isinstance(fields, dict):
            return fields
        # With an id, these are the fields of a Message that was dumped.
        if "id" in fields and not isinstance(fields.get("instruct_content"), BaseModel | None):
            fields = fields | {"instruct_content": _without_class(fields["instruct_content"])}
        return _with_names({name: v for name, v in fields.items() if v is not None or name == "content"})

    @field_validator("instruct_content", mode="plain")
    @classmethod
    def _any_model(cls, value: Any) -> Any:
        if not isinstance(value, BaseModel):
            raise ValueError(f"instruct_content takes a pydantic model, not {type(value).__name__}")
        return value

    @field_validator("images", mode="before")
    @classmethod
    def _urls(cls, images: Any) -> Any:
        return [image_url(image) for image in _several(images)]

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """`update` may name addressees, a sender, a cause and files in every way that the constructor takes."""
        if update and "files" in update and _has_files(type(self)):
            update = {**update, "files": _file_urls(update["files"] or ())}
        return super().model_copy(update=update and _with_names(update), deep=deep)

    def __text_and_attachments__(self) -> tuple[str, tuple[str, ...]]:
        return self.content, attachments_of(self)

    def __str__(self) -> str:
        return f"{self.role}: {self.content}"

    __repr__ = __str__

    def __hash__(self) -> int:
        return hash(self.id)


_DEFAULTS = vars(Message.model_construct(id="", content=""))
_STATE_FROM_A_ROLE = {
    # Messages are frozen, so they can share this set, which takes more memory than all the rest of one.
    "__pydantic_fields_set__": {"id", "content", "role", "sent_from", "cause_by", "cause_types"},
    "__pydantic_extra__": None,
    "__pydantic_private__": None,
}


class Value(BaseModel):
    """Carries a typed result that is not a pydantic model, such as a list, as `instruct_content`."""

    model_config = ConfigDict(defer_build=True)

    value: Any


class Fields(BaseModel):
    """The `instruct_content` of a message that was loaded from JSON, which does not name its class."""

    model_config = ConfigDict(extra="allow", defer_build=True)


def _without_class(dumped: Any) -> BaseModel:
    if not isinstance(dumped, dict):
        return RootModel[Any](dumped)
    return Value(**dumped) if dumped.keys() == {"value"} else Fields.model_validate(dumped)


def to_message(result: Any, **fields: Any) -> Message:
    """A message whose content is the result's text, and which keeps the result itself if it is typed."""
    if not isinstance(result, str) or isinstance(result, Enum):
        fields["instruct_content"] = result if isinstance(result, BaseModel) else Value(value=result)
    text, urls = shown(result)
    return Message(text, **attached(urls) | fields)


def message_from(sender: str, role: str, result: Any, cause: Any) -> Message:
    """`to_message` for a role's result. Plain text skips validation, which is a tenth of a turn's cost."""
    fields = {"role": role, "sent_from": sender, **({} if cause is None else cause_fields(cause))}
    if type(result) is not str or cause is None:
        return to_message(result, **fields)
    message = Message.__new__(Message)
    values = {**_DEFAULTS, "id": _new_id(), "content": result, **fields}
    message.__setstate__({"__dict__": values, **_STATE_FROM_A_ROLE})
    return message


def with_new_id(message: Message) -> Message:
    """The same message under a new id, since a memory takes each id only once."""
    return message.model_copy(update={"id": _new_id()})


def with_text(message: Message, text: str) -> Message:
    """A copy with another text, and with its typed value read from that. Raises ValueError if it cannot be."""
    typed = message.instruct_content
    if isinstance(typed, Value):
        typed = Value(value=json.loads(text))
    elif typed is not None:
        try:
            typed = type(typed).model_validate_json(text)
        except Exception as error:  # a validator of the user's may raise anything
            raise ValueError(describe(error)) from error
    return message.model_copy(update={"content": text, "instruct_content": typed})


def output_of(message: Message) -> Any:
    """The typed value that a message carries, or its text if it has none."""
    typed = message.instruct_content
    return message.content if typed is None else typed.value if isinstance(typed, Value) else typed


def files_of(message: Message) -> tuple[str, ...]:
    """The files attached to a message, as data URLs. A subclass's own field named `files` does not count."""
    return message.files if _has_files(type(message)) else ()


def _has_files(kind: type[Message]) -> bool:
    return kind is Message or _AS_FILE_URLS in kind.model_fields["files"].metadata


def attachments_of(*messages: Message) -> tuple[str, ...]:
    """The URLs of their pictures and files."""
    return tuple(url for message in messages for url in (*message.images, *files_of(message)))


def attached(urls: Iterable[str]) -> dict[str, Any]:
    """The keywords that attach these to a Message, each once."""
    distinct = dict.fromkeys(urls)
    images, files = (
        [url for url in distinct if is_picture(url)],
        [url for url in distinct if not is_picture(url)],
    )
    return {"images": images or None, "files": files or None}
