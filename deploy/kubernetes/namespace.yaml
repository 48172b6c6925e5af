apiVersion: v1
kind: Namespace
metadata:
  name: surface-edge
  labels: {pod-security.kubernetes.io/enforce: restricted}
