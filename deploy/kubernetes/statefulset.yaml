apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: somwatch
spec:
  # More replicas share a fleet only through Kafka or shards. Otherwise each sees a part of the
  # readings.
  replicas: 1
  serviceName: somwatch
  selector:
    matchLabels:
      app.kubernetes.io/name: somwatch
  template:
    metadata:
      labels:
        app.kubernetes.io/name: somwatch
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 19766
        runAsGroup: 19766
        fsGroup: 19766
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        # Holds a new pod open while the first models are copied to its volume.
        - name: wait-for-models
          image: somwatch
          command: [sh, -c, "until test -d /var/lib/somwatch/models; do sleep 2; done"]
          securityContext: &confined
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/somwatch}
      containers:
        - name: somwatch
          image: somwatch
          args: [serve, -c, /etc/somwatch/config/somwatch.yaml]
          ports:
            - {name: http, containerPort: 19766}
          # The first start compiles the detector.
          startupProbe:
            httpGet: {path: /-/ready, port: http}
            periodSeconds: 5
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /-/ready, port: http}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /-/healthy, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {memory: 2Gi}
          securityContext: *confined
          volumeMounts:
            - {name: data, mountPath: /var/lib/somwatch}
            - {name: config, mountPath: /etc/somwatch/config, readOnly: true}
            - {name: tokens, mountPath: /etc/somwatch/tokens, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: config
          configMap: {name: somwatch}
        - name: tokens
          secret: {secretName: somwatch-tokens}
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 5Gi}
