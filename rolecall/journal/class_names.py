"""The names under which classes are stored, and finding them again. A journal outlives the layout of this package."""

from __future__ import annotations

import sys
from collections import deque
from typing import Any

_COMPANY = "rolecall.scenarios.company"
# A class of ours that moves keeps the name that it was first stored under: {stored name: where it is now}.
_MOVED: dict[str, str] = {
    "rolecall.actions.builtin.services:Unavailable": "rolecall.actions.builtin.http:Unavailable",
    "rolecall.actions.calls:OutcomeUnknown": "rolecall.actions.attempts:OutcomeUnknown",
    "rolecall.actions.longterm.shelf:Remembered": "rolecall.memory.index:Remembered",
    "rolecall.llm.types:ModelRequest": "rolecall.model_types:ModelRequest",
    "rolecall.llm.types:ModelResponse": "rolecall.model_types:ModelResponse",
    "rolecall.llm.types:ToolCall": "rolecall.model_types:ToolCall",
    "rolecall.roles.planning.plan:Plan": "rolecall.roles.modes.planning.plan:Plan",
    "rolecall.roles.planning.plan:PlanStep": "rolecall.roles.modes.planning.plan:PlanStep",
    "rolecall.runtime.scope:TimedOut": "rolecall.runtime.timeouts:TimedOut",
    "rolecall.runtime.usage:Usage": "rolecall.observe.usage:Usage",
    f"{_COMPANY}.documents:Report": f"{_COMPANY}.report:Report",
    f"{_COMPANY}.documents:TestRun": f"{_COMPANY}.report:TestRun",
    f"{_COMPANY}.folder:Record": f"{_COMPANY}.first_release.folder:Record",
    **{
        f"{_COMPANY}.documents:{name}": f"{_COMPANY}.first_release.documents:{name}"
        for name in ("Design", "FileTask", "Requirements", "Tasks")
    },
}
_STORED_AS = {now: stored for stored, now in _MOVED.items()}


def stored_name(cls: type) -> str:
    name = f"{cls.__module__}:{cls.__qualname__}"
    return _STORED_AS.get(name, name)


def current_name(stored: str) -> str:
    """`module:Class` for a stored name."""
    return _MOVED.get(stored, stored)


def loaded_class(label: str, base: type) -> type | None:
    """The subclass of `base` that a journal names, if this process has it. Nothing is imported."""
    module, _, qualname = current_name(label).partition(":")
    found: Any = sys.modules.get(module)
    for name in qualname.split("."):
        found = getattr(found, "__dict__", {}).get(name)
    if isinstance(found, type) and issubclass(found, base):
        return found
    # A class made inside a function, or in a script that now runs under another module name.
    # Subclasses are listed oldest first, and the newest belongs to the freshly built target.
    matches, seen, queue = [], set(), deque([base])
    while queue:
        for cls in _subclasses(queue.popleft()):
            if id(cls) not in seen:
                seen.add(id(cls))
                queue.append(cls)
                if cls.__qualname__ == qualname and (cls.__module__ == module or _is_script(cls, module)):
                    matches.append(cls)
    return max(reversed(matches), key=lambda cls: cls.__module__ == module, default=None)


def _subclasses(cls: type) -> list[type]:
    """`cls.__subclasses__()` fails for `type` itself, which is among the subclasses of `object`."""
    return type.__subclasses__(cls)


def _is_script(cls: type, module: str) -> bool:
    return "__main__" in (module, cls.__module__)
