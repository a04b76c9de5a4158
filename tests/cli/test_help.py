import argparse
from importlib import import_module

import pytest

from rolecall.cli import COMMANDS


@pytest.mark.parametrize("command", COMMANDS)
def test_every_flag_and_argument_has_help_that_says_more_than_its_default(command):
    parser = argparse.ArgumentParser()
    import_module(f"rolecall.cli.{COMMANDS[command][0]}").configure(parser)
    lacking = [
        action.dest for action in parser._actions if not action.help or action.help.startswith("default")
    ]
    assert lacking == []
