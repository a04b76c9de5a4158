"""The ReAct labels in both languages, and where a labelled answer ends."""

from __future__ import annotations

from rolecall.llm.replies.patterns import END_TOKEN, FENCE, MAX_PARTS, rx

_WORDS = {
    "input": r"(?:action|tool)[ _-]?input|(?:行动|动作|工具|操作)的?(?:输入|参数)|行動輸入",
    "final": r"final[ _-]?(?:answer|response)|最终(?:答案|回答|回复)|最終答案",
    "action": r"action|行动|动作|行動|動作",
    "thought": r"thought|thinking|思考|想法|思路",
    "observation": r"observation|观察结果|观察|观测|觀察",
    "answer": r"answer|答案|回答",
    "argument": r"input|arguments|args|parameters|输入|参数|輸入",
}

# How each of those begins, for a stream that must hold back a line until it knows.
STEMS = (
    "action", "tool", "final", "thought", "thinking", "observation", "answer",
    "行动", "动作", "行動", "動作", "工具", "操作", "最终", "最終",
    "思考", "想法", "思路", "观察", "观测", "觀察", "答案", "回答",
)  # fmt: skip


def label(*kinds: str) -> str:
    """A pattern for these labels, maybe numbered or in Markdown. The group that matched is the kind."""
    words = "|".join(f"(?P<{kind}>{_WORDS[kind]})" for kind in kinds)
    return (
        rf"[ \t\u3000\ufeff]{{0,16}}+(?:(?P<heading>#{{1,6}} ?)|[-*•] |\d{{1,2}}[.)、] ?)?"
        r"(?P<bold>\*\*|__|\*|【)?"
        rf"(?i:{words})(?: ?#?\d{{1,3}})?"
        r"(?:(?:\*\*|__|\*)? ?[:：](?(bold)(?:\*\*|__|\*|】)?)|】[:：]?"
        r"|(?(heading)(?:\*\*)?|(?(bold)\*\*|(?!)))(?=[ \r]{0,4}$))"
    )


def kind_of(groups: dict[str, str | None]) -> str:
    return next(kind for kind in _WORDS if groups.get(kind))


STEP = label("input", "final", "action", "thought", "observation", "answer")
INPUT = label("input", "argument")
FINAL = label("final")
HARMONY_FINAL = r"(?:<\|start\|>assistant)?<\|channel\|>final<\|message\|>"
_QUESTION = r"(?:Question|Human|User|问题)[:：]"
# Where a value without quotes or brackets ends.
BOUNDARY = (
    rf"^(?=[^\n]{{3}})(?:{STEP}|[ \t*]{{0,8}}PAUSE\b|{_QUESTION}|<tool_(?:call|response)>)"
    rf"| PAUSE[ \r]{{0,4}}$|{END_TOKEN}|(?<= )Observation:|(?<=[ 。])观察："
)
_IN_ANSWER = rf"{FENCE}|(?P<token>{END_TOKEN})|^(?=[^\n]{{3}})(?:{STEP}|{_QUESTION})"


def without_stop_word(text: str) -> str:
    """Some servers leave the start of the stop word on a last line."""
    head, _, last = text.strip().rpartition("\n")
    word = last.strip(" *#\r")
    if head and (word in ("观", "观察", "PAUSE") or (len(word) > 1 and "Observation:".startswith(word))):
        return head.rstrip()
    return text.strip()


def answer_from(text: str) -> tuple[str, bool]:
    """The answer that `text` starts with, and whether the model went on to something else after it."""
    for count, found in enumerate(rx(_IN_ANSWER).finditer(text)):
        if count == MAX_PARTS:
            break
        if found["ticks"]:
            continue
        if found["token"]:
            if rx(r"[ \r]*+$|<").match(text, found.end()):
                return text[: found.start()].strip(), True
            continue
        answer, rest = text[: found.start()].strip(), text[found.end() :].strip()
        if _runs_on(answer, found.groupdict(), rest):
            return answer, True
        break
    text = without_stop_word(text)
    return text.removesuffix("</s>").rstrip() if "<s>" not in text else text, False


def _runs_on(answer: str, groups: dict[str, str | None], rest: str) -> bool:
    """Whether a label after `answer` starts an invented next step, and is not a line of the answer."""
    if (
        not answer
        or groups["heading"]
        or rx(r"[:：][ *\r]{0,4}$|\n[-* ]{0,4}\w[\w ]{0,20}[:：]").search(answer)
    ):
        return False
    if groups["thought"] or groups["observation"]:
        return True
    if groups["final"]:
        return rest.startswith(answer)
    if groups["action"]:
        return rx(r"(?i:none|n/a|无)\W?$").match(rest) is not None
    if groups["input"] or groups["answer"]:
        return False
    return rx(rf"[^\n]*+\s*+{label('thought', 'action', 'final')}").match(rest) is not None
