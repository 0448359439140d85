apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - statefulset.yaml
  - service.yaml
  - servicemonitor.yaml
  - prometheusrule.yaml
labels:
  - pairs:
      app.kubernetes.io/name: somwatch
configMapGenerator:
  - name: somwatch
    files: [somwatch.yaml]
images:
  - name: somwatch
    newName: registry.example.com/somwatch  # where you pushed the image
    newTag: 0.1.0
