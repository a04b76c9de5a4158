"""The tools with which a model makes a handoff. They use only the public API."""

from __future__ import annotations

from functools import lru_cache

from rolecall.actions.tool import Tool, tool
from rolecall.messages import Message

HANDOFF = "Handoff"  # the cause of the message that makes one
_WORDING = {
    "en": {
        "tool": "Hand the conversation to {receiver}, who then answers the user in your place. This ends your turn. "
        "They see what was said in the open, but not your tool results or private messages: "
        "put what they need of those in `note`.",
        "summarised": " Nor do they see your summary of the earlier conversation.",
        "done": "{sender} has handed the conversation to {receiver}, who now answers the user.",
        "note": " Note from {sender}: {note}",
    },
    "zh": {
        "tool": "把对话转交给{receiver}，由其代替你回答用户。调用后你的本轮结束。"
        "对方能看到公开的对话，但看不到你的工具结果和私信：需要告知的内容请写在 `note` 里。",
        "summarised": "对方也看不到你对早先对话的摘要。",
        "done": "{sender}已把对话转交给{receiver}，现在由{receiver}回答用户。",
        "note": "{sender}的备注：{note}",
    },
}


@lru_cache(maxsize=1024)  # making a tool's schema takes longer than a turn
def transfer_tool(sender: str, receiver: str, summary: str, language: str, has_forgotten: bool) -> Tool:
    """`summary` describes the receiver. `has_forgotten` says that the sender's early messages are summarised."""
    wording = _WORDING[language]

    async def transfer(note: str | None = None) -> str:
        text = wording["done"] + (wording["note"] if note else "")
        return text.format(sender=sender, receiver=receiver, note=note)

    return tool(
        transfer,
        name=f"transfer_to_{'_'.join(receiver.split())}",
        description=wording["tool"].format(receiver=summary)
        + (wording["summarised"] if has_forgotten else ""),
        idempotent=True,
        ends_turn=lambda text: Message(str(text), cause_by=HANDOFF, send_to=receiver),
    )
