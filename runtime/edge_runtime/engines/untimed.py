"""Choosing an engine beside a running line, where timing them would slow the line and give false times."""

import logging
from collections.abc import Callable
from typing import TypeVar

from edge_galleries.manifest import Model
from edge_runtime.engines.choice import candidates
from edge_runtime.engines.contract import EngineError
from edge_runtime.engines.network import Network

log = logging.getLogger(__name__)

Part = TypeVar("Part")


def load_like(running: Network, model: Model, engine: str, precision: str, load: Callable[[str, str], Part]) -> Part:
    """Calls `load` with one engine and precision at a time, from the likest to `running`, until one works."""

    def unlikeness(each: Network) -> tuple[bool, ...]:
        own = each.variant.precision
        return own != model.asked, each.engine is not running.engine, own != running.variant.precision

    networks = sorted(candidates(running.store, model, engine, precision), key=unlikeness)
    *others, last = [(each.engine.name, str(each.variant.precision)) for each in networks] or [(engine, precision)]
    for pair in others:
        try:
            return load(*pair)
        except EngineError as error:
            log.warning("Not used: %s", error)
    return load(*last)
