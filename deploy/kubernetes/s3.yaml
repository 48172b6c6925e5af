# An S3 store, for a factory that has none. Stations can only read it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: s3, namespace: surface-edge}
spec:
  podSelector:
    matchLabels: {app: s3}
  ingress: [{ports: [{port: 8333}]}] # SeaweedFS's other ports ask for no key.
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: s3, namespace: surface-edge}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 20Gi}}
---
apiVersion: v1
kind: Service
metadata: {name: s3, namespace: surface-edge}
spec:
  selector: {app: s3}
  ports: [{port: 8333}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: s3, namespace: surface-edge}
spec:
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: s3}
  template:
    metadata:
      labels: {app: s3}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: s3
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          image: chrislusf/seaweedfs:4.18
          workingDir: /data
          command:
            - /bin/sh
            - -ec
            - |
              umask 077
              cat >/tmp/s3.json <<END
              {"identities": [
                {"name": "publisher", "actions": ["Admin", "Read", "Write", "List"],
                 "credentials": [{"accessKey": "publisher", "secretKey": "$WRITE_KEY"}]},
                {"name": "station", "actions": ["Read", "List"],
                 "credentials": [{"accessKey": "station", "secretKey": "$READ_KEY"}]}]}
              END
              # It waits for the server, and leaves a bucket that exists as it is.
              echo s3.bucket.create -name bundles | weed shell -master=127.0.0.1:9333 &
              exec weed -logtostderr server -dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false \
                -master.volumeSizeLimitMB=512 -volume.max=40 \
                -s3 -s3.config=/tmp/s3.json -s3.ip.bind=0.0.0.0 -s3.port.iceberg=0
          env:
            - name: WRITE_KEY
              valueFrom: {secretKeyRef: {name: fleet, key: s3-write}}
            - name: READ_KEY
              valueFrom: {secretKeyRef: {name: fleet, key: s3-read}}
          readinessProbe: {tcpSocket: {port: 8333}}
          livenessProbe: {tcpSocket: {port: 8333}, initialDelaySeconds: 120}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: data, persistentVolumeClaim: {claimName: s3}}
        - {name: tmp, emptyDir: {}}
