"""A budget that several runs draw on."""

from __future__ import annotations

from rolecall.bases import Setup


class Budget(Setup):
    """A cap that several runs share."""
