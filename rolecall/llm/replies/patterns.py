"""What the readers' regular expressions share.

Patterns are kept as text and compiled at first use, which keeps the import cheap. To stay linear,
a pattern that is searched for either bounds its repeats or consumes all that it looked at.
"""

import re
from functools import cache

# A reply with more labels, tags or calls than this is a model stuck in a loop.
MAX_PARTS = 1000

FENCE = r"(?P<ticks>`{3,20}|~{3,20})(?s:.*?)(?:(?P=ticks)|\Z)"
CODE_SPAN = r"``[^\n]{1,300}?``|`[^`\n]++`"
END_TOKEN = (
    r"<[|｜](?:im_end|eot_id|eom_id|end|endoftext|return|end▁of▁sentence)[|｜]>|<end_of_turn>|<turn\|>"
)


@cache
def rx(pattern: str) -> re.Pattern[str]:
    """The compiled pattern, in multi-line mode."""
    return re.compile(pattern, re.MULTILINE)


def skip(pattern: str, text: str, pos: int) -> int:
    """The position after `pattern`, or `pos` if it isn't there."""
    found = rx(pattern).match(text, pos)
    return found.end() if found else pos


def starts_line(text: str, pos: int) -> bool:
    return text[max(0, pos - 40) : pos].rstrip(" \t")[-1:] in ("", "\n")


def ends_line(text: str, pos: int) -> bool:
    return rx(r"[ \t\r.。`]*+$").match(text, pos) is not None


def unfenced(text: str) -> str:
    """The inside of `text` if all of it is one code block, else `text`."""
    if text.startswith("```") and text.endswith("```") and len(text) > 6:
        return text[skip(r"`++(?:[\w+-]*+[ \t\r]*+\n|json\b)?", text, 0) :].rstrip("`").strip()
    return text
