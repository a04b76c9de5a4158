import socket
import ssl
import textwrap
from concurrent.futures import ThreadPoolExecutor

import pytest

from rolecall import Role, run_sync
from rolecall.testing import FakeServer, ScriptedLLM, ports

pytest_plugins = ["pytester"]

HEAD = """
import threading, anyio, pytest
from rolecall import Embeddings, OpenAIChat, Role, Team, run, run_sync
from rolecall.testing import FakeServer, ScriptedLLM
"""
UNDER_EITHER_PLUGIN = """
async def test_served(llm):
    llm.script({"A": ["from a"], "B": ["from b"]})
    result = await Team([Role(name="A"), Role(name="B", llm=OpenAIChat("mine", base_url=URL))]).run("go")
    assert {m.content for m in result.messages} == {"go", "from a", "from b"}

async def test_unused(llm):
    llm.script({"A": ["one"], "Typo": ["spare"]})
    await run(Role(name="A"), "go")

async def test_run_out_and_swallowed(llm):
    await Team([Role(name="A")], on_error="continue").run("the task")

async def test_real_and_swallowed():
    await Team([Role(name="A", llm=OpenAIChat("mine", base_url=URL))], on_error="continue").run("go")
"""


@pytest.fixture
def suite(keep_imports, pytester, other_process):
    def run(source, *options, head=HEAD):
        pytester.makepyfile(test_it=f"{head}\nURL = {other_process.url!r}\n{textwrap.dedent(source)}")
        return pytester.runpytest_inprocess("--strict-markers", "--tb=short", *options)

    return run


@pytest.mark.slow
@pytest.mark.parametrize(
    ("mark", "options", "backends"),
    [
        ("anyio", ["-p", "no:asyncio"], 2),
        ("asyncio", ["-o", "asyncio_default_fixture_loop_scope=function"], 1),
    ],
)
def test_it_works_under_both_async_plugins(suite, other_process, mark, options, backends):
    before = other_process.requests()
    outcome = suite(f"pytestmark = pytest.mark.{mark}\n{UNDER_EITHER_PLUGIN}", *options)
    outcome.assert_outcomes(passed=backends, failed=3 * backends)
    outcome.stdout.fnmatch_lines(
        [
            "Scripted replies were left unused:",
            "  Typo: 'spare'",
            "Requests came from: A.",
            "*no reply left for A*",
            "*user: the task",
            "A tried to call a real model in a test: mine at http://127.0.0.1*pytest.mark.live*",
        ]
    )
    assert other_process.requests() == before


def test_the_fixture_serves_other_threads_and_leaves_other_scripts_alone(llm):
    llm.script(["fixture"])
    with FakeServer(["server"]) as server, ThreadPoolExecutor() as pool:
        roles = [Role(llm=model) for model in (ScriptedLLM(["own"]), server.llm(), None)]
        assert [r.answer for r in pool.map(run_sync, roles, "abc")] == ["own", "server", "fixture"]


@pytest.mark.slow
@pytest.mark.live  # the inner suite runs within this test
def test_the_guard_covers_embeddings_fallbacks_and_fixtures_and_yields_to_live(suite, other_process):
    before = other_process.requests()
    outcome = suite(
        """
        def swallowed():
            try:
                run_sync(Role(), "hi", llm=OpenAIChat("m", base_url=URL))
            except Exception:
                pass

        @pytest.mark.live
        def test_live():
            assert run_sync(Role(), "hi", llm=OpenAIChat("m", base_url=URL)).answer == "from the other process"

        def test_embeddings():
            with pytest.raises(Exception):
                anyio.run(Embeddings("e", base_url=URL).embed, ["text"])

        def test_fallback():
            with FakeServer(faults={500: 1}) as server:
                run_sync(Role(), "hi", llm=server.llm(max_retries=0, fallback=OpenAIChat("m", base_url=URL)))

        def test_symptom():
            swallowed()
            assert "symptom" == "cause"

        def test_teardown(request):
            request.addfinalizer(swallowed)

        def test_nothing_set():
            run_sync(Role(), "hi")
        """,
        *("-p", "no:asyncio"),
    )
    outcome.assert_outcomes(passed=2, failed=4, errors=1)
    outcome.stdout.fnmatch_lines(
        ["Embeddings tried to call*", "*symptom*", "*Role tried to call*", "*This test tried to call a real*"]
    )
    assert other_process.requests() == before + 1


@pytest.mark.slow
def test_a_suite_without_rolecall_loads_none_of_it_and_a_late_import_is_guarded(pytester, other_process):
    pytester.makeconftest("import socket\nearly = socket.create_server(('127.0.0.1', 0))")
    pytester.makeini("[pytest]\nmarkers =\n  live: ours\n  recorded: ours")
    pytester.makepyfile(f"""
        import sys, pytest

        @pytest.fixture
        def llm():
            return "ours"

        @pytest.mark.live
        @pytest.mark.recorded("ours")
        def test_untouched(llm):
            assert llm == "ours"
            ours = {{name.removeprefix("rolecall") for name in sys.modules if name.startswith("rolecall")}}
            assert ours == {{"", ".testing", ".testing.plugin", ".testing.import_hooks", ".testing.ports"}}
            assert not {{"pydantic", "openai", "yaml"}} & sys.modules.keys()

        def test_a_server_bound_before_the_first_test_is_our_own():
            from conftest import early
            from rolecall.testing.ports import listens_here
            assert listens_here(early.getsockname()[1])

        def test_late_import():
            from rolecall import OpenAIChat, Role, run_sync
            run_sync(Role(), "hi", llm=OpenAIChat("m", base_url={other_process.url!r}))
    """)
    outcome = pytester.runpytest_subprocess("-p", "no:asyncio", "-p", "no:hypothesispytest", "--tb=line")
    outcome.assert_outcomes(passed=2, failed=1)
    outcome.stdout.fnmatch_lines(["*tried to call a real model in a test*", "FAILED *test_late_import*"])
    assert not (pytester.path / "recordings").exists()


def test_a_server_is_our_own_only_if_this_process_listens(other_process):
    theirs = int(other_process.url.split(":")[2].removesuffix("/v1"))
    with socket.create_server(("127.0.0.1", 0)) as ours, socket.create_connection(("127.0.0.1", theirs)):
        port = ours.getsockname()[1]
        assert ports.listens_here(port)
        assert not ports.listens_here(theirs)
    assert not ports.listens_here(port)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        assert ports.refuses(*unused.getsockname())
        assert not ports.listens_here(unused.getsockname()[1])
    assert not ports.refuses("127.0.0.1", theirs)


def test_a_server_stays_our_own_after_tls_has_taken_its_socket_over():
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with context.wrap_socket(socket.create_server(("127.0.0.1", 0)), server_side=True) as ours:
        assert ports.listens_here(ours.getsockname()[1])


@pytest.mark.live  # or this suite's own guard would stop the inner one from recording
@pytest.mark.slow
@pytest.mark.parametrize("client", ["OpenAIResponses", "AnthropicChat"])
def test_each_provider_is_guarded_scripted_and_recorded(suite, other_process, client):
    source = f"""
    from rolecall import {client}

    def ask():
        return run_sync(Role(), "hi", llm={client}("mine", base_url=URL)).answer

    def test_guarded():
        ask()

    def test_scripted(llm):
        llm.script(["scripted"])
        assert ask() == "scripted"

    @pytest.mark.recorded
    def test_recorded():
        assert ask() == "from the other process"
    """
    before = other_process.requests()
    for options in (["--rolecall-record"], []):
        outcome = suite(source, *options)
        outcome.assert_outcomes(passed=2, failed=1)
        outcome.stdout.fnmatch_lines(["*tried to call a real model in a test: mine*"])
        assert other_process.requests() == before + 1
