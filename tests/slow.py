"""Keeps the default suite short: it takes a few cases of a costly test, and the slow suite takes the others."""

import pytest


def slow_after(quick, cases):
    """The cases for `parametrize`, with all but the first `quick` marked slow."""
    return [pytest.param(case, marks=() if n < quick else pytest.mark.slow) for n, case in enumerate(cases)]
