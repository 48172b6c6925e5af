# Prometheus alert rules. Scrape the stations that share a store as one job, whose name starts with surface-edge.
groups:
  - name: surface-edge
    rules:
      # Without this, a dead station would silence its other alerts.
      - alert: StationDown
        expr: up{job=~"surface-edge.*"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer."

      # Not `== 0` with `for`, which a camera that keeps coming back for a moment would never trip.
      - alert: CameraDown
        expr: avg_over_time(surface_edge_camera_up[2m]) < 0.5
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "The camera {{ $labels.camera }} of {{ $labels.instance }} is down."

      - record: camera:surface_edge_inspected:increase15m
        expr: sum without (status, verdict) (increase(surface_edge_results_total{status!="not_inspected"}[15m]))
      - record: camera:surface_edge_unknown:increase15m
        expr: sum without (status, verdict) (increase(surface_edge_results_total{status="unknown"}[15m]))

      # Over 10%, of at least 20 results, and twice the camera's own share in the day before, if it ran then.
      - alert: UnknownsRising
        expr: |
          (camera:surface_edge_unknown:increase15m / (camera:surface_edge_inspected:increase15m >= 20) > 0.1)
          unless
          (
            camera:surface_edge_unknown:increase15m / camera:surface_edge_inspected:increase15m
            <= 2 * sum_over_time(camera:surface_edge_unknown:increase15m[1d] offset 1h)
                 / sum_over_time(camera:surface_edge_inspected:increase15m[1d] offset 1h)
          )
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $value | humanizePercentage }} of what the camera {{ $labels.camera }} of {{ $labels.instance }} sees
            is unknown.

      # Photos that were taught on a station do not change its number.
      - alert: StationOnOldVersion
        expr: surface_edge_bundle_published_number < on (job) group_left max by (job) (surface_edge_bundle_published_number)
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} runs published version {{ $value }}, and another station has a later one."

      # When every station refuses a version, none is behind the others.
      - alert: VersionRefused
        expr: surface_edge_bundle_refused == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot use its bundle's newest version. Its /health says why."
