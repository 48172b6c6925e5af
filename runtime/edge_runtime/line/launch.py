"""From edge-run's options and line.yaml to a running line."""

import contextlib
import itertools
import signal
import sys
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from edge_galleries.errors import InputError
from edge_runtime.inputs.listing import list_with_masks
from edge_runtime.inputs.names import as_text
from edge_runtime.inputs.tables import TABLE_SUFFIXES
from edge_runtime.inspector import Inspector
from edge_runtime.line.config import choose_camera, open_config
from edge_runtime.line.layout import Layout, write_all
from edge_runtime.line.mistakes import SettingError, suggest
from edge_runtime.line.recipes import Recipes
from edge_runtime.line.settings import LineSettings
from edge_runtime.line.station import Station
from edge_runtime.line.terminal import Terminal
from edge_runtime.web.settings import WebSettings

_FOR_FILES = ("region", "tiles", "recipes", "default_recipe")


@dataclass(frozen=True)
class Launch:
    open_inspector: Callable[[], Inspector]
    config: Path | None
    cameras: list[str]
    recipe: str | None
    serve: bool

    def check(self) -> str:
        """All that can be checked without opening a camera or a port, which a running station may hold."""
        with self._open() as (settings, inspector, typed):
            Station(inspector, settings, folder=self._folder, must_open=typed)
        return f"{as_text(self.config or '')} suits this bundle."

    def judge_files(self, paths: list[Path], most: int | None, as_json: bool, mask: Path | None = None) -> bool:
        """Whether all were inspected."""
        with self._open(_FOR_FILES) as (settings, inspector, _):
            tables = [path for path in paths if path.suffix.lower() in TABLE_SUFFIXES]
            masks = bool(mask) or any(each for table in list_with_masks(tables) for _, each in table)
            results = map(Recipes(settings, inspector, masks).judge, inspector.inspect_all(*paths, mask=mask))
        return write_all(itertools.islice(results, most), Layout(inspector, as_json, verdicts=True))

    def run_line(self, most: int | None, as_json: bool) -> bool:
        """Whether to exit with 0."""
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # Until the station runs, nothing is pending.
        with self._open() as (settings, inspector, typed):
            if not (settings.cameras or settings.serve):
                raise InputError(f"{self.config} has no `cameras`. Add one, or give --camera, or name some images.")
            layout = Layout(inspector, as_json, verdicts=True, parts=settings.trigger.mode == "request")
            terminal = Terminal(layout, most)
            # A file's camera may come up after the station does. One that was typed has somebody there to mend it.
            station = Station(inspector, settings, folder=self._folder, on_outcome=terminal.show, must_open=typed)
            _check_requests(settings)
        del inspector  # Or the first version would stay in memory for good.
        return terminal.run(station)

    @property
    def _folder(self) -> Path:
        return self.config.parent if self.config else Path()

    @contextlib.contextmanager
    def _open(self, only: Collection[str] | None = None) -> Iterator[tuple[LineSettings, Inspector, bool]]:
        """With whether a camera was typed that is not the file's."""
        with open_config(self.config, only) if self.config else contextlib.nullcontext(LineSettings()) as settings:
            if self.recipe is not None:
                if (name := as_text(self.recipe)) not in settings.recipes:
                    raise InputError(f"There is no recipe {name!r}. {suggest(name, settings.recipes)}")
                settings = replace(settings, default_recipe=name)
            chosen = tuple(choose_camera(settings, source, self._folder) for source in self.cameras)
            typed = any(camera not in settings.cameras for camera in chosen)
            settings = replace(settings, cameras=chosen or settings.cameras)
            if self.serve and not settings.serve:
                settings = replace(settings, serve=WebSettings())
            inspector = self.open_inspector()
            if self.config:
                inspector.require_view(settings.region, settings.grid)
            yield settings, inspector, typed


def _check_requests(settings: LineSettings) -> None:
    """A line that nothing can trigger would look ready, and stay silent for ever."""
    heard = settings.serve or any(each and each.triggers for each in (settings.outputs.mqtt, settings.outputs.modbus))
    if settings.trigger.mode == "request" and not heard:
        raise SettingError(("trigger",), "waits for requests, so it needs --serve, or mqtt or modbus under `outputs`")
