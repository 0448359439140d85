# somwatch serve models/ -c sparkplug.yaml
sources:
  # Each device is a machine, and each of its metrics a sensor.
  - kind: sparkplug
    url: mqtt://127.0.0.1:1883
    group: Waterworks

  # One node holds many machines, as folders or templates: Pumps/p101/flow.
  - kind: sparkplug
    url: mqtt://127.0.0.1:1883
    group: Refinery
    metric: Pumps/{machine}/{sensor}
    request_rebirth: true  # publishes a command to a node whose birth we have missed
