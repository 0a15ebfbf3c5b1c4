"""Whether anyone collects OpenTelemetry spans. Where nobody does, nothing is imported and nothing listens."""

import os
import sys
import warnings
from functools import cache
from typing import TYPE_CHECKING

from toolcrib.core.extras import install_command
from toolcrib.core.threads import in_thread
from toolcrib.engine.engine import Engine

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import TracerProvider as ExportingProvider
    from opentelemetry.trace import TracerProvider


def trace_runs(engine: Engine) -> None:
    cleanup = engine.registry.setup.cleanup
    if (provider := _of_the_host()) is None:
        if not _export_is_asked_for() or (provider := _exporting()) is None:
            return
        cleanup.push_async_callback(in_thread, provider.force_flush)
    from toolcrib.workspace.spans import Spans

    spans = Spans(provider, engine)
    engine.listeners.append(spans.hear)
    cleanup.push_async_callback(spans.aclose)


def _of_the_host() -> "TracerProvider | None":
    if "opentelemetry.trace" not in sys.modules:
        return None
    from opentelemetry import trace

    provider = trace.get_tracer_provider()
    return None if isinstance(provider, trace.ProxyTracerProvider | trace.NoOpTracerProvider) else provider


def _export_is_asked_for() -> bool:
    def setting(name: str) -> str:
        return os.environ.get(f"OTEL_{name}", "").strip().lower()

    if not (setting("EXPORTER_OTLP_TRACES_ENDPOINT") or setting("EXPORTER_OTLP_ENDPOINT")):
        return False
    if setting("SDK_DISABLED") == "true" or setting("TRACES_EXPORTER") == "none":
        return False
    if (setting("EXPORTER_OTLP_TRACES_PROTOCOL") or setting("EXPORTER_OTLP_PROTOCOL")) == "grpc":
        warnings.warn("No spans are exported: Toolcrib sends OTLP as http/protobuf, not grpc.", stacklevel=1)
        return False
    return True


@cache
def _exporting() -> "ExportingProvider | None":
    """Never made the global provider, where other libraries would add spans that quote requests."""
    try:
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor
    except ImportError:
        warnings.warn(f"No spans are exported without the extra `otel`: {install_command('otel')}", stacklevel=1)
        return None
    resource = Resource.create()
    if str(resource.attributes["service.name"]).startswith("unknown_service"):
        resource = resource.merge(Resource({"service.name": "toolcrib"}))
    provider = TracerProvider(resource=resource)
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    return provider
