"""Changes every text inside a value, and keeps the value's shape."""

from __future__ import annotations

import copy
import re
from collections import Counter, deque
from collections.abc import Callable, Mapping
from typing import Any

from pydantic import BaseModel

from rolecall.attachments import PDF, bytes_in, data_url, file_name, is_text, media_type_of, text_in, text_url
from rolecall.messages import Fields, Message, files_of
from rolecall.values import is_record, json_text, plain_data, record_fields

_ENCODED = re.compile(r"data:(?:image/\w+|application/pdf);base64,[A-Za-z0-9+/]+=*")


def map_text(value: Any, change: Callable[[str], str], *, check_whole: bool = False) -> Any:
    """A copy of a value with `change` applied to each text in it, or the value itself if none changes.

    It reaches into Messages and their text files, models, dataclasses, collections and tables. Numbers and
    other objects are read as text. `change` may get a text more than once, and its own results too.

    With `check_whole`, it also gets the copy as a model would read it, which may show more, such as a
    computed field. If it changes that, the result is that text.
    """
    rewriter = _Rewriter(change)
    return rewriter.value(value) if check_whole else rewriter.rebuilt(value)


class _Rewriter:
    def __init__(self, change: Callable[[str], str]) -> None:
        self._change = change

    def _text(self, text: str) -> str:
        """The same object if it is unchanged, since that is how every level above can tell."""
        changed = self._change(text)
        return text if changed == text else changed

    def _alters(self, text: str) -> bool:
        return self._change(text) != text

    def _message(self, message: Message) -> Message:
        content, typed = self._text(message.content), self.value(message.instruct_content)
        files = tuple(map(self._file, files_of(message)))
        changes: dict[str, Any] = {} if files == files_of(message) else {"files": files}
        if content is not message.content or typed is not message.instruct_content:
            changes |= {
                "content": content,
                "instruct_content": typed if isinstance(typed, BaseModel) else None,
            }
        return message.model_copy(update=changes) if changes else message

    def _file(self, url: str) -> str:
        """Of a PDF, only the name is changed."""
        name = file_name(url)
        if is_text(url):
            text = text_in(url)
            return (
                text_url(self._text(text), self._text(name))
                if self._alters(name) or self._alters(text)
                else url
            )
        return data_url(PDF, bytes_in(url), self._text(name)) if self._alters(name) else url

    def value(self, value: Any) -> Any:
        """The value in its own shape if that leaves nothing to change, and else its changed text."""
        try:
            changed = self.rebuilt(value)
        except RecursionError:  # it contains itself
            changed = value
        if isinstance(changed, str | Message | None):
            return changed
        shown = json_text(changed)  # may hold more than the fields do, such as a computed one
        return self._text(shown) if self._alters(shown) else changed

    def rebuilt(self, value: Any) -> Any:
        """The same object if nothing in it changes, else a copy: a tool may have returned its own data."""
        match value:
            case None | bool():
                return value
            case str():
                return value if _ENCODED.fullmatch(value) else self._text(value)
            case bytes() | bytearray() if media_type_of(bytes(value)):  # a change would only damage it
                return value
            case bytes() | bytearray():
                text = value.decode(errors="surrogateescape")
                return self._text(text).encode(errors="surrogateescape") if self._alters(text) else value
            case Message():
                return self._message(value)
            case BaseModel():
                return self._model(value)
            case Mapping():
                return self._mapping(value)
            case list() | tuple() | set() | frozenset() | deque():
                items = [self.rebuilt(item) for item in value]
                if all(new is old for new, old in zip(items, value, strict=True)):
                    return value
                kind: Any = type(value)
                return kind._make(items) if hasattr(kind, "_make") else _plain_class(value)(items)
            case _ if is_record(value):
                return self._dataclass(value)
        if (data := plain_data(value)) is not value:  # the text of a table shows only some of it
            return value if (changed := self.rebuilt(data)) is data else changed
        text = str(value)
        return self._text(text) if self._alters(text) else value

    def _changes(self, fields: Mapping[str, Any]) -> dict[str, Any]:
        return {name: new for name, old in fields.items() if (new := self.rebuilt(old)) is not old}

    def _mapping(self, mapping: Mapping[Any, Any]) -> Mapping[Any, Any]:
        changed: dict[Any, Any] = {}
        is_changed, uses = False, Counter[Any]()
        for key, item in mapping.items():
            new_key, new_item = self.rebuilt(key), self.rebuilt(item)
            is_changed = is_changed or new_key is not key or new_item is not item
            uses[new_key] += 1  # two keys may become the same, and neither entry may be lost
            changed[new_key if uses[new_key] == 1 else f"{new_key} ({uses[new_key]})"] = new_item
        return changed if is_changed else mapping

    def _dataclass(self, record: Any) -> Any:
        changes = self._changes(record_fields(record) | getattr(record, "__dict__", {}))
        changed = copy.copy(record) if changes else record
        for name, item in changes.items():
            object.__setattr__(changed, name, item)  # it may be frozen
        return changed

    def _model(self, model: BaseModel) -> Any:
        changes = self._changes(record_fields(model))
        if not changes:
            return model
        changed = model.model_copy(update=changes)
        try:
            changed.model_dump(warnings="error")
        except Exception:  # the new text does not fit its field, such as an int
            data = self.rebuilt(model.model_dump())
            return Fields.model_construct(**data) if isinstance(data, dict) else data
        return changed


def _plain_class(items: object) -> type:
    """A subclass may take other arguments than the built-in class that it extends."""
    return next(kind for kind in (list, tuple, set, frozenset, deque) if isinstance(items, kind))
