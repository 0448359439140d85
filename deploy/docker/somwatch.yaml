# The image's default config. Mount your own over /etc/somwatch/somwatch.yaml.
serve:
  models: [/var/lib/somwatch/models]
  state_dir: /var/lib/somwatch/state
  listen: 0.0.0.0:19766
  tokens:
    admin: {env: SOMWATCH_TOKEN}
