# Keeps the bundle of compose.yaml's station current. docs/fleet.md says what to put in .env and in trusted.pub.
services:
  sync:
    image: ${SYNC_IMAGE:-surface-edge:cpu}
    pull_policy: never # The station's build makes it.
    restart: unless-stopped
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: [no-new-privileges:true]
    logging:
      driver: local
    init: true
    user: ${STATION_USER:-1000:1000} # The station's, since both write the bundle.
    cpu_shares: 128 # The line comes first.
    entrypoint: [edge-gallery, sync, --watch, --trust, /run/trusted.pub, --bundle, bundle]
    healthcheck:
      disable: true # The image's is for a station.
    environment:
      SURFACE_EDGE_STORE: ${SURFACE_EDGE_STORE:?Set it in deploy/.env}
      # Each is passed on only if .env has it.
      AWS_ACCESS_KEY_ID:
      AWS_SECRET_ACCESS_KEY:
      AWS_ENDPOINT_URL:
      AWS_REGION:
    volumes:
      - ./station:/station
      - ./trusted.pub:/run/trusted.pub:ro
