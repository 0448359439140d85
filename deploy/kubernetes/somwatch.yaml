serve:
  models: [/var/lib/somwatch/models]
  state_dir: /var/lib/somwatch/state
  listen: 0.0.0.0:19766
  external_url: https://somwatch.example.com  # where the links in alerts lead
  log_format: json
  tokens:
    read: {file: /etc/somwatch/tokens/read}
    ingest: {file: /etc/somwatch/tokens/ingest}
    admin: {file: /etc/somwatch/tokens/admin}
