"""All that Temporal knows of a run: its id, and that it may have work to do.

A workflow lasts only while there is work, or a time to wait for. Waking a run signals its workflow or
starts a new one, and Temporal does not let a workflow end with a signal unread, so no wake-up is lost.
"""

from __future__ import annotations

import asyncio
from contextlib import suppress
from datetime import timedelta

from temporalio import workflow
from temporalio.common import Priority, RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError, CancelledError, TimeoutError

WORKFLOW, ACTIVITY, SIGNAL = "rolecall-run-1", "rolecall-attempt-1", "wake"
GAVE_UP = "GaveUp"
_TURN_WAIT = 0.5  # seconds
Outcome = bool | dict[str, float] | None
"""Whether another attempt is needed; or `{"sleep": seconds}` before it; or None if the session is not ready."""


@workflow.defn(name=WORKFLOW, sandboxed=False)
class Supervisor:
    def __init__(self) -> None:
        self._woken = False

    @workflow.signal(name=SIGNAL)
    def wake(self) -> None:
        self._woken = True

    @workflow.run
    async def run(self, run_id: str, takeover: float) -> None:
        again: Outcome = False
        while True:
            self._woken = False
            again = await self._attempt(run_id, takeover, urgent=again is True)
            if again is None:  # an earlier turn of its session is under way
                await asyncio.sleep(_TURN_WAIT)
            elif isinstance(again, dict):
                with suppress(asyncio.TimeoutError):
                    await workflow.wait_condition(lambda: self._woken, timeout=again["sleep"])
            elif not (again or self._woken):
                return
            if workflow.info().is_continue_as_new_suggested():
                workflow.continue_as_new(args=[run_id, takeover])

    async def _attempt(self, run_id: str, takeover: float, *, urgent: bool) -> Outcome:
        """Temporal retries it only once a worker has raised its priority."""
        try:
            again: Outcome = await workflow.execute_activity(
                ACTIVITY,
                run_id,
                start_to_close_timeout=timedelta(days=365),
                heartbeat_timeout=timedelta(seconds=takeover),
                retry_policy=RetryPolicy(timedelta(seconds=0.1), backoff_coefficient=1, maximum_attempts=1),
                priority=Priority(priority_key=1 if urgent else None),
            )
        except ActivityError as error:
            cause = error.cause
            if isinstance(cause, CancelledError) or (
                isinstance(cause, ApplicationError) and cause.type == GAVE_UP
            ):
                raise
            if not isinstance(cause, TimeoutError):
                await asyncio.sleep(1)
            return True
        return again
