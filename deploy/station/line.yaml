# The station of compose.yaml. Its bundle and all that it writes are in this folder. docs/line.md has every key.
cameras:
  - name: top
    source: ${CAMERA}

outputs:
  jsonl:
    path: results.jsonl
    # keep: 20    # Deletes all but the newest 20 files of 100 MB. Without it, archive them before the disk fills.
  rejects:
    folder: rejects
  mqtt:
    host: broker
    client_id: station
    username: line
    password: ${MQTT_PASSWORD}

# Every address of the container. compose.yaml decides who can reach it.
serve:
  host: 0.0.0.0
  port: 8080
