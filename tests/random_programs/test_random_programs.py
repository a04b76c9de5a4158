"""Seeded random programs, interrupted at random. `python -m tests.random_programs` checks any range of seeds."""

import pytest

from rolecall.runtime.replay import log
from tests.random_programs.chats import SPEAKERS
from tests.random_programs.checks import check_seed
from tests.random_programs.guests import PLAYS
from tests.random_programs.programs import (
    CONNECTIONS,
    LONG_MOVES,
    MOVES,
    OFFICE_TOOLS,
    OWN_MOVES,
    STEPS,
    TOOLS,
    WHEN_STOPPED,
    Program,
)
from tests.random_programs.workflows import FOLLOWERS
from tests.services import postgres, postgres_url  # noqa: F401
from tests.slow import slow_after

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
FEW = range(1, 4)
CAUGHT_STOPS = [587, 630, 693, 867, 2977]  # each catches its cancellation at a moment that few seeds reach


@pytest.mark.parametrize("seed", slow_after(len(FEW), range(1, 201)))
def test_a_random_program_loses_and_repeats_nothing(seed):
    check_seed(seed, "runs.db", repeatable=seed in FEW)


@pytest.mark.slow
@pytest.mark.parametrize("seed", CAUGHT_STOPS)
def test_a_random_program_that_catches_its_stop_at_a_rare_moment(seed):
    check_seed(seed, "runs.db", repeatable=True)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(10))
def test_a_random_program_on_postgres(seed, postgres_url):  # noqa: F811
    check_seed(seed, postgres_url)


def test_the_seeds_cover_every_feature():
    used = set().union(*(Program(seed).features for seed in range(200)))
    assert used >= {
        *TOOLS,
        *OFFICE_TOOLS,
        *MOVES,
        *STEPS,
        "outside messages",
        "child runs",
        "run's hooks",
        "role's hooks",
        *SPEAKERS,
        "session",
        "handoff",
        "collaborate",
        "until",
        "guardrail hooks",
        "shared budget",
        "pictures",
        "sequential",
        "reasoning",
        "provider moves",
        "refused pictures",
        *CONNECTIONS,
        "skills",
        *LONG_MOVES,
        *FOLLOWERS,
        "undo",
        "added step",
        "follow-ups",
        "built-in planner prompts",
        "date",
        "for_run",
        "set_state",
        *PLAYS,
        "speaker object",
        "inquire",
        *OWN_MOVES,
        *WHEN_STOPPED,
        "spilled events",
    }


def test_the_checks_notice_a_resume_that_forgets_what_tools_changed(monkeypatch):
    monkeypatch.setattr(log.ReplayLog, "_redo_changes", lambda self, upto: None)
    seed = next(seed for seed in range(60) if {"book", "use_tools"} <= Program(seed).features)
    with pytest.raises((AssertionError, ExceptionGroup)):
        check_seed(seed, "runs.db", repeatable=True)
