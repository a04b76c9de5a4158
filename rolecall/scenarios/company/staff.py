"""What the company's roles share: a briefing on the project, and the tools to work on it."""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

from rolecall import ConfigError, Limits, Message, ReAct, Role, RunContext, Tool, ToolError, tool
from rolecall.actions.builtin import sandbox_problem
from rolecall.scenarios.company.deliverables import FILE_NAMES, Design, Document, Requirements, file_name_of
from rolecall.scenarios.company.installing import install_missing
from rolecall.scenarios.company.markdown import page, to_markdown
from rolecall.scenarios.company.names import short_path
from rolecall.scenarios.company.prompts import PROMPTS, Language, Prompts
from rolecall.scenarios.company.report import TestRun
from rolecall.scenarios.company.running import copy_of
from rolecall.scenarios.company.suites import run_suites
from rolecall.scenarios.company.workspace import Workspace

_LISTED_FILES = 300
_DOCUMENT_CHARACTERS = 12_000
_READING_TOOLS = ("read_file", "list_files", "search_files")


class Reader(Role[Any]):
    """A role that is briefed on the project in `folder` at each turn, and can read it.

    An answer that is one of the company's documents is also saved as Markdown.
    """

    _job: ClassVar[str]  # the key of its goal and instructions in the prompts
    _reads: ClassVar[tuple[type[Document], ...]] = (Requirements, Design)  # the documents in its briefing

    folder: str | Path = "project"
    language: Language = "en"
    workspace: Workspace | None = None  # the company gives one for each request, in place of the folder
    limits: Limits | None = Limits(max_steps=60)

    def __init__(self, name: str | None = None, **fields: Any) -> None:
        if fields.get("language", "en") not in PROMPTS:
            raise ConfigError(f"The company works in {' or '.join(PROMPTS)}, not {fields['language']!r}.")
        super().__init__(name, **fields)
        self.folder = Path(self.folder).expanduser().resolve()
        goal, *instructions = self._own_words()
        self.goal = self.goal or goal
        self.desc = "\n".join(filter(None, (*instructions, self.desc)))
        if self.mode == "react":
            self.mode = ReAct(language=self.language)
        given = self.tools if isinstance(self.tools, list | tuple) else [self.tools] if self.tools else []
        self.tools = [*self._own_tools(), *given]

    @property
    def _say(self) -> Prompts:
        return PROMPTS[self.language]

    @property
    def _project(self) -> Workspace:
        return self.workspace or Workspace(path=Path(self.folder))

    def _own_words(self) -> tuple[str, str, str]:
        """Its goal, its instructions, and the line that says which language to write in."""
        return *self._say.jobs[self._job], self._say.language

    def _own_tools(self) -> list[Tool]:
        return [tool(getattr(self, name), idempotent=True, sequential=True) for name in _READING_TOOLS]

    async def _observe(self) -> int:
        if count := await super()._observe():
            briefing, has_code = await self.rc.run.effect(self.briefing, idempotent=True)
            if all(message.content != briefing for message in self.rc.history):
                self.rc.memory.add(Message(briefing))
            if self.output:
                _offer_reading(self, has_code)
        return count

    async def _act(self) -> Any:
        message = await super()._act()
        if message and isinstance(document := message.instruct_content, Document):
            text = to_markdown(document, self._say)
            await self.rc.run.effect(self.save_document, file_name_of(document), text, idempotent=True)
        return message

    def save_document(self, file_name: str, text: str) -> None:
        self._project.save(self._project.document_path(file_name), text.encode(errors="replace"))

    def briefing(self) -> tuple[str, bool]:
        """The documents that the role reads and the list of files, and whether there is more than documents."""
        project, blocks = self._project, []
        for path in (project.document_path(FILE_NAMES[kind]) for kind in self._reads):
            if text := project.text(path).strip():
                cut = self._say.read_the_rest if len(text) > _DOCUMENT_CHARACTERS else ""
                blocks.append(self._say.document.format(path=path, text=text[:_DOCUMENT_CHARACTERS] + cut))
        names, documents = project.names(), project.document_path("")
        code = [name for name in names if name.removeprefix(documents) not in FILE_NAMES.values()]
        listing = self._say.files.format(_listing(names)) if code else self._say.no_files
        return page(*blocks, listing).strip().encode(errors="replace").decode(), bool(code)

    def read_file(self, path: str, start_line: int = 1) -> str:
        """Read one of the project's files. Call it for several files in one reply.

        Args:
            path: Relative to the project's folder.
            start_line: The first line to give, to go on with a long file.
        """
        return str(self._project.file_tool("read_file")(short_path(path), start_line))

    def list_files(self, path: str = ".", pattern: str = "*") -> str:
        """List the files in a folder and its subfolders, or only those with names like `pattern`."""
        return str(self._project.file_tool("list_files")(short_path(path), pattern))

    def search_files(self, query: str, path: str = ".", pattern: str = "*") -> str:
        """Find the lines that contain some plain text, in any case. Gives file:line: text."""
        return str(self._project.file_tool("search_files")(query, short_path(path), pattern))


class Coder(Reader):
    """A role that can also change the project and run it. With no sandbox, each run needs a person's approval."""

    test_seconds: float = 60
    """The seconds allowed for one run of the tests or of a command."""

    def _own_tools(self) -> list[Tool]:
        changing = (self.write_file, self.edit_file, self.delete_file)
        problem = sandbox_problem()
        warning = f"The project's code would run with no sandbox, and could reach your files and network: {problem}."
        return [
            *super()._own_tools(),
            *(tool(method, idempotent=True, sequential=True) for method in changing),
            *(
                tool(method, approval=warning if problem else False, idempotent=not problem, sequential=True)
                for method in (self.run_command, self.run_tests)
            ),
        ]

    def check_may_change(self, path: str) -> None:
        """Raise ToolError for a file that is not this role's to change."""

    def write_file(self, path: str, content: str) -> str:
        """Create a file, or replace all of one. A file that does not compile is not saved.

        Args:
            path: Relative to the project's folder.
            content: The whole text of the file.
        """
        self.check_may_change(path)
        self._project.write(path, content)
        return f"Saved {path}."

    async def edit_file(self, path: str, old: str, new: str, replace_all: bool = False) -> str:
        """Replace a piece of text in a file. An edit after which it would not compile is not made.

        Args:
            path: Relative to the project's folder.
            old: The exact text to replace, with enough around it to occur only once.
            new: The text to put in its place.
            replace_all: Replace every occurrence.
        """
        self.check_may_change(path)
        project, effect = self._project, RunContext().effect
        before = await effect(project.digest, path, idempotent=True)

        def edit() -> None:
            if project.digest(path) == before:  # or else the edit was made just before a crash
                project.edit(path, old, new, replace_all)

        await effect(edit, idempotent=True)
        return f"Edited {path}."

    def delete_file(self, path: str) -> str:
        """Delete one of the project's files."""
        self.check_may_change(path)
        self._project.delete(path)
        return f"{path} is gone."

    async def run_command(self, command: str) -> str:
        """Run a shell command, with python, node and the declared packages, and no network.

        It runs on a copy of the project, so what it writes is lost. It must end by itself.
        """
        if complaint := await install_missing(self._project):
            raise ToolError(complaint)
        async with copy_of(self._project, self.test_seconds) as copy:
            result = await copy.run_shell(command)
        return f"Exit code {result.exit_code}.\n{result.output}".strip()

    async def run_tests(self) -> TestRun:
        """Run all of the project's tests. The declared packages are installed first."""
        return await run_suites(self._project, self.test_seconds)


def switch_language(role: Reader, language: Language) -> None:
    """Put the company's own words into another language. The user's stay as they are."""
    old_words = role._own_words()
    role.language = language
    for old, new in zip(old_words, role._own_words(), strict=True):
        role.goal, role.desc = role.goal.replace(old, new), role.desc.replace(old, new)
    if isinstance(role.mode, ReAct):
        role.mode = replace(role.mode, language=language)


def _offer_reading(role: Reader, has_code: bool) -> None:
    """An empty project has nothing to read, and a server enforces a JSON schema only when no tools are offered."""
    others = [each for each in role.tools if getattr(each, "name", None) not in _READING_TOOLS]
    is_offered = len(others) < len(role.tools)
    if has_code != is_offered:
        role.tools = [*Reader._own_tools(role), *others] if has_code else others


def _listing(names: list[str]) -> str:
    """The nearest files of a large project, and then how many more each folder has."""
    shown = sorted(sorted(names, key=lambda name: name.count("/"))[:_LISTED_FILES])
    rest = Counter(name.rpartition("/")[0].split("/")[0] for name in sorted(set(names) - set(shown)))
    return "\n".join([*shown, *(f"{folder or '.'}/ … +{count}" for folder, count in rest.most_common(30))])
