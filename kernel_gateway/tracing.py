"""Spans on OpenTelemetry's SDK, sent as OTLP over HTTP. It is imported only if `tracing.endpoint` is set."""

import os
from collections.abc import Mapping

from kernel_gateway import __version__
from kernel_gateway.config.settings import APP_NAME
from kernel_gateway.errors import ConfigError
from kernel_gateway.tools.spans import Attributes

try:
    from opentelemetry import trace
    from opentelemetry.context import Context
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
except ImportError:
    raise ConfigError(
        "tracing.endpoint needs OpenTelemetry. Install the otel extra: pip install 'mcp-kernel-gateway[otel]'."
    ) from None

_EXPORT_SECONDS = 3  # also how long a collector that is down can hold up a stop
_MAX_ENTRY_CHARS = 1024
_W3C = TraceContextTextMapPropagator()  # without baggage, which can hold anything
_FINE = ("ok", "approved", "running", "input_required", "cancelled")


class Tracing:
    """Begins the spans of requests, and sends all spans in the background.

    Its provider is not the process's global one. That keeps the MCP SDK's own spans off, which quote error messages.
    """

    def __init__(self, endpoint: str) -> None:
        named = {"service.name": os.environ.get("OTEL_SERVICE_NAME") or APP_NAME, "service.version": __version__}
        self._provider = TracerProvider(resource=Resource.create(named), shutdown_on_exit=False)
        self._provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(endpoint, timeout=_EXPORT_SECONDS)))
        self._tracer = self._provider.get_tracer(APP_NAME, __version__)

    def request(self, name: str, attributes: Attributes, *carriers: Mapping[str, object]) -> "OpenSpan":
        """Begins a request's span, in the trace of the first carrier that names one, or else in a new trace."""
        contexts = (_W3C.extract(_entries(carrier), Context()) for carrier in carriers)
        parent = next((it for it in contexts if trace.get_current_span(it).get_span_context().is_valid), Context())
        return OpenSpan(self._tracer, name, parent, trace.SpanKind.SERVER, attributes)

    def close(self) -> None:
        """Sends the spans that are waiting."""
        self._provider.shutdown()


class OpenSpan:
    """A `Span` of OpenTelemetry's. It is never made the current one, since tasks that outlive it would inherit that."""

    def __init__(
        self, tracer: trace.Tracer, name: str, parent: Context, kind: trace.SpanKind, attributes: Attributes
    ) -> None:
        self._tracer = tracer
        self._span = tracer.start_span(name, parent, kind, _given(attributes))
        self._context = trace.set_span_in_context(self._span, Context())

    def child(self, name: str, attributes: Attributes, *, is_outgoing: bool = False) -> "OpenSpan":
        kind = trace.SpanKind.CLIENT if is_outgoing else trace.SpanKind.INTERNAL
        return OpenSpan(self._tracer, name, self._context, kind, attributes)

    def carrier(self) -> dict[str, str]:
        _W3C.inject(entries := dict[str, str](), self._context)
        return entries

    def end(self, outcome: str, attributes: Attributes | None = None) -> None:
        self._span.set_attributes({"kernel_gateway.outcome": outcome, **_given(attributes or {})})
        if outcome not in _FINE:
            self._span.set_attribute("error.type", outcome)
            self._span.set_status(trace.StatusCode.ERROR)
        self._span.end()


def _entries(carrier: Mapping[str, object]) -> dict[str, str]:
    found = ((name, carrier.get(name)) for name in _W3C.fields)
    return {name: value for name, value in found if isinstance(value, str) and len(value) <= _MAX_ENTRY_CHARS}


def _given(attributes: Attributes) -> dict[str, str | int]:
    return {name: value for name, value in attributes.items() if value is not None}
