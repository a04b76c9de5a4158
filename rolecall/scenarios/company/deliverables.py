"""What the company's roles hand each other. A document that breaks a rule here is asked for again."""

from typing import Annotated

from pydantic import AfterValidator, BaseModel, Field

from rolecall.scenarios.company.names import plain_path

ProjectPath = Annotated[str, AfterValidator(plain_path)]


class Document(BaseModel):
    """An answer that is also saved as Markdown."""


class Requirements(Document):
    title: str
    summary: str = Field(default="", description="What it is and who it is for, in a sentence or two.")
    requirements: list[str] = Field(min_length=1, description="Each one can be tested.")
    libraries: list[str] = Field(
        default=[],
        description="Only those frameworks and libraries that the user asks for by name, such as Flask.",
    )


class Module(BaseModel):
    path: ProjectPath
    purpose: str
    interfaces: list[str] = Field(
        default=[], description="Signatures, routes or formats that others rely on."
    )
    uses: list[str] = Field(default=[], description="The paths of the modules that it uses.")


class Call(BaseModel):
    caller: str
    callee: str
    action: str


class Design(Document):
    approach: str
    dependencies: list[str] = Field(default=[], description="Packages to install from PyPI or npm.")
    modules: list[Module] = Field(min_length=1)
    flow: list[Call] = Field(default=[], description="The calls in one typical use, in order.")
    run: str = Field(
        description="The command that starts the program from its folder, or shows a library at work."
    )
    cannot_do: list[str] = Field(
        default=[],
        description="Each part of the request that cannot be built as asked, and why. Usually none.",
    )


class Task(BaseModel):
    title: str
    files: list[ProjectPath] = Field(description="The files to write or change.")
    detail: str = ""


class Tasks(Document):
    tasks: list[Task] = Field(min_length=1, max_length=30, description="In the order in which to do them.")


class Finding(BaseModel):
    path: str
    problem: str
    must_fix: bool = Field(description="True for a bug, a security hole or an unmet requirement.")


class Review(Document):
    summary: str
    findings: list[Finding] = []

    @property
    def faults(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.must_fix]


FILE_NAMES: dict[type[Document], str] = {
    Requirements: "requirements.md",
    Design: "design.md",
    Tasks: "tasks.md",
    Review: "review.md",
}


def file_name_of(document: Document) -> str:
    return next(name for kind, name in FILE_NAMES.items() if isinstance(document, kind))
