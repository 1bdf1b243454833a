# For a Prometheus in the cluster: finds the pods of deploy/kubernetes, and gives them the job names
# that the alerts and the dashboard rely on.
rule_files: [alerts.yaml]

scrape_configs:
  - job_name: afterwit
    scrape_interval: 15s
    kubernetes_sd_configs:
      - role: pod
        namespaces:
          names: [afterwit]
    relabel_configs:
      - source_labels: [__meta_kubernetes_pod_label_app_kubernetes_io_name]
        regex: afterwit-.+
        action: keep
      - source_labels: [__meta_kubernetes_pod_label_app_kubernetes_io_name]
        target_label: job
      # The autoscaler finds a pod's lag by these two.
      - source_labels: [__meta_kubernetes_namespace]
        target_label: namespace
      - source_labels: [__meta_kubernetes_pod_name]
        target_label: pod
