"""Research: a planning team gathers passages, a writer reports, and code checks every citation."""

from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from rolecall import (
    Action,
    ConfigError,
    Executor,
    Limits,
    Message,
    PlanExecute,
    Planner,
    ReAct,
    Replanner,
    Role,
    RunContext,
    StopReason,
    Team,
    run,
)
from rolecall.actions import builtin
from rolecall.scenarios.research.citations import ChineseDraft, Citation, Draft, Passage, check, retrieved
from rolecall.scenarios.research.prompts import PROMPTS, explained
from rolecall.scenarios.research.quotes import fault_in, fault_in_unbroken

__all__ = ["Report", "make_team"]

SHOWN = 40_000  # characters of passages in the writer's prompt, shared among them


class Findings(BaseModel):
    passages: list[Passage]
    stop: StopReason


class Report(BaseModel):
    """`text` is Markdown. It ends with the sources, and marks each citation that does not hold."""

    text: str
    citations: list[Citation]

    @property
    def ok(self) -> bool:
        """Whether it has citations, and all of them hold."""
        return bool(self.citations) and not any(citation.problem for citation in self.citations)


class Investigate(Action):
    """Runs a team inside this run, so that its events say what was retrieved, after a resume too."""

    team: Team
    prompts: dict[str, str]

    async def run(self, history: list[Message]) -> Message:
        question = history[-1].content
        result = await run(self.team.clone(), question)
        passages = retrieved(result.events)
        room = max(SHOWN // (len(passages) or 1), 400)
        listed = "\n\n".join(f"[{n}] {p.source}\n{p.text[:room]}" for n, p in enumerate(passages, 1))
        text = self.prompts["findings"].format(
            question, result.answer or "", listed or self.prompts["nothing"]
        )
        return Message(text, instruct_content=Findings(passages=passages, stop=result.stop))


class CheckCitations(Action):
    """Sends a draft back to its writer, or publishes it."""

    rewrites: int
    prompts: dict[str, str]

    async def run(self, history: list[Message]) -> Message:
        prompts, drafts = self.prompts, []
        for message in reversed(history):
            if isinstance(findings := message.instruct_content, Findings):
                break
            if isinstance(message.instruct_content, Draft):
                drafts.append(message.instruct_content)
        assert isinstance(findings, Findings)
        # A run that began under version 0.1 keeps its verdicts and their words, on which its later calls depend.
        is_new = RunContext().changed("rolecall:research-quotes")
        check_quote = fault_in if is_new else fault_in_unbroken
        text, citations = check(drafts[0], findings.passages, prompts["mark"], check_quote)
        problems = {c.label: explained(c, prompts) if is_new else c.problem for c in citations if c.problem}
        faults = [f"- [{label}] {problem}" for label, problem in problems.items()]
        if findings.passages and not citations:
            faults.append(prompts["uncited"])
        if faults and len(drafts) <= self.rewrites:
            return Message(prompts["again"].format("\n".join(faults)), send_to=history[-1].sent_from)
        sources = [
            f"- [{c.label}] " + (f"{prompts['mark']}: {problems[c.label]}" if c.problem else f"{c.source}")
            for c in citations
        ]
        ending = "\n".join([f"## {prompts['sources']}", *sources]) if sources else prompts["uncited"]
        if findings.stop is not StopReason.finished:
            ending = f"{prompts['early'].format(findings.stop.value)}\n\n{ending}"
        report = Report(text=f"{text.strip()}\n\n{ending}", citations=citations)
        return Message(report.text, instruct_content=report, cause_by="Report")


def make_team(
    documents: str | Path | None = None,
    tools: Any = None,
    rewrites: int = 2,
    language: Literal["en", "zh"] = "en",
) -> Team:
    """Make a team that researches the question that it is run on. The result's `output` is a `Report`.

    It searches `documents` and uses `tools`; with neither, the web. A draft with a bad citation goes back
    to the writer at most `rewrites` times.
    """
    if language not in PROMPTS:
        raise ConfigError(f"Research is written in {' or '.join(PROMPTS)}, not {language!r}.")
    if rewrites < 0:
        raise ConfigError(f"rewrites must be 0 or more, not {rewrites}.")
    prompts, mode = PROMPTS[language], ReAct(language=language)
    tools = [*builtin.documents(documents), tools or []] if documents is not None else tools
    tools = tools or [builtin.web_search, builtin.search_wiki, builtin.fetch_url]
    draft = ChineseDraft if language == "zh" else Draft
    searchers = Team(
        [
            Planner(goal=prompts["planner"], mode=PlanExecute(language=language, max_replans=3)),
            Executor(goal=prompts["executor"], tools=tools),
            Replanner(),
        ]
    )
    return Team(
        [
            Role(name="Researcher", actions=[Investigate(team=searchers, prompts=prompts)]),
            Role(name="Writer", goal=prompts["writer"], output=draft, watch=[Investigate], mode=mode),
            Role(
                name="Checker",
                actions=[CheckCitations(rewrites=rewrites, prompts=prompts)],
                watch=["Writer"],
                listen=[Investigate],
            ),
        ],
        name="research",
        result="Report",
        limits=Limits(max_repeats=max(3, rewrites + 1)),
    )
