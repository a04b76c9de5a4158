"""A software company: it turns a request into documents, tested code and a git commit."""

from collections.abc import Iterable
from pathlib import Path

from rolecall import SOP, Role
from rolecall.scenarios.company.deliverables import Design, Requirements, Review, Tasks
from rolecall.scenarios.company.prompts import Language
from rolecall.scenarios.company.report import Report, TestRun
from rolecall.scenarios.company.roles import QA, Architect, Engineer, ProductManager, ProjectManager, Reviewer
from rolecall.scenarios.company.workflow import Company

__all__ = [
    "QA",
    "Architect",
    "Design",
    "Engineer",
    "ProductManager",
    "ProjectManager",
    "Report",
    "Requirements",
    "Review",
    "Reviewer",
    "Tasks",
    "TestRun",
    "make_team",
]


def make_team(
    folder: str | Path = "project",
    repairs: int = 3,
    language: Language = "en",
    test_seconds: float = 60,
    *,
    roles: Iterable[Role] = (),
) -> SOP:
    """Make the company. Run it on a request, which it builds in `folder`. The result's `output` is a `Report`.

    If the company made `folder` before, or it is in a git repository, the task is a change request. Any
    other folder must be empty or missing. Failing tests go back to the engineer at most `repairs` times.
    Each of `roles` takes the place of the company's role of its class.
    """
    return Company(Path(folder).expanduser().resolve(), repairs, language, test_seconds, list(roles))
