# prometheus --config.file=deploy/prometheus/prometheus.yml --web.listen-address=127.0.0.1:9090
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - rules.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["127.0.0.1:9093"]

scrape_configs:
  # The rules look for this job name.
  - job_name: somwatch
    static_configs:
      - targets: ["127.0.0.1:19766"]
    # With `serve.tokens`:
    # authorization: {credentials_file: /etc/prometheus/somwatch-read-token}
    # With `serve.tls`:
    # scheme: https
