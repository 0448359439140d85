# somwatch serve models/ -c mqtt.yaml
sources:
  # plant/p101  {"time": "2027-01-02T09:00:00Z", "flow": 31.9, "current": 12.4}
  - kind: mqtt
    url: mqtt://127.0.0.1:1883
    topic: plant/{machine}

  # oslo/pump-101/flow  31.9   is the flow of oslo-p101
  - kind: mqtt
    name: sites
    url: mqtts://127.0.0.1:8883
    topic: "{site}/pump-{unit}/{sensor}"
    machine: "{site}-p{unit}"
    username: somwatch
    password: {env: MQTT_PASSWORD}
    tls: {ca_file: plant-ca.pem}
