# A model for each machine, from history in Prometheus:
#   somwatch train http://127.0.0.1:9090 -c configs/train-prometheus.yaml -o models/

data:
  machine_column: machine     # a label
  from: 2026-10-01
  until: 2026-12-01
  query_step: 1m              # no shorter than the scrape interval
  query:
    - '{__name__=~"pump_(flow|speed|current)"}'   # each metric is a sensor
    - power=rate(pump_energy_joules_total[5m])    # an expression needs a name
  # token_file: prometheus.token
