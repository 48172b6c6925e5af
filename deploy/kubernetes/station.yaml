# One station. For each other, replace line-1 throughout with its name. docs/fleet.md has the secrets to make first.
apiVersion: v1
kind: ConfigMap
metadata: {name: line-1, namespace: surface-edge}
data:
  # This folder is read-only, so each path is given whole.
  line.yaml: |
    cameras:
      - name: top
        source: ${CAMERA}
    outputs:
      rejects:
        folder: /station/rejects
      mqtt:
        host: mqtt
        topic: surface-edge/line-1
        client_id: line-1
        username: line
        password: ${MQTT_PASSWORD}
        backlog_file: /station/mqtt-backlog.sqlite
    serve:
      host: 0.0.0.0
      port: 8080
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: line-1, namespace: surface-edge}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 5Gi}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: line-1, namespace: surface-edge}
spec:
  strategy: {type: Recreate} # Two must never answer for one line.
  selector:
    matchLabels: {app: station, station: line-1}
  template:
    metadata:
      labels: {app: station, station: line-1}
    spec:
      nodeSelector: {surface-edge/station: line-1} # The computer beside the line.
      # It stays, and inspects on, while it is cut off from the cluster.
      tolerations:
        - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute}
        - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute}
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        # A station that has a bundle starts without waiting for the store.
        - name: first-sync
          image: surface-edge:cpu
          imagePullPolicy: IfNotPresent
          command: [sh, -c, "test -e bundle/manifest.json || exec edge-gallery sync --trust /trust/key.pub"]
          env: &store
            - {name: SURFACE_EDGE_STORE, value: "s3://bundles/fleet"}
            - {name: AWS_ENDPOINT_URL, value: "http://s3:8333"}
            - name: AWS_ACCESS_KEY_ID
              value: station
            - name: AWS_SECRET_ACCESS_KEY
              valueFrom: {secretKeyRef: {name: fleet, key: s3-read}}
          securityContext: &confined
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts: &sync-mounts
            - {name: station, mountPath: /station}
            - {name: trust, mountPath: /trust}
            - {name: tmp, mountPath: /tmp}
      containers:
        - name: station
          image: surface-edge:cpu
          imagePullPolicy: IfNotPresent
          command: [edge-run, --config, /config/line.yaml]
          env:
            - name: CAMERA
              valueFrom: {secretKeyRef: {name: line-1, key: camera}}
            - name: MQTT_PASSWORD
              valueFrom: {secretKeyRef: {name: fleet, key: mqtt-password}}
            - name: SURFACE_EDGE_TOKEN
              valueFrom: {secretKeyRef: {name: fleet, key: token}}
          ports: [{name: http, containerPort: 8080}]
          # An httpGet probe would need the token written here. A lost camera restarts nothing.
          startupProbe:
            exec: &running {command: [python, /opt/surface-edge/healthcheck.py, --running]}
            timeoutSeconds: 5
            failureThreshold: 180 # Half an hour, for a GPU's first build.
          livenessProbe: {exec: *running, timeoutSeconds: 5}
          readinessProbe:
            exec: {command: [python, /opt/surface-edge/healthcheck.py]}
            timeoutSeconds: 5
          resources:
            requests: {cpu: "1", memory: 1Gi} # No limit on the processor, whose throttling misses deadlines.
          securityContext: *confined
          volumeMounts:
            - {name: station, mountPath: /station}
            - {name: config, mountPath: /config}
            - {name: tmp, mountPath: /tmp}
        - name: sync
          image: surface-edge:cpu
          imagePullPolicy: IfNotPresent
          command: [edge-gallery, sync, --watch, --trust, /trust/key.pub]
          env: *store
          resources:
            requests: {cpu: 50m, memory: 128Mi}
          securityContext: *confined
          volumeMounts: *sync-mounts
      volumes:
        - {name: station, persistentVolumeClaim: {claimName: line-1}}
        - {name: config, configMap: {name: line-1}}
        - {name: trust, secret: {secretName: fleet, items: [{key: key.pub, path: key.pub}]}}
        - {name: tmp, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata: {name: line-1, namespace: surface-edge}
spec:
  selector: {app: station, station: line-1}
  publishNotReadyAddresses: true # With a lost camera, the view must still say so, and a trigger still get its fail.
  ports: [{port: 8080, targetPort: http}]
