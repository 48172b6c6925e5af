import re

import pytest
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

from edge_runtime import InputError
from edge_runtime.line.config import choose_camera, read_config
from edge_runtime.line.settings import Recipe
from support import ROOT

CLEAN = """\
cameras:
  - source: 0
    name: top
region: [10, 20, 300, 400]
trigger:
  mode: request
  deadline_ms: 250
recipes:
  fine:
    labels: [oak, béton]
    least_confidence: 0.9
    most_ra: 0.8128
"""


def refusal(path):
    with pytest.raises(InputError) as caught:
        read_config(path)
    return str(caught.value).removeprefix(str(path))


def test_a_clean_file(config):
    read = read_config(config(CLEAN))
    assert (read.cameras[0].source, read.cameras[0].name, read.region) == (0, "top", (10, 20, 300, 400))
    assert (read.trigger.mode, read.trigger.deadline_ms) == ("request", 250)
    assert read.recipes == {"fine": Recipe(labels=("oak", "béton"), least_confidence=0.9, most_ra=0.8128)}


@pytest.mark.parametrize(
    "typed",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(": ", ":\t").replace("\n", "\t# why\n\t\n\t# more\n"),
        CLEAN.replace(": ", ":\xa0"),
        f"---\n{CLEAN}...",
        CLEAN.replace("0.9", "0,9").replace("0.8128", "0,8128 µm"),
        CLEAN.replace("0.8128", "32 µin"),
        CLEAN.replace("250", "'250'").replace("request", "Request"),
    ],
)
def test_a_file_as_people_save_it_means_the_same(config, typed):
    assert read_config(config(typed)) == read_config(config(CLEAN))


def test_names_stay_as_they_were_typed(config):
    names = ("no", "on", "007", "1.10", "1e3", "null", "2024-01-02", "12:30", "0x1F", "1_000")
    lines = "".join(f"      - {name}\n" for name in names)
    read = read_config(config(f"recipes:\n  1.10:\n    labels:\n{lines}  off: {{labels: 304}}\ndefault_recipe: 1.10"))
    assert (read.recipes["1.10"].labels, read.recipes["off"].labels, read.default_recipe) == (names, ("304",), "1.10")


def test_short_forms_and_merges(config):
    text = """
        cameras: [0, {source: 'genicam:', features: {A: Off, B: true, C: 3, D: 1.5, E: '3'}, white_balance: [1.5, 2]}]
        trigger: request
        outputs: {jsonl: all.jsonl, modbus: , csv: {path: a.csv, keep: null}}
        recipes:
          a: &usual {labels: oak, least_confidence: 0.5}
          b: {least_confidence: 0.7, <<: *usual}
    """
    read = read_config(config(text))
    assert repr(read.cameras[1].features) == "{'A': 'Off', 'B': True, 'C': 3, 'D': 1.5, 'E': '3'}"
    assert (read.cameras[1].white_balance, read.trigger.mode) == ((1.5, 2), "request")
    assert (read.outputs.jsonl.path, read.outputs.modbus.host, read.outputs.csv.keep) == (
        "all.jsonl",
        "127.0.0.1",
        None,
    )
    assert read.recipes["b"] == Recipe(labels=("oak",), least_confidence=0.7)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("deadline_ms", "deadline", "line 7: trigger.deadline is not a setting. Did you mean 'deadline_ms'?"),
        ("name: top", "nmae: top", "line 3: cameras[1].nmae is not a setting. Did you mean 'name'?"),
        ("request", "reqest", "line 6: trigger.mode has a value that is not known. Did you mean 'request'?"),
        ("most_ra", "min_ra", "line 12: recipes.fine.min_ra is not a setting. Did you mean 'least_ra'?"),
        ("recipes:", "serve: 8080\nrecipes:", "line 8: serve must hold lines such as `host: ...`"),
        ("recipes:", "outputs: {csv: true}\nrecipes:", "line 8: outputs.csv needs the key 'path'."),
        ("0.9", "90", "line 11: recipes.fine.least_confidence must be a number that is at least 0 and at most 1."),
        ("0.9", ".nan", "line 11: recipes.fine.least_confidence must be a number"),
        ("0.8128", "", "line 12: recipes.fine.most_ra has no value."),
        ("0.8128", "n/a", "line 12: recipes.fine.most_ra must be one Ra"),
        ("0.8128", "0.8\n    least_ra: 1.6", "line 13: recipes.fine.least_ra is 1.6 µm, which is above most_ra"),
        ("0.8128", "0.8\n    most_ra: 1.6", "line 13: recipes.fine.most_ra is given twice. The first is on line 12."),
        ("250", "1,500", "line 7: trigger.deadline_ms is 1,500, which may mark thousands or decimals."),
        ("250", "2 s", "line 7: trigger.deadline_ms must be a number"),
        ("request", "free", "line 7: trigger.deadline_ms applies only with mode: request."),
        ("request\n  deadline_ms: 250", "part", "line 5: trigger needs the key 'empty'"),
        (", 400", "", "line 4: region must be a list of 4 values"),
        ("300", "30.5", "line 4: region[3] must be a whole number"),
        ("source: 0", "fps: 5", "line 2: cameras[1] needs the key 'source'."),
        ("  mode", "\tmode", "line 6: it is indented with a tab"),
        ("  mode", "\xa0\xa0mode", "line 6: it is indented with a tab or a non-breaking space"),
        ("  deadline", "   deadline", "line 7: a colon is out of place"),
        ("400]", "400", "line 4: a bracket is not closed"),
        ("top", "'top", "line 3: a quotation mark is not closed"),
        ("top", '"C:\\Users"', "line 3: a quotation mark is not closed, or a backslash"),
        ("top", '"\\ud800"', "line 3: cameras[1].name holds a character that is not text"),
        ("top", "!!python/name:os.system", "line 3: a value starts with !"),
        ("[oak, béton]", "[]", "line 10: recipes.fine.labels is an empty list"),
        ("recipes:", "default_recipe: fien\nrecipes:", "line 8: default_recipe is 'fien', which is not a recipe. Did"),
        ("recipes:", "outputs:\n  mqtt: {host: 'a:1'}\nrecipes:", "line 9: outputs.mqtt is wrong: `host` is a name"),
        ("recipes:", "---\nrecipes:", "line 8: a second document"),
    ],
)
def test_a_mistake_is_named_by_key_and_line(config, old, new, message):
    assert refusal(config(CLEAN.replace(old, new))).startswith(f", {message}")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# Nothing\n", "has no settings"),
        (CLEAN.encode("cp1252"), "line 10: this is not UTF-8"),
        ("#" * 200_000, "too large"),
        ("a: " + "[" * 50_000, "nested more than"),
        ("recipes: &a {<<: *a}", "merges aliases more than"),
        ("recipes: &a {<<: [*a, *a]}", "merges aliases more than"),
        ("cameras: &a [*a]", "must hold lines"),
        ("recipes:\n  a: &a {labels: [" + "x," * 300 + "]}\n" + "".join(f"  r{n}: *a\n" for n in range(300)), "alias"),
    ],
    ids=range(8),
)
def test_limits(config, text, message):
    assert message in refusal(config(text))


def test_true_and_false_turn_a_section_on_and_off(config):
    read = read_config(config("serve: true\noutputs: {csv: false, mqtt: off, modbus: yes, jsonl: 'no'}"))
    assert (read.serve.port, read.outputs.modbus.port, read.outputs.jsonl.path) == (8080, 5020, "no")
    assert read.outputs.csv is read.outputs.mqtt is None


def test_secrets_come_from_the_environment(config, monkeypatch):
    monkeypatch.setenv("SECRET", "p@ss/w: #1")
    monkeypatch.delenv("ABSENT", raising=False)
    text = "cameras: rtsp://me:${SECRET}@127.0.0.1/a\noutputs:\n  mqtt:\n    username: $${x}$y\n    password: ${SECRET}"
    read = read_config(config(text))
    assert read.cameras[0].source == "rtsp://me:p%40ss%2Fw%3A%20%231@127.0.0.1/a"
    assert (read.outputs.mqtt.username, read.outputs.mqtt.password) == ("${x}$y", "p@ss/w: #1")
    path = config(text.replace("SECRET", "ABSENT") + "\ntiles: {rows: 2}")
    assert "line 1: cameras[1].source needs the environment variable ABSENT" in refusal(path)
    assert read_config(path, only=("region", "tiles")).grid == (2, 1)


@pytest.mark.parametrize(
    "lines",
    [
        "\n    username: a\n    password: *hunter2",
        "\n    username: a\n    password: !hunter2",
        "\n    username: a\n    password: @hunter2",
        "\n    username: a\n    password: {hunter2}",
        '\n    username: a\n    password: "hunter2\\q"',
        "\n    username: a\n    password: hunter2: x",
        "\n    username: a\n    pasword: hunter2",
        "\n    username: a\n    password:hunter2",
        "\n    username: a\n      password:hunter2",
        "\n    password:hunter2",
        "\n    password: hunter2",
        " {username: a, password: x,hunter2}",
        " {username: a, password:hunter2}",
        "\n    port: hunter2",
        "\n    host: mqtt://a:hunter2@127.0.0.1",
    ],
)
def test_an_error_never_quotes_a_password(config, lines):
    message = refusal(config(f"outputs:\n  mqtt:{lines}\n"))
    assert re.match(r", line [234]: ", message)
    assert "hunter" not in message


@seed(5)
@settings(max_examples=150, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(st.integers(0, len(CLEAN)), st.integers(0, 9), st.text("\t\n :-[]{},#&*!|>'\"%?<~\\$a0\0\x85", max_size=4))
def test_any_slip_gives_settings_or_one_sentence(config, at, cut, slip):
    try:
        read_config(config(CLEAN[:at] + slip + CLEAN[at + cut :]))
    except InputError as error:
        assert re.fullmatch(r".*line\.yaml, line \d+: .*[.?]", str(error))  # noqa: PT017 (Either way is right.)


def test_the_camera_option_picks_from_the_file(config):
    read = read_config(config(CLEAN))
    assert choose_camera(read, "top") == choose_camera(read, "0") == read.cameras[0]
    assert (choose_camera(read, "a.avi").source, choose_camera(read, "a.avi").name) == ("a.avi", None)


def test_the_example_and_the_manual_are_valid(config, monkeypatch):
    monkeypatch.setenv("CAMERA_PASSWORD", "x")
    assert read_config(ROOT / "examples/line.yaml").recipes
    blocks = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/line.md").read_text(), re.DOTALL)
    assert [read_config(config(block)) for block in blocks]
