"""A run as one HTML file."""

from __future__ import annotations

import os

from rolecall.journal.connect import open_store
from rolecall.viewer.api_data import insight, run_data
from rolecall.viewer.page import build_page


def html_page(journal: str | os.PathLike[str], run_id: str) -> str:
    """The viewer's page with the whole run inside it, prompts and private messages included."""
    with open_store(journal, create=False) as store:
        return build_page(run_data(store, run_id) | {"insight": insight(store, run_id)}).html
