# docs/guides/containers.md has the steps, and makes the secrets that these manifests name.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: floodlit-coordinator
spec:
  # A fleet has one coordinator. Clients and workers wait for it while it restarts.
  replicas: 1
  serviceName: floodlit
  selector:
    matchLabels: { app: floodlit-coordinator }
  template:
    metadata:
      labels: { app: floodlit-coordinator }
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "7071"
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: coordinator
          image: floodlit
          args:
            - coordinator
            - --listen=0.0.0.0:7070
            - --metrics-listen=0.0.0.0:7071
            - --web-listen=0.0.0.0:7072
            - --web-url=https://floodlit:7072
            - --state=/var/lib/floodlit
            - --max-size=50G
            - --tokens=/etc/floodlit/tokens
            - --tls-cert=/etc/floodlit/server.pem
            - --tls-key=/etc/floodlit/server.key
          ports:
            - { name: grpc, containerPort: 7070 }
            - { name: metrics, containerPort: 7071 }
            - { name: web, containerPort: 7072 }
          # Kubernetes' gRPC probe has no TLS, so these ask for the metrics.
          # A coordinator lists its stored files before it answers.
          startupProbe:
            httpGet: { path: /metrics, port: metrics }
            periodSeconds: 2
            failureThreshold: 300
          readinessProbe:
            httpGet: { path: /metrics, port: metrics }
            timeoutSeconds: 5
          livenessProbe:
            httpGet: { path: /metrics, port: metrics }
            timeoutSeconds: 10
            failureThreshold: 6
          resources:
            requests: { cpu: "2", memory: 4Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: state, mountPath: /var/lib/floodlit }
            - { name: secrets, mountPath: /etc/floodlit, readOnly: true }
      volumes:
        - name: secrets
          secret: { secretName: floodlit-coordinator }
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 60Gi }
---
apiVersion: v1
kind: Service
metadata:
  name: floodlit
spec:
  selector: { app: floodlit-coordinator }
  ports:
    - { name: grpc, port: 7070 }
    - { name: web, port: 7072 }
