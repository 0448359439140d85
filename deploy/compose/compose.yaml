# The whole stack on simulated pumps: docker compose -f deploy/compose/compose.yaml up --build
# Nothing here asks for a password, so every port is published on this computer only.
name: somwatch

x-somwatch: &somwatch
  build:
    context: ../..
    dockerfile: deploy/docker/Dockerfile
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped

services:
  mosquitto:
    image: eclipse-mosquitto:2.0
    volumes: ["./mosquitto.conf:/mosquitto/config/mosquitto.conf:ro"]
    restart: unless-stopped

  simulator:
    <<: *somwatch
    command: [demo, --models, /var/lib/somwatch/models, --publish, "mqtt://mosquitto:1883"]
    volumes: ["somwatch:/var/lib/somwatch"]
    depends_on: [mosquitto]
    healthcheck:
      test: [CMD, test, -f, /var/lib/somwatch/models/p104.somw]  # the last that it saves
      interval: 2s
      start_period: 2m

  somwatch:
    <<: *somwatch
    volumes:
      - somwatch:/var/lib/somwatch
      - ./somwatch.yaml:/etc/somwatch/somwatch.yaml:ro
    ports: ["127.0.0.1:19766:19766"]
    depends_on:
      simulator: {condition: service_healthy}

  prometheus:
    image: prom/prometheus:v3.5.3
    volumes:
      - prometheus:/prometheus
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../prometheus/rules.yml:/etc/prometheus/rules.yml:ro
    ports: ["127.0.0.1:9090:9090"]
    restart: unless-stopped

  alertmanager:
    image: prom/alertmanager:v0.33.1
    volumes: ["../prometheus/alertmanager.yml:/etc/alertmanager/alertmanager.yml:ro"]
    ports: ["127.0.0.1:9093:9093"]
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
    volumes:
      - ../grafana/provisioning:/etc/grafana/provisioning:ro
      - ../grafana/dashboards:/var/lib/grafana/dashboards:ro
    ports: ["127.0.0.1:3000:3000"]
    restart: unless-stopped

volumes:
  somwatch:
  prometheus:
