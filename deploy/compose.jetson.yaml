# docker compose -f compose.yaml -f compose.jetson.yaml up -d
services:
  station:
    image: surface-edge:jetson
    build:
      dockerfile: deploy/Dockerfile.jetson
      args:
        BASE: ${JETPACK_IMAGE:?Set it in deploy/.env to the full name of the l4t-jetpack image}
    runtime: nvidia
    group_add: [video] # It owns a Jetson's GPU.
