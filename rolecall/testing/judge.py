"""A model that scores an answer or a conversation against a rubric."""

from __future__ import annotations

import json
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal

from pydantic import BaseModel, Field, ValidationError

from rolecall.errors import ConfigError, RunError
from rolecall.llm.asking import InvalidReply, Output, problems
from rolecall.llm.base import LLM
from rolecall.llm.chat import Chat
from rolecall.llm.replies.literals import whole_literal
from rolecall.llm.replies.patterns import unfenced
from rolecall.messages import Message
from rolecall.observe.usage import Usage
from rolecall.roles import Role
from rolecall.runtime.result import RunResult
from rolecall.runtime.runner import run
from rolecall.testing.asking import check_settings, next_reply
from rolecall.testing.conversations import Conversation
from rolecall.testing.prompts import prompts_in
from rolecall.text import clip, fill, printable

Work = str | RunResult | Conversation


@dataclass(frozen=True)
class Verdict:
    """What a `Judge` decided: a model-judged `score` from 0 to 1, and its `reason`. `usage` is the judge's own."""

    score: float
    reason: str
    usage: Usage = field(repr=False, compare=False)


@dataclass(frozen=True)
class Judge:
    """Scores work against a `rubric` in plain words. It is also a `scorer=` for `evaluate`.

    Without `llm`, it uses the model in the settings, or the eval's. `name` is its role in scripts and
    recordings.
    """

    rubric: str
    _: KW_ONLY
    llm: LLM | None = None
    language: Literal["en", "zh"] = "en"
    name: str = "Judge"

    def __post_init__(self) -> None:
        check_settings(self.llm, self.language, rubric=self.rubric, name=self.name)

    async def score(self, work: Work, *, task: str = "", reference: str = "") -> Verdict:
        """Judge a text, a run's answer to its task, or a conversation. `reference` is a right answer.

        Raises `RunError` if the model fails, or gives no valid verdict in three replies.
        """
        return verdict_of(await run(role_for(self), question_for(self, work, task, reference)))


async def assert_judged(
    work: Work, judge: Judge | str, *, at_least: float = 0.7, task: str = "", reference: str = ""
) -> Verdict:
    """Assert that a model gives the work a score of `at_least`, from 0 to 1, and return its verdict.

    `judge` is a `Judge`, or the rubric for one. The other arguments are those of `Judge.score`.
    """
    __tracebackhide__ = True
    if isinstance(at_least, bool) or not isinstance(at_least, int | float) or not 0 <= at_least <= 1:
        raise ConfigError(f"at_least= takes a number from 0 to 1, and got {at_least!r}.")
    judge = judge if isinstance(judge, Judge) else Judge(judge)
    verdict = await judge.score(work, task=task, reference=reference)
    if verdict.score < at_least:
        shown = str(work.answer if isinstance(work, RunResult) else work)
        lines = [
            f"The model-judged score is {verdict.score:g}, and at least {at_least:g} is needed.",
            f"Reason: {verdict.reason}",
            f"Rubric: {clip(judge.rubric, 1000)}",
            f"Judged:\n{clip(shown, 3000)}",
        ]
        raise AssertionError(printable("\n".join(lines)))
    return verdict


class Grade(BaseModel):
    # The reason comes first, so that a model has thought before it names a score.
    reason: str = Field(min_length=1)
    score: float = Field(ge=0, le=1, strict=True)  # or `true` would pass as 1


class JudgeRole(Role):
    """Its answer is a `Grade` as JSON."""

    language: str = "en"

    async def _react(self) -> Message:
        chat = Chat([{"role": "user", "content": self.rc.news[-1].content}])
        grade = await next_reply(chat, self.system_prompt, self._read, Output(Grade).server_schema)
        return Message(grade.model_dump_json())

    def _read(self, text: str) -> Grade:
        """JSON inside prose is not taken, since it may be a verdict that the judged text has planted."""
        try:
            return Grade.model_validate(whole_literal(unfenced(text)))
        except ValidationError as error:
            reason = problems(error)
        except ValueError:
            reason = prompts_in(self.language).not_json
        raise InvalidReply(text, reason, Output(Grade).again(reason, self.language))


def role_for(judge: Judge) -> Role:
    system = fill(prompts_in(judge.language).judge, rubric=judge.rubric.strip())
    return JudgeRole(judge.name, system_prompt=system, llm=judge.llm, language=judge.language)


def question_for(judge: Judge, work: Work, task: str, reference: str) -> str:
    """The work is quoted as JSON, so nothing in it can end the quotation or add a speaker."""
    prompts, material = prompts_in(judge.language), _material(work, task, reference)
    # Some servers would read a chat template's marks, such as <|im_end|>, as the end of the message.
    quoted = json.dumps(material, ensure_ascii=False, indent=1, default=str).replace("<|", r"\u003c|")
    return fill(prompts.material, fields="\n".join(prompts.fields[key] for key in material), material=quoted)


def _material(work: Work, task: str, reference: str) -> dict[str, Any]:
    judged: dict[str, Any]
    match work:
        case str():
            judged = {"answer": work}
        case Conversation():
            judged = {"conversation": [{"from": m.role, "text": m.content} for m in work.messages]}
        case RunResult() if work.answer is None:
            raise AssertionError(f"The run has no answer to judge. It stopped with: {work.stop.value}.")
        case RunResult():
            asked = (message.content for message in work.messages if not message.sent_from)
            task, judged = task or next(asked, ""), {"answer": work.answer}
        case _:
            raise ConfigError(f"A judge scores a text, a RunResult or a Conversation, not {work!r}.")
    context = {"task": task, "reference": reference}
    return {key: text for key, text in context.items() if text != ""} | judged


def verdict_of(result: RunResult) -> Verdict:
    if result.answer is None:
        raise RunError(f"The judge stopped without a verdict: {result.stop.value}.", result)
    grade = Grade.model_validate_json(result.answer)
    return Verdict(grade.score, grade.reason, result.usage)
