"""A judge as an eval's scorer.

Each verdict is a run in the journal, whose id is a digest of all that the judge is given. So it is paid for
once, and one for another rubric, model or answer is never found.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from rolecall.errors import ModelError
from rolecall.evals.datasets import Dataset
from rolecall.evals.digests import digest
from rolecall.evals.item_runner import ItemRunner, error_of
from rolecall.evals.report import MODEL_JUDGED, ItemResult
from rolecall.llm.base import LLM
from rolecall.redaction import Secrets
from rolecall.roles import Role
from rolecall.runtime.result import RunResult
from rolecall.testing.judge import Judge, question_for, role_for, verdict_of

_NO_VERDICT = "The judge gave no verdict: "


class Judging:
    """A judge with its model: its own, or else the eval's."""

    name = MODEL_JUDGED

    def __init__(self, judge: Judge, evals_model: LLM) -> None:
        self.judge, self.model = judge, judge.llm or evals_model
        self.model_name = str(getattr(self.model, "model", "") or type(self.model).__name__)
        self._setup = digest(judge.name, role_for(judge).system_prompt, self.model)

    async def judged(self, result: ItemResult, runner: ItemRunner, secrets: Secrets) -> ItemResult:
        """The result with the judge's score and usage. An item that has failed already is not sent."""
        result = replace(result, judge_model=self.model_name)
        if result.error or result.answer is None:
            return result
        question = question_for(self.judge, result.answer, result.question, result.expected)
        run = await self._run(result, runner, question)
        usage = run.usage
        result = replace(
            result,
            judge_calls=usage.model_calls,
            judge_tokens=usage.tokens,
            judge_cost=None if usage.unpriced_calls else usage.cost,
            judge_run_id=run.run_id,
        )
        if not run.ok:
            return replace(result, error=_NO_VERDICT + secrets.scrub(error_of(run)))
        verdict = verdict_of(run)
        return replace(result, score=verdict.score, remark=secrets.scrub(verdict.reason))

    async def _run(self, result: ItemResult, runner: ItemRunner, question: str) -> RunResult:
        # The item's limits, deps and questions are for the target alone.
        runner = ItemRunner(runner.store, {"llm": self.model, "journal": runner.options["journal"]})
        run_id = digest(self._setup, result.run_id, question)
        if stored := await runner.stored_result(run_id):
            if stored.ok:
                return stored
            await runner.forget(run_id)  # or it would only give its unreadable replies again

        async def build() -> tuple[Role, str]:
            return role_for(self.judge), question

        meta = {"eval": {"judges": result.run_id, "item": result.id, "mode": result.mode}}
        return await runner.run(run_id, build, meta)

    def notes(self, data: Dataset, results: list[ItemResult]) -> Iterator[str]:
        yield f"The scores are model-judged, by {self.model_name}. Read some of its reasons, under remark."
        if any(result.expected for result in results):
            yield f'The judge was shown "{data.answer_column}" as the right answer.'
        if missing := sum(result.error.startswith(_NO_VERDICT) for result in results):
            yield (
                f"The judge gave no verdict on {missing} of the answers. They count as failed, so the "
                "scores may be too low. The same eval, run again, asks for them again."
            )


def require_a_verdict(results: list[ItemResult]) -> None:
    """A judge that failed every time has measured nothing, which is not a score of 0."""
    errors = [result.error for result in results if result.judge_run_id]
    if errors and all(errors):
        first = errors[0].removeprefix(_NO_VERDICT)
        raise ModelError(f"The judge gave no verdict on any answer, so there is no score. {first}")
