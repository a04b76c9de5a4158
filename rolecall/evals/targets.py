"""What is measured: a fresh target for each item and mode."""

from __future__ import annotations

import inspect
import re
import sqlite3
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

from rolecall.actions import builtin
from rolecall.actions.fulltext import TOKENIZER, index_text, match_query
from rolecall.actions.tool import Tool, tool
from rolecall.errors import ConfigError, suggest
from rolecall.evals.datasets import Dataset, Item
from rolecall.roles import PlanExecute, ReAct, Role
from rolecall.roles.modes.named import mode_of
from rolecall.runtime.target import is_runnable, target_of

MODES = ("direct", "cot", "act_only", "react", "plan_and_act")
Modes = str | Sequence[str] | Mapping[str, Any] | None

_PARAGRAPHS_FOUND = 3
_ANSWER_FORMATS = {
    ("en", "number"): "The final answer is only a number.",
    ("en", "short"): "The final answer is as few words as possible, such as a name, a number, yes or no.",
    ("zh", "number"): "最终答案只写一个数。",
    ("zh", "short"): "最终答案尽量简短，例如一个名称、一个数、是或否。",
}


def plain_role(data: Dataset, wants: str, language: Any, protocol: Any) -> Role:
    """The role to measure where the user names none."""
    tools = []
    if data.format == "gsm8k":
        tools.append(builtin.calculate)
    if data.format == "humaneval":  # each call has an empty folder, so one that a crash cut off can run again
        tools.append(tool(builtin.python, idempotent=True))
    constraints = _ANSWER_FORMATS.get((language, wants), "")
    return Role("Assistant", constraints=constraints, tools=tools, mode=ReAct(protocol, language))


@dataclass(frozen=True)
class TargetFactory:
    """`target` is a Role, Team or SOP, or a function that makes one. `tools` are added to a Role's own."""

    target: Any
    tools: Sequence[Any]

    async def fresh(self) -> Any:
        made = self.target
        if is_runnable(made):
            made = made.clone()
        elif callable(made):
            made = made()
            made = await made if inspect.isawaitable(made) else made
            made = made.clone() if is_runnable(made) else made  # it may be the same one each time
        target_of(made)
        if not isinstance(made, Role) and self.tools:
            raise ConfigError("Tools can be added to a Role. In a Team or SOP, give them to its roles.")
        if added := [one for one in self.tools if one not in _tools(made)]:
            names = {getattr(one, "name", None) for one in added} - {None}
            made.tools = [*(one for one in _tools(made) if getattr(one, "name", None) not in names), *added]
        return made

    async def for_item(self, mode: Any, item: Item) -> tuple[Any, str]:
        """The target and its task."""
        target = await self.fresh()
        if not isinstance(target, Role):
            return target, "\n\n".join([*(f"{title}: {text}" for title, text in item.paragraphs), item.task])
        if mode is not None:
            target.mode = _named_mode(target.mode, mode) if mode in MODES else mode
        if item.paragraphs:
            target.tools = [*_tools(target), _search(item.paragraphs)]
        return target, item.task


def modes_for(given: Modes, target: Any, *, plain: bool) -> dict[str, Any]:
    """The modes by label. None stands for the target as it is."""
    if isinstance(given, str):
        given = re.findall(r"[^\s,，]+", given)
    if not isinstance(given, Mapping | None):
        for name in given:
            if name not in (*MODES, "by_order"):
                raise ConfigError(
                    f"There is no mode {name!r}.{suggest(str(name), MODES)} The modes: {', '.join(MODES)}. "
                    'Others need a label, as in modes={"text": ReAct(protocol="text")}.'
                )
        given = {str(name): str(name) for name in given}
    if given is not None and not given:
        raise ConfigError(f"Name at least one mode: {', '.join(MODES)}.")
    for mode in (given or {}).values():
        mode_of(mode)
    if not isinstance(target, Role):
        return {target_of(target).describe()["kind"]: None}
    if given or plain:
        return dict(given or zip(MODES, MODES, strict=True))
    own = target.mode
    label = "plan_and_act" if isinstance(own, PlanExecute) else getattr(own, "style", own)
    return {str(label) if isinstance(label, str) else "role": None}


def _tools(target: Any) -> list[Any]:
    tools = target.tools
    return [*tools] if isinstance(tools, list | tuple) else [tools] if tools else []


def _named_mode(own: Any, name: Any) -> Any:
    """A named mode in the role's own language and protocol. A custom prompt is kept only for its own mode."""
    if isinstance(own, PlanExecute):
        if name == "plan_and_act":
            return own
        own = own.react or ReAct(language=own.language)
    react = own if isinstance(own, ReAct) else ReAct()
    style: Any = "react" if name == "plan_and_act" else name
    if style != react.style:
        react = replace(react, style=style, prompt=None, examples=())
    return PlanExecute(language=react.language, react=react) if name == "plan_and_act" else react


def _search(paragraphs: Sequence[tuple[str, str]]) -> Tool:
    @tool(idempotent=True)
    def search_paragraphs(query: str) -> str:
        """Search the encyclopedia paragraphs that come with the question. Gives the best matches first.

        Args:
            query: A name or a few keywords.
        """
        with closing(sqlite3.connect(":memory:")) as db:
            db.execute(f'CREATE VIRTUAL TABLE t USING fts5(title, text, tokenize="{TOKENIZER}")')
            db.executemany("INSERT INTO t VALUES (?, ?)", [[*map(index_text, pair)] for pair in paragraphs])
            rows = db.execute(
                "SELECT rowid FROM t WHERE t MATCH ? ORDER BY bm25(t, 4.0, 1.0), rowid LIMIT ?",
                (match_query(query), _PARAGRAPHS_FOUND),
            ).fetchall()
        found = [": ".join(paragraphs[row - 1]) for (row,) in rows]
        return "\n\n".join(found) or f"Nothing found. The titles: {'; '.join(t for t, _ in paragraphs)}"

    return search_paragraphs
