"""Which tests the slow suite takes, and which of them may run side by side."""

from pathlib import Path

import pytest

# A test that uses one of these fixtures runs after the others, with the machine to itself. They start llama.cpp,
# which shares one download folder, and whose threads take all cores and crawl if one of them is busy.
RUN_ALONE = {"model_server", "real_server"}
# The tests that use these go to one process, in their order. So each service is started only there, and two tests
# that each keep several processes busy never meet. Postgres is light, and each process starts its own.
RUN_TOGETHER = {"temporal_address", "browser"}
WORKERS_TESTS = Path(__file__).with_name("workers")  # some ask for Temporal only once they are running


def mark_by_service(item):
    """Mark a test for `make test-slow`, by the fixtures that it uses."""
    fixtures = set(getattr(item, "fixturenames", ()))
    if fixtures & RUN_ALONE:
        item.add_marker(pytest.mark.alone)
    elif fixtures & RUN_TOGETHER or item.path.is_relative_to(WORKERS_TESTS):
        item.add_marker(pytest.mark.xdist_group("services"))


def slow_after(quick, cases):
    """The cases for `parametrize`, with all but the first `quick` marked slow, to keep the default suite short."""
    return [pytest.param(case, marks=() if n < quick else pytest.mark.slow) for n, case in enumerate(cases)]
