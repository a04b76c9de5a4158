"""`web_search`: SearXNG or Tavily."""

from __future__ import annotations

from typing import Literal

from pydantic import BaseModel

from rolecall.actions.builtin.excerpts import clip
from rolecall.actions.builtin.http import RETRIES, Unavailable, call, required
from rolecall.actions.tool import Tool, tool
from rolecall.errors import ConfigError, ToolError
from rolecall.redaction import attach_secrets
from rolecall.settings import setting

_SEARXNG_HINTS = {403: "Add json to search.formats in the instance's settings.yml."}
_TAVILY_HINTS = {
    401: "Check TAVILY_API_KEY.",
    432: "The plan's usage limit is reached.",
    433: "The pay-as-you-go limit is reached.",
}


class _Result(BaseModel):
    url: str | None = None
    title: str | None = None
    content: str | None = None


class _Reply(BaseModel):
    results: list[_Result]
    unresponsive_engines: list[list[str]] = []


def make_web_search(
    *,
    provider: Literal["searxng", "tavily"] | None = None,
    base_url: str | None = None,
    api_key: str | None = None,
    max_results: int = 5,
    max_chars: int = 1000,
    timeout: float = 20,
) -> Tool:
    """Make a `web_search` tool. Without a `provider`, an `api_key` implies Tavily, and a `base_url` alone SearXNG."""
    if provider not in ("searxng", "tavily", None):
        raise ConfigError(f'The provider must be "searxng" or "tavily", not "{provider}".')

    @tool(idempotent=True, retries=RETRIES)
    async def web_search(query: str) -> list[dict[str, str]]:
        """Search the web. Gives the best pages, each with its URL as the source.

        Args:
            query: A few keywords.
        """
        query = required(query)
        instance = base_url or setting("SEARXNG_URL")
        chosen = provider or ("searxng" if instance and not api_key else "tavily")
        if chosen == "searxng" and instance:
            reply = await _searxng(query, instance, timeout)
        elif chosen == "tavily" and (key := api_key or setting("TAVILY_API_KEY")):
            url = _endpoint(base_url or setting("TAVILY_URL") or "https://api.tavily.com")
            post = {"query": query, "max_results": min(max_results, 20)}
            reply = await call(
                "Tavily", url, _Reply, post=post, key=key.strip(), hints=_TAVILY_HINTS, timeout=timeout
            )
        else:
            raise ToolError(
                "web_search is not set up. Set SEARXNG_URL for SearXNG, or TAVILY_API_KEY for Tavily."
            )
        return [
            {"source": hit.url, "title": hit.title or "", "text": clip(hit.content or "", max_chars)}
            for hit in reply.results
            if hit.url
        ][:max_results]

    attach_secrets(web_search.function, lambda: [api_key or ""])
    return web_search


async def _searxng(query: str, base: str, timeout: float) -> _Reply:
    # A word that starts with "!!" makes SearXNG redirect to another site.
    words = " ".join(word.lstrip("!") if word.startswith("!!") else word for word in query.split())
    params = {"q": words, "format": "json"}
    reply = await call(
        "SearXNG", _endpoint(base), _Reply, params=params, hints=_SEARXNG_HINTS, timeout=timeout
    )
    if reply.unresponsive_engines and not reply.results:
        failed = "; ".join(": ".join(engine) for engine in reply.unresponsive_engines)
        raise Unavailable(f"SearXNG found nothing, and some of its engines failed ({failed}).")
    return reply


def _endpoint(base: str) -> str:
    return f"{base.rstrip('/').removesuffix('/search')}/search"


web_search = make_web_search()
"""A tool that searches the web. It needs SEARXNG_URL or TAVILY_API_KEY to be set."""
