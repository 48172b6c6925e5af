# Scrapes the stations. Its rules are ../alerts.yaml, which docs/fleet.md puts in a ConfigMap.
apiVersion: v1
kind: ConfigMap
metadata: {name: prometheus, namespace: surface-edge}
data:
  prometheus.yml: |
    global: {scrape_interval: 15s, evaluation_interval: 15s}
    rule_files: [/alerts/alerts.yaml]
    scrape_configs:
      - job_name: surface-edge
        authorization: {credentials_file: /token/token}
        # A list, and not discovery, so that a station whose pod is gone is missed.
        static_configs:
          - targets: ["line-1:8080"]
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: prometheus, namespace: surface-edge}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 10Gi}}
---
apiVersion: v1
kind: Service
metadata: {name: prometheus, namespace: surface-edge}
spec:
  selector: {app: prometheus}
  ports: [{port: 9090}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: prometheus, namespace: surface-edge}
spec:
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: prometheus}
  template:
    metadata:
      labels: {app: prometheus}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65534
        runAsGroup: 65534
        fsGroup: 65534
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: prometheus
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          image: prom/prometheus:v3.5.0
          args: [--config.file=/config/prometheus.yml, --storage.tsdb.path=/data, --storage.tsdb.retention.size=8GB]
          readinessProbe: {httpGet: {path: /-/ready, port: 9090}}
          livenessProbe: {httpGet: {path: /-/healthy, port: 9090}, initialDelaySeconds: 60}
          volumeMounts:
            - {name: config, mountPath: /config}
            - {name: alerts, mountPath: /alerts}
            - {name: token, mountPath: /token}
            - {name: data, mountPath: /data}
      volumes:
        - {name: config, configMap: {name: prometheus}}
        - {name: alerts, configMap: {name: alerts}}
        - {name: token, secret: {secretName: fleet, items: [{key: token, path: token}]}}
        - {name: data, persistentVolumeClaim: {claimName: prometheus}}
