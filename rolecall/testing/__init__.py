"""A kit for testing roles and teams."""

from importlib import import_module
from typing import TYPE_CHECKING

_MODULES = {
    "assertions": ("assert_message_sent", "assert_never_saw", "assert_stopped", "assert_tools_called"),
    "ordering": ("OrderingBug", "explore"),
    "reruns": ("rerun",),
    "resumable": ("NotResumable", "assert_resumable"),
    "scripted": ("ScriptedLLM", "ScriptError", "call"),
    "server": ("FakeServer", "Fault"),
    "transcripts": ("transcript",),
}
__all__ = [
    "FakeServer",
    "Fault",
    "NotResumable",
    "OrderingBug",
    "ScriptError",
    "ScriptedLLM",
    "assert_message_sent",
    "assert_never_saw",
    "assert_resumable",
    "assert_stopped",
    "assert_tools_called",
    "call",
    "explore",
    "rerun",
    "transcript",
]

if TYPE_CHECKING:
    from rolecall.testing.assertions import (
        assert_message_sent,
        assert_never_saw,
        assert_stopped,
        assert_tools_called,
    )
    from rolecall.testing.ordering import OrderingBug, explore
    from rolecall.testing.reruns import rerun
    from rolecall.testing.resumable import NotResumable, assert_resumable
    from rolecall.testing.scripted import ScriptedLLM, ScriptError, call
    from rolecall.testing.server import FakeServer, Fault
    from rolecall.testing.transcripts import transcript
else:

    def __getattr__(name: str) -> object:
        """pytest imports this package in every suite, so a name is imported at first use."""
        for module, names in _MODULES.items():
            if name in names:
                return getattr(import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
