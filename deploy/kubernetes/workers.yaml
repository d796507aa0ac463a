apiVersion: apps/v1
kind: Deployment
metadata:
  name: floodlit-worker
spec:
  # `replicas` is left to scaling.yaml.
  selector:
    matchLabels: { app: floodlit-worker }
  template:
    metadata:
      labels: { app: floodlit-worker }
    spec:
      # Tests can read every file in the pod.
      automountServiceAccountToken: false
      enableServiceLinks: false
      # On SIGTERM a worker takes no more tests, and finishes those that it has started.
      terminationGracePeriodSeconds: 600
      securityContext:
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: worker
          image: floodlit
          args:
            - worker
            - --isolation=container
            - --coordinator=grpcs://floodlit:7070
            - --tls-ca=/etc/floodlit/ca.pem
            - --work-dir=/var/lib/floodlit
            - --max-size=10G
            - --workers=4
            - --health-listen=0.0.0.0:7073
          env:
            - name: FLOODLIT_TOKEN
              valueFrom:
                secretKeyRef: { name: floodlit-worker, key: token }
          # A rollout goes on only as the new workers join.
          readinessProbe:
            httpGet: { path: /, port: 7073 }
            timeoutSeconds: 5
          resources:
            requests: { cpu: "4", memory: 8Gi, ephemeral-storage: 20Gi }
            limits: { memory: 8Gi }
          # The root file system must stay writable, since the clients' files go into it.
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: work, mountPath: /var/lib/floodlit }
            - { name: authority, mountPath: /etc/floodlit, readOnly: true }
      volumes:
        - name: work
          emptyDir: {}
        - name: authority
          configMap: { name: floodlit-authority }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: floodlit-worker
spec:
  maxUnavailable: 25%
  selector:
    matchLabels: { app: floodlit-worker }
