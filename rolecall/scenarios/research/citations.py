"""What a run retrieved, and whether a draft's citations hold against it. No model is involved."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from typing import Any

from pydantic import BaseModel, Field

from rolecall import Event

SHORTEST_QUOTE = 12  # bytes without spaces or punctuation: three words or so, or four Chinese characters

_CITED = re.compile(
    r"(?P<code>```.*?```|`[^`\n]*`)"
    r"|[\[【［]\^?\s*(?:(?i:passage|source|ref)s?\W{0,2})?"
    r"(?P<numbers>\d{1,9}(?:\s*[-–,;，、]\s*\d{1,9})*)(?:†[^\]】]{0,40})?\s*[\]】］]"
    r"|\[[^\[\]\n]*\]\((?P<link>(?:[^()\s]|\([^()\s]*\))+)\)"
    r"|(?P<url>https?://(?:[^\s<>\"()\[\]，。；、（）【】]|\([^()\s]*\))+(?<![.,;:!?*']))"
    r"|[\[【(（](?:(?i:source|来源|出处)[:：]\s*(?P<named>[^\]】)）\n]{1,200})"
    r"|(?P<author>[A-Z][\w &.-]{1,40}(?:et al\.,?|,) \d{4}))[\]】)）]",
    re.DOTALL,
)


class Passage(BaseModel):
    source: str
    text: str


class Quote(BaseModel):
    passage: int = Field(description="The number that the report cites.")
    quote: str = Field(description="The words of that passage that support the claim, copied exactly.")


class Draft(BaseModel):
    report: str = Field(min_length=1, description="Markdown, with citations such as [2], and no source list.")
    quotes: list[Quote] = Field(description="At least one for each passage that the report cites.")


class Citation(BaseModel):
    """`problem` is None for a citation that holds."""

    label: str
    source: str | None = None
    quotes: list[str] = []
    problem: str | None = None


def retrieved(events: Iterable[Event]) -> list[Passage]:
    """What tools really returned, each passage once. What a model says that it found does not count."""
    args: dict[str, dict[str, Any]] = {}
    found: list[tuple[str, str, str]] = []
    for event in events:
        if event.kind == "tool_call":
            args[event.key] = event.args
        elif event.kind == "tool_result" and (value := event.data.get("value")):
            if isinstance(value, list) and all(isinstance(hit, dict) and "source" in hit for hit in value):
                found += [(event.key, str(hit["source"]), _text_of(hit)) for hit in value]
            else:
                given = args[event.key]
                source = given.get("url") or f"{event.name}({', '.join(map(str, given.values()))})"
                found.append((event.key, str(source), str(event.data.get("text", value))))
    # By place in the plan and not by arrival, so that the numbers do not depend on which tool was quicker.
    unique = dict.fromkeys(row[1:] for row in sorted(found, key=lambda row: row[0]))
    return [Passage(source=source, text=text) for source, text in unique]


def _text_of(hit: dict[str, Any]) -> str:
    return "\n".join(str(value) for key, value in hit.items() if key != "source" and value)


def check(draft: Draft, passages: list[Passage], mark: str) -> tuple[str, list[Citation]]:
    """The report with `mark` on each citation that fails, and all its citations."""
    citations: dict[str, Citation] = {}

    def marked(found: re.Match[str]) -> str:
        if found["code"]:
            return found[0]
        if found["numbers"]:
            cited = [_by_number(number, draft, passages) for number in _numbers(found["numbers"])]
            shown = "".join(f"[{c.label}: {mark}]" if c.problem else f"[{c.label}]" for c in cited)
        else:
            cited = [_by_name(found["link"] or found["url"] or found["named"] or found["author"], passages)]
            shown = f"{found[0]} [{mark}]" if cited[0].problem else found[0]
        citations.update((citation.label, citation) for citation in cited)
        return shown

    return _CITED.sub(marked, draft.report), list(citations.values())


def _numbers(text: str) -> Iterator[int]:
    for first, last in re.findall(r"(\d+)(?:\s*[-–]\s*(\d+))?", text):
        ends = int(first), int(last or first)
        yield from range(ends[0], ends[1] + 1) if 0 <= ends[1] - ends[0] < 20 else ends


def _by_number(number: int, draft: Draft, passages: list[Passage]) -> Citation:
    if not 1 <= number <= len(passages):
        return Citation(label=str(number), problem="no such passage was retrieved")
    passage = passages[number - 1]
    quotes = [quote.quote for quote in draft.quotes if quote.passage == number]
    problems = (_fault(quote, passage.text) for quote in quotes)
    problem = next(filter(None, problems), None) if quotes else "it has no quote"
    return Citation(label=str(number), source=passage.source, quotes=quotes, problem=problem)


def _fault(quote: str, text: str) -> str | None:
    wanted, whole = _letters(quote), _letters(text)
    # "12" is not a quote of "120" or of "3.12".
    before = r"(?<![\d.-])" if wanted[:1].isdigit() else ""
    after = r"(?![\d.])" if wanted[-1:].isdigit() else ""
    if not re.search(before + re.escape(wanted) + after, whole):
        return "its quote is not in the passage"
    return "its quote is too short" if len(wanted.encode()) < min(SHORTEST_QUOTE, len(whole)) else None


def _letters(text: str) -> str:
    """Drop case, spaces and punctuation, but keep minus signs, decimal points and gaps between numbers."""
    folded = unicodedata.normalize("NFKC", text).casefold()
    apart = re.sub(r"(?<=\d)(?![.,]\d)\W+(?=\d)", "|", folded.replace("|", " "))
    return "".join(re.findall(r"[^\W_]|\||(?<=\d)\.(?=\d)|(?<![^\s(])-(?=\d)", apart))


def _by_name(name: str, passages: list[Passage]) -> Citation:
    def bare(source: str) -> str:
        return re.sub(r"^https?://|/?(#.*|:\d+(-\d+)?)?$", "", source.strip())

    source = next((passage.source for passage in passages if bare(passage.source) == bare(name)), None)
    return Citation(label=name, source=source, problem=None if source else "it was not retrieved")
