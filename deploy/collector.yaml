# Takes OTLP traces and logs, and writes them to Kafka for `afterwit bridge`. The exporter's topic for
# traces (otlp_spans), its encoding (otlp_proto) and its lack of keys are its defaults.
receivers:
  otlp:
    protocols:
      # Model spans repeat the whole history, so one request can hold many megabytes.
      grpc:
        endpoint: 0.0.0.0:4317
        max_recv_msg_size_mib: 32
      http:
        endpoint: 0.0.0.0:4318
        max_request_body_size: 33554432

processors:
  memory_limiter:
    check_interval: 1s
    limit_mib: 1024

exporters:
  kafka:
    brokers: [kafka:19092]
    # Some frameworks send their messages and evaluations as logs. The bridge reads one topic.
    logs:
      topic: otlp_spans
    producer:
      # The default, 1 MB, drops long turns. deploy/create-topics gives the topic the same limit.
      max_message_bytes: 34603008
      compression: zstd
      required_acks: -1

extensions:
  health_check:
    endpoint: 0.0.0.0:13133

service:
  extensions: [health_check]
  pipelines:
    traces:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [kafka]
    logs:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [kafka]
  telemetry:
    metrics:
      level: none
