"""Spans over OTLP, in OpenTelemetry's GenAI conventions. They hold no conversation text.

Only W3C trace context is read and only `traceparent` is written, so nothing else of the caller's
reaches the advisor.
"""

import asyncio
from collections.abc import Mapping, MutableMapping
from importlib.metadata import version
from urllib.parse import urlsplit

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace import SpanKind, StatusCode
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from advisor_gate.config.resolve import Target
from advisor_gate.gate.conversation import Usage
from advisor_gate.telemetry.traces import Span, Step, Tracer

_W3C = TraceContextTextMapPropagator()


def _describe(target: Target) -> dict[str, str | int]:
    url = urlsplit(target.upstream.base_url)
    return {
        "gen_ai.operation.name": "chat",
        # By the conventions this names the API's flavour, whoever hosts it.
        "gen_ai.provider.name": "anthropic" if target.upstream.protocol.kind == "anthropic" else "openai",
        "gen_ai.request.model": target.model,
        "server.address": url.hostname or "",
        "server.port": url.port or (443 if url.scheme == "https" else 80),
    }


class _OtelSpan(Span):
    def __init__(self, tracer: trace.Tracer, span: trace.Span) -> None:
        self._tracer, self._span = tracer, span
        self._context = trace.set_span_in_context(span)

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, asyncio.CancelledError | ConnectionError):
            self.failed("cancelled")
        elif error is not None:
            # An exception's text can quote the conversation.
            self.failed(str(getattr(error, "status", type(error).__name__)))
        self._span.end()

    def child(self, step: Step, target: Target) -> Span:
        attributes = _describe(target) | {"advisor_gate.step": step}
        span = self._tracer.start_span(f"chat {target.model}", self._context, SpanKind.CLIENT, attributes)
        return _OtelSpan(self._tracer, span)

    def propagate(self, headers: MutableMapping[str, str]) -> None:
        written: dict[str, str] = {}
        _W3C.inject(written, self._context)
        headers["traceparent"] = written["traceparent"]

    def answered(self, target: Target, usage: Usage) -> None:
        self._span.update_name(f"chat {target.model}")
        self._span.set_attributes(_describe(target))
        if usage != Usage():  # a reply that gave no count did not cost nothing
            self._span.set_attribute("gen_ai.usage.input_tokens", usage.input)
            self._span.set_attribute("gen_ai.usage.output_tokens", usage.output)
            self._span.set_attribute("gen_ai.usage.cache_read.input_tokens", usage.cached)

    def note(self, **attributes: str | None) -> None:
        self._span.set_attributes(
            {f"advisor_gate.{key}": value for key, value in attributes.items() if value}
        )

    def failed(self, kind: str) -> None:
        self._span.set_attribute("error.type", kind)
        self._span.set_status(StatusCode.ERROR)


class OtelTracer(Tracer):
    def __init__(self) -> None:
        release = version("advisor-gate")
        ours = Resource.create({"service.name": "advisor-gate", "service.version": release})
        resource = ours.merge(OTELResourceDetector().detect())  # the environment has the last word
        self._provider = TracerProvider(resource=resource, shutdown_on_exit=False)
        self._provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
        self._tracer = self._provider.get_tracer("advisor_gate", release)

    def request(self, model: str, headers: Mapping[str, str]) -> Span:
        caller, attributes = _W3C.extract(headers), {"advisor_gate.route": model}
        return _OtelSpan(
            self._tracer, self._tracer.start_span(f"gate {model}", caller, SpanKind.SERVER, attributes)
        )

    def close(self) -> None:
        """Sends the spans that still wait, so that a short Job loses none."""
        self._provider.shutdown()
