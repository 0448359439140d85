# For /etc/somwatch/somwatch.yaml. It listens on loopback; set `tokens` to listen beyond it.
serve:
  models: [/var/lib/somwatch/models]
  state_dir: /var/lib/somwatch/state
