# A daemon that other hosts reach. Paths are relative to this file.
serve:
  models: [models]
  listen: ":19766"              # every interface
  external_url: https://somwatch.plant.example:19766   # for the links in alerts
  state_dir: somwatch-state
  log_format: json

  # Make each with: python -c "import secrets; print(secrets.token_urlsafe())"
  tokens:
    read: {file: read-token}                # Prometheus, and people who look
    ingest: {env: SOMWATCH_INGEST_TOKEN}    # Telegraf and gateways
    admin: {file: admin-token}              # everything

  # Without TLS, here or in a proxy, the tokens cross the network as plain text.
  # tls: {cert_file: cert.pem, key_file: key.pem}

  # For gateways that send their readings in bursts:
  no_data_after: 10m
