"""The work on one request. Each public coroutine is a step of the company's SOP.

The folder is read and written only through tools and effects, so a resumed run sees it as the first one did.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from pydantic import BaseModel

from rolecall import Action, Message, Role, RunContext, RunResult, Tool, ToolError, run
from rolecall.scenarios.company.branch import OnBranch
from rolecall.scenarios.company.deliverables import FILE_NAMES, Design, Requirements, Review, Tasks
from rolecall.scenarios.company.gaps import gaps_in
from rolecall.scenarios.company.markdown import bullets, fenced, one_line, page, section, to_markdown
from rolecall.scenarios.company.names import is_for_tests
from rolecall.scenarios.company.prompts import Prompts
from rolecall.scenarios.company.readme import complete_readme
from rolecall.scenarios.company.report import Report, TestRun, is_no_worse, report_in_words, tests_in_words
from rolecall.scenarios.company.request import Delivery, Request
from rolecall.scenarios.company.roles import QA, Engineer, Reviewer
from rolecall.scenarios.company.staff import Reader

_DIFF_CHARACTERS = 40_000
_GITIGNORE = b"__pycache__/\n.pytest_cache/\n.venv/\nnode_modules/\n.env\n"


class Progress(BaseModel):
    """What one step hands the next. `last_word` is the latest answer of the engineer or of QA."""

    last_word: str = ""
    summary: str = ""  # the engineer's answer to each task
    tests: TestRun = TestRun(status="not run")
    repairs: list[list[str]] = []
    warnings: list[str] = []


class _RunTests(Action):
    name: str = "RunTests"
    tool: Tool

    async def run(self) -> TestRun:
        try:
            outcome = await self.tool.run()
        except ToolError as refusal:
            outcome = refusal
        # Text that a person typed in place of the tool's result does not count as a test run.
        return outcome if isinstance(outcome, TestRun) else TestRun(status="not run", output=str(outcome))


class Job:
    def __init__(
        self, workspace: Request, hired: dict[type[Reader], Reader], repairs: int, say: Prompts
    ) -> None:
        self._workspace = workspace
        self._hired = hired
        self._repairs = repairs
        self.say = say

    def worker(self, post: type[Reader]) -> Reader:
        """Each piece of work starts a new conversation, so that prompts do not grow with the project."""
        worker = self._hired[post].clone()
        worker.workspace = self._workspace
        return worker

    async def open_project(self, request: str) -> TestRun | None:
        """Make the folder ready, and run the tests that it already has."""

        def open_folder() -> bool:
            self._workspace.open(request, self.say)
            return any(map(is_for_tests, self._workspace.names()))

        return await self._test() if await _recorded(open_folder) else None

    async def write_code(self, request: str, tasks: Tasks) -> Progress:
        """Have an engineer do each task."""
        progress, said = Progress(), list[str]()
        plan = "\n".join(f"{number}. {one_line(task.title)}" for number, task in enumerate(tasks.tasks, 1))
        for number, task in enumerate(tasks.tasks, 1):
            work = self.say.task.format(
                plan=plan, number=number, detail=task.detail, files=", ".join(task.files)
            )
            changed = await self._assign(Engineer, request, work, progress)
            if not changed:  # a model may paste its code into the answer, where it is not saved
                changed = await self._assign(
                    Engineer, request, f"{work}\n\n{self.say.nothing_saved}", progress
                )
            if not changed:
                progress.warnings.append(
                    self.say.task_not_done.format(task.title, _brief(progress.last_word))
                )
            said.append(_brief(progress.last_word))
        progress.last_word = progress.summary = bullets(said)
        return progress

    async def test_and_repair(self, request: str, progress: Progress, before: TestRun | None) -> Progress:
        """Have QA write tests, run them, and send failures back."""
        progress = progress.model_copy(deep=True)
        changed = ", ".join(await _recorded(self._changed_code))
        await self._assign(QA, request, self.say.write_tests.format(changed, progress.last_word), progress)
        await self._repair(request, progress, before)
        return progress

    async def write_readme(self, requirements: Requirements, design: Design) -> None:
        """Somebody else's repository keeps its own README and .gitignore."""

        def finish_folder() -> None:
            with suppress(ToolError):  # a file that is not the company's stays as it is
                if self._workspace.read(".gitignore") is None:
                    self._workspace.save(".gitignore", _GITIGNORE)
                complete_readme(self._workspace, requirements, design, self.say)

        if not isinstance(self._workspace, OnBranch):
            await _recorded(finish_folder)

    async def review(self, request: str, progress: Progress, before: TestRun | None) -> Progress:
        """Have the changes reviewed. Faults are mended once, and then looked for again."""
        progress, say = progress.model_copy(deep=True), self.say
        first = last = await self._review(request, progress, progress.summary)
        if first.faults and self._repairs:
            await self._mend(request, say.mend_faults.format(_faults(first)), progress)
            response = progress.last_word
            await self._repair(request, progress, before)
            last = await self._review(request, progress, response, say.review_again.format(_faults(first)))
            again = section(say.second_review, page(last.summary, _faults(last)))
            text = page(to_markdown(first, say), section(say.response, response), again)
            await _recorded(self.worker(Reviewer).save_document, FILE_NAMES[Review], text)
        if last.faults:
            progress.warnings.append(say.faults_remain.format(_faults(last)))
        return progress

    async def _review(self, request: str, progress: Progress, said: str, question: str = "") -> Review:
        def diff() -> str:
            text = self._workspace.diff(sorted(self._changed_code(), key=is_for_tests))
            return text[:_DIFF_CHARACTERS] + (say.read_the_rest if len(text) > _DIFF_CHARACTERS else "")

        say = self.say
        state = f"{tests_in_words(progress.tests, say)}\n{say.engineer_says.format(said)}{question}"
        work = say.review_changes.format(fenced(await _recorded(diff), "diff"), state)
        review = (await self._run(self.worker(Reviewer), request, work, progress)).output
        return review if isinstance(review, Review) else Review(summary="")  # `_run` has warned of it

    async def deliver(
        self,
        request: str,
        requirements: Requirements,
        design: Design,
        progress: Progress,
        before: TestRun | None,
    ) -> Message:
        """Commit the work, and report on it."""
        workspace, say, tests = self._workspace, self.say, progress.tests

        def find_gaps() -> list[str]:
            return gaps_in(workspace, requirements.libraries, tests, say)

        warnings = [say.cannot.format(one_line(text)) for text in design.cannot_do]
        warnings += [*progress.warnings, *await _recorded(find_gaps)]
        subject = _brief(one_line(request), 72)
        message = page(
            subject, request if request != subject else "", "\n".join([*warnings, tests_in_words(tests, say)])
        )

        def commit() -> Delivery:
            # With the run's id, so that a fork has a commit of its own.
            trailer = f"Company-Request: {workspace.id} {RunContext().run_id}"
            return workspace.deliver(message.replace("\0", "").strip(), trailer, say)

        delivery = await _recorded(commit)
        report = Report(
            folder=str(workspace.original if isinstance(workspace, OnBranch) else workspace.path),
            tests=tests,
            tests_before=before,
            repairs=progress.repairs,
            warnings=warnings,
            summary=progress.summary,
            run_command=design.run.strip(),
            **delivery.model_dump(exclude={"notes"}),
        )
        return Message(report_in_words(report, say, delivery.notes), instruct_content=report)

    async def _repair(self, request: str, progress: Progress, before: TestRun | None) -> None:
        """Tests that had failed before the request are not its to mend."""
        while True:
            tests = progress.tests = await self._test()
            if tests.status in ("passed", "not run") or is_no_worse(tests, before):
                return
            if len(progress.repairs) >= self._repairs:
                return
            work = self.say.failure.format(output=fenced(tests.output), said=progress.last_word)
            if before and before.failures:
                work += self.say.failed_before.format(_brief(", ".join(before.failures)))
            if tests.status == "no tests":
                progress.repairs.append(await self._assign(QA, request, work, progress))
            else:
                progress.repairs.append(await self._mend(request, work, progress))

    async def _mend(self, request: str, work: str, progress: Progress) -> list[str]:
        """The engineer goes first. If it changes nothing, the fault may be in the tests."""
        if changed := await self._assign(Engineer, request, work, progress):
            return changed
        return await self._assign(QA, request, work + self.say.disputed.format(progress.last_word), progress)

    async def _assign(self, post: type[Reader], request: str, work: str, progress: Progress) -> list[str]:
        """Gives the files that the role changed."""
        old = await _recorded(self._workspace.changes)
        result = await self._run(self.worker(post), request, work, progress)
        progress.last_word = _brief(result.answer or "", 3000)
        new = await _recorded(self._workspace.changes)
        return sorted(name for name in {*old, *new} if old.get(name) != new.get(name))

    async def _run(self, worker: Reader, request: str, work: str, progress: Progress) -> RunResult:
        result = await run(worker, f"{self.say.request.format(request)}\n\n{work}")
        if not result.ok:
            progress.warnings.append(self.say.cut_short.format(worker.name, result.stop.value))
        return result

    async def _test(self) -> TestRun:
        """In a turn with QA's name, permissions and hooks, and no model."""
        tester = self.worker(QA)
        action = _RunTests(
            tool=next(each for each in tester.tools if getattr(each, "name", "") == "run_tests")
        )
        runner = Role(name=tester.name, actions=[action], permissions=tester.permissions, hooks=tester.hooks)
        result = await run(runner, action.tool.desc)
        return result.output if isinstance(result.output, TestRun) else TestRun(status="not run")

    def _changed_code(self) -> list[str]:
        documents = set(map(self._workspace.document_path, FILE_NAMES.values()))
        return [name for name in self._workspace.changes() if name not in documents]


async def _recorded(function: Callable[..., Any], *args: Any) -> Any:
    return await RunContext().effect(function, *args, idempotent=True)


def _faults(review: Review) -> str:
    return bullets(f"{fault.path}: {fault.problem}" for fault in review.faults)


def _brief(text: str, limit: int = 600) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"
