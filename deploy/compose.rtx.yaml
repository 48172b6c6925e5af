# docker compose -f compose.yaml -f compose.rtx.yaml up -d
services:
  station:
    image: surface-edge:rtx
    build:
      dockerfile: deploy/Dockerfile.rtx
    deploy:
      resources:
        reservations:
          devices:
            - { driver: nvidia, count: 1, capabilities: [gpu] }
