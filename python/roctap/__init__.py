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
import inspect
from collections.abc import Callable, Iterable
from typing import ParamSpec, TypeVar

__all__ = ["range"]

_P = ParamSpec("_P")
_R = TypeVar("_R")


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


class range:
    """A range whose GPU work joins the current span's trace.

    For a batch, pass its requests' `traceparents` instead. A range belongs to its
    thread, so do not `await` inside one.
    """

    def __init__(self, name: str, traceparents: Iterable[str] | None = None) -> None:
        self._name = name
        self._traceparents = None if traceparents is None else list(traceparents)

    def __enter__(self) -> None:
        if roctx := _roctx():
            traceparents = self._traceparents
            if traceparents is None:
                carrier: dict[str, str] = {}
                _inject()(carrier)
                traceparents = [carrier["traceparent"]] if carrier else []
            text = " ".join(map(str, [self._name, *traceparents]))
            roctx[0](text.encode(errors="replace"))

    def __exit__(self, *_exception: object) -> None:
        if roctx := _roctx():
            roctx[1]()

    def __call__(self, function: Callable[_P, _R]) -> Callable[_P, _R]:
        if (
            inspect.iscoroutinefunction(function)
            or inspect.isgeneratorfunction(function)
            or inspect.isasyncgenfunction(function)
        ):
            raise TypeError(
                "roctap.range would end before this function's body runs; "
                "use `with roctap.range(...)` inside it"
            )

        @functools.wraps(function)
        def inside_range(*args: _P.args, **kwargs: _P.kwargs) -> _R:
            with self:
                return function(*args, **kwargs)

        return inside_range
