# A line for the demo's bundle: edge-run --bundle demo/bundle --config examples/line.yaml
# docs/line.md explains each key. Relative paths are from this file's folder.

cameras:
  - name: top
    source: 0
    # source: rtsp://admin:${CAMERA_PASSWORD}@192.168.1.20/stream

# Export the bundle with --config too if you set these, so that its photos are seen as the frames are.
# region: [320, 0, 1280, 1080]   # x, y, width, height
# tiles: {rows: 2, columns: 2}

trigger:
  mode: free   # Or `part` with `empty: belt`, or `request` with `deadline_ms: 300`.

recipes:
  paving:
    labels: [brick, gravel]
    least_confidence: 0.8
  lawn:
    labels: [grass]
    # With a bundle that was exported with --good, every defect fails a part, but for these:
    # least_defect_area: 200   # Those of fewer pixels.
    # tolerated_defects: [stain]
default_recipe: paving

outputs:
  jsonl: results/results.jsonl
  rejects:
    folder: results/rejects
    quota_mb: 500
  # mqtt:
  #   host: 127.0.0.1
  # modbus:
  #   port: 5020

# serve:
#   port: 8080
