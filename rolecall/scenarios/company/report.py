"""What the company tells its user."""

from collections import Counter
from typing import Literal

from pydantic import BaseModel

from rolecall.scenarios.company.prompts import Prompts


class TestRun(BaseModel):
    """Skipped tests count as neither `passed` nor `failed`. `loaded` has the files whose code the tests ran."""

    __test__ = False  # for pytest, in a suite that imports it

    status: Literal["passed", "failed", "no tests", "not run"]
    passed: int = 0
    failed: int = 0
    skipped: int = 0
    output: str = ""
    failures: list[str] = []
    loaded: list[str] = []


class Report(BaseModel):
    """`tests` is the last real run. `repairs` has the files that were changed after each failed one.

    `warnings` say what was not built or not tested, and `tests_before` is how an existing project's tests did.
    `summary` is the engineer's own account.
    """

    folder: str
    files: list[str]
    tests: TestRun
    repairs: list[list[str]]
    warnings: list[str] = []
    tests_before: TestRun | None = None
    summary: str = ""
    run_command: str = ""
    commit: str | None = None
    branch: str | None = None

    @property
    def ok(self) -> bool:
        return self.tests.status == "passed"


def is_no_worse(tests: TestRun, before: TestRun | None) -> bool:
    """Whether all that fails now had failed before."""
    all_named = len(tests.failures) == tests.failed > 0  # long output may have lost some
    return bool(before and tests.passed and all_named and Counter(tests.failures) <= Counter(before.failures))


def tests_in_words(tests: TestRun, say: Prompts) -> str:
    return say.test_status[tests.status].format(**dict(tests))


def report_in_words(report: Report, say: Prompts, notes: list[str]) -> str:
    lines = [*report.warnings, tests_in_words(report.tests, say)]
    if before := report.tests_before:
        lines.append(say.before.format(tests_in_words(before, say)))
        lines += [say.no_worse] if is_no_worse(report.tests, before) else []
    lines += [say.engineer_says.format(report.summary)] if report.summary else []
    more = f", … ({len(report.files)})" if len(report.files) > 30 else ""
    lines.append(say.in_folder.format(report.folder, ", ".join(report.files[:30]) + more))
    lines += [say.repaired.format(", ".join(paths)) for paths in report.repairs if paths]
    lines += [say.run_it.format(report.run_command)] if report.run_command else []
    return "\n".join([*lines, *notes] if report.ok else [*lines, *notes, "", report.tests.output])
