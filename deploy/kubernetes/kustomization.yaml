# docs/deploying.md names the topics and secrets that must exist first.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: afterwit

resources:
  - consumer.yaml
  - bridge.yaml
  - lessons.yaml

images:
  - name: afterwit
    newName: registry.example.com/afterwit
    newTag: 0.3.0

configMapGenerator:
  # Every process reads these. AFTERWIT_GROUP belongs below: the bridge needs a group of its own.
  - name: afterwit
    literals:
      - AFTERWIT_BROKERS=kafka.kafka.svc:9092
      - AFTERWIT_METRICS_HOST=0.0.0.0
      - AFTERWIT_METRICS_PORT=9464
  # For the consumers and the learner, such as AFTERWIT_MODEL and AFTERWIT_MAX_SPEND_PER_DAY.
  - name: afterwit-consumer
    literals:
      - AFTERWIT_GROUP=afterwit
  # Its name is fixed, so that consumers pick up a change with no restart.
  - name: afterwit-policies
    files: [policies.toml]
    options: {disableNameSuffixHash: true}

patches:
  - path: pod.yaml
    target:
      kind: Deployment
