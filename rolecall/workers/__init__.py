"""Submitted runs. A `Client` hands them to `Worker`s on any machine, and `rolecall.Runner` is both in one."""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = ["Client", "Runs", "Worker"]

if TYPE_CHECKING:
    from rolecall.workers.client import Client
    from rolecall.workers.runs import Runs
    from rolecall.workers.worker import Worker
else:

    def __getattr__(name: str) -> object:
        """`rolecall services` lives here too, and needs no extra."""
        if name in __all__:
            return getattr(import_module(f"{__name__}.{name.lower()}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
