# What every pod shares. The kind and the name are placeholders: kustomization.yaml chooses the targets.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: every-workload
spec:
  template:
    spec:
      # SIGTERM takes at most --shutdown-timeout (10 s) and 10 s more.
      terminationGracePeriodSeconds: 30
      # A Service named afterwit would set AFTERWIT_PORT, which is a flag.
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      volumes:
        - name: tmp
          emptyDir: {sizeLimit: 256Mi}
