"""Finds and reads skills in the Agent Skills format (https://agentskills.io/specification).

It is as lenient as that format's guide for clients advises, since people use skills written for other programs.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import yaml

from rolecall.actions.builtin.confined_folder import ConfinedFolder
from rolecall.decoding import decode_text
from rolecall.errors import ToolError

MAX_DESCRIPTION = 1024  # characters
_MAX_NAME = 64
_NOT_SEARCHED = {".git", ".hg", ".svn", ".venv", ".rolecall", "node_modules", "__pycache__"}
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*$", re.S | re.M)
# A top-level key with its unquoted value, which may go on in indented lines.
_PLAIN_VALUE = re.compile(r"""^([\w-]+):[ \t]+([^\s"'|>].*(?:\n[ \t]+\S.*)*)""", re.M)


@dataclass(frozen=True, slots=True)
class Skill:
    folder: ConfinedFolder
    file_name: str  # SKILL.md, in any case
    name: str
    description: str
    compatibility: str
    instructions: str
    is_for_models: bool

    @property
    def file(self) -> Path:
        return self.folder.root / self.file_name

    def flaws(self) -> Iterator[str]:
        """The format's rules that it breaks, none of which keeps it from being used."""
        is_well_formed = all(map(str.isalnum, self.name.split("-"))) and self.name == self.name.lower()
        if not is_well_formed or len(self.name) > _MAX_NAME:
            yield f"Its name should be at most {_MAX_NAME} lowercase letters, digits and single hyphens."
        elif self.name != self.folder.root.name:
            yield f'Its name, "{self.name}", should be that of its folder.'
        if len(self.description) > MAX_DESCRIPTION:
            yield f"Its description is cut to {MAX_DESCRIPTION} characters."


def skill_files(folder: Path) -> Iterator[Path]:
    """Each SKILL.md in or under a folder. One that lies deeper in a skill is only a file of that skill."""
    entries = sorted(folder.iterdir())
    if own := [entry for entry in entries if entry.name.lower() == "skill.md"]:
        yield own[0]
        return
    for entry in entries:
        if entry.is_symlink():  # not searched, but found if it is a skill itself
            yield from entry.glob("SKILL.md")
        elif entry.is_dir() and entry.name not in _NOT_SEARCHED:
            yield from skill_files(entry)


def read_skill(folder: ConfinedFolder, file_name: str, encoding: str | None) -> Skill:
    """Raises `ToolError` if it cannot be used."""
    text = decode_text(folder.read_bytes(file_name), encoding, file=str(folder.root / file_name))
    text = re.sub(r"\r\n?", "\n", text)
    front = _FRONT_MATTER.match(text)
    if not front:
        raise ToolError("It must start with a name and a description between two lines of ---.")
    source = front[1].replace("\xa0", " ")  # pasted from a web page
    fields = _fields(source, first_line=text.count("\n", 0, front.start(1)) + 1)
    for key in ("name", "description"):
        if not fields.get(key):
            raise ToolError(f'Its front matter has no text for "{key}".')
    return Skill(
        folder,
        file_name,
        fields["name"],
        fields["description"],
        fields.get("compatibility", ""),
        instructions=text[front.end() :].strip(),
        is_for_models=fields.get("disable-model-invocation", "").lower() != "true",
    )


def _fields(source: str, first_line: int) -> dict[str, str]:
    """Those whose values are text, each on one line. `BaseLoader` reads `2024` and `no` as text too."""
    try:
        found = yaml.load(source, yaml.BaseLoader)
    except yaml.YAMLError as error:
        # `description: Use when: ...` is not YAML, but it is common.
        quoted = _PLAIN_VALUE.sub(lambda m: f"{m[1]}: {json.dumps(m[2], ensure_ascii=False)}", source)
        try:
            found = yaml.load(quoted, yaml.BaseLoader)
        except yaml.YAMLError:
            reason = str(error).splitlines()[0]
            if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
                reason = f"{error.problem}, in line {first_line + error.problem_mark.line}"
            raise ToolError(f"Its front matter is not valid YAML: {reason}.") from None
    if not isinstance(found, dict):
        raise ToolError('Its front matter must have lines such as "name: pdf", with a space after the colon.')
    return {key: " ".join(value.split()) for key, value in found.items() if isinstance(value, str)}
