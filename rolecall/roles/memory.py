"""A role's memory: its messages, and the conversation that its model has seen."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator
from typing import Any

from rolecall.actions.action import watched_names
from rolecall.errors import ConfigError
from rolecall.llm.chat import Chat, said_by_other
from rolecall.llm.content import text_of
from rolecall.llm.shorten import has_summary
from rolecall.messages import Message, name_of
from rolecall.runtime.state import Records


class Memory:
    """A role's messages, in the order in which it learned of them. It holds each message once."""

    def __init__(self, messages: Iterable[Message] = ()) -> None:
        self.clear()
        self.add_batch(messages)

    def clear(self) -> None:
        """Forget everything."""
        self._messages: list[Message] = []
        self._places: dict[str, int] = {}
        self._chat = Chat()
        self._shown = 0  # how many of the messages the chat has

    def add(self, message: Message) -> None:
        if not isinstance(message, Message):
            raise ConfigError(f"A memory holds Messages, not {type(message).__name__}. Use Message(text).")
        if message.id not in self._places:
            self._places[message.id] = len(self._messages)
            self._messages.append(message)

    def add_batch(self, messages: Iterable[Message]) -> None:
        for message in messages:
            self.add(message)

    def get(self, k: int = 0) -> list[Message]:
        """A new list of the last `k` messages, or of all of them if `k` is 0."""
        return self._messages[-k:]

    def get_by_action(self, action: Any) -> list[Message]:
        """The messages caused by an Action (class, instance or name), or by any of several."""
        names = set(watched_names(action))
        return [m for m in self._messages if m.cause_by in names or not names.isdisjoint(m.cause_types)]

    get_by_actions = get_by_action

    def get_by_role(self, role: Any) -> list[Message]:
        """The messages whose `role` or sender is this."""
        name = name_of(role)
        return [message for message in self._messages if name in (message.role, message.sent_from)]

    def count(self) -> int:
        return len(self._messages)

    __len__ = count

    def __iter__(self) -> Iterator[Message]:
        return iter(self._messages)

    def __contains__(self, message: Message) -> bool:
        return message.id in self._places


# What the framework does with a memory, kept out of the class that users see.


def place_of(memory: Memory, message: Message) -> int | None:
    return memory._places.get(message.id)


def remember(memory: Memory, message: Message) -> None:
    """Add a message, or replace the draft of it that the role's own code added."""
    if (place := memory._places.get(message.id)) is None:
        memory.add(message)
    else:
        memory._messages[place] = message


def forget_since(memory: Memory, start: int, sender: str, keep: Container[str]) -> None:
    """Forget what a role has said to itself since a place in its memory, and its last words to its model.

    Private messages stay, as do those whose ids are in `keep`.
    """
    shown, messages = memory._messages[: memory._shown], memory._messages
    later = [m for m in messages[start:] if m.sent_from != sender or m.send_to or m.id in keep]
    for message in messages[start:]:
        del memory._places[message.id]
    del messages[start:]
    memory.add_batch(later)
    memory._shown = sum(message.id in memory._places for message in shown)
    memory._chat.forget_replies()


def conversation_of(
    memory: Memory, owner: str, *, without: Message | None = None, before: Message | None = None
) -> Chat:
    """The chat, with the messages that it has not seen yet, up to the one that it must stop `before`."""
    chat, end = memory._chat, memory._places.get(before.id, 0) if before else len(memory._messages)
    for message in memory._messages[memory._shown : end]:
        if without is not None and message.id == without.id:
            continue
        if message.sent_from == owner or (message.role == "assistant" and not message.sent_from):
            chat.add({"role": "assistant", "content": message.content or "…"})
        else:
            chat.add(said_by_other(message))
            chat.task_at = len(chat.messages) - 1
    memory._shown = max(memory._shown, end)
    return chat


def work_so_far(prompt: Message, memory: Memory, owner: str) -> str:
    """What a turn that was stopped had done about its prompt: its calls and their results, as text."""
    if prompt not in memory:
        return ""
    chat, lines = conversation_of(memory, owner), []
    for message in chat.messages[chat.task_at + 1 :]:
        calls = (call["function"] for call in message.get("tool_calls") or ())
        lines += [text_of(message), *(f"{call['name']}({call['arguments']})" for call in calls)]
    return "\n".join(filter(None, lines))


def copy_of(memory: Memory) -> Memory:
    twin = Memory()
    twin._messages, twin._places = list(memory._messages), dict(memory._places)
    twin._chat, twin._shown = memory._chat.copy(), memory._shown
    return twin


def memory_with_chat(messages: Iterable[Message], chat: Chat) -> Memory:
    """A memory whose model has seen these messages, as this chat."""
    memory = Memory(messages)
    memory._chat, memory._shown = chat, len(memory)
    return memory


def is_summarised(memory: Memory) -> bool:
    return has_summary(memory._chat.messages)


def adopt_summary(memory: Memory, messages: list[Message], chat: Chat) -> None:
    """Take over a chat that stands for these messages, if it has a summary and they are the memory's first."""
    if (
        has_summary(chat.messages)
        and memory._shown <= len(messages)
        and memory._messages[: len(messages)] == messages
    ):
        memory._chat, memory._shown = chat, len(messages)


def memory_records(memory: Memory) -> Records:
    chat = memory._chat
    marks = [memory._shown, chat.task_at, chat.in_text] if chat.messages else []
    return {"memory": memory._messages, "chat": chat.messages, "chat_marks": marks}


def restore_memory(memory: Memory, records: Records) -> None:
    memory.clear()
    memory.add_batch(records.get("memory", ()))
    memory._shown, task_at, in_text = records.get("chat_marks") or (0, 0, False)
    memory._chat = Chat(records.get("chat"), task_at)
    memory._chat.in_text = in_text


def patch_memory(memory: Memory, name: str, start: int, items: list[Any]) -> None:
    """Replace the end of one of its records. From 0 that makes a new list, as forgetting does."""
    chat = memory._chat
    if name == "chat_marks":
        memory._shown, chat.task_at, chat.in_text = items or (0, 0, False)
    elif name == "chat":
        chat.replace_from(start, items)
    elif start == 0:
        memory._messages, memory._places = [], {}
        memory.add_batch(items)
    else:
        for message in memory._messages[start:]:
            del memory._places[message.id]
        del memory._messages[start:]
        memory.add_batch(items)


def drop_summarised(memory: Memory) -> None:
    """Forget the oldest messages, once a summary has taken their place in the prompt."""
    excess = len(memory) - max(2 * len(memory._chat.messages), 20)
    if memory._chat.messages and 0 < excess <= memory._shown:
        memory._messages, memory._shown = memory._messages[excess:], memory._shown - excess
        memory._places = {message.id: place for place, message in enumerate(memory._messages)}
