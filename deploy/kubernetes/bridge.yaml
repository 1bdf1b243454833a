# Needed only for OpenTelemetry spans or events without keys.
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
          args: [bridge]
          envFrom:
            - configMapRef: {name: afterwit}
            - secretRef: {name: afterwit-kafka, optional: true}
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
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {cpu: "1", memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
