"""What a team says to the models of its roles, by language."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class TeamPrompts:
    teammates: str
    senders: str
    readers: str
    no_readers: str
    all_hear: str
    about_tools: str
    send_message: str
    stay_silent: str
    finish: str
    sent: str
    silent: str
    unknown_name: str


PROMPTS = {
    "en": TeamPrompts(
        teammates="You work in a team. Your teammates:\n{}",
        senders="A teammate's message starts with their name, and a message without a name is the user's. "
        "Write only your own words, and do not start them with your name.",
        readers="Your reply goes to {}, and to any teammate whose message you are answering.",
        no_readers="Your reply goes to a teammate only if you are answering their message to you.",
        all_hear="One speaks at a time, and everyone hears your reply.",
        about_tools="Saying that you pass work on does nothing: to have another teammate act, call send_message. "
        "Their answer comes later, as a new message, so do not wait for it in this turn. "
        "Call finish once the user's task is done and no teammate still has a part in it, such as a review. "
        "If you have nothing to add, call stay_silent, and never reply only to thank or agree.",
        send_message="Send a private message to one teammate, who then acts on it. `to` is their name. "
        "They know the user's task but not your work, so put all that they need in `text`.",
        stay_silent="End your turn without a message.",
        finish="End the whole team's work. `answer` is all that the user will see, "
        "so give the complete result itself, and not a remark about it.",
        sent="Sent to {}. Any answer will come as a new message. To wait for it, call stay_silent.",
        silent="Your turn has ended.",
        unknown_name='You have no teammate "{name}", so nothing was sent. Your teammates: {names}.',
    ),
    "zh": TeamPrompts(
        teammates="你在一个团队中工作。你的队友：\n{}",
        senders="队友的消息以其名字开头，没有名字的消息来自用户。只写你自己要说的话，开头不要加你的名字。",
        readers="你的回复会发给{}；如果你在回答某位队友发给你的消息，对方也会收到。",
        no_readers="只有在回答某位队友发给你的消息时，你的回复才会发给对方。",
        all_hear="每次只有一人发言，所有人都能看到你的回复。",
        about_tools="只说要转交工作不会有任何效果：要让其他队友行动，请调用 send_message。"
        "对方的答复稍后会作为新消息到来，不要在本轮等待。"
        "用户的任务已完成，且不再需要任何队友参与（例如审阅）时，请调用 finish。"
        "没有要补充的内容时请调用 stay_silent，不要只为致谢或附和而回复。",
        send_message="给一位队友发私信，对方会据此行动。`to` 是对方的名字。"
        "对方知道用户的任务，但不知道你做过什么，请把所需信息都写在 `text` 里。",
        stay_silent="结束本轮，不发任何消息。",
        finish="结束整个团队的工作。用户只会看到 `answer`，请给出完整的结果本身，而不是对结果的说明。",
        sent="已发给{}。如有答复，会作为新消息到来。要等待答复，请调用 stay_silent。",
        silent="你的本轮已结束。",
        unknown_name="没有名为“{name}”的队友，消息未发送。你的队友：{names}。",
    ),
}
