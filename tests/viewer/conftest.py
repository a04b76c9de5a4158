import subprocess
import sys
import threading
from contextlib import ExitStack

import pytest

from rolecall.journal.connect import open_store
from rolecall.viewer.server import Viewer


@pytest.fixture
def serve():
    """Starts a viewer in a thread, and gives its address."""
    with ExitStack() as stack:

        def start(journal="runs.db", wake=None):
            viewer = Viewer(stack.enter_context(open_store(journal)), wake=wake)
            thread = threading.Thread(target=viewer.serve)
            thread.start()
            stack.callback(thread.join)
            stack.callback(viewer.stop)
            return viewer.url

        yield start


@pytest.fixture
def view_command():
    """Starts the real `rolecall view`, and gives the address that it prints."""
    with ExitStack() as stack:

        def start(journal="runs.db"):
            command = [sys.executable, "-m", "rolecall", "view", "--journal", journal]
            process = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
            stack.callback(process.terminate)
            return process.stdout.readline().strip()

        yield start
