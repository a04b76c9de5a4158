"""`evaluate`: every item in every mode, a few at a time.

A run's id is a digest of all that its result depends on. So the journal alone says what is done, and a
result of other data, another model, target or limits is never found.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AsyncExitStack, nullcontext, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

import anyio.lowlevel

from rolecall import __version__
from rolecall.errors import ConfigError, ModelError, describe
from rolecall.evals.datasets import Data, Item, load
from rolecall.evals.digests import digest
from rolecall.evals.item_runner import ItemRunner, error_of, server_failed
from rolecall.evals.judging import Judging, require_a_verdict
from rolecall.evals.report import ItemResult, Report, read_results, summaries, write_results
from rolecall.evals.scorers import Score, Scorer, scorer_for
from rolecall.evals.targets import Modes, TargetFactory, modes_for, plain_role
from rolecall.limits import Limits, layered
from rolecall.llm.base import LLM
from rolecall.llm.client.base import Client
from rolecall.llm.client.inspection import fallbacks_of, server_of
from rolecall.llm.client.server import require
from rolecall.llm.providers import model_named
from rolecall.questions import Question
from rolecall.redaction import Secrets, secrets_of
from rolecall.roles import Role
from rolecall.roles.fields import has_tools
from rolecall.runtime.options import Journal, RunOptions, checked_options
from rolecall.runtime.result import RunResult
from rolecall.runtime.storage import opened
from rolecall.runtime.target import target_of
from rolecall.runtime.tasks import TaskGroup
from rolecall.testing.judge import Judge

_FOLDER = Path(".rolecall", "evals")


async def evaluate(
    data: Data,
    *,
    modes: Modes = None,
    target: Any = None,
    scorer: str | Callable[..., Any] | Judge | None = None,
    llm: LLM | None = None,
    tools: Sequence[Any] = (),
    limits: Limits | None = None,
    limit: int | None = None,
    concurrency: int = 4,
    journal: Journal | None = None,
    trial: int = 1,
    question_column: str | Sequence[str] = (),
    answer_column: str | None = None,
    encoding: str | None = None,
    decimal: Literal[".", ","] | None = None,
    language: Literal["en", "zh"] = "en",
    protocol: Literal["auto", "native", "text"] = "auto",
    deps: Any = None,
    on_question: Callable[[Question], Any] | None = None,
    on_progress: Callable[[int, int], Any] | None = None,
) -> Report:
    """Score a target on a file of tasks, or on a list of dicts, in each of the `modes`.

    Without a `target`, a plain role with this `language` and `protocol` is run in five modes, unless you name
    some. Each item is run, and paid for, once in each mode. `limits` hold for each item, and `limit` takes the
    first items only. With a `journal`, the same call goes on where an earlier one stopped, and another `trial`
    measures anew. `on_progress` takes (done, total).

    `scorer` is "auto", "exact", "f1", "number", "tests", a function or a `Judge`. With a `Judge`, the scores
    are model-judged and the data needs no answers. `question_column`, `answer_column`, `encoding` and `decimal`
    (the decimal mark) say what cannot be told from the file.

    A failed item scores 0. Raises `ConfigError` for bad data or settings, and `ModelError` if the server or the
    judge cannot be used at all.
    """
    require("limit", limit, int, above=0)
    require("concurrency", concurrency, int, above=0, optional=False)
    if decimal not in (".", ",", None):
        raise ConfigError(f'decimal= is "." or ",", not {decimal!r}.')
    asked = [question_column] if isinstance(question_column, str) else question_column
    dataset = load(data, asked, answer_column, encoding)
    model = model_named() if llm is None else llm
    scoring: Scorer | Judging
    if isinstance(scorer, Judge):
        scoring, wants = Judging(scorer, model), ""
    else:
        scoring = scorer_for(scorer, dataset, decimal)
        wants = scoring.wants
    plain = target is None
    factory = TargetFactory(plain_role(dataset, wants, language, protocol) if plain else target, tools)
    sample = await factory.fresh()
    labelled = modes_for(modes, sample, plain=plain)
    options = RunOptions(llm=model, limits=limits, journal=journal, deps=deps, on_question=on_question)
    checked_options(options)
    _prepare(model, is_needed=plain)  # a target may have models of its own
    models = [model]
    if isinstance(scoring, Judging):
        _prepare(scoring.model, is_needed=True)
        models.append(scoring.model)

    items = dataset.items[:limit]
    setup = digest(__version__, sample, model, layered(target_of(sample).limits, limits), limits, deps, trial)
    jobs = list(_jobs(items, labelled, setup))
    evaluation = _Evaluation(dataset.name, factory, scoring, len(jobs), on_progress)
    async with AsyncExitStack() as stack:
        store = None if journal is None else await stack.enter_async_context(opened(journal, create=True))
        if store:
            rows = [repr(item.fields) for item in items]
            name = digest([job.run_id for job in jobs], rows, scorer, decimal, dataset.answer_column)
            stem = re.sub(r"[^\w-]+", "-", Path(dataset.name).stem)[:40]
            evaluation.use_results_file(_FOLDER / f"{stem}-{name}.jsonl")
        for one in models:
            evaluation.secrets.update(secrets_of(one))
            await one.attach()  # so that it stays ready between items, and closes at the end
            stack.push_async_callback(one.detach)
        await evaluation.run(jobs, ItemRunner(store, options), concurrency)

    results = [evaluation.results[job.run_id] for job in jobs]
    if evaluation.file:
        write_results(evaluation.file, results)
    if evaluation.server_failures == len(jobs):
        raise ModelError(f"The model answered no call, so there is nothing to score. {results[0].error}")
    notes = [*dataset.notes, *_notes(sample, modes, labelled, items)]
    if isinstance(scoring, Judging):
        require_a_verdict(results)
        notes += scoring.notes(dataset, results)
    return Report(
        dataset.name, scoring.name, results, summaries(results), evaluation.reused, evaluation.file, notes
    )


def _prepare(model: LLM, *, is_needed: bool) -> None:
    """Load the client now, or that would count as the first mode's time. Missing settings show here too."""
    if isinstance(model, Client):
        with nullcontext() if is_needed and not fallbacks_of(model) else suppress(ConfigError):
            server_of(model).prepare()


class _Job(NamedTuple):
    run_id: str
    label: str
    mode: Any
    item: Item


def _jobs(items: list[Item], modes: dict[str, Any], setup: str) -> Iterator[_Job]:
    """Item by item, so that a spell in which the server is slow affects all modes alike."""
    setups = {label: digest(setup, label, mode) for label, mode in modes.items()}
    seen: Counter[str] = Counter()
    for item in items:
        asked = digest(item.task, item.paragraphs)
        seen[asked] += 1
        for label, mode in modes.items():
            yield _Job(digest(setups[label], asked, seen[asked]), label, mode, item)


def _notes(sample: Any, asked: Modes, modes: dict[str, Any], items: list[Item]) -> Iterator[str]:
    acting = [label for label, mode in modes.items() if mode in ("act_only", "react", "plan_and_act")]
    if asked and not isinstance(sample, Role):
        yield "A Team or SOP runs as it is, so the modes were not used."
    if acting and not (has_tools(sample) or sample.actions or items[0].paragraphs):
        yield f"There were no tools for {', '.join(acting)}. Add some with --tool."


def _failure(run: RunResult) -> str:
    """Why the run has nothing to score, or "" if it has."""
    if run.answer is None or run.stop in ("error", "paused", "cancelled"):
        return error_of(run) or f"It stopped with no answer: {run.stop.value}."
    return ""


@dataclass
class _Evaluation:
    data: str
    factory: TargetFactory
    scorer: Scorer | Judging
    total: int
    on_progress: Callable[[int, int], Any] | None
    results: dict[str, ItemResult] = field(default_factory=dict)
    scored: dict[str, ItemResult] = field(default_factory=dict)  # by an earlier eval
    secrets: Secrets = field(default_factory=Secrets)
    file: Path | None = None
    reused: int = 0
    server_failures: int = 0

    def use_results_file(self, file: Path) -> None:
        self.file, self.scored = file, {result.run_id: result for result in read_results(file)}
        write_results(file, list(self.scored.values()))  # without a line that was cut off

    async def run(self, jobs: list[_Job], runner: ItemRunner, concurrency: int) -> None:
        waiting = iter(jobs)

        async def worker() -> None:
            for job in waiting:
                await anyio.lowlevel.checkpoint()
                await self._finish(job, runner)
                self._progress()

        self._progress()
        async with TaskGroup() as group:
            for _ in range(min(concurrency, len(jobs))):
                group.start(worker)

    def _progress(self) -> None:
        if self.on_progress:
            self.on_progress(len(self.results), self.total)

    async def _finish(self, job: _Job, runner: ItemRunner) -> None:
        run = await runner.stored_result(job.run_id)
        self.reused += run is not None
        if run is None:
            meta = {"eval": {"data": self.data, "item": job.item.id, "mode": job.label}}
            run = await runner.run(job.run_id, partial(self.factory.for_item, job.mode, job.item), meta)
        self.server_failures += server_failed(run) and not run.usage.model_calls
        if isinstance(self.scorer, Judging):
            unscored = self._result(job, run, Score(0.0), _failure(run))
            result = await self.scorer.judged(unscored, runner, self.secrets)
        else:
            result = self._result(job, run, *await self._score(self.scorer, job, run))
        self.results[job.run_id] = result
        if self.file and result != self.scored.get(job.run_id):
            with self.file.open("ab") as file:
                file.write(result._to_line())

    async def _score(self, scorer: Scorer, job: _Job, run: RunResult) -> tuple[Score, str]:
        """The score, and the error if the item has failed."""
        if failure := _failure(run):
            return Score(0.0), failure
        assert run.answer is not None
        earlier = self.scored.get(job.run_id)
        if earlier and not earlier.error and earlier.answer == self.secrets.scrub(run.answer):
            return Score(earlier.score, earlier.f1, earlier.remark), ""
        try:
            return await scorer.score(run.answer, job.item), ""
        except ConfigError:
            raise
        except Exception as error:
            return Score(0.0), f"The scorer failed: {describe(error)}"

    def _result(self, job: _Job, run: RunResult, score: Score, error: str) -> ItemResult:
        usage, scrub = run.usage, self.secrets.scrub
        return ItemResult(
            id=job.item.id,
            mode=job.label,
            score=score.value,
            f1=score.f1,
            question=scrub(job.item.task),
            expected=scrub(" | ".join(job.item.expected)),
            answer=run.answer and scrub(run.answer),
            stop=run.stop.value,
            error=scrub(error),
            remark=scrub(score.remark),
            model_calls=usage.model_calls,
            tool_calls=usage.tool_calls,
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            cost=None if usage.unpriced_calls else usage.cost,
            seconds=round(usage.seconds, 3),
            run_id=job.run_id,
        )
