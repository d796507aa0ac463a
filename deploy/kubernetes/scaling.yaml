# This needs KEDA, and a Prometheus that scrapes the coordinator.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: floodlit-worker
spec:
  scaleTargetRef:
    name: floodlit-worker
  # With no worker at all, a run waits only for --remote-patience before it runs on its client.
  minReplicaCount: 1
  maxReplicaCount: 50
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus-server.monitoring
        query: sum(floodlit_tasks_queued) + sum(floodlit_tasks_leased)
        # Tests for each worker. A client has at most 16,384 out at once.
        threshold: "300"
