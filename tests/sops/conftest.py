import shutil
from pathlib import Path

import pytest

from rolecall.testing import time_travel


@pytest.fixture
def clock():
    with time_travel() as movable:
        yield movable


@pytest.fixture
def invoice_files():
    """The example's files, in the test's folder. It gives a function that reads the ledger."""
    for name in ("invoice.yaml", "ledger.py"):
        shutil.copy(Path(__file__).parents[2] / "examples" / "flows" / name, ".")
    return lambda: [line.split()[0] for line in Path("ledger.txt").read_text().splitlines()]
