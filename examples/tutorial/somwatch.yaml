serve:
  models: [models]
  listen: 127.0.0.1:19766
sources:
  - kind: mqtt
    url: mqtt://127.0.0.1:1883
    topic: plant/{machine}
