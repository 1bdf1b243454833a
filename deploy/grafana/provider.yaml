apiVersion: 1
providers:
  - name: afterwit
    type: file
    options:
      path: /etc/grafana/dashboards
