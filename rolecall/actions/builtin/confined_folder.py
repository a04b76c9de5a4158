"""The guard of the built-in file tools, for other tools that take a path from a model."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

from rolecall.actions.builtin import paths
from rolecall.decoding import decode_text, is_binary
from rolecall.errors import ToolError


class ConfinedFolder:
    """Reads the files in one folder, for a tool that takes its paths from a model.

    A path that leads outside `root`, through `..` or a link, raises `ToolError`. So do a file such as `.env`,
    one over 32 MB, and one that cannot be read.
    """

    def __init__(self, root: str | Path) -> None:
        self._root = Path(root).expanduser().resolve()

    @property
    def root(self) -> Path:
        """Where the folder really was when this object was made."""
        return self._root

    def read_bytes(self, path: str | Path) -> bytes:
        """The content of a file, whose path is relative to the folder."""
        return paths.read(self._root, path)

    def read_text(self, path: str | Path, encoding: str | None = None) -> str:
        """A file's text, as `decode_text` reads it. Raises `ToolError` if it is not text."""
        data = self.read_bytes(path)
        text = decode_text(data, encoding, file=str(path))
        if is_binary(text):
            raise ToolError(f'"{path}" is not a text file. It has {len(data)} bytes.')
        return text

    def walk(self) -> Iterator[Path]:
        """The relative paths of its files. It skips those that it refuses by name or link, and `.git` and the like.

        Raises `ToolError` if the folder itself is missing or cannot be read.
        """
        try:
            os.scandir(self._root).close()
        except OSError as error:
            raise ToolError(f'The folder "{self._root.name}" cannot be read: {error.strerror}.') from None
        return (file.relative_to(self._root) for file in paths.walk(self._root, self._root))
