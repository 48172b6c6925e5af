# The broker, for the user `line`. Its settings are ../mosquitto.conf, which docs/fleet.md puts in a ConfigMap.
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: mqtt, namespace: surface-edge}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 1Gi}}
---
apiVersion: v1
kind: Service
metadata: {name: mqtt, namespace: surface-edge}
spec:
  selector: {app: mqtt}
  ports: [{port: 1883}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: mqtt, namespace: surface-edge}
spec:
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: mqtt}
  template:
    metadata:
      labels: {app: mqtt}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1883
        runAsGroup: 1883
        fsGroup: 1883
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: mqtt
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          image: eclipse-mosquitto:2
          command:
            - /bin/sh
            - -ec
            - |
              umask 077
              rm -f /tmp/passwords
              mosquitto_passwd -c -b /tmp/passwords line "$MQTT_PASSWORD"
              exec mosquitto -c /mosquitto/config/mosquitto.conf
          env:
            - name: MQTT_PASSWORD
              valueFrom: {secretKeyRef: {name: fleet, key: mqtt-password}}
          readinessProbe: {tcpSocket: {port: 1883}}
          livenessProbe: {tcpSocket: {port: 1883}, initialDelaySeconds: 60}
          volumeMounts:
            - {name: config, mountPath: /mosquitto/config}
            - {name: data, mountPath: /mosquitto/data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: config, configMap: {name: mqtt}}
        - {name: data, persistentVolumeClaim: {claimName: mqtt}}
        - {name: tmp, emptyDir: {}}
