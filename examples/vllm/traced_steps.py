"""Marks each of vLLM's steps with the trace contexts of the requests in its batch.

    export PYTHONPATH=. OTEL_EXPORTER_OTLP_PROTOCOL=grpc
    roctap run -f pftrace,otlp -- vllm serve MODEL \\
        --otlp-traces-endpoint http://localhost:4317 --async-scheduling \\
        --scheduler-cls traced_steps.Scheduler --worker-cls traced_steps.Worker

Only the scheduler knows a request's headers, so it adds them to what the workers get.
vLLM drops those headers unless it has --otlp-traces-endpoint. That endpoint becomes
roctap's too, through the workers' environment, so both must speak gRPC.
"""

from contextlib import ExitStack
from typing import Any

import roctap
from vllm.v1.core.sched.async_scheduler import AsyncScheduler
from vllm.v1.worker import gpu_worker

# A step that generates tokens takes two calls of the worker, and its range spans both.
open_step = ExitStack()


class Scheduler(AsyncScheduler):
    def schedule(self, *arguments: Any, **options: Any) -> Any:
        step = super().schedule(*arguments, **options)
        headers = (self.requests[id].trace_headers for id in step.num_scheduled_tokens)
        step.traceparents = [
            h["traceparent"] for h in headers if h and "traceparent" in h
        ]
        return step


class Worker(gpu_worker.Worker):
    def execute_model(self, scheduler_output: Any) -> Any:
        open_step.close()
        if scheduler_output.total_num_scheduled_tokens:
            # Warm-up steps do not come from the scheduler.
            traceparents = getattr(scheduler_output, "traceparents", [])
            open_step.enter_context(roctap.range("step", traceparents))
        output = super().execute_model(scheduler_output)
        if output is not None:
            open_step.close()
        return output

    def sample_tokens(self, grammar_output: Any) -> Any:
        with open_step:
            return super().sample_tokens(grammar_output)
