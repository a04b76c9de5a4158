"""A role that writes a tutorial on the topic that it is given."""

from __future__ import annotations

import re
from datetime import datetime
from typing import Any

from rolecall import OutputError
from rolecall.compat.metagpt import const
from rolecall.compat.metagpt.actions.write_tutorial import WriteContent, WriteDirectory
from rolecall.compat.metagpt.roles.role import Role
from rolecall.compat.metagpt.schema import Message
from rolecall.compat.metagpt.utils.file import awrite


class TutorialAssistant(Role):
    """Its reply is the path of a Markdown file under `TUTORIAL_PATH`."""

    name: str = "Stitch"
    profile: str = "Tutorial Assistant"
    goal: str = "Write tutorials"
    constraints: str = "Use tidy, valid Markdown"
    language: str = "Chinese"
    topic: str = ""
    main_title: str = ""
    total_content: str = ""

    async def _react(self) -> Message:
        self.topic = self.rc.history[-1].content
        self.set_actions([WriteDirectory(language=self.language)])
        self.main_title, chapters = _title_and_chapters(await self.actions[0].run(self.topic))
        self.set_actions(WriteContent(language=self.language, directory=chapter) for chapter in chapters)
        texts = [await action.run(self.topic) for action in self.actions]
        self.total_content = "\n\n\n".join([f"# {self.main_title}", *texts])
        name = _file_name(self.main_title)
        path = const.TUTORIAL_PATH / f"{datetime.now():%Y-%m-%d_%H-%M-%S}" / f"{name}.md"
        await awrite(path, self.total_content)
        return Message(str(path), role=self.profile)


def _file_name(title: str) -> str:
    """A model chose the title, and the file must be one that any system can hold."""
    return re.sub(r'[\0-\x1f/\\:*?"<>|]', "_", title)[:60]  # 60 characters are at most 240 bytes


def _title_and_chapters(outline: Any) -> tuple[str, list[dict[str, Any]]]:
    match outline:
        case {"title": str(title), "directory": list(chapters)}:
            return title, chapters
    raise OutputError(f"The model's outline has no title and chapters: {outline!r}")
