apiVersion: v1
kind: Service
metadata:
  name: somwatch  # becomes the `job` label that the rules select on
spec:
  clusterIP: None
  # Keeps a pod that is down among the scrape targets, so that `up` says so.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: somwatch
  ports:
    - {name: http, port: 19766, targetPort: http}
