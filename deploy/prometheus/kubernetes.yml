# Scrape entries for a Prometheus in the cluster, with jobyard in the namespace `jobyard`. Mount the token that the
# migration job registers at /tokens/prometheus.
scrape_configs:
  - job_name: jobyard-web
    authorization: {credentials_file: /tokens/prometheus}
    dns_sd_configs:
      - {names: [jobyard-web-pods.jobyard.svc.cluster.local], type: A, port: 8080}

  - job_name: jobyard-workers
    http_sd_configs:
      - url: http://jobyard-web.jobyard.svc:8080/metrics/targets
        # Prometheus 2.42 has no default for the type here.
        authorization: {type: Bearer, credentials_file: /tokens/prometheus}
        refresh_interval: 15s
    relabel_configs:
      - {source_labels: [__meta_jobyard_host], target_label: host}
