"""`--otel`: send a command's run to an OpenTelemetry collector."""

from __future__ import annotations

import argparse
import os
from collections.abc import Iterator
from contextlib import contextmanager

from rolecall.errors import MissingExtra
from rolecall.journal.events import Event
from rolecall.runtime.lifecycle import OnEvent


@contextmanager
def traced(args: argparse.Namespace, listener: OnEvent | None) -> Iterator[OnEvent | None]:
    """The listener, which with `--otel` also makes spans. All are sent by the end of the block."""
    if not getattr(args, "otel", False):
        yield listener
        return
    try:
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor
    except ImportError:
        raise MissingExtra("--otel", "otel") from None
    from rolecall.otel import Spans

    named = "OTEL_SERVICE_NAME" in os.environ or "service.name=" in os.environ.get(
        "OTEL_RESOURCE_ATTRIBUTES", ""
    )
    provider = TracerProvider(resource=Resource.create({} if named else {"service.name": "rolecall"}))
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    spans = Spans(provider)

    def both(event: Event) -> None:
        spans(event)
        if listener:
            listener(event)

    both.wants_text = getattr(listener, "wants_text", False)  # type: ignore[attr-defined]
    try:
        yield both
    finally:
        provider.shutdown()
