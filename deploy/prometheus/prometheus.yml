global:
  scrape_interval: 15s
  evaluation_interval: 15s
  # The alerts' links begin with these, so give them as the browser of the person on call sees them.
  external_labels:
    jobyard_console: http://localhost:8080
    jobyard_grafana: http://localhost:3000
    jobyard_runbook: http://localhost:9090/user/runbook.html

rule_files: [alerts.yml]

scrape_configs:
  - job_name: jobyard-web
    authorization: {credentials_file: /tokens/prometheus}
    static_configs:
      - targets: ["web:8080"]

  # The token is for the list alone. A worker's port asks for none, and is sent none.
  - job_name: jobyard-workers
    http_sd_configs:
      - url: http://web:8080/metrics/targets
        # Prometheus 2.42 has no default for the type here.
        authorization: {type: Bearer, credentials_file: /tokens/prometheus}
        refresh_interval: 15s
    relabel_configs:
      - {source_labels: [__meta_jobyard_host], target_label: host}
