apiVersion: 1

providers:
  - name: jobyard
    folder: jobyard
    type: file
    options: {path: /etc/grafana/dashboards}
