"""`documents`: BM25 search over a corpus."""

from __future__ import annotations

import sqlite3
import threading
import weakref
from pathlib import Path

from rolecall.actions.builtin.corpus import Passage, corpus_files, read_corpus
from rolecall.actions.fulltext import TOKENIZER, index_text, match_query
from rolecall.actions.tool import Tool, tool
from rolecall.decoding import expected_encodings
from rolecall.errors import ConfigError, ToolError


def documents(path: str | Path, *, max_results: int = 5, encoding: str | None = None) -> list[Tool]:
    """Make the tool `search_documents`, for a folder of text and Markdown, one such file, or a JSON Lines corpus.

    `encoding` is that of the files that are not Unicode. Without it, it is guessed for each file.
    """
    if max_results < 1:
        raise ConfigError(f"max_results must be at least 1, not {max_results}.")
    index = _Index(Path(path).expanduser().resolve(), expected_encodings(encoding))

    @tool(idempotent=True)
    def search_documents(query: str) -> list[dict[str, str]]:
        """Search the documents. Gives the best passages first, each with its source.

        Args:
            query: Keywords or a question, in the language of the documents.
        """
        if not query.strip():
            raise ToolError("The query is empty. Give some keywords.")
        return [passage._asdict() for passage in index.search(query, max_results)]

    return [search_documents]


class _Index:
    """Kept in memory, and built again when a file changes."""

    def __init__(self, path: Path, encodings: list[str]) -> None:
        self.path, self.encodings = path, encodings
        self.lock = threading.Lock()
        self.db = sqlite3.connect(":memory:", check_same_thread=False)
        weakref.finalize(self, self.db.close)
        self.db.execute(f'CREATE VIRTUAL TABLE t USING fts5(title, text, content="", tokenize="{TOKENIZER}")')
        self.passages: list[Passage] = []
        self.version: object = None
        self.refresh()

    def refresh(self) -> None:
        version = [(file, (s := file.stat()).st_mtime_ns, s.st_size) for file in corpus_files(self.path)]
        if version == self.version:
            return
        # Copies of one passage would crowd the others out of the few results.
        found = read_corpus(self.path, self.encodings)
        passages = list({(p.title, p.text): p for p in reversed(found)}.values())[::-1]
        with self.db:
            self.db.execute("INSERT INTO t(t) VALUES ('delete-all')")
            self.db.executemany(
                "INSERT INTO t(rowid, title, text) VALUES (?, ?, ?)",
                ((n, index_text(p.title), index_text(p.text)) for n, p in enumerate(passages)),
            )
        self.passages, self.version = passages, version

    def search(self, query: str, limit: int) -> list[Passage]:
        with self.lock:
            self.refresh()
            rows = self.db.execute(
                "SELECT rowid FROM t WHERE t MATCH ? ORDER BY bm25(t, 2.0, 1.0), rowid LIMIT ?",
                (match_query(query), limit),
            )
            return [self.passages[n] for (n,) in rows]
