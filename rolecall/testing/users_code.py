"""Tells the user's modules from libraries."""

from __future__ import annotations

import site
import sys
import sysconfig
from functools import cache

_LIBRARIES = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())


def is_users_module(name: str, packages: frozenset[str]) -> bool:
    """`packages` are those that define the target. They are the user's wherever they are installed."""
    package = name.partition(".")[0]
    if package == "rolecall":
        return name.startswith("rolecall.scenarios")  # these are written as a user would write them
    return package in packages or not _is_library(package)


@cache
def _is_library(package: str) -> bool:
    if package in sys.stdlib_module_names - {"__main__"}:
        return True
    module = sys.modules.get(package)
    places = [getattr(module, "__file__", None) or "", *getattr(module, "__path__", ())]
    return any(place.startswith(_LIBRARIES) for place in places)
