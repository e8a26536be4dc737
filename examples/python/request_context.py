"""Puts a request's GPU work into the request's own OpenTelemetry trace.

pip install opentelemetry-sdk opentelemetry-exporter-otlp-proto-http
roctap run -f otlp -- python request_context.py
"""

import ctypes
import time
from collections.abc import Iterator
from contextlib import contextmanager

from opentelemetry import propagate
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

roctx = ctypes.CDLL("librocprofiler-sdk-roctx.so.1")


@contextmanager
def gpu_range(name: str) -> Iterator[None]:
    """A ROCTx range under the current span. It belongs to the thread: do not await in it."""
    carrier: dict[str, str] = {}
    propagate.inject(carrier)
    roctx.roctxRangePushA(f"{name} {carrier.get('traceparent', '')}".strip().encode())
    try:
        yield
    finally:
        roctx.roctxRangePop()


if __name__ == "__main__":
    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    tracer = provider.get_tracer("server")
    with tracer.start_as_current_span("POST /generate"), gpu_range("forward"):
        time.sleep(0.01)  # Run the model here.
