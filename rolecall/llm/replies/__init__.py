"""Pure functions that read what models write."""

from rolecall.llm.replies.native import read_native
from rolecall.llm.replies.results import Calls, Final, Reading, Retry
from rolecall.llm.replies.text import read_text
from rolecall.llm.replies.thinking import split_thinking
from rolecall.llm.replies.toolbox import Toolbox
from rolecall.llm.replies.values import json_values, read_json

__all__ = [
    "Calls",
    "Final",
    "Reading",
    "Retry",
    "Toolbox",
    "json_values",
    "read_json",
    "read_native",
    "read_text",
    "split_thinking",
]
