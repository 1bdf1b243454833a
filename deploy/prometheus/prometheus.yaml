global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yaml]

# The alerts and the dashboard rely on these job names.
scrape_configs:
  - job_name: afterwit-consumer
    static_configs:
      - targets: ["consumer-1:9464", "consumer-2:9464"]
  - job_name: afterwit-bridge
    static_configs:
      - targets: ["bridge:9464"]
  - job_name: afterwit-lessons
    static_configs:
      - targets: ["lessons:8321", "learner:9464"]
