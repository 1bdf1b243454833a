# One pod, because both processes share a SQLite file. Its volume must not be a network file system.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: afterwit-lessons
spec:
  replicas: 1
  serviceName: afterwit-lessons
  selector:
    matchLabels: {app.kubernetes.io/name: afterwit-lessons}
  template:
    metadata:
      labels: {app.kubernetes.io/name: afterwit-lessons}
    spec:
      containers:
        - name: lessons
          image: afterwit
          args: [lessons, serve, --db=/data/lessons.db, --host=0.0.0.0]
          env:
            - name: AFTERWIT_REVIEW_TOKEN
              valueFrom:
                secretKeyRef: {name: afterwit-lessons, key: AFTERWIT_REVIEW_TOKEN}
            - name: AFTERWIT_READ_TOKEN
              valueFrom:
                secretKeyRef: {name: afterwit-lessons, key: AFTERWIT_READ_TOKEN}
          ports:
            - {name: http, containerPort: 8321}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 3
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 50m, memory: 128Mi}
            limits: {cpu: "1", memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
        - name: learner
          image: afterwit
          args: [lessons, learn, --db=/data/lessons.db]
          envFrom:
            - configMapRef: {name: afterwit}
            - secretRef: {name: afterwit-kafka, optional: true}
          ports:
            - {name: http-learner, containerPort: 9464}
          startupProbe:
            httpGet: {path: /healthz, port: http-learner}
            periodSeconds: 3
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http-learner}
            timeoutSeconds: 10
            failureThreshold: 6
          resources:
            requests: {cpu: 50m, memory: 128Mi}
            limits: {cpu: "1", memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: afterwit-lessons
spec:
  # Agents must still get their lessons while the learner cannot reach Kafka.
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: afterwit-lessons}
  ports:
    - {name: http, port: 8321, targetPort: http}
