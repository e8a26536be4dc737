# An OpenTelemetry Collector on a GPU node: spans go to Tempo or Jaeger, metrics to Prometheus.
#
#   TRACES_ENDPOINT=http://tempo:4318 METRICS_ENDPOINT=http://prometheus:9090/api/v1/otlp \
#     otelcol --config config.yaml
#
# Prometheus needs --web.enable-otlp-receiver.
# For pods to reach it, set LISTEN_ADDRESS to the node's.

receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:LISTEN_ADDRESS:-127.0.0.1}:${env:GRPC_PORT:-4317}
      http:
        endpoint: ${env:LISTEN_ADDRESS:-127.0.0.1}:${env:HTTP_PORT:-4318}

processors:
  # Refuses data before memory runs out. roctap retries, and then saves it to a file.
  memory_limiter:
    check_interval: 1s
    limit_mib: 1024

exporters:
  otlp_http/traces:
    endpoint: ${env:TRACES_ENDPOINT}
  otlp_http/metrics:
    endpoint: ${env:METRICS_ENDPOINT}

service:
  pipelines:
    traces:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [otlp_http/traces]
    metrics:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [otlp_http/metrics]
