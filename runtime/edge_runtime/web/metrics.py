"""GET /metrics. Label values come from line.yaml and the bundle, never from a request, so their number is bounded."""

import itertools
from collections.abc import Iterator

import prometheus_client as prometheus
from aiohttp import web
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, InfoMetricFamily, Metric
from prometheus_client.exposition import choose_encoder
from prometheus_client.registry import Collector

from edge_runtime.line.contract import Line, Outcome
from edge_runtime.line.defect_words import UNLABELLED, defect_labels

_SECONDS = (0.005, 0.01, 0.015, 0.02, 0.03, 0.05, 0.075, 0.1, 0.15, 0.25, 0.5, 1, 2.5, 10)
_SCORES = (0.5, 0.6, 0.7, 0.8, 0.9, 1, 1.1, 1.25, 1.5, 2, 3)
_USUAL = (("ok", "pass"), ("ok", "fail"), ("unknown", "fail"), ("not_inspected", "fail"))


class Metrics(Collector):
    def __init__(self, line: Line) -> None:
        prometheus.disable_created_metrics()
        self._line = line
        self._registry = registry = prometheus.CollectorRegistry()
        registry.register(self)
        prometheus.ProcessCollector(registry=registry)
        self._results = prometheus.Counter(
            "surface_edge_results", "Results sent to the outputs.", ["camera", "status", "verdict"], registry=registry
        )
        self._defects = prometheus.Counter(
            "surface_edge_defects", "Defects in those results.", ["camera", "label"], registry=registry
        )
        self._anomaly = prometheus.Histogram(
            "surface_edge_anomaly", "Above 1 is unlike the good photos.", ["camera"], buckets=_SCORES, registry=registry
        )
        self._latency, self._age = (
            prometheus.Histogram(f"surface_edge_{name}_seconds", text, ["camera"], buckets=_SECONDS, registry=registry)
            for name, text in (
                ("latency", "Time spent inspecting a frame."),
                ("age", "Time from a frame's arrival to its result."),
            )
        )

    def add(self, outcome: Outcome) -> None:
        for result in (shot.result for shot in outcome.shots):
            camera = result.camera or ""
            self._results.labels(camera, result.status, result.verdict or "none").inc()
            for defect in result.defects or ():
                self._defects.labels(camera, defect.label or UNLABELLED).inc()
            if result.more_defects:
                self._defects.labels(camera, UNLABELLED).inc(result.more_defects)
            if result.anomaly is not None:
                self._anomaly.labels(camera).observe(result.anomaly)
            if result.status != "not_inspected":
                self._latency.labels(camera).observe(result.latency_ms / 1000)
                if result.age_ms is not None:
                    self._age.labels(camera).observe(result.age_ms / 1000)

    async def scrape(self, request: web.Request) -> web.Response:
        # Prometheus sees no increase in a series that first appears at 1, and so would miss the first reject.
        cameras, inspector = self._line.health().cameras, self._line.inspector
        for camera, usual in itertools.product(cameras, _USUAL):
            self._results.labels(camera, *usual)
        if inspector.finds_defects:
            for camera, label in itertools.product(cameras, (*defect_labels(inspector), UNLABELLED)):
                self._defects.labels(camera, label)
        encode, content_type = choose_encoder(request.headers.get("Accept", ""))
        return web.Response(body=encode(self._registry), headers={"Content-Type": content_type})

    def collect(self) -> Iterator[Metric]:
        health = self._line.health()
        yield InfoMetricFamily("surface_edge_bundle", "The bundle.", {"version": self._line.inspector.bundle.version})
        for name, text, value in (
            ("published_number", "The store's number of the running version, or of its base.", health.published),
            ("waiting", "1 while a new version is loaded and has not taken over.", health.waiting is not None),
            ("refused", "1 while the bundle's newest version cannot be used.", health.bundle_fault is not None),
        ):
            yield GaugeMetricFamily(f"surface_edge_bundle_{name}", text, value)
        yield GaugeMetricFamily("surface_edge_ready", "1 if the line runs and every camera is up.", health.ready)
        for thing, faults in (("camera", health.cameras), ("output", health.outputs)):
            up = GaugeMetricFamily(f"surface_edge_{thing}_up", f"1 if the {thing} has no fault.", labels=[thing])
            for name, fault in faults.items():
                up.add_metric([name], not fault)
            yield up
        for name, text, counts in (
            ("frames", "Frames inspected, even those that made no result.", health.frames),
            ("dropped_frames", "Frames of a live camera that were passed over.", health.dropped),
        ):
            total = CounterMetricFamily(f"surface_edge_{name}", text, labels=["camera"])
            for camera in health.cameras:
                total.add_metric([camera], counts.get(camera, 0))
            yield total
