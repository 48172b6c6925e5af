# A station and its broker. docs/deploying.md says what to put in .env and in station/.
name: surface-edge

x-confined: &confined
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]
  logging:
    driver: local # It rotates. The station writes every result to standard output.

services:
  station:
    <<: *confined
    image: surface-edge:cpu
    build:
      context: ..
      dockerfile: deploy/Dockerfile.cpu
    init: true
    user: ${STATION_USER:-1000:1000}
    environment:
      CAMERA: ${CAMERA:?Set it in deploy/.env}
      MQTT_PASSWORD: ${MQTT_PASSWORD:?Set it in deploy/.env}
      SURFACE_EDGE_TOKEN: ${SURFACE_EDGE_TOKEN:?Set it in deploy/.env}
    volumes: [./station:/station]
    ports: ["${PUBLISH_ON:-127.0.0.1}:8080:8080"]
    stop_grace_period: 30s
    depends_on: [broker]

  broker:
    <<: *confined
    image: eclipse-mosquitto:2
    user: 1883:1883 # The image's own, who owns /mosquitto/data.
    environment:
      MQTT_PASSWORD: ${MQTT_PASSWORD:?Set it in deploy/.env}
    entrypoint: [/bin/sh, -ec]
    command:
      - |
        umask 077
        mosquitto_passwd -c -b /tmp/passwords line "$$MQTT_PASSWORD"
        exec mosquitto -c /mosquitto/config/mosquitto.conf
    volumes:
      - ./mosquitto.conf:/mosquitto/config/mosquitto.conf:ro
      - broker:/mosquitto/data
    ports: ["${PUBLISH_ON:-127.0.0.1}:1883:1883"]

volumes:
  broker:
