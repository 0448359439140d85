apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: somwatch
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: somwatch
  endpoints:
    - port: http
      interval: 15s
      authorization:
        credentials: {name: somwatch-tokens, key: read}
