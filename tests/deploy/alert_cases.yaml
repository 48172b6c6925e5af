# For `promtool test rules`. Each rule has a station that trips it, and stations that must not.
rule_files: [../../deploy/alerts.yaml]
evaluation_interval: 1m
tests:
  - interval: 15s
    input_series:
      - {series: 'surface_edge_camera_up{instance="lost", camera="top"}', values: 1x20 0x40}
      - {series: 'surface_edge_camera_up{instance="blip", camera="top"}', values: 1x36 0 0 1x20}
      - {series: 'surface_edge_camera_up{instance="flaps", camera="top"}', values: 1x20 0x4 1 0x4 1 0x4 1 0x4 1 0x4}
      - {series: 'up{job="surface-edge", instance="dead"}', values: 1x20 0x40}
      - {series: 'up{job="printers", instance="other"}', values: 0x60}
    alert_rule_test:
      - {eval_time: 5m, alertname: CameraDown}
      - eval_time: 10m
        alertname: CameraDown
        exp_alerts:
          - exp_labels: {severity: critical, instance: lost, camera: top}
            exp_annotations: {summary: The camera top of lost is down.}
          - exp_labels: {severity: critical, instance: flaps, camera: top}
            exp_annotations: {summary: The camera top of flaps is down.}
      - eval_time: 10m
        alertname: StationDown
        exp_alerts:
          - exp_labels: {severity: critical, job: surface-edge, instance: dead}
            exp_annotations: {summary: dead does not answer.}

  - interval: 1m
    input_series:
      - {series: 'surface_edge_results_total{instance="rises", camera="top", status="ok"}', values: 0+75x180}
      - {series: 'surface_edge_results_total{instance="rises", camera="top", status="unknown"}', values: 0+1x120 145+25x59}
      - {series: 'surface_edge_results_total{instance="rises", camera="top", status="not_inspected"}', values: 0+900x180}
      - {series: 'surface_edge_results_total{instance="always", camera="top", status="ok"}', values: 0+75x180}
      - {series: 'surface_edge_results_total{instance="always", camera="top", status="unknown"}', values: 0+25x180}
      - {series: 'surface_edge_results_total{instance="low", camera="top", status="ok"}', values: 0+95x180}
      - {series: 'surface_edge_results_total{instance="low", camera="top", status="unknown"}', values: 0x120 5+5x59}
      - {series: 'surface_edge_results_total{instance="few", camera="top", status="ok"}', values: 0x180}
      - {series: 'surface_edge_results_total{instance="few", camera="top", status="unknown"}', values: 0x120 1+1x59}
      - {series: 'surface_edge_results_total{instance="new", camera="top", status="ok"}', values: _x120 0+50x60}
      - {series: 'surface_edge_results_total{instance="new", camera="top", status="unknown"}', values: _x120 0+50x60}
    alert_rule_test:
      - {eval_time: 115m, alertname: UnknownsRising}
      - eval_time: 150m
        alertname: UnknownsRising
        exp_alerts:
          - exp_labels: {severity: warning, instance: rises, camera: top}
            exp_annotations: {summary: 25% of what the camera top of rises sees is unknown.}
          - exp_labels: {severity: warning, instance: new, camera: top}
            exp_annotations: {summary: 50% of what the camera top of new sees is unknown.}

  - interval: 1m
    input_series:
      - {series: 'surface_edge_bundle_published_number{job="a", instance="quick"}', values: 3x10 4x60}
      - {series: 'surface_edge_bundle_published_number{job="a", instance="slow"}', values: 3x20 4x50}
      - {series: 'surface_edge_bundle_published_number{job="a", instance="stuck"}', values: 3x70}
      - {series: 'surface_edge_bundle_published_number{job="b", instance="other-store"}', values: 1x70}
      - {series: 'surface_edge_bundle_refused{instance="stuck"}', values: 0x10 1x60}
      - {series: 'surface_edge_bundle_refused{instance="quick"}', values: 0x70}
    alert_rule_test:
      - {eval_time: 19m, alertname: StationOnOldVersion}
      - eval_time: 45m
        alertname: StationOnOldVersion
        exp_alerts:
          - exp_labels: {severity: warning, job: a, instance: stuck}
            exp_annotations: {summary: "stuck runs published version 3, and another station has a later one."}
      - eval_time: 45m
        alertname: VersionRefused
        exp_alerts:
          - exp_labels: {severity: warning, instance: stuck}
            exp_annotations: {summary: stuck cannot use its bundle's newest version. Its /health says why.}
