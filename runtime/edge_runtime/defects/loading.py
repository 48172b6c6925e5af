"""Opening a bundle's defects, with the engine that their look vectors need."""

import logging
from functools import partial

from edge_galleries.bundle import Bundle
from edge_runtime.defects.gating import LooksExam
from edge_runtime.defects.past import Past
from edge_runtime.engines.choice import announce, choose
from edge_runtime.engines.contract import WrongAnswersError
from edge_runtime.engines.gate import DeviceGate
from edge_runtime.engines.network import Network
from edge_runtime.engines.untimed import load_like

log = logging.getLogger(__name__)


def load_embedder(bundle: Bundle, past: Past, loaded: list[Network], engine: str, precision: str) -> Network | None:
    """None where the search needs none. `loaded` are the gallery's network, and those of the version before."""
    if not (past.defects.model and past.defects.settings.looks):
        return None
    model, exam = bundle.manifest.models[past.defects.model], LooksExam(bundle, past)
    if same := [network for network in loaded if network.model == model]:
        refusals = []
        for network in same:
            try:
                exam.require(network)
            except WrongAnswersError as error:
                refusals.append(error)
            else:
                return network
        log.info("%s Regions are embedded in FP32.", refusals[0])
        return choose(bundle, model, same[0].engine.name, "fp32")
    load = partial(choose, bundle, model, gate=DeviceGate(bundle, exam))
    network = load_like(loaded[0], model, engine, precision, load) if loaded else load(engine, precision)
    announce(network, engine, "Engine for defects")
    return network
