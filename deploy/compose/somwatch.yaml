serve:
  models: [/var/lib/somwatch/models]
  state_dir: /var/lib/somwatch/state
  listen: 0.0.0.0:19766
  external_url: http://127.0.0.1:19766
  # Only the other containers and this computer can connect. Set `tokens` before changing that.
  allow_unauthenticated: true
sources:
  - kind: mqtt
    url: mqtt://mosquitto:1883
    topic: plant/{machine}
