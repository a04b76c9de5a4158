"""A kit for testing roles and teams."""

from importlib import import_module
from typing import TYPE_CHECKING

_MODULES = {
    "assertions": ("assert_message_sent", "assert_never_saw", "assert_stopped", "assert_tools_called"),
    "conversations": ("Conversation",),
    "judge": ("Judge", "Verdict", "assert_judged"),
    "moving_time": ("time_travel",),
    "ordering": ("OrderingBug", "explore"),
    "reruns": ("rerun",),
    "resumable": ("NotResumable", "assert_resumable"),
    "scripted": ("ScriptedLLM", "ScriptError", "call"),
    "server": ("FakeServer", "Fault"),
    "simulated_user": ("SimulatedUser",),
    "simulation": ("simulate",),
    "transcripts": ("transcript",),
}
__all__ = [
    "Conversation",
    "FakeServer",
    "Fault",
    "Judge",
    "NotResumable",
    "OrderingBug",
    "ScriptError",
    "ScriptedLLM",
    "SimulatedUser",
    "Verdict",
    "assert_judged",
    "assert_message_sent",
    "assert_never_saw",
    "assert_resumable",
    "assert_stopped",
    "assert_tools_called",
    "call",
    "explore",
    "rerun",
    "simulate",
    "time_travel",
    "transcript",
]

if TYPE_CHECKING:
    from rolecall.testing.assertions import (
        assert_message_sent,
        assert_never_saw,
        assert_stopped,
        assert_tools_called,
    )
    from rolecall.testing.conversations import Conversation
    from rolecall.testing.judge import Judge, Verdict, assert_judged
    from rolecall.testing.moving_time import time_travel
    from rolecall.testing.ordering import OrderingBug, explore
    from rolecall.testing.reruns import rerun
    from rolecall.testing.resumable import NotResumable, assert_resumable
    from rolecall.testing.scripted import ScriptedLLM, ScriptError, call
    from rolecall.testing.server import FakeServer, Fault
    from rolecall.testing.simulated_user import SimulatedUser
    from rolecall.testing.simulation import simulate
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
