"""Targets and models that a test hands over as functions."""

from __future__ import annotations

import inspect
from typing import Any

from rolecall.runtime.options import RunOptions


async def resolved(value: Any) -> Any:
    return await value if inspect.isawaitable(value) else value


async def with_fresh_llm(options: RunOptions) -> RunOptions:
    llm: Any = options.get("llm")
    is_factory = callable(llm) and (isinstance(llm, type) or not hasattr(llm, "complete"))
    return {**options, "llm": await resolved(llm())} if llm and is_factory else options
