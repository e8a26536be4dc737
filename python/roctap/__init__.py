"""ROCTx ranges that carry the current OpenTelemetry context to roctap.

    import roctap

    with roctap.range("decode"):
        ...

    @roctap.range("forward")
    def forward(batch): ...

Without roctap, or without OpenTelemetry, the same code runs unchanged.

Import torch before the first range: that range starts rocprofiler-sdk, which takes no
tool after that, so torch.profiler would see no GPU work.
"""

import ctypes
import functools
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

__all__ = ["range"]


@functools.cache
def _roctx() -> tuple[Callable[[bytes], int], Callable[[], int]] | None:
    """Push and pop of the library that `roctap run` preloads."""
    try:
        process = ctypes.CDLL(None)
        return process.roctxRangePushA, process.roctxRangePop
    except (AttributeError, OSError, TypeError):
        return None


@functools.cache
def _inject() -> Callable[[dict[str, str]], None]:
    """What writes the current span's traceparent into a dictionary."""
    try:
        from opentelemetry.trace.propagation.tracecontext import (
            TraceContextTextMapPropagator,
        )
    except ImportError:
        return lambda _carrier: None
    return TraceContextTextMapPropagator().inject


@contextmanager
def range(name: str, traceparents: Iterable[str] | None = None) -> Iterator[None]:
    """A range whose GPU work joins the current span's trace.

    For a batch, pass its requests' `traceparents` instead. A range belongs to its
    thread, so do not `await` inside one.
    """
    roctx = _roctx()
    if roctx is None:
        yield
        return
    if traceparents is None:
        carrier: dict[str, str] = {}
        _inject()(carrier)
        traceparents = [carrier["traceparent"]] if carrier else []
    push, pop = roctx
    push(" ".join([name, *traceparents]).encode(errors="replace"))
    try:
        yield
    finally:
        pop()
