# Needs KEDA, and a Prometheus that scrapes the web pods. The trigger that asks for more workers wins.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: jobyard-worker
spec:
  scaleTargetRef: {name: jobyard-worker}
  # Never 0: workers fire the schedules.
  minReplicaCount: 1
  maxReplicaCount: 10
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        # One at a time, because a worker that stops cuts its long jobs short.
        scaleDown:
          stabilizationWindowSeconds: 300
          policies:
            - {type: Pods, value: 1, periodSeconds: 60}
  triggers:
    - type: prometheus
      name: backlog
      metadata:
        serverAddress: http://prometheus.monitoring.svc:9090
        # Every console reports the same series. A paused queue's is 0, since more workers would not shrink it.
        query: sum(max by (queue) (jobyard_queue_backlog_jobs))
        threshold: "100"
        # With no data the count stays as it is. By default, no data would read as no backlog.
        ignoreNullValues: "false"
    # Workers that just keep up leave no backlog, and are still needed. This aims at 8 busy slots of their 10.
    - type: prometheus
      name: running
      metadata:
        serverAddress: http://prometheus.monitoring.svc:9090
        query: sum(max by (queue) (jobyard_queue_jobs{state="active"}))
        threshold: "8"
        ignoreNullValues: "false"
