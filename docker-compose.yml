# jobyard with its sample workload and everything that watches it. See docs/deployment.md.
#
#     deploy/make-passwords && docker compose up --build --wait

x-database: &database
  JOBYARD_DATABASE_URL: postgresql://jobyard@postgres:5432/jobyard
  PGPASSWORD: &database-password ${STACK_DATABASE_PASSWORD:?Run deploy/make-passwords first}

x-traces: &traces
  OTEL_EXPORTER_OTLP_ENDPOINT: http://collector:4318
  # Prometheus scrapes them.
  OTEL_METRICS_EXPORTER: none

x-jobyard: &jobyard
  build: {context: ., dockerfile: deploy/Dockerfile}
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-check: &check
  interval: 5s
  timeout: 5s
  retries: 6
  start_period: 60s

services:
  postgres:
    image: postgres:17.7-alpine
    restart: unless-stopped
    environment:
      POSTGRES_USER: jobyard
      POSTGRES_DB: jobyard
      POSTGRES_PASSWORD: *database-password
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      <<: *check
      # Over TCP, because the image first runs a temporary server on the socket alone.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=jobyard]

  migrate:
    <<: *jobyard
    command: [migrate]
    environment: *database
    depends_on:
      postgres: {condition: service_healthy}

  add-admin:
    <<: *jobyard
    command: [users, ensure, admin, --role, operator]
    environment:
      <<: *database
      JOBYARD_PASSWORD: &admin-password ${STACK_ADMIN_PASSWORD:?Run deploy/make-passwords first}
    depends_on:
      migrate: {condition: service_completed_successfully}

  add-token:
    <<: *jobyard
    command: [tokens, ensure, prometheus, --file, /tokens/prometheus]
    environment: *database
    volumes: ["tokens:/tokens"]
    depends_on:
      migrate: {condition: service_completed_successfully}

  web:
    <<: *jobyard
    restart: unless-stopped
    command: [web]
    environment:
      <<: [*database, *traces]
      JOBYARD_HOST: 0.0.0.0
      JOBYARD_PORT: "8080"
      JOBYARD_TRACE_URL: http://localhost:16686/trace/{trace_id}
      OTEL_SERVICE_NAME: jobyard-web
    ports: ["127.0.0.1:8080:8080"]
    depends_on:
      add-admin: {condition: service_completed_successfully}
    healthcheck:
      <<: *check
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8080/ready')"]

  worker:
    <<: *jobyard
    restart: unless-stopped
    command: [worker, "jobyard_web.demo:worker"]
    deploy: {replicas: 2}
    environment:
      <<: [*database, *traces]
      JOBYARD_METRICS_HOST: 0.0.0.0
      JOBYARD_METRICS_PORT: "9464"
      JOBYARD_RETENTION: 1h
      JOBYARD_SHUTDOWN_GRACE: 25s
      OTEL_SERVICE_NAME: jobyard-worker
    # Keep it more than 10 s above the shutdown grace.
    stop_grace_period: 45s
    depends_on:
      migrate: {condition: service_completed_successfully}
      collector: {condition: service_started}
    healthcheck:
      <<: *check
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9464/health')"]

  collector:
    build: {context: deploy/collector, dockerfile: Dockerfile}
    restart: unless-stopped
    command: [--config=/etc/otelcol/config.yaml]
    volumes: ["./deploy/collector/config.yaml:/etc/otelcol/config.yaml:ro"]
    depends_on:
      jaeger: {condition: service_started}
    healthcheck:
      <<: *check
      test: [CMD, /bin/busybox, wget, -q, -O, "-", "http://127.0.0.1:13133/"]

  jaeger:
    image: jaegertracing/jaeger:2.15.1
    restart: unless-stopped
    command: [--config=/etc/jaeger/config.yaml]
    volumes: ["./deploy/jaeger:/etc/jaeger:ro"]
    ports: ["127.0.0.1:16686:16686"]
    healthcheck:
      <<: *check
      test: [CMD, wget, -q, -O, "-", "http://127.0.0.1:13133/status"]

  prometheus:
    image: prom/prometheus:v3.5.1
    restart: unless-stopped
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --enable-feature=exemplar-storage
      - --web.external-url=http://localhost:9090
      - --web.user-assets=/pages
    # jobyard's group, which may read the token.
    group_add: ["10001"]
    volumes:
      - ./deploy/prometheus:/etc/prometheus:ro
      - ./deploy/prometheus/runbook.html:/pages/runbook.html:ro
      - ./docs/runbook.md:/pages/runbook.md:ro
      - tokens:/tokens:ro
      - prometheus:/prometheus
    ports: ["127.0.0.1:9090:9090"]
    depends_on:
      add-token: {condition: service_completed_successfully}
    healthcheck:
      <<: *check
      test: [CMD, wget, -q, -O, "-", "http://127.0.0.1:9090/-/ready"]

  grafana:
    image: grafana/grafana:12.3.1
    restart: unless-stopped
    environment:
      GF_SECURITY_ADMIN_PASSWORD: *admin-password
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/jobyard-fleet.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    volumes:
      - ./grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ./grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    ports: ["127.0.0.1:3000:3000"]
    healthcheck:
      <<: *check
      test: [CMD, wget, -q, -O, "-", "http://127.0.0.1:3000/api/health"]

volumes:
  postgres:
  tokens:
  prometheus:
  grafana:
