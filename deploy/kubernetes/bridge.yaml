# Takes OpenTelemetry from exporters, and from a Collector's topic. Also needed for events without keys.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: afterwit-bridge
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: afterwit-bridge}
  template:
    metadata:
      labels: {app.kubernetes.io/name: afterwit-bridge}
    spec:
      containers:
        - name: bridge
          image: afterwit
          args: [bridge, --source=otlp_spans, "--listen=0.0.0.0:4318", "--listen-grpc=0.0.0.0:4317"]
          env:
            - name: AFTERWIT_LISTEN_TOKEN
              valueFrom: {secretKeyRef: {name: afterwit-otlp, key: AFTERWIT_LISTEN_TOKEN}}
          envFrom:
            - configMapRef: {name: afterwit}
            - secretRef: {name: afterwit-kafka, optional: true}
          ports:
            - {name: http, containerPort: 9464}
            - {name: otlp-grpc, containerPort: 4317}
            - {name: otlp-http, containerPort: 4318}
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
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {cpu: "1", memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
---
apiVersion: v1
kind: Service
metadata:
  name: afterwit-bridge
spec:
  selector: {app.kubernetes.io/name: afterwit-bridge}
  ports:
    - {name: otlp-grpc, port: 4317, targetPort: otlp-grpc, appProtocol: kubernetes.io/h2c}
    - {name: otlp-http, port: 4318, targetPort: otlp-http}
