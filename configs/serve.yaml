# A daemon on loopback. Paths are relative to this file.
#   somwatch check configs/serve.yaml
#   somwatch serve -c configs/serve.yaml
serve:
  models: [models]              # models/p101.somw watches the machine p101
  listen: 127.0.0.1:19766
  state_dir: somwatch-state     # events and detector state

machines:
  # Sister machines share one model. Each appears with its first reading.
  "p2*": {model: pump.somw}
  # A machine that is named is expected from the start, and is missed if it never reports.
  p201: {}

# Readings can always be posted over HTTP. For MQTT, OPC UA and the rest, see configs/sources/.
