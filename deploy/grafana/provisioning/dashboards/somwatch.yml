apiVersion: 1

providers:
  - name: somwatch
    folder: somwatch
    type: file
    options:
      path: /var/lib/grafana/dashboards
