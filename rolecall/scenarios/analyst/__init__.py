"""A data analyst: it plans, runs code in a Jupyter kernel, and delivers a report with a notebook."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from rolecall import Team
from rolecall.scenarios.analyst.report import Report
from rolecall.scenarios.analyst.role import Analyst

__all__ = ["Analyst", "Report", "make_team"]


def make_team(
    data: str | Path | Sequence[str | Path] | None = None,
    folder: str | Path = "analysis",
    language: Literal["en", "zh"] = "en",
    **options: Any,
) -> Team:
    """Make a team of one `Analyst`, which gets these arguments. Run it on a question, and `output` is a `Report`."""
    return Team([Analyst(data=data, folder=folder, language=language, **options)], name="analyst")
