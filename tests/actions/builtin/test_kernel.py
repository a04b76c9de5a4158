from pathlib import Path

import anyio
import pytest

from rolecall import ConfigError
from rolecall.actions.builtin import Figure, Kernel, sandbox_problem

pytestmark = [
    pytest.mark.anyio,
    pytest.mark.slow,
    pytest.mark.skipif(sandbox_problem() is not None, reason=f"{sandbox_problem()}"),
]
one_backend = pytest.mark.parametrize("anyio_backend", ["asyncio"])


@pytest.fixture
def work():
    Path("work").mkdir()
    return Path("work").resolve()


async def test_variables_last_through_errors_and_timeouts(work):
    async with Kernel(work) as kernel:
        assert (await kernel.run("import time\nx = ['中']\nprint('a')\nx")).output == "a\n['中']\n"
        slow = await kernel.run("y = 2; time.sleep(600)\nz = 3", timeout=2)
        assert (slow.timed_out, slow.died, slow.repeatable, slow.variables) == (
            True,
            None,
            "y = 2",
            ["x", "y"],
        )
        failed = await kernel.run("def f(n):\n    return 1 / n\nfor n in (1, 0):\n    x.append(f(n))\nz = 3")
        assert (
            failed.error
            == "line 4: x.append(f(n))\nline 2: return 1 / n\nZeroDivisionError: division by zero"
        )
        again = await kernel.run(f"x = []\n{failed.repeatable}\nx")
        assert (again.output, again.error) == ("[1.0]\n", None) and "z" not in again.variables
        assert "SyntaxError" in (await kernel.run("a = (")).error
        assert "characters left out" in (await kernel.run("print('x' * 10**6)")).output
    assert not kernel.is_alive


@one_backend
async def test_each_figure_comes_once_however_it_was_drawn(anyio_backend, work):
    cells = {
        "plt.plot([1]); plt.show()": [""],
        "plt.plot([1]); plt.savefig('a.png'); plt.show()": ["a.png"],
        "plt.plot([1]); plt.savefig('/tmp/b.svg'); plt.close()": ["b.svg"],
        "figure, axes = plt.subplots(); axes.plot([1]); figure": [""],
        "matplotlib.use('Agg'); plt.plot([1]); plt.show(); plt.close(); plt.plot([2, 1])": ["", ""],
    }
    async with Kernel(work) as kernel:
        await kernel.run("import matplotlib, matplotlib.pyplot as plt")
        for code, names in cells.items():
            figures = (await kernel.run(code)).figures
            assert [figure.saved_as for figure in figures] == names, code
            assert all(isinstance(figure, Figure) and figure.png.startswith(b"\x89PNG") for figure in figures)


@one_backend
async def test_it_reads_its_inputs_and_reaches_nothing_else(anyio_backend, work, site, monkeypatch):
    monkeypatch.setenv("MY_KEY", "hunter2")
    Path("given").mkdir()
    Path("given/a.txt").write_text("mine")
    async with Kernel(work, inputs={"data": Path("given")}) as kernel:
        assert (await kernel.run("import os, socket; open('data/a.txt').read()")).output == "'mine'\n"
        assert "Read-only" in (await kernel.run("open('data/a.txt', 'w')")).error
        assert "FileNotFoundError" in (await kernel.run(f"open({__file__!r})")).error
        assert "KeyError" in (await kernel.run("os.environ['MY_KEY']")).error
        refused = await kernel.run(f"socket.create_connection(('127.0.0.1', {site.server_port}), 1)")
        assert refused.error and refused.repeatable == ""  # outside the sandbox it would connect


@one_backend
@pytest.mark.parametrize(
    ("code", "timeout", "reason"),
    [
        ("import os; os._exit(1)", 60, "its process ended"),
        ("exit()", 60, "called exit()"),
        ("import signal, time; signal.signal(2, signal.SIG_IGN); time.sleep(600)", 2, "did not stop"),
        (
            "import subprocess as s\nfor p in [s.Popen(['sleep', '60']) for _ in range(99)]: p.wait()",
            60,
            None,
        ),
    ],
)
async def test_a_kernel_that_is_gone_says_why(anyio_backend, work, code, timeout, reason):
    async with Kernel(work, max_processes=64) as kernel:
        result = await kernel.run(code, timeout=timeout)
        if reason is None:  # Except for root, the system itself refuses the processes.
            assert "64 processes" in (result.died or "") or "BlockingIOError" in result.error
        else:
            assert reason in result.died and not kernel.is_alive and result.repeatable == ""


@pytest.mark.parametrize("has_sandbox", [True, False])
async def test_cancelling_a_cell_ends_the_kernel_and_its_children(work, monkeypatch, has_sandbox):
    import fcntl

    if not has_sandbox:
        monkeypatch.setattr("shutil.which", lambda name: None)
        with pytest.raises(ConfigError, match="bubblewrap"):
            await Kernel(work).start()
    code = "import subprocess; subprocess.run(['flock', 'lock', 'sh', '-c', 'touch started; sleep 600'])"
    async with Kernel(work, allow_unsandboxed=not has_sandbox) as kernel:
        with anyio.fail_after(60):
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(kernel.run, code)
                while not (work / "started").exists():
                    await anyio.sleep(0.01)
                tasks.cancel_scope.cancel()
            assert not kernel.is_alive
            with (work / "lock").open() as lock:
                await anyio.to_thread.run_sync(fcntl.flock, lock, fcntl.LOCK_EX, abandon_on_cancel=True)


@one_backend
async def test_a_kernel_that_cannot_start_says_so(anyio_backend, work):
    with pytest.raises(ConfigError, match="did not start, with 20 MB"):
        await Kernel(work, max_memory_mb=20).start()


@one_backend
async def test_a_cell_that_catches_its_interrupt_loses_only_the_slow_statement(anyio_backend, work):
    async with Kernel(work) as kernel:
        slow = await kernel.run("a = 1  # kept\n!sleep 600\nb = 2", timeout=2)
        assert (slow.timed_out, slow.error, slow.repeatable) == (True, None, "a = 1\nb = 2")
        failed = await kernel.run("!sleep 600\nc = 3\nopen('nowhere')", timeout=2)
        assert "FileNotFoundError" in failed.error and failed.repeatable == "c = 3"
        assert (await kernel.run("d = 4\ne = 5")).repeatable == "d = 4\ne = 5"


@one_backend
async def test_a_figure_that_is_saved_after_it_was_shown_is_said_to_be_blank(anyio_backend, work):
    async with Kernel(work) as kernel:
        result = await kernel.run("import matplotlib.pyplot as p; p.plot([1]); p.show(); p.savefig('a.png')")
    assert [figure.saved_as for figure in result.figures] == [""] and "a.png is a blank" in result.warnings
