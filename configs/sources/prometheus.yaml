# somwatch serve models/ -c prometheus.yaml
sources:
  - kind: prometheus
    url: http://127.0.0.1:9090
    machine: "{pump}"  # the label that names the machine
    every: 1m
    query:
      - '{__name__=~"pump_(flow|pressure|current)"}'  # each metric is a sensor of its own name
      - power=rate(pump_energy_joules_total[5m])
