"""A conversation with a model. It only grows, so that prefix caches hit, until it has to be shortened."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rolecall.attachments import with_text_files
from rolecall.errors import MEDIA_FAULT, ContextOverflow, ModelError
from rolecall.journal.events import Data
from rolecall.llm.calling import ToolsInPrompt, call_id, call_model
from rolecall.llm.content import content_of, text_of, tokens_of, without_tool_media
from rolecall.llm.prompt_log import PromptLog
from rolecall.llm.run_models import model_for
from rolecall.llm.shorten import shorten
from rolecall.llm.text_stream import ReplyStream
from rolecall.messages import Message, attachments_of
from rolecall.model_types import ChatMessage, Model, ModelRequest, ModelResponse, assistant_message
from rolecall.runtime.scope import Scope, current_scope

_OVERFLOWS = 8  # each halves the prompt
_AFTER_SHORTENING = 0.6  # of the budget, so that it is not needed again at the next step


def said_by_other(message: Message) -> ChatMessage:
    """The speaker goes in the text, because servers disagree about the `name` field."""
    text = f"{message.sent_from}: {message.content}" if message.sent_from else message.content
    urls = attachments_of(message)
    return {"role": "user", "content": content_of(with_text_files(text, urls), urls)}


class Chat:
    """`messages` holds all but the system prompt. Shortening replaces the list; nothing sent is edited."""

    def __init__(self, messages: list[ChatMessage] | None = None, task_at: int = 0) -> None:
        self.messages = messages or []
        self.task_at = task_at  # the message that the current turn answers
        self.in_text = False  # the server has rejected native tool calls
        self.was_shortened = False
        self.withheld_tools: frozenset[str] = frozenset()  # those that a hook took out of the last request
        self._rejected: list[ChatMessage] = []
        self._memo: dict[Any, Any] = {}
        self._system: list[ChatMessage] = []
        self._sent = len(self.messages)  # how many have been sent
        self._counted: tuple[list[ChatMessage], int, int] = (self.messages, 0, 0)

    def copy(self) -> Chat:
        """One that goes on by itself, and need not measure these messages again."""
        twin = Chat(list(self.messages), self.task_at)
        counted, length, tokens = self._counted
        twin.in_text = self.in_text
        twin._counted = (twin.messages, length, tokens) if counted is self.messages else twin._counted
        twin.follow(self)
        return twin

    def follow(self, other: Chat) -> None:
        """Record the next request as a difference from another chat's last."""
        self._memo = {key: log.copy() for key, log in other._memo.items() if isinstance(log, PromptLog)}

    def add(self, message: ChatMessage) -> None:
        if message["role"] == "user" and self.messages and self.messages[-1]["role"] == "tool":
            self.messages.append({"role": "assistant", "content": "…"})  # Mistral: no user after tool
        elif message["role"] != "user" and not self.messages:
            self.messages.append({"role": "user", "content": "…"})  # Gemini: a user speaks first
        self.messages.append(message)

    def tell(self, text: str) -> None:
        self.add({"role": "user", "content": text})

    def remark(self, text: str) -> None:
        """Add to the user's message that is about to be sent, if there is one."""
        last = self.messages[-1] if len(self.messages) > self._sent else {}
        if last.get("role") == "user" and isinstance(last["content"], str):
            self.messages[-1] = {**last, "content": f"{last['content']}\n\n{text}"}
        else:
            self.tell(text)

    def ask_again(self, reply: str, request: str, reason: str, echo: dict[str, Any] | None = None) -> None:
        """Add a reply that could not be used, and the `request` for another. The `reason` goes in an event."""
        if reason:
            current_scope().note("unreadable", reason=reason)
        start = len(self.messages)
        if reply.strip():
            self.add(assistant_message(reply, echo=echo))
        self.tell(request)
        self.count_as_replies(start)

    def count_as_replies(self, start: int) -> None:
        """Have `forget_replies` take out the messages from this index on."""
        self._rejected += self.messages[start:]

    def forget_replies(self) -> None:
        """Take out the current turn's last reply, and those before it that had to be asked for again."""
        current = self.messages[self.task_at + 1 :]
        kept = [message for message in current if not any(message is other for other in self._rejected)]
        while kept and kept[-1]["role"] == "assistant":
            kept.pop()
        self.messages[self.task_at + 1 :] = kept  # in place, so that a checkpoint still stores only the turn
        self._rejected, self._sent, self._counted = [], len(self.messages), (self.messages, 0, 0)

    def replace_from(self, start: int, messages: list[ChatMessage]) -> None:
        """Put recorded messages in place of those from an index on."""
        if self.messages[start:] != messages:
            self.messages = self.messages if start else []
            self.messages[start:] = messages
            self._sent, self._counted = len(self.messages), (self.messages, 0, 0)

    def new_call_id(self, index: int) -> str:
        """An id for a call in the reply that is about to be added."""
        scope = current_scope()
        return call_id(f"{scope.run.seed}{scope.key}.{len(self.messages)}.{index}")

    def tokens(self) -> int:
        counted, length, tokens = self._counted
        if counted is not self.messages:
            length = tokens = 0
        tokens += sum(map(tokens_of, self.messages[length:]))
        self._counted = self.messages, len(self.messages), tokens
        return tokens

    async def complete(
        self,
        llm: Model | None,
        system: str,
        *,
        tools: Sequence[dict[str, Any]] = (),
        output_schema: dict[str, Any] | None = None,
        stop: Sequence[str] = (),
        budget: int | None = None,
        in_prompt: ToolsInPrompt | None = None,
        stream: ReplyStream | None = None,
    ) -> ModelResponse:
        """Ask for the next reply, which is not added. `budget` is the tokens that the history may take."""
        scope = current_scope(lambda: text_of(self.messages[-1]))
        if system != (self._system[0]["content"] if self._system else ""):
            self._system = [{"role": "system", "content": system}] if system else []
        if not (scope.actor and scope.actor.is_human):
            await self._fit(scope, llm, budget, tools)
        overflows = 0
        while True:
            self._sent = len(self.messages)
            request = ModelRequest(
                self._system + self.messages, "", tools, output_schema, stop, None, self._memo
            )
            try:
                response = await call_model(llm, request, in_prompt, stream)
                self.withheld_tools = scope.withheld_tools
                return response
            except ContextOverflow:
                overflows += 1
                if overflows > _OVERFLOWS or not await self._shorten(scope, llm, self.tokens() // 2, True):
                    raise
            except ModelError as error:
                if MEDIA_FAULT not in vars(error) or not self._drop_tool_media(scope):
                    raise

    def _drop_tool_media(self, scope: Scope) -> bool:
        """Go on without the pictures and PDFs from tools. Those of the user are the task, and stay."""
        results = (event for event in scope.run.log.events if event.kind == "tool_result")
        from_tools = [url for event in results for url in event.data.get("attachments", ())]
        messages = without_tool_media(self.messages, self.task_at, from_tools)
        if messages == self.messages:
            return False
        self.messages = messages
        scope.note(
            "note", text="The server refused a tool's picture or PDF, so the model goes on without it."
        )
        return True

    async def _fit(self, scope: Scope, llm: Model | None, budget: int | None, tools: Any) -> None:
        """Shorten ahead of time, because some servers cut a long prompt silently."""

        def choose() -> Data | None:
            window = model_for(scope, llm).context_window
            if window:
                fixed = sum(map(tokens_of, self._system)) + len(str(tools or "")) // 4
                window = max(int(window * 0.85) - fixed, window // 8)
            hard = bool(window and self.tokens() > window)
            if not hard and not (budget and self.tokens() > budget):
                return None
            return {"target": int(min(filter(None, (window, budget))) * _AFTER_SHORTENING), "hard": hard}

        # A client may learn its window in mid-run, so this could be decided otherwise another time.
        if decision := scope.decide("shortening", "fit", choose):
            await self._shorten(scope, llm, decision["target"], decision["hard"])

    async def _shorten(self, scope: Scope, llm: Model | None, target: int, hard: bool) -> bool:
        before = self.tokens()
        messages, task_at = await shorten(llm, self.messages, self.task_at, target, hard=hard)
        if messages == self.messages:
            return False
        self.messages, self.task_at, self.was_shortened = messages, task_at, True
        scope.note("note", text=f"The prompt was shortened from about {before} to {self.tokens()} tokens.")
        return True
