"""The keywords that `run`, `resume` and their kin share."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Sequence
from typing import Any, TypedDict, cast

from rolecall.errors import ConfigError
from rolecall.journal.events import Data
from rolecall.limits import Limits
from rolecall.model_types import Model, StandIn
from rolecall.questions import Question
from rolecall.runtime.budgets.shared import Budget
from rolecall.runtime.hooks import Hook, checked_hooks
from rolecall.runtime.lifecycle import OnEvent
from rolecall.runtime.run import Run
from rolecall.runtime.scope import enclosing_scope

Journal = str | os.PathLike[str]


class RunOptions(TypedDict, total=False):
    """The keywords of `run`."""

    llm: Model | None
    limits: Limits | None
    budget: Budget | Sequence[Budget] | None
    journal: Journal | None
    run_id: str | None
    spec: str | None
    session: str | None
    interrupt: bool
    deps: Any
    hooks: Sequence[Hook] | None
    on_event: OnEvent | None
    on_question: Callable[[Question], Any] | None


def checked_options(options: RunOptions) -> RunOptions:
    if unknown := options.keys() - RunOptions.__annotations__.keys():
        raise TypeError(
            f"Unknown keyword {min(unknown)!r}. The keywords: {', '.join(RunOptions.__annotations__)}."
        )
    if options.get("llm") is not None and not hasattr(options["llm"], "complete"):
        raise ConfigError(f'llm= takes a model, such as OpenAIChat("name"), not {options["llm"]!r}.')
    if not isinstance(options.get("limits"), Limits | None):
        raise ConfigError(f"limits= takes Limits(...), not {options['limits']!r}.")
    if not isinstance(options.get("spec"), str | None):
        raise ConfigError(f'spec= takes a text such as "roles.py:team", not {options["spec"]!r}.')
    if options.get("journal") and options.get("run_id"):
        check_run_id(options["run_id"])
    budgets_in(options)
    if options.get("session") is not None:
        checked_session(options["session"])
        if not options.get("journal"):
            raise ConfigError(
                'A session is kept in a journal, so session= needs journal=, such as "runs.db".'
            )
    elif options.get("interrupt"):
        raise ConfigError("interrupt=True closes a session's paused turn, so it needs session=.")
    if isinstance(options.get("llm"), StandIn):  # `llm=self.llm`, in a role that has no model of its own
        outer = enclosing_scope()
        options = {**options, "llm": outer.given_model() if outer else None}
    return {**options, "hooks": checked_hooks(options.get("hooks"))}


def check_run_id(run_id: object) -> None:
    if not isinstance(run_id, str):
        raise ConfigError(f'A stored run\'s id is a text such as "order-42", not {run_id!r}.')


def checked_session(session: object) -> str:
    if not isinstance(session, str) or not session:
        raise ConfigError(f'A session\'s id is a text such as "user-42", not {session!r}.')
    return session


def budgets_in(options: RunOptions) -> tuple[Budget, ...]:
    given = options.get("budget")
    budgets = tuple(given) if isinstance(given, list | tuple) else () if given is None else (given,)
    if not all(isinstance(budget, Budget) for budget in budgets):
        raise ConfigError(
            f"budget= takes Budget(...), which runs share, not {given!r}. One run's own is Limits(max_cost=...)."
        )
    return cast(tuple[Budget, ...], budgets)


def new_run(run_id: str | None, seed: str | None, options: RunOptions) -> Run:
    run = Run(run_id, seed)
    run.deps, run.questions.on_question = options.get("deps"), options.get("on_question")
    run.budgets = budgets_in(options)
    return run


def release() -> str:
    """rolecall's version. Importing the package for it would import every layer above this one."""
    return str(sys.modules["rolecall"].__version__)


def hook_names(options: RunOptions) -> list[str]:
    return [type(hook).__name__ for hook in options.get("hooks") or ()]


def start_data(options: RunOptions, limits: Limits, caller_limits: Limits | None) -> Data:
    """Event data for what a run starts or resumes under."""
    data: Data = {
        "release": release(),
        "limits": {name: getattr(limits, name) for name in sorted(limits.model_fields_set)},
        "given": sorted(caller_limits.model_fields_set) if caller_limits else [],
    }
    if options.get("budget"):
        data["budget"] = True
    return data | {"hooks": names} if (names := hook_names(options)) else data
