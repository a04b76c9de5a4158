"""A debate. Each side watches the one before it and listens to the rest, and a judge has the last word."""

from collections.abc import Mapping, Sequence
from itertools import takewhile
from typing import Any, Literal

from pydantic import BaseModel, Field, create_model

from rolecall import Action, ConfigError, Limits, Message, ReAct, Role, Team, UserRequirement

__all__ = ["Verdict", "make_team"]

PROMPTS = {
    "en": {
        "judge": "Judge",
        "sides": "For|Against",
        "goal": "Win the debate on the user's motion. Your side: {}",
        "speak": "Give your speech for this round, in 150 words at most. Answer what the others have said.",
        "decide": "Judge this debate on the arguments alone. Name the side that argued best, or null for a "
        "draw.",
        "won": "{} wins. {}",
        "draw": "A draw. {}",
    },
    "zh": {
        "judge": "评委",
        "sides": "正方|反方",
        "goal": "就用户给出的辩题赢得辩论。你的立场：{}",
        "speak": "请用中文作本轮发言，不超过 250 字，并回应其他各方的观点。",
        "decide": "请只根据论证评判这场辩论，用中文说明理由。指出表现最好的一方；平局则填 null。",
        "won": "{}获胜。{}",
        "draw": "平局。{}",
    },
}


class Verdict(BaseModel):
    """`winner` is a side's name, or None for a draw."""

    reasons: str = Field(min_length=1)
    winner: str | None


class Speak(Action):
    pass


class Decide(Action):
    sides: list[str]
    prompts: dict[str, str]

    async def run(self, history: list[Message]) -> Message:
        said = "\n\n".join(
            f"{message.sent_from or 'user'}: {message.content}" for message in _debate(history)
        )
        # With the names in the type, a winner who took no part is asked for again.
        winner: Any = Literal[(*self.sides, None)]
        form = create_model("Verdict", __base__=Verdict, winner=(winner, ...))
        verdict = Verdict(**dict(await self._aask(f"{said}\n\n{self.prompts['decide']}", output=form)))
        if verdict.winner is None:
            return Message(self.prompts["draw"].format(verdict.reasons), instruct_content=verdict)
        return Message(self.prompts["won"].format(verdict.winner, verdict.reasons), instruct_content=verdict)


class Participant(Role):
    """Acts only while the number of speeches so far is in `due`."""

    due: range

    async def _think(self) -> bool | None:
        return len(_debate(self.rc.history)) - 1 in self.due and await super()._think()


def _debate(history: list[Message]) -> list[Message]:
    """The latest motion and the speeches on it. A role also remembers earlier debates."""
    speeches = list(takewhile(lambda message: message.cause_by == "Speak", reversed(history)))
    return history[-len(speeches) - 1 :]


def make_team(
    sides: Sequence[str] | Mapping[str, str] = (), rounds: int = 2, language: Literal["en", "zh"] = "en"
) -> Team:
    """Make a team that debates the motion that it is run on. The result's `output` is a `Verdict`.

    `sides` are names, or a dict of names and positions. Each speaks `rounds` times, in this order.
    """
    if language not in PROMPTS:
        raise ConfigError(f"A debate is held in {' or '.join(PROMPTS)}, not {language!r}.")
    prompts = PROMPTS[language]
    names = [sides] if isinstance(sides, str) else list(sides or prompts["sides"].split("|"))
    if len(names) < 2 or len({*names, prompts["judge"]}) <= len(names) or not all(map(str.strip, names)):
        raise ConfigError(
            f"A debate needs two or more sides, with distinct names other than {prompts['judge']}. "
            f"Got {names}."
        )
    if rounds < 1:
        raise ConfigError(f"A debate needs at least one round, not {rounds}.")
    speeches, mode = rounds * len(names), ReAct(language=language)
    debaters = [
        Participant(
            name=name,
            goal=prompts["goal"].format(sides.get(name, name) if isinstance(sides, Mapping) else name),
            actions=[Speak(instruction=prompts["speak"])],
            watch=[names[place - 1]] if place else [UserRequirement, names[-1]],
            listen=[UserRequirement, Speak],
            mode=mode,
            due=range(speeches),
        )
        for place, name in enumerate(names)
    ]
    judge = Participant(
        name=prompts["judge"],
        actions=[Decide(sides=names, prompts=prompts)],
        watch=[names[-1]],
        listen=[UserRequirement, Speak],
        mode=mode,
        due=range(speeches, speeches + 1),
    )
    # Sides that repeat themselves must still reach the judge.
    limits = Limits(max_rounds=speeches + 1, max_repeats=None)
    return Team([*debaters, judge], name="debate", result=Decide, limits=limits)
