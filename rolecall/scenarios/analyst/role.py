"""The Analyst: a ReAct role whose turn has a kernel, and ends with a delivery."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field, ValidationError

from rolecall import ConfigError, Limits, Message, Policy, ReAct, Role, StopReason, Turn
from rolecall.actions.builtin import sandbox_problem
from rolecall.scenarios.analyst import machine
from rolecall.scenarios.analyst.data import Paths, checked_paths
from rolecall.scenarios.analyst.delivery import deliver, finish_notebook
from rolecall.scenarios.analyst.notebook import Analysis
from rolecall.scenarios.analyst.prompts import PROMPTS
from rolecall.scenarios.analyst.report import Report, with_real_figures
from rolecall.scenarios.analyst.tools import make_tools
from rolecall.scenarios.analyst.workbench import Workbench, current_workbench


class Analyst(Role[Report]):
    """A role that answers questions by running code on `data`: a file, a folder, a list of them, or nothing.

    Each answer gets a new folder inside `folder`, and its message holds a `Report`. Variables last from turn to
    turn. `timeout` is in seconds for each cell. With `show_figures`, the model is sent the figures that it
    draws. `tools` are offered beside its own.
    """

    name: str = "Analyst"
    goal: str = "Answer questions about data by running code, with figures and a notebook"
    limits: Limits | None = Field(default=Limits(max_steps=40), repr=False)

    # Settings are not stored, so that a later turn of a session may be given other data.
    data: Paths = Field(default=None, exclude=True)
    folder: str | Path = Field(default="analysis", exclude=True)
    language: Literal["en", "zh"] = Field(default="en", exclude=True)
    timeout: float = Field(default=120, gt=0, exclude=True)
    max_memory_mb: int = Field(default=4096, gt=0, exclude=True)
    show_figures: bool = Field(default=True, exclude=True)

    analysis: Analysis = Field(default=Analysis(), repr=False)
    no_sandbox: str | None = Field(
        default=None, exclude=True, repr=False
    )  # why not; cells then need approval

    if not TYPE_CHECKING:  # A type checker keeps to Role's own keywords.

        def __init__(self, name=None, **fields):
            try:
                super().__init__(name, **fields)
            except ValidationError as error:  # pydantic wraps what `model_post_init` raises.
                first = error.errors()[0]
                cause, field = first.get("ctx", {}).get("error"), "".join(map(str, first["loc"][:1]))
                if isinstance(cause, ConfigError):
                    raise cause from None
                raise ConfigError(f"{type(self).__name__}'s {field}= is wrong: {first['msg']}.") from None

    def model_post_init(self, context: Any, /) -> None:
        super().model_post_init(context)
        machine.require_extra()
        self.data = checked_paths(self.data)
        self.folder = Path(self.folder).expanduser().resolve()
        react = ReAct(language=self.language) if self.mode == "react" else self.mode
        if not isinstance(react, ReAct):
            raise ConfigError(f"An Analyst makes its own plans. Its mode= takes ReAct(...), not {react!r}.")
        if react.language != "en":  # as when an SOP file names the language
            self.language = react.language
        self.mode = _Analysing(replace(react, language=self.language), self.language)
        given = self.tools if isinstance(self.tools, list | tuple) else [self.tools] if self.tools else []
        self.no_sandbox = sandbox_problem()
        self.tools = [*make_tools(PROMPTS[self.language], self.no_sandbox), *given]

    async def _react(self) -> Message | None:
        question = "\n\n".join(message.content for message in self.rc.news)
        async with Workbench(self, question) as bench:
            bench.briefing = await self.rc.run.effect(bench.write_briefing, idempotent=True)
            answer = await super()._react()
            if answer and answer.cause_by != "Handoff":
                answer = await self.__with_figures_mended(bench, answer)
            await finish_notebook(bench)
            if answer is None and bench.stop and self.analysis.cells_run:
                await deliver(bench, Message(""))  # The folder says why it holds no answer.
            if answer is None or answer.cause_by == "Handoff":
                return answer
            return await deliver(bench, answer)

    async def __with_figures_mended(self, bench: Workbench, answer: Message) -> Message:
        """An answer that names a figure which does not exist goes back to the model, once."""
        made = await self.rc.run.effect(bench.list_results, idempotent=True)
        missing = with_real_figures(answer.content, made, bench.prompts).missing
        if not missing or bench.stop:
            return answer
        real = ", ".join(made.figures) or bench.prompts.none
        self.rc.memory.add(Message(bench.prompts.mend_figures.format(", ".join(missing), real)))
        return await super()._react() or answer


@dataclass(frozen=True)
class _Analysing:
    """ReAct, with the workbench's briefing after whatever system prompt the role has."""

    react: ReAct
    language: str

    def policy(self, turn: Turn) -> Policy:
        return self.react.policy(_BriefedTurn(turn.role))


class _BriefedTurn(Turn):
    async def system_prompt(self) -> str:
        return f"{await super().system_prompt()}\n\n{current_workbench().briefing}".lstrip()

    def cut_short(self, reason: StopReason | str, **data: Any) -> None:
        current_workbench().stop = StopReason(reason)
        super().cut_short(reason, **data)
