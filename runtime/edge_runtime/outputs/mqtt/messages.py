"""A result's topic and payload."""

import json
import urllib.parse

from edge_runtime.line.defect_words import first_defect
from edge_runtime.outputs.settings import MqttSettings
from edge_runtime.results import Result


def result_topic(settings: MqttSettings, result: Result) -> str:
    fields = {
        "camera": result.camera,
        "defect": first_defect(result),
        "label": result.top_k[0].label if result.top_k and result.status == "ok" else None,
        "part": result.part,
        "recipe": result.recipe,
        "status": result.status,
        "verdict": result.verdict,
    }
    levels = {name: _level(text) for name, text in fields.items() if name in settings.results}
    return f"{settings.topic}/{settings.results.format_map(levels)}"


def result_payload(result: Result, passed: bool, run: str, sequence: int) -> bytes:
    return json.dumps({**result.to_dict(), "passed": passed, "run": run, "sequence": sequence}).encode()


def _level(text: str | None) -> str:
    """One level of a topic. A broker hangs up on a wildcard or a control character, and a slash would add a level."""
    return "".join(
        urllib.parse.quote(letter, safe="", errors="surrogatepass")
        if letter in "/+#%" or not letter.isprintable()
        else letter
        for letter in (text or "-")[:200]
    )
