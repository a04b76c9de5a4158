"""`skills`: offers a model the names of skills, and their instructions and files when it asks."""

from __future__ import annotations

import warnings
from itertools import islice
from pathlib import Path

from rolecall.actions.builtin.confined_folder import ConfinedFolder
from rolecall.actions.builtin.excerpts import page
from rolecall.actions.builtin.skill_format import MAX_DESCRIPTION, Skill, read_skill, skill_files
from rolecall.actions.tool import Tool, tool
from rolecall.errors import ConfigError, ToolError, suggest

_MAX_LISTED = 100  # files of one skill
_SHOWN_AS_THEY_ARE = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".pdf")
_CATALOGUE = (
    "Get a skill's instructions. When a task fits one of these skills, load it first, and then follow it.\n"
    "The skills:\n{}"
)


def skills(
    folder: str | Path, *more: str | Path, max_chars: int = 16_000, encoding: str | None = None
) -> list[Tool]:
    """Make the tools `load_skill` and `read_skill_file`, for the skills in or under these folders.

    A skill is a folder with a SKILL.md file. Raises `ConfigError` if there is none.

    Of two skills with one name, the first is used. A skill that cannot be read is left out, with a warning.
    `encoding` is that of the files that are not Unicode. Without it, it is guessed for each file.
    """
    found, problems = _find([Path(each).expanduser().resolve() for each in (folder, *more)], encoding)
    if not found:
        advice = " ".join(problems) or "A skill is a folder with a SKILL.md file."
        raise ConfigError(f"There is no skill to offer in {', '.join(map(str, (folder, *more)))}. {advice}")
    for problem in problems:
        warnings.warn(problem, stacklevel=2)
    lines = (f"* {name}: {_shortened(skill.description)}" for name, skill in found.items())

    def named(name: str) -> Skill:
        if name not in found:
            raise ToolError(
                f'There is no skill "{name}".{suggest(name, found)} The skills: {", ".join(found)}.'
            )
        return found[name]

    @tool(idempotent=True, description=_CATALOGUE.format("\n".join(lines)))
    def load_skill(name: str, offset: int = 0) -> str:
        """Get a skill's instructions.

        Args:
            name: The skill's name.
            offset: Characters to skip, to go on with long instructions.
        """
        skill = named(name)  # read again, since it may have been edited
        return page(_introduction(read_skill(skill.folder, skill.file_name, encoding)), offset, max_chars)

    @tool(idempotent=True)
    def read_skill_file(name: str, path: str, offset: int = 0) -> str | bytes:
        """Read a text, a picture or a PDF that a skill's instructions refer to.

        Args:
            name: The skill's name.
            path: Relative to the skill's own folder.
            offset: Characters to skip, to go on with a long file.
        """
        files = named(name).folder
        if path.lower().endswith(_SHOWN_AS_THEY_ARE):
            return files.read_bytes(path)
        return page(files.read_text(path, encoding), offset, max_chars)

    return [load_skill, read_skill_file]


def _find(roots: list[Path], encoding: str | None) -> tuple[dict[str, Skill], list[str]]:
    """The skills by name, and what the user should know of those that are flawed or left out."""
    found: dict[str, Skill] = {}
    problems: list[str] = []
    for root in roots:
        try:
            files = list(skill_files(root))
        except OSError as error:
            raise ConfigError(
                f"Cannot look for skills in the folder {error.filename}: {error.strerror}."
            ) from None
        for file in files:
            try:
                folder = ConfinedFolder(file.parent)
                if not any(map(folder.root.is_relative_to, roots)):
                    raise ToolError(
                        f"Its folder is a link to {folder.root}. To use it, give skills() that folder too."
                    )
                skill = read_skill(folder, file.name, encoding)
            except ToolError as error:
                problems.append(f"The skill {file} is left out. {error}")
                continue
            if not skill.is_for_models:
                continue
            if (first := found.setdefault(skill.name, skill)).file != skill.file:
                problems.append(f"The skill {file} is left out. {first.file} has the same name.")
            else:
                problems += [f"The skill {file} breaks the format. {flaw}" for flaw in skill.flaws()]
    return found, problems


def _shortened(description: str) -> str:
    excess = len(description) - MAX_DESCRIPTION
    return f"{description[:MAX_DESCRIPTION]}… [{excess} more characters]" if excess > 0 else description


def _introduction(skill: Skill) -> str:
    """Its instructions, with what it needs and the names of its other files."""
    others = (file for file in skill.folder.walk() if file != Path(skill.file_name))
    visible = (file.as_posix() for file in others if not any(part.startswith(".") for part in file.parts))
    names = list(islice(visible, _MAX_LISTED + 1))
    if len(names) > _MAX_LISTED:
        names[-1] = f"[Only the first {_MAX_LISTED} are listed.]"
    listing = "\n".join(names).encode(errors="replace").decode()  # A file name need not be valid UTF-8.
    parts = (
        skill.compatibility and f"This skill needs: {skill.compatibility}",
        skill.instructions or skill.description,
        listing and f"Its files, which read_skill_file gives:\n{listing}",
    )
    return "\n\n".join(filter(None, parts))
