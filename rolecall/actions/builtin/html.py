"""HTML as Markdown for a model to read."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING
from urllib.parse import urljoin

if TYPE_CHECKING:
    from turbohtml import Element

# Scripts, controls and menus, and whatever the page hides.
_NOT_CONTENT = (
    "script, style, noscript, iframe, template, svg, nav, select, button, textarea, "
    ':is(div, span, section, aside, ul, table, form, a)[hidden]:not([hidden="until-found"])'
)
# XHTML closes these with "/>". An HTML parser ignores that and puts the rest of the page inside them.
_SELF_CLOSED = re.compile(
    r"<(script|style|noscript|iframe|template|nav|select|button|textarea|title|div|span)(?:\s[^<>]*)?/>", re.I
)
# What a Markdown table's cell, which is one line, cannot hold.
_BLOCKS = "table, pre, ul, ol, dl, blockquote, h1, h2, h3, h4, h5, h6, p + p, div + div, br + br"
_LONGEST_LINK = 300  # characters


def to_markdown(html: str, url: str = "") -> str:
    """The title and the visible text, with headings, lists, tables, code and absolute links."""
    from turbohtml import Markdown, parse

    page = parse(_SELF_CLOSED.sub(r"<\1></\1>", html))
    page.remove(_NOT_CONTENT)
    base = page.base_url(url)
    for link in page.select("a"):
        if link.text.strip() and (address := _fetchable(link.attr("href") or "#", base)):
            link.attrs["href"] = address
        else:
            link.unwrap()
    style = Markdown(
        inline=Markdown.Inline(ignore_emphasis=True),
        images=Markdown.Images(mode="ignore"),
        tables=Markdown.Tables(cell_blocks="text"),
        escaping=Markdown.Escaping(mode="none", asterisks=False, underscores=False),
        converters={"sup": lambda _, text: f"^{text}"},
    )
    for table in page.select("table"):
        # turbohtml leaves a table with spans or uneven rows as HTML.
        if table.select_one(_BLOCKS) or "<table" in table.to_markdown(style):
            _rows_to_lines(table)
    titles = [" ".join(title.text.split()) for title in page.select("title")]
    return "\n\n".join([*titles, page.to_markdown(style)]).strip()


def _rows_to_lines(table: Element) -> None:
    """Makes each row a block of its own, with "|" between the cells."""
    from turbohtml import Element, Text

    def children(parents: list[Element], *tags: str) -> list[Element]:
        return [n for parent in parents for n in parent.children if isinstance(n, Element) and n.tag in tags]

    sections = children([table], "thead", "tbody", "tfoot")
    rows = children(sections, "tr")
    for row in rows:
        for n, cell in enumerate(children([row], "td", "th")):
            cell.tag = "span"
            if n:
                cell.insert_before(Text(" | "))
    for part in (table, *children([table], "caption"), *sections, *rows):
        part.tag = "div"


def _fetchable(href: str, base: str) -> str | None:
    """The absolute address, if the link leads to another web page."""
    try:
        address = urljoin(base, href.strip())
    except ValueError:
        return None
    is_page = address.startswith(("http://", "https://")) and not href.startswith("#")
    return address if is_page and len(address) <= _LONGEST_LINK else None
