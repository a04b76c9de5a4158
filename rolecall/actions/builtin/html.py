"""HTML as text for a model to read."""

from __future__ import annotations

import re
from contextlib import suppress
from html import unescape
from urllib.parse import urljoin

# Not html.parser: on unclosed tags and comments, many Python versions take quadratic time.
_MARKUP = re.compile(
    r"""<!--.*?(?:-->|\Z)|<[!?][^>]*+>?"""
    r"""|<(?P<end>/?)(?P<tag>[a-z][^\s/>]*+)(?P<attributes>(?:=\s*+"[^"]*+"?|=\s*+'[^']*+'?|[^>])*+)>?""",
    re.IGNORECASE | re.DOTALL,
)
_ATTRIBUTE = re.compile(r"""([^\s=/]++)(?:\s*+=\s*+(?:"([^"]*+)"?|'([^']*+)'?|(\S*+)))?""")
_RAW = {"script", "style", "textarea", "noscript", "iframe"}
_UNSEEN = {"nav", "svg", "template", "select", "button"}
_HIDEABLE = {"div", "span", "section", "aside", "ul", "table", "form", "a"}  # These always have an end tag.
_BLOCKS = """
    address article aside blockquote caption dd details div dl dt fieldset figcaption figure footer form
    header hr main ol p section summary table title ul
"""
_AROUND = {
    **dict.fromkeys(_BLOCKS.split(), ("\n\n", "\n\n")),
    **{f"h{n}": (f"\n\n{'#' * n} ", "\n\n") for n in range(1, 7)},
    "br": ("\n", ""),
    "li": ("\n- ", ""),
    "tr": ("\n", ""),
    "td": (" | ", ""),
    "th": (" | ", ""),
    "pre": ("\n\n```\n", "\n```\n\n"),
    "sup": ("^", ""),
}


def readable(html: str, url: str = "") -> str:
    """The visible text, with headings, lists, tables, code and links marked as in Markdown."""
    page = _Page(url)
    at = 0
    while match := _MARKUP.search(html, at):
        page.text(html[at : match.start()])
        at = match.end()
        tag = (match["tag"] or "").lower()
        if match["end"]:
            page.close(tag)
        elif tag in _RAW and not match["attributes"].endswith("/"):
            end = re.compile(f"</{tag}", re.IGNORECASE).search(html, at)
            at = end.start() if end else len(html)
        elif tag:
            page.open(tag, match["attributes"])
    page.text(html[at:])
    lines = "\n".join(line.rstrip() for line in "".join(page.parts).split("\n"))
    return re.sub(r"\n{3,}", "\n\n", lines).strip()


class _Page:
    def __init__(self, url: str) -> None:
        self.url = url
        self.parts = ["\n"]
        self.unseen: list[str] = []
        self.preformatted = False
        self.link: tuple[int, str] | None = None

    def text(self, raw: str) -> None:
        if self.unseen:
            return
        text = unescape(re.sub(r"&#\d{10,}", "", raw))
        if not self.preformatted:
            text = re.sub(r"\s+", " ", text)
            text = text.lstrip() if self.parts[-1][-1].isspace() else text
        self.add(text)

    def add(self, text: str) -> None:
        if text:
            self.parts.append(text.lstrip(" ") if text == " | " and self.parts[-1][-1].isspace() else text)

    def open(self, tag: str, source: str) -> None:
        attributes = {name.lower(): "".join(value) for name, *value in _ATTRIBUTE.findall(source)}
        hidden = attributes.get("hidden", "until-found") != "until-found" and tag in _HIDEABLE
        if tag in self.unseen[:1] if self.unseen else tag in _UNSEEN or hidden:
            if not source.endswith("/"):
                self.unseen.append(tag)
        elif not self.unseen:
            self.add(_AROUND.get(tag, ("", ""))[0])
            self.preformatted |= tag == "pre"
            href = attributes.get("href", "#")
            with suppress(ValueError):
                if tag == "base":
                    self.url = urljoin(self.url, unescape(href))[:2000]
                elif tag == "a" and not href.startswith("#") and not self.preformatted:
                    self.link = len(self.parts), urljoin(self.url, unescape(href).strip())

    def close(self, tag: str) -> None:
        if self.unseen:
            if tag == self.unseen[-1]:
                self.unseen.pop()
            return
        self.add(_AROUND.get(tag, ("", ""))[1])
        self.preformatted &= tag != "pre"
        if tag == "a" and self.link:
            (start, href), self.link = self.link, None
            label = "".join(self.parts[start:])
            if label.strip() and href.startswith(("http://", "https://")) and len(href) <= 300:
                self.parts[start:] = [label.replace(label.strip(), f"[{label.strip()}]({href})", 1)]
