"""`search_wiki`: the MediaWiki action API."""

from __future__ import annotations

import re

from pydantic import BaseModel

from rolecall.actions.builtin.excerpts import clip
from rolecall.actions.builtin.html import to_markdown
from rolecall.actions.builtin.http import RETRIES, Unavailable, call, required
from rolecall.actions.tool import Tool, tool
from rolecall.errors import ConfigError, ToolError
from rolecall.settings import setting

_LANGUAGE = re.compile(r"[a-z]{2,12}(-[a-z]{1,12}){0,2}")
_CHINESE_VARIANT = re.compile(r"zh-(cn|tw|hk|mo|sg|my|hans|hant)")
_SCRIPTS = {"ja": "[ぁ-ヺ]", "ko": "[가-힣]", "zh": "[一-鿿]"}
_NO_CONTACT = "Wikimedia allows more once the user sets MEDIAWIKI_CONTACT to their email address or web page."


class _Page(BaseModel):
    title: str
    index: int = 0
    snippet: str = ""
    extract: str = ""
    fullurl: str = ""


class _Found(BaseModel):
    search: list[_Page] = []
    pages: list[_Page] = []


class _Reply(BaseModel):
    query: _Found = _Found()
    error: dict[str, object] = {}


def make_search_wiki(
    *,
    language: str | None = None,
    base_url: str | None = None,
    contact: str | None = None,
    max_results: int = 3,
    max_chars: int = 1500,
    timeout: float = 15,
) -> Tool:
    """Make a `search_wiki` tool, which searches Wikipedia or another MediaWiki.

    `base_url` is the wiki's api.php, and may contain `{language}`. `contact` is your email address or web page.
    Wikimedia allows few requests without one.
    """
    _checked_contact(contact)
    if language and not _LANGUAGE.fullmatch(language.lower()):
        raise ConfigError(f'"{language}" is not a language code, such as en or zh.')
    default_language = language

    @tool(idempotent=True, retries=RETRIES)
    async def search_wiki(query: str, language: str | None = None) -> list[dict[str, str]]:
        """Search Wikipedia. Gives the opening of the best articles.

        Args:
            query: A name or a few keywords.
            language: The edition, such as en or zh.
        """
        query = required(query)
        written = next((code for code, letters in _SCRIPTS.items() if re.search(letters, query)), "en")
        code = (language or default_language or setting("MEDIAWIKI_LANGUAGE") or written).lower()
        if not _LANGUAGE.fullmatch(code):  # It becomes part of a host name.
            raise ToolError(f'"{code}" is not a language code, such as en or zh.')
        variant = {"variant": code} if _CHINESE_VARIANT.fullmatch(code) else {}
        url = base_url or setting("MEDIAWIKI_URL") or "https://{language}.wikipedia.org/w/api.php"
        url = url.replace("{language}", "zh" if variant else code).rstrip("/")
        params: dict[str, str | float] = {"action": "query", "format": "json", "formatversion": 2, **variant}
        params |= {"generator": "search", "gsrsearch": query, "gsrlimit": max_results}
        params |= {"prop": "extracts|info", "exintro": 1, "explaintext": 1, "inprop": "url"}
        # Snippets stand in on wikis without the TextExtracts extension.
        params |= {"list": "search", "srsearch": query, "srlimit": max_results, "srprop": "snippet"}
        api = url if url.endswith(".php") else f"{url}/w/api.php"
        operator = _checked_contact(contact or setting("MEDIAWIKI_CONTACT"))
        hints = {} if operator else dict.fromkeys((403, 429), _NO_CONTACT)
        reply = await call(
            "The wiki", api, _Reply, params=params, timeout=timeout, contact=operator, hints=hints
        )
        if reply.error:  # MediaWiki sends these with HTTP 200.
            is_temporary = reply.error.get("code") in ("ratelimited", "maxlag", "cirrussearch-too-busy-error")
            raise (Unavailable if is_temporary else ToolError)(f"The wiki refused: {reply.error.get('info')}")
        snippets = {hit.title: to_markdown(hit.snippet) for hit in reply.query.search}
        return [
            {
                "source": page.fullurl or page.title,
                "title": page.title,
                "text": clip(page.extract.strip() or snippets.get(page.title, ""), max_chars),
            }
            for page in sorted(reply.query.pages or reply.query.search, key=lambda page: page.index)
        ]

    return search_wiki


def _checked_contact(contact: str | None) -> str:
    contact = (contact or "").strip()
    if contact and not (re.fullmatch(r"[ -~]+", contact) and re.search(r"https?://\S|\S@\S", contact)):
        raise ConfigError(
            f"The wiki's contact (MEDIAWIKI_CONTACT) is an email address or a URL, in ASCII, not {contact!r}."
        )
    return contact


search_wiki = make_search_wiki()
"""A tool that searches Wikipedia, and returns the openings of the best articles."""
