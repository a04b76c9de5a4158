"""The company's roles. In a Team each wakes on the one before it, and all hear the user's request."""

from typing import Any, ClassVar

from rolecall import ToolError, UserRequirement
from rolecall.scenarios.company.deliverables import Design, Document, Requirements, Review, Tasks
from rolecall.scenarios.company.names import is_for_tests, short_path
from rolecall.scenarios.company.staff import Coder, Reader


class ProductManager(Reader):
    """The role that turns a request into `Requirements`."""

    _job: ClassVar[str] = "product"
    _reads: ClassVar[tuple[type[Document], ...]] = (Requirements,)

    name: str = "ProductManager"
    output: Any = Requirements


class Architect(Reader):
    """The role that designs the project. It answers with a `Design`."""

    _job: ClassVar[str] = "design"

    name: str = "Architect"
    output: Any = Design
    watch: Any = ["ProductManager"]
    listen: Any = [UserRequirement]


class ProjectManager(Reader):
    """The role that divides the work. It answers with `Tasks`."""

    _job: ClassVar[str] = "tasks"

    name: str = "ProjectManager"
    output: Any = Tasks
    watch: Any = ["Architect"]
    listen: Any = [UserRequirement]


class Engineer(Coder):
    """Writes, changes and runs the project's code. In the company it leaves the tests to QA."""

    _job: ClassVar[str] = "code"

    name: str = "Engineer"
    watch: Any = ["ProjectManager"]
    listen: Any = [UserRequirement]

    def check_may_change(self, path: str) -> None:
        if not (self.workspace and is_for_tests(name := short_path(path))):
            return
        text = self.workspace.text(name) if name.endswith("_test.py") else ""
        if not text or "def test" in text:  # an existing speed_test.py may be ordinary code
            raise ToolError(f"{path} is QA's to write. If a test is wrong, say so in your answer.")


class QA(Coder):
    """Writes and runs the project's tests, and changes no other file."""

    _job: ClassVar[str] = "tests"

    name: str = "QA"
    watch: Any = ["Engineer"]
    listen: Any = [UserRequirement]

    def check_may_change(self, path: str) -> None:
        if not is_for_tests(short_path(path)):
            raise ToolError(
                f"{path} is not a test. Put tests in tests/, and name the code's faults in your answer."
            )


class Reviewer(Reader):
    """The role that reviews the code. It answers with a `Review`."""

    _job: ClassVar[str] = "review"

    name: str = "Reviewer"
    output: Any = Review
    watch: Any = ["QA"]
    listen: Any = [UserRequirement]
