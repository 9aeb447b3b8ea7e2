# The collector's image has no program that a health check could run, so this adds a static one.
FROM busybox:1.37.0-musl AS busybox

FROM otel/opentelemetry-collector:0.140.0
COPY --from=busybox /bin/busybox /bin/busybox
