apiVersion: apps/v1
kind: Deployment
metadata:
  name: afterwit-consumer
spec:
  # The autoscaler sets the number of replicas.
  selector:
    matchLabels: {app.kubernetes.io/name: afterwit-consumer}
  template:
    metadata:
      labels: {app.kubernetes.io/name: afterwit-consumer}
    spec:
      containers:
        - name: consumer
          image: afterwit
          args: [run, --policies=/policies/policies.toml]
          envFrom:
            - configMapRef: {name: afterwit}
            - configMapRef: {name: afterwit-consumer}
            - secretRef: {name: afterwit-kafka, optional: true}
            - secretRef: {name: afterwit-model, optional: true}
          ports:
            - {name: http, containerPort: 9464}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 3
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          # One process uses one core. Memory holds the model's client and --max-open-bytes (256 MiB).
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {cpu: "1", memory: 1536Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: policies, mountPath: /policies, readOnly: true}
      volumes:
        - name: policies
          configMap: {name: afterwit-policies}
---
# Scales on unread records. The group's lag in Kafka would overstate them, because the committed offset
# is that of the oldest open turn.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: afterwit-consumer
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: afterwit-consumer}
  minReplicas: 2
  # The partitions of trace-events. A further replica would own none.
  maxReplicas: 6
  metrics:
    - type: Pods
      pods:
        metric: {name: afterwit_lag_records}
        target: {type: AverageValue, averageValue: "10000"}
  # Each change moves partitions, and their new owners read the open turns again.
  behavior:
    scaleUp:
      stabilizationWindowSeconds: 120
    scaleDown:
      stabilizationWindowSeconds: 900
      policies:
        - {type: Pods, value: 1, periodSeconds: 300}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: afterwit-consumer
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: afterwit-consumer}
