"""A software company: an SOP that turns one line of requirement into a folder of tested code."""

from pathlib import Path
from typing import Any, Literal

from rolecall import SOP, ConfigError, ReAct, Role, Step, tool
from rolecall.scenarios.company import prompts
from rolecall.scenarios.company.documents import Design, Report, Requirements, Tasks
from rolecall.scenarios.company.engineering import TestAndRepair, WriteCode, listing
from rolecall.scenarios.company.folder import Folder
from rolecall.scenarios.company.qa import make_run_tests

__all__ = ["Report", "make_team"]


def make_team(
    folder: str | Path = "project",
    repairs: int = 3,
    language: Literal["en", "zh"] = "en",
    test_seconds: float = 60,
) -> SOP:
    """Builds what it is run on, in `folder`. The result's `output` is a `Report`.

    If the company made `folder` before, the task is a change request. Any other folder must be empty or
    missing. Failing tests go back to the engineers at most `repairs` times.
    """
    if language not in prompts.BY_LANGUAGE:
        raise ConfigError(f"The company works in {' or '.join(prompts.BY_LANGUAGE)}, not {language!r}.")
    if repairs < 0 or test_seconds <= 0:
        raise ConfigError("repairs must be 0 or more, and test_seconds more than 0.")
    project = Folder(folder)
    project.record()  # a folder that is not ours is refused before any model call

    def hire(name: str, goal: str) -> Role:
        constraints = f"{prompts.RULES} {prompts.BY_LANGUAGE[language]['language']}"
        return Role(name=name, goal=goal, constraints=constraints, mode=ReAct(language=language))

    @tool(idempotent=True)
    def read_project() -> str:
        """The project as it stands."""
        record, others = project.record(), project.others()
        known = {key: record.model_dump_json(include={key}) for key in ("requirements", "design")}
        text = (
            prompts.EXISTING.format(**known, sources=listing(project.sources()))
            if record.files
            else prompts.NEW
        )
        return text + (prompts.OTHERS.format(", ".join(others)) if others else "")

    @tool(idempotent=True)
    def record_documents(request: str, requirements: Requirements, design: Design) -> str:
        """Keep the documents for a later change request, and give them as the engineers' brief."""
        project.note(request, requirements, design)
        return prompts.BRIEF.format(
            requirements=requirements.model_dump_json(), design=design.model_dump_json()
        )

    product = hire("ProductManager", "Say exactly what is to be built.")
    architect = hire("Architect", "Design small, testable programs.")
    manager = hire("ProjectManager", "Divide a design into files.")
    engineer = hire("Engineer", "Write complete, working code that keeps to the design's interfaces.")
    tester = hire("QA", "Find out whether the code meets the requirements.")
    staff: dict[str, Any] = {"folder": project, "engineer": engineer, "tester": tester}
    run_tests = make_run_tests(project.path, test_seconds)
    verify = TestAndRepair(**staff, run_tests=run_tests, repairs=repairs, language=language)
    documents = {"request": "${input}", "requirements": "${requirements}", "design": "${design}"}
    steps = [
        Step(id="project", tool=read_project),
        Step(id="requirements", role=product, prompt=prompts.REQUIREMENTS, output=Requirements),
        Step(id="design", role=architect, prompt=prompts.DESIGN, output=Design),
        Step(id="tasks", role=manager, prompt=prompts.TASKS, output=Tasks),
        Step(id="brief", tool=record_documents, args=documents, needs=["tasks"]),
        Step(
            id="code",
            role=manager,
            action=WriteCode(**staff),
            args={"brief": "${brief}", "tasks": "${tasks}"},
        ),
        Step(id="report", role=tester, action=verify, args={"brief": "${brief}"}, needs=["code"]),
    ]
    return SOP("company", steps)
