# somwatch serve models/ -c kafka.yaml, on as many hosts as the topic has partitions
serve:
  versions_dir: shared/versions  # verdicts and promotions: one folder for all replicas
sources:
  # {"machine": "p101", "time": "2027-01-02T09:00:00Z", "flow": 31.9}, keyed by machine
  - kind: kafka
    brokers: [127.0.0.1:9092]
    topic: readings
    group: somwatch
    properties:
      security.protocol: SASL_SSL
      sasl.mechanism: SCRAM-SHA-512
      sasl.username: somwatch
    secrets:
      sasl.password: {env: KAFKA_PASSWORD}
