"""The live view at a terminal: coloured rows, and beneath them the replies that are being written."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple, TextIO

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.text import Text

from rolecall.cli.terminal import width
from rolecall.text import printable

_WRITING, _THINKING = "writing    ", "thinking   "
_THINKING_ROWS = 3


class _Reply(NamedTuple):
    name: str
    colour: str
    parts: dict[str, str]  # its text and its reasoning so far


class Screen:
    def __init__(self, file: TextIO) -> None:
        self._console = Console(file=file, markup=False, emoji=False, highlight=False)
        self.can_redraw = self._console.is_interactive
        self._streams: dict[str, _Reply] = {}  # by key
        self._live: Live | None = None

    def row(self, name: str, colour: str, label: str, text: str, style: str) -> None:
        with suppress(OSError):
            self._console.print(Group(*self._rows(name, colour, label, text, style)))

    def stream(self, key: str, kind: str, piece: str, restart: bool, scrub: Callable[[str], str]) -> None:
        """Add to the `text` or the `reasoning` of a reply that is under way."""
        if reply := self._streams.get(key):
            reply.parts[kind] = scrub(("" if restart else reply.parts[kind]) + piece)[-8000:]

    def start_stream(self, key: str, name: str, colour: str) -> None:
        self._streams[key] = _Reply(name, colour, {"text": "", "reasoning": ""})
        if self._live is None:
            self._live = Live(
                console=self._console, transient=True, refresh_per_second=12, get_renderable=self._writing
            )
            self._live.start()

    def end_stream(self, key: str) -> None:
        self._streams.pop(key, None)
        if not self._streams:
            self.clear()

    def clear(self) -> None:
        live, self._live, self._streams = self._live, None, {}
        if live:
            with suppress(OSError):
                live.stop()

    def _writing(self) -> RenderableType:
        """The end of each reply, or of its reasoning until the answer begins.

        What has scrolled off the screen could not be erased.
        """
        streams, room = list(self._streams.values()), max(self._console.height - 2, 1)
        rows: list[Text] = []
        for name, colour, parts in streams[:room]:
            text, reasoning = printable(parts["text"]).strip(), printable(parts["reasoning"]).strip()
            most = max(room // len(streams), 1)
            if reasoning and not text:
                rows += self._rows(name, colour, _THINKING, reasoning, "dim", min(most, _THINKING_ROWS))
            else:
                rows += self._rows(name, colour, _WRITING, text or "...", "", most)
        return Group(*rows)

    def _rows(self, name: str, colour: str, label: str, text: str, style: str, last: int = 0) -> list[Text]:
        lead = Text.assemble((name, f"bold {colour}"), "  ", (label, colour or "dim"), "  ")
        indent = width(lead.plain)
        if self._console.width - indent < 30:  # too narrow for columns
            return [Text.assemble(lead, (text[-last * 30 :], style))]
        lines = list(Text(text).wrap(self._console, self._console.width - indent))[-last:]
        return [
            Text.assemble(" " * indent if index else lead, (line.plain.rstrip(), style))
            for index, line in enumerate(lines)
        ]
