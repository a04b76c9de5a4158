"""Every error that rolecall raises."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from rolecall.text import without_passwords

SETUP_FAULT = "_by_setup"  # an attribute of a ModelError, which journals store under this name
MEDIA_FAULT = "_by_media"  # another: the server refused a picture or a PDF in the prompt


class RolecallError(Exception):
    """The base of all rolecall's errors."""


class ConfigError(RolecallError, ValueError):
    """Something is set up wrongly. The message says what to change."""


class SessionPaused(ConfigError):
    """A session takes no new message while a turn waits for an answer. `result` is that turn's `RunResult`."""

    def __init__(self, message: str, result: Any = None) -> None:
        super().__init__(message)
        self.result = result


class MissingExtra(RolecallError, ImportError):
    """A feature needs a package that the core install leaves out."""

    def __init__(self, feature: str, extra: str) -> None:
        super().__init__(
            f'{feature} needs the "{extra}" extra, rolecall[{extra}]. '
            f'In a clone of rolecall: pip install ".[{extra}]"'
        )


class ModelError(RolecallError):
    """A model call failed, and trying it again unchanged would not help."""


class ContextOverflow(ModelError):
    """The prompt is longer than the model takes. The conversation is then shortened and sent again."""


class ToolsRejected(ModelError):
    """The server does not take native tool calls. ReAct then uses its text protocol."""


class ModelSlip(ModelError):
    """The server threw away a malformed tool call that the model wrote."""


class OutputError(ModelError):
    """The model never gave a reply of the type asked for."""


class ToolError(RolecallError):
    """Raise it in a tool to show the model just this message. It is never retried."""


class Blocked(RolecallError):
    """Raise it in a hook to stop what the hook was given.

    In `on_tool` the model is shown the reason. Anywhere else the run ends with the stop reason `blocked`.
    """


class JournalError(RolecallError):
    """The journal cannot be read or written, or does not hold what was asked for."""


class NoSuchRun(JournalError):
    """The journal has no run of that id. It was never stored, or has been deleted."""


class RunTaken(JournalError):
    """The run cannot be resumed, changed or deleted now, because a live process is working on it."""


class Diverged(JournalError):
    """The code no longer does what the journal recorded. `seq` is the first event that differs."""

    def __init__(self, message: str, seq: int = 0) -> None:
        super().__init__(message)
        self.seq = seq


class QueueFull(RolecallError):
    """A Runner has as many runs waiting as it takes. Nothing was stored, so submit it again later."""


class RunError(RolecallError):
    """A role's own code raised, or the model failed for good.

    `result` is the `RunResult` of all that happened until then, and `__cause__` the original error.
    """

    def __init__(self, message: str, result: Any = None) -> None:
        super().__init__(message)
        self.result = result


def setup_fault(error: ModelError) -> ModelError:
    """Mark an error as one of the key, credit, model name or address, so that every other call will fail too."""
    vars(error)[SETUP_FAULT] = True
    return error


def describe(error: BaseException) -> str:
    """Describe an error for a person. The name of its type comes first, unless it is one of rolecall's own."""
    if isinstance(error, RolecallError):
        return str(error)
    return f"{type(error).__name__}: {without_passwords(str(error))}" if str(error) else type(error).__name__


def first_message(error: BaseException) -> str:
    """The first message in a chain of causes. On trio, the outer errors of a failed connection have none."""
    while not str(error) and (inner := error.__cause__ or error.__context__):
        error = inner
    return str(error) or type(error).__name__


def suggest(name: str, known: Iterable[str], cutoff: float = 0.6) -> str:
    """Return ` Did you mean "x"?` if `name` is close to one of the `known`, and otherwise "".

    `cutoff` is how alike they must be, from 0 to 1.
    """
    from difflib import get_close_matches

    close = get_close_matches(name, list(known), n=1, cutoff=cutoff)
    return f' Did you mean "{close[0]}"?' if close else ""
