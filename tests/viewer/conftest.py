import socket
import subprocess
import sys
import threading
from contextlib import ExitStack

import pytest
import uvicorn
from anyio.from_thread import start_blocking_portal
from starlette.applications import Starlette
from starlette.routing import Mount

from rolecall import Runner
from rolecall.cli.launcher import CommandLauncher
from rolecall.journal.connect import open_store
from rolecall.viewer.app import ViewerApp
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
def serve_targets():
    """Starts a Runner, with a viewer mounted under /viewer/ on a loopback port. Gives the page's address."""
    with ExitStack() as stack:

        def start(targets, llm=None, served=None):
            portal = stack.enter_context(start_blocking_portal())
            runner = Runner(targets, journal="runs.db", llm=llm, grace=1)
            stack.enter_context(portal.wrap_async_context_manager(runner))
            store = stack.enter_context(open_store("runs.db"))
            launcher = CommandLauncher(store, "runs.db", served)
            app = ViewerApp(store, runs=runner, names=targets, launcher=launcher)
            stack.enter_context(portal.wrap_async_context_manager(app))
            listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            site = Starlette(routes=[Mount("/viewer", app)])
            server = uvicorn.Server(uvicorn.Config(site, log_config=None, access_log=False, ws="none"))
            stack.callback(portal.start_task_soon(server.serve, [listener]).result)
            stack.callback(setattr, server, "should_exit", True)
            return f"http://127.0.0.1:{listener.getsockname()[1]}/viewer/?token={app.token}"

        yield start


@pytest.fixture
def view_command():
    """Starts the real `rolecall view`, and gives the address that it prints. A second call restarts it."""
    with ExitStack() as stack:

        def start(journal="runs.db"):
            stack.close()
            command = [sys.executable, "-m", "rolecall", "view", "--journal", journal]
            process = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
            stack.callback(process.terminate)
            return process.stdout.readline().strip()

        yield start
