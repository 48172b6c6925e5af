import subprocess

from prometheus_client.parser import text_string_to_metric_families

from mqtt_broker import program

ODD = 'side "2"\\\n'


def scrape(line):
    families = text_string_to_metric_families(line.ask("/metrics").body.decode())
    samples = (sample for family in families for sample in family.samples)
    return {(each.name.removeprefix("surface_edge_"), *sorted(each.labels.values())): each.value for each in samples}


def test_the_figures_are_those_of_the_line(serve):
    line = serve(("top", ODD))
    assert scrape(line)["results_total", "fail", "ok", "top"] == 0
    line.send(line.shoot(latency_ms=12, age_ms=40), line.shoot(ODD, verdict="fail", status="unknown"))
    line.send(line.shoot(latency_ms=28, age_ms=60))
    line.send(line.shoot(status="not_inspected", verdict="fail", latency_ms=900))
    line.cameras[ODD], line.outputs, line.dropped = "Lost.", {"csv": None, "mqtt": "Away."}, {"top": 7}
    expected = {
        ("results_total", "ok", "pass", "top"): 2,
        ("results_total", "fail", ODD, "unknown"): 1,
        ("results_total", "fail", "not_inspected", "top"): 1,
        ("latency_seconds_sum", "top"): 0.04,
        ("latency_seconds_bucket", "0.015", "top"): 1,
        ("age_seconds_sum", "top"): 0.1,
        ("frames_total", "top"): 3,
        ("dropped_frames_total", "top"): 7,
        ("camera_up", "top"): 1,
        ("camera_up", ODD): 0,
        ("output_up", "csv"): 1,
        ("output_up", "mqtt"): 0,
        ("ready",): 0,
        ("bundle_info", line.inspector.bundle.version): 1,
    }
    found = scrape(line)
    assert {key: round(found[key], 6) for key in expected} == expected


def test_requests_and_files_add_no_series(line):
    line.ask("/trigger", b"")
    before = scrape(line).keys()
    for number in range(20):
        line.ask(f"/trigger?part={number}&recipe={number}", b"")
        line.send(line.shoot(source=f"{number}.png", reason=str(number)))
    assert scrape(line).keys() == before


def test_promtool_accepts_them(serve):
    line = serve(("top", ODD))
    line.ask("/trigger", b"")
    done = subprocess.run(
        [program("promtool"), "check", "metrics"], input=line.ask("/metrics").body, capture_output=True
    )
    assert done.returncode == 0, done.stderr
