"""Marks each of vLLM's steps with the trace contexts of the requests in its batch.

    PYTHONPATH=. roctap run -f pftrace,otlp -- vllm serve MODEL \\
        --otlp-traces-endpoint "$OTEL_EXPORTER_OTLP_ENDPOINT" --no-async-scheduling \\
        --scheduler-cls traced_steps.Scheduler --worker-cls traced_steps.Worker

Only the scheduler knows a request's headers, so it adds them to what the workers get.
"""

from typing import Any

import roctap
from vllm.v1.core.sched import scheduler
from vllm.v1.worker import gpu_worker


class Scheduler(scheduler.Scheduler):
    def schedule(self, *arguments: Any, **options: Any) -> Any:
        step = super().schedule(*arguments, **options)
        headers = (self.requests[id].trace_headers for id in step.num_scheduled_tokens)
        step.traceparents = [
            h["traceparent"] for h in headers if h and "traceparent" in h
        ]
        return step


class Worker(gpu_worker.Worker):
    def execute_model(self, scheduler_output: Any) -> Any:
        with roctap.range("step", getattr(scheduler_output, "traceparents", [])):
            return super().execute_model(scheduler_output)
