"""HTML as Markdown for a model to read."""

from __future__ import annotations

from urllib.parse import urljoin

# Scripts, controls and menus, and whatever the page hides.
_NOT_CONTENT = (
    "script, style, noscript, iframe, template, svg, nav, select, button, textarea, "
    ':is(div, span, section, aside, ul, table, form, a)[hidden]:not([hidden="until-found"])'
)
_LONGEST_LINK = 300  # characters


def to_markdown(html: str, url: str = "") -> str:
    """The title and the visible text, with headings, lists, tables, code and absolute links."""
    from turbohtml import Markdown, parse

    page = parse(html)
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
    titles = [" ".join(title.text.split()) for title in page.select("title")]
    return "\n\n".join([*titles, page.to_markdown(style)]).strip()


def _fetchable(href: str, base: str) -> str | None:
    """The absolute address, if the link leads to another web page."""
    try:
        address = urljoin(base, href.strip())
    except ValueError:
        return None
    is_page = address.startswith(("http://", "https://")) and not href.startswith("#")
    return address if is_page and len(address) <= _LONGEST_LINK else None
