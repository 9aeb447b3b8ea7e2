# Keeps the newest traces in memory. A restart loses them.
receivers:
  otlp:
    protocols:
      grpc: {endpoint: "0.0.0.0:4317"}

exporters:
  jaeger_storage_exporter: {trace_storage: recent}

extensions:
  jaeger_storage:
    backends:
      recent:
        memory: {max_traces: 100000}
  jaeger_query:
    storage: {traces: recent}
    http: {endpoint: "0.0.0.0:16686"}
    ui: {config_file: /etc/jaeger/ui.json}
  healthcheckv2:
    use_v2: true
    http: {endpoint: "127.0.0.1:13133"}

service:
  extensions: [jaeger_storage, jaeger_query, healthcheckv2]
  pipelines:
    traces:
      receivers: [otlp]
      exporters: [jaeger_storage_exporter]
