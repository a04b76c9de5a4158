"""The steps that wait: for a person's approval, for a signal, or for a time."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

from rolecall.clock import length_text
from rolecall.errors import ConfigError
from rolecall.graph.references import StepError, render, render_text
from rolecall.graph.results import Done, Failed, StepResult
from rolecall.limits import StopReason
from rolecall.questions import Refuse, approves
from rolecall.runtime import waits
from rolecall.runtime.asking import ask_person
from rolecall.runtime.scope import Scope, current_scope
from rolecall.runtime.timeouts import TimedOut, within
from rolecall.sops.checks import Approval, Resolved

Values = Mapping[str, Any]


def _scope_for(item: Resolved) -> Scope:
    scope = current_scope().branch()
    scope.role = item.role or scope.role
    return scope


async def approve(item: Resolved, values: Values) -> StepResult:
    try:  # stored runs may have `within`'s timeout on record, from before questions had deadlines
        return await within(item.step.timeout, partial(_ask, item, values))
    except TimedOut:
        text = f"It timed out after {length_text(item.step.timeout or 0)}."
        return Failed(text, StopReason.timeout, value=Approval(approved=False, timed_out=True))


async def _ask(item: Resolved, values: Values) -> StepResult:
    with _scope_for(item):
        answer = await ask_person(
            "step", render_text(item.step.approve or "", values), timeout=item.step.timeout
        )
    if approves(answer):
        return Done(Approval(approved=True))
    reason = answer.reason if isinstance(answer, Refuse) else getattr(answer, "text", "")
    refusal = Approval(approved=False, reason=reason)
    return Failed(f"A person refused. {reason}".strip(), StopReason.cancelled, True, True, refusal)


async def wait_for_signal(item: Resolved, values: Values) -> StepResult:
    name = render_text(item.step.wait or "", values)
    try:
        with _scope_for(item):
            return Done(await waits.wait_for(name, item.step.timeout, item.output))
    except TimeoutError as error:
        return Failed(str(error), StopReason.timeout)


async def sleep(item: Resolved, values: Values) -> StepResult:
    try:
        with _scope_for(item):
            await waits.sleep(render(item.step.sleep, values))
    except ConfigError as error:
        raise StepError(str(error)) from None
    return Done(None)
