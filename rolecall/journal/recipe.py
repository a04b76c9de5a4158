"""What a run stores so that the command line and the viewer can resume it."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Recipe:
    """How to build a target again in another process. A run's meta holds it as `"recipe"`.

    `factory` is a spec, `kwargs` is JSON without secrets, and relative paths start from `cwd`.
    """

    factory: str
    kwargs: dict[str, Any] = field(default_factory=dict)
    cwd: str = field(default_factory=os.getcwd)
