"""Spans as the real SDK exports them, and logs as structlog gets them."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import anyio
import pytest
import structlog
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import SpanKind, StatusCode

from rolecall import SOP, Approve, Message, ModelRequest, Role, RunError, Step, Team, resume, run, tool
from rolecall.cli import main
from rolecall.hosting import Program, current_host
from rolecall.model_types import ModelResponse, ToolCall
from rolecall.otel import Spans
from rolecall.testing import FakeServer, ScriptedLLM, call

pytestmark = pytest.mark.anyio


class Counting(SimpleSpanProcessor):
    started = 0

    def on_start(self, span, parent_context=None):
        self.started += 1


class Otel:
    def __init__(self):
        self.exporter, self.provider = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False)
        self.processor = Counting(self.exporter)
        self.provider.add_span_processor(self.processor)

    def listener(self, **options):
        return Spans(self.provider, **options)

    def named(self, name):
        return [span for span in self.exporter.get_finished_spans() if span.name == name]

    def paths(self):
        """Each span's names from its root down. Every span must have ended, within its parent."""
        spans = {span.context.span_id: span for span in self.exporter.get_finished_spans()}
        assert len(spans) == self.processor.started

        def path(span):
            if span.parent is None:
                return span.name
            parent = spans[span.parent.span_id]
            # An event's time is a float, good to a microsecond, and Windows's clock can give a parent the same.
            assert parent.start_time - 1000 <= span.start_time <= span.end_time <= parent.end_time + 1000
            return f"{path(parent)} > {span.name}"

        return sorted(map(path, spans.values()))

    def leaves(self):
        paths = self.paths()
        return [path for path in paths if not any(other.startswith(f"{path} >") for other in paths)]


@pytest.fixture
def otel():
    return Otel()


async def price(fruit: str) -> int:
    """Price."""
    await anyio.sleep(0.001)
    return {"apple": 10}[fruit]


@tool(approval=True)
def pay(amount: int) -> str:
    """Pay."""
    return "paid"


def clerk(name="Clerk"):
    return Role(name=name, tools=[price, pay])


async def test_concurrent_roles_nest_under_the_callers_span_with_the_conventions_attributes(otel):
    done = ModelResponse("10", input_tokens=7, output_tokens=3, model="scripted")
    llm = ScriptedLLM({name: [call("price", fruit="apple"), done] for name in "AB"})
    with otel.provider.get_tracer("app").start_as_current_span("request"):
        result = await run(
            Team([clerk("A"), clerk("B")], name="shop"), "Go", llm=llm, on_event=otel.listener()
        )
    calls = ("chat scripted", "chat scripted", "execute_tool price")
    assert otel.leaves() == [
        f"request > invoke_workflow shop > invoke_agent {n} > {c}" for n in "AB" for c in calls
    ]
    [a], [b], chat = (
        otel.named("invoke_agent A"),
        otel.named("invoke_agent B"),
        otel.named("chat scripted")[-1],
    )
    assert a.start_time < b.end_time and b.start_time < a.end_time
    expected = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.conversation.id": result.run_id,
        "gen_ai.response.model": "scripted",
        "gen_ai.response.finish_reasons": ("stop",),
        "gen_ai.usage.input_tokens": 7,
        "gen_ai.usage.output_tokens": 3,
    }
    assert expected.items() <= chat.attributes.items() and chat.kind is SpanKind.CLIENT
    assert a.attributes["gen_ai.agent.name"] == "A" and a.kind is SpanKind.INTERNAL
    assert otel.named("execute_tool price")[0].attributes["gen_ai.tool.name"] == "price"


async def test_delegated_asked_and_step_turns_lie_inside_what_caused_them(otel):
    class Chair(Role):
        async def _act(self):
            return (await self.ask("Well?", to=["Boss"]))["Boss"].content

    boss = Role(name="Boss", watch=[], tools=[clerk().as_tool()])
    llm = ScriptedLLM([call("Clerk", task="Apples?"), "10", "10", "Text"])
    await run(Team([Chair(name="Chair"), boss], name="board"), "Go", llm=llm, on_event=otel.listener())
    await run(
        SOP("memo", [Step(id="draft", role=clerk(), prompt="${input}")]),
        "Go",
        llm=llm,
        on_event=otel.listener(),
    )
    asked = "invoke_workflow board > invoke_agent Chair > invoke_agent Boss"
    assert set(otel.leaves()) == {
        f"{asked} > chat scripted",
        f"{asked} > execute_tool Clerk > invoke_agent Clerk > chat scripted",
        "invoke_workflow memo > step draft > invoke_agent Clerk > chat scripted",
    }


async def test_one_listener_keeps_runs_at_once_apart(otel):
    spans = otel.listener()

    async def quote(run_id):
        llm = ScriptedLLM([call("price", fruit="apple"), "10"])
        await run(clerk(), "Go", llm=llm, on_event=spans, run_id=run_id)

    await quote("first")
    async with anyio.create_task_group() as group:
        for run_id in "abc":
            group.start_soon(quote, run_id)
    traces = {
        (s.context.trace_id, s.attributes["gen_ai.conversation.id"])
        for s in otel.exporter.get_finished_spans()
    }
    assert len(otel.paths()) == 4 * 5 and len(traces) == len(dict(traces)) == 4


async def test_a_pause_ends_the_spans_and_a_resume_nests_its_work_as_before(otel):
    def memo():
        return SOP(
            "memo", [Step(id="buy", role=Role(name="Boss", tools=[clerk().as_tool()]), prompt="${input}")]
        )

    llm = ScriptedLLM([call("Clerk", task="Pay the bill"), call("pay", amount=3), "Paid", "Done"])
    paused = await run(memo(), "Go", llm=llm, journal="runs.db", on_event=otel.listener())
    boss = "invoke_workflow memo > step buy > invoke_agent Boss"
    inner = f"{boss} > execute_tool Clerk > invoke_agent Clerk"
    assert otel.leaves() == [f"{boss} > chat scripted", f"{inner} > chat scripted"]
    assert otel.named("invoke_workflow memo")[0].attributes["rolecall.stop"] == "paused"
    assert all(span.status.status_code is StatusCode.UNSET for span in otel.exporter.get_finished_spans())

    later, answers = Otel(), {paused.pending[0].id: Approve()}
    await resume(
        memo(),
        paused.run_id,
        journal="runs.db",
        llm=llm,
        answers=answers,
        on_event=later.listener(content=True),
    )
    assert later.leaves() == [
        f"{boss} > chat scripted",
        f"{inner} > chat scripted",
        f"{inner} > execute_tool pay",
    ]
    assert "Pay the bill" in later.named("chat scripted")[0].attributes["gen_ai.input.messages"]


async def test_arguments_that_are_not_json_are_shown_as_their_text(otel):
    unfinished = {"id": "1", "type": "function", "function": {"name": "add", "arguments": '{"a": '}}
    messages = [{"role": "assistant", "content": None, "tool_calls": [unfinished]}]

    async def main(task):
        return (await current_host().ask(ModelRequest(messages))).content

    await run(Program(main), "Go.", llm=ScriptedLLM(["Ok."]), on_event=otel.listener(content=True))
    shown = json.loads(otel.named("chat scripted")[0].attributes["gen_ai.input.messages"])
    assert shown[0]["parts"] == [{"type": "tool_call", "id": "1", "name": "add", "arguments": '{"a": '}]


async def test_a_picture_and_a_pdf_are_named_and_left_out(otel):
    task = Message("Compare.", images=b"GIF89a", files=b"%PDF-1.7")
    await run(Role(), task, llm=ScriptedLLM(["Ok."]), on_event=otel.listener(content=True))
    shown = json.loads(otel.named("chat scripted")[0].attributes["gen_ai.input.messages"])
    assert [part["content"] for part in shown[-1]["parts"]] == ["Compare.", "[image]", "[file]"]


async def test_cancelling_ends_every_span(otel):
    async def hang() -> None:
        """Hang."""
        scope.cancel()
        await anyio.sleep_forever()

    with anyio.CancelScope() as scope:
        await run(
            Role(name="R", tools=[hang]), "Go", llm=ScriptedLLM([call("hang")]), on_event=otel.listener()
        )
    assert "invoke_workflow R > invoke_agent R > execute_tool hang" in otel.paths()
    assert otel.named("execute_tool hang")[0].attributes["rolecall.unfinished"]
    assert otel.named("invoke_workflow R")[0].attributes["rolecall.stop"] == "cancelled"


async def failing_run(listener):
    llm = ScriptedLLM([call("price", fruit="secret pear"), OSError("secret outage")])
    with pytest.raises(RunError):
        await run(clerk(), "secret task with sk-0123456789abcdef", llm=llm, on_event=listener)


async def test_failures_are_marked_and_no_content_leaves_by_default(otel):
    await failing_run(otel.listener())
    spans = otel.exporter.get_finished_spans()
    failed = [span.attributes["error.type"] for span in spans if span.status.status_code is StatusCode.ERROR]
    assert len(otel.paths()) == 5 and failed == ["KeyError", "OSError", "_OTHER", "_OTHER"]
    assert not any("secret" in span.to_json() for span in spans)


@pytest.mark.parametrize("by_setting", [False, True])
async def test_content_comes_on_request_in_the_conventions_shape_and_without_keys(
    otel, monkeypatch, by_setting
):
    monkeypatch.setenv("SOME_API_KEY", "sk-0123456789abcdef")
    monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "SPAN_ONLY" * by_setting)
    await failing_run(otel.listener(content=None if by_setting else True))
    first, called, second = otel.exporter.get_finished_spans()[:3]
    [reply] = json.loads(first.attributes["gen_ai.output.messages"])
    _, task, again, result = json.loads(second.attributes["gen_ai.input.messages"])
    assert task == {"role": "user", "parts": [{"type": "text", "content": "secret task with [key withheld]"}]}
    assert reply["parts"] == again["parts"] and reply["parts"][0]["arguments"] == {"fruit": "secret pear"}
    assert (
        result["parts"][0]["type"] == "tool_call_response"
        and result["parts"][0]["id"] == reply["parts"][0]["id"]
    )
    assert json.loads(called.attributes["gen_ai.tool.call.arguments"]) == {"fruit": "secret pear"}
    assert "secret outage" in second.status.description


async def test_tracing_does_not_make_the_model_stream(otel):
    with FakeServer(["Hello"]) as server:
        await run(Role(name="R"), "Go", llm=server.llm(), on_event=otel.listener())
    assert not server.requests[0].body.get("stream")


def ask(*flags):
    with FakeServer([call("calculate", expression="1+1"), "secret"]) as server:
        return main(
            ["ask", "Sum", "--tool", "calculate", "--base-url", server.url, "--model", "scripted", *flags]
        )


def test_the_otel_flag_sends_the_spans_to_a_collector(monkeypatch):
    received = []

    class Collector(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(
                ExportTraceServiceRequest.FromString(self.rfile.read(int(self.headers["content-length"])))
            )
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Collector) as collector:
        threading.Thread(target=collector.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv(
            "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", f"http://127.0.0.1:{collector.server_port}/v1/traces"
        )
        try:
            assert ask("--otel") == 0
        finally:
            collector.shutdown()
    names = [
        span.name.split()[0] for sent in received for span in sent.resource_spans[0].scope_spans[0].spans
    ]
    assert names == ["chat", "execute_tool", "chat", "invoke_agent", "invoke_workflow"]


async def test_structlog_events_carry_run_role_and_step_and_no_content():
    with structlog.testing.capture_logs() as logs:
        try:
            result = await run(clerk(), "secret", llm=ScriptedLLM([call("price", fruit="apple"), "secret"]))
        finally:
            structlog.reset_defaults()
    logged = [(line["event"], line["run"], line["role"], line["step"]) for line in logs]
    assert logged == [(event.kind, result.run_id, event.role, event.key) for event in result.events]
    assert "secret" not in str(logs)


def test_log_json_prints_them(capsys):
    try:
        assert ask("--log-json") == 0
    finally:
        structlog.reset_defaults()
    lines = [json.loads(line) for line in capsys.readouterr().err.splitlines()]
    [called] = [line for line in lines if line["event"] == "tool_result"]
    assert called["run"] == lines[0]["run"] and called["step"].startswith(f"{called['role']}#1/")


async def test_spans_name_the_workflow_the_provider_and_the_cache_and_tie_tools_to_their_calls(otel):
    calls = [ToolCall("pay", {"amount": 1}, "first"), ToolCall("price", {"fruit": "apple"}, "second")]
    answer = ModelResponse("done", input_tokens=50, cache_read_tokens=40, cache_write_tokens=5)
    with FakeServer([calls, answer]) as server:
        options = {"llm": server.llm("anthropic:m"), "journal": "runs.db", "on_event": otel.listener()}
        paused = await run(Role("Clerk", tools=[pay, price]), "Go.", **options)
        answers = {paused.pending[0].id: Approve()}
        await resume(Role("Clerk", tools=[pay, price]), paused.run_id, answers=answers, **options)
    ids = [
        otel.named(f"execute_tool {name}")[0].attributes["gen_ai.tool.call.id"] for name in ("pay", "price")
    ]
    assert ids == ["first", "second"]
    assert [span.attributes["gen_ai.workflow.name"] for span in otel.named("invoke_workflow Clerk")] == [
        "Clerk"
    ] * 2
    facts = otel.named("chat m")[-1].attributes
    assert facts["gen_ai.provider.name"] == "anthropic"
    assert [facts[f"gen_ai.usage.cache_{kind}.input_tokens"] for kind in ("read", "creation")] == [40, 5]
