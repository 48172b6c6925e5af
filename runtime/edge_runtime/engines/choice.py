"""Which engine runs a model. The fastest depends on the device, so a device times them once and remembers."""

import itertools
import logging
import time
from collections.abc import Callable

import numpy as np

from edge_galleries.bundle import Store
from edge_galleries.cache import Entry
from edge_galleries.manifest import Model
from edge_runtime.engines.contract import Engine, EngineError, WrongAnswersError
from edge_runtime.engines.cuda import Cuda
from edge_runtime.engines.gpu import gpu_name
from edge_runtime.engines.network import Network
from edge_runtime.engines.onnx_runtime import OnnxRuntime
from edge_runtime.engines.open_vino import OpenVino
from edge_runtime.engines.tensor_rt import TensorRt

log = logging.getLogger(__name__)

AUTO = "auto"
TIMINGS = "timings"  # The kind of cache entry.
_RETRY_SECONDS = 5
ENGINES: dict[str, type[Engine]] = {engine.name: engine for engine in (TensorRt, Cuda, OpenVino, OnnxRuntime)}
# Raises EngineError for a network that is not accurate enough on this device.
Gate = Callable[[Network], None]


def usable_engines(engine: str = AUTO) -> list[type[Engine]]:
    """Those that can run here. One that is asked for by name must."""
    if engine == AUTO:
        return [each for each in ENGINES.values() if why_missing(each) is None]
    if engine not in ENGINES:
        raise EngineError(f"There is no engine {engine!r}. Choose from {AUTO}, {', '.join(ENGINES)}.")
    ENGINES[engine].describe()
    return [ENGINES[engine]]


def candidates(store: Store, model: Model, engine: str = AUTO, precision: str = AUTO) -> list[Network]:
    """Every pair of a variant and an engine that can run it here."""
    variants = [variant for variant in model.variants if precision in (AUTO, variant.precision)]
    pairs = itertools.product(variants, usable_engines(engine))
    return [Network(store, model, variant, each) for variant, each in pairs if each.name in variant.engines]


def why_missing(engine: type[Engine]) -> str | None:
    try:
        engine.describe()
    except EngineError as error:
        return str(error)
    return None


def choose(store: Store, model: Model, engine: str = AUTO, precision: str = AUTO, gate: Gate | None = None) -> Network:
    """The fastest network that passes its self-test and the gate, loaded for its most used shape."""
    networks = candidates(store, model, engine, precision)
    if not networks:
        held = "; ".join(f"{variant.precision} for {', '.join(variant.engines)}" for variant in model.variants)
        raise EngineError(f"Nothing here fits --engine {engine} and --precision {precision}. The bundle holds {held}.")
    refusals: list[str] = []
    for network in _ranked(networks, refusals):
        try:
            network.load(0)
            if gate:
                gate(network)
        except EngineError as error:
            network.unload()
            refusals.append(str(error))
            continue
        for refusal in refusals:
            log.warning("Not used: %s", refusal)
        return network
    raise EngineError("No engine can run this model. " + " ".join(refusals))


def announce(network: Network, engine: str, title: str = "Engine") -> None:
    log.info("%s: %s (%s).", title, network, network.engine.describe())
    if engine == AUTO and not network.engine.gpu and (gpu := gpu_name()):
        log.warning("THE GPU (%s) IS NOT USED, and frames run on the processor. edge-run --check says why.", gpu)


def _ranked(networks: list[Network], refusals: list[str]) -> list[Network]:
    """Those that load, fastest first, with the precision that the export asked for ahead of any other."""
    if len(networks) == 1:
        return networks
    entry = Entry(TIMINGS, [network.identity() for network in networks])
    timings = entry.read()
    if timings is None or any(_time(networks[row])[0] < np.inf for row in np.flatnonzero(timings["retry"])):
        log.info("Testing and timing the engines, once for this model and machine.")
        columns = zip(*map(_time, networks), strict=True)
        timings = dict(zip(("milliseconds", "refusal", "retry"), map(np.array, columns), strict=True))
        entry.write(timings)
    refusals += [str(refusal) for refusal in timings["refusal"] if refusal]
    loaded = [pair for pair in zip(networks, timings["milliseconds"], strict=True) if pair[1] < np.inf]
    loaded.sort(key=lambda pair: (pair[0].variant.precision != pair[0].model.asked, pair[1]))
    return [network for network, _ in loaded]


def _time(network: Network) -> tuple[float, str, bool]:
    """Its milliseconds; or else infinity, why it failed, and whether each start should try it again."""
    start = time.monotonic()
    try:
        return network.milliseconds(), "", False
    except EngineError as error:
        # A failure to load may pass, as when the GPU was full, and it is worth asking again if that is quick.
        retry = not isinstance(error, WrongAnswersError) and time.monotonic() - start < _RETRY_SECONDS
        return np.inf, str(error), retry
    finally:
        network.unload()  # One at a time, for the sake of memory.
