"""One version of a bundle, opened: its parts, and the engines that they run on."""

import copy
import os
from functools import partial
from typing import TYPE_CHECKING

from edge_galleries.bundle import Bundle, Store, open_bundle
from edge_galleries.errors import InputError
from edge_galleries.manifest import Box, Grading, Recognition, Shape, View
from edge_runtime.cascade import Screen
from edge_runtime.engines.choice import AUTO
from edge_runtime.engines.network import Network
from edge_runtime.engines.untimed import load_like
from edge_runtime.inputs.depth import BitDepth
from edge_runtime.recognition import Surfaces
from edge_runtime.roughness.grader import Grader
from edge_runtime.view import describe

if TYPE_CHECKING:  # The code for defects is loaded only where a bundle needs it, so that the others start sooner.
    from typing_extensions import Self

    from edge_runtime.defects.matching import Matcher

PathLike = str | os.PathLike[str]


class Loaded:
    """All of an Inspector that does not depend on a frame."""

    def __init__(
        self,
        bundle: PathLike | Bundle = "bundle",
        *,
        top_k: int = 5,
        engine: str = AUTO,
        precision: str = AUTO,
        bit_depth: int | None = None,
        explain: bool = False,
        pictures: PathLike | None = None,
    ) -> None:
        if top_k < 1:
            raise InputError(f"top_k must be at least 1, not {top_k}.")
        self.top_k, self._engine, self._precision, self._bit_depth = top_k, engine, precision, bit_depth
        self._explain, self._pictures = explain, pictures
        self._load(bundle if isinstance(bundle, Bundle) else open_bundle(bundle), None)

    def successor(self) -> "Self":
        """One with the same options for the bundle's current version, loaded and tested. This one goes on working.

        The two share the engines of a model that has not changed.
        """
        new = copy.copy(self)
        new._load(open_bundle(self.bundle.root), self)
        new.warm()
        if new.surfaces:
            new.surfaces.self_test(new.bundle)
        if new.matcher:
            new.matcher.self_test()
        return new

    def _load(self, bundle: Bundle, before: "Loaded | None") -> None:
        self.bundle, manifest = bundle, bundle.manifest
        gallery, grading, self.view = manifest.recognition, manifest.roughness, manifest.view
        self.labels = gallery.labels if gallery else ()
        self.grades = grading.settings.grades.names if grading else ()  # From smooth to rough.
        self.gives_ra = bool(grading and grading.settings.grades.limits)
        self.good = gallery.good if gallery else ()
        self.finds_defects = bool(self.good)  # Without a mask.
        self.new_depth = partial(BitDepth, self._bit_depth, at_least=self.view.bit_depth)
        self._depth = self.new_depth()
        self.surfaces: Surfaces | None = self._load_surfaces(gallery, before) if gallery else None
        self.grader: Grader | None = self._load_grader(grading, before) if grading else None
        self.matcher: Matcher | None = self._load_matcher(before) if manifest.defects or self.finds_defects else None
        self.past = self.matcher.past if self.matcher else None
        self.screen: Screen | None = self.surfaces.screen if self.surfaces else None  # A cascade's first stage.
        networks = (part.network for part in (self.surfaces, self.screen, self.matcher, self.grader) if part)
        self.networks: list[Network] = list(dict.fromkeys(filter(None, networks)))
        for network in self.networks:
            network.store = Store(bundle.root)  # It may outlive this version, whose files a Bundle keeps from pruning.

    def _load_surfaces(self, gallery: Recognition, before: "Loaded | None") -> Surfaces:
        """At a start it times the engines. Beside a running version it shares that one's, or loads one like it."""
        load = partial(Surfaces, self.bundle, gallery, top_k=self.top_k, explain=self._explain, pictures=self._pictures)
        if not (before and before.networks):
            return load(self._engine, self._precision)
        model, running = self.bundle.manifest.models[gallery.model], before.networks[0]
        if before.surfaces and running.model == model:
            return load(self._engine, self._precision, network=running, before=before.screen)
        return load_like(running, model, self._engine, self._precision, load)

    def _load_grader(self, grading: Grading, before: "Loaded | None") -> Grader:
        model, precision = self.bundle.manifest.models[grading.model], self._precision
        if len(self.bundle.manifest.models) > 1 and precision not in model.precisions:
            precision = AUTO  # MTFE-Net seldom passes the gate in INT8, and that must not stop the embedder.
        if not (before and before.networks):
            return Grader(self.bundle, grading, self._engine, precision)
        old = before.grader
        if old and (old.grading, old.network.model, before.view.region) == (grading, model, self.view.region):
            return old
        return load_like(before.networks[-1], model, self._engine, precision, partial(Grader, self.bundle, grading))

    def _load_matcher(self, before: "Loaded | None") -> "Matcher":
        from edge_runtime.defects.loading import load_embedder
        from edge_runtime.defects.matching import Matcher
        from edge_runtime.defects.past import Past

        past = Past(self.bundle, defects) if (defects := self.bundle.manifest.defects) else None
        loaded = [*([self.surfaces.network] if self.surfaces else []), *(before.networks if before else [])]
        network = load_embedder(self.bundle, past, loaded, self._engine, self._precision) if past else None
        return Matcher(past, network, self.top_k, self._pictures)

    def require_view(self, region: Box | None, tiles: Shape | None) -> None:
        """Refuses a line.yaml that would see frames in another way than the bundle saw its photos."""
        tiles = tiles or (1, 1)
        if (region, tiles) != (self.view.region, self.view.tiles):
            raise InputError(
                f"The line has {describe(View(region=region, tiles=tiles))}, but the bundle was exported with "
                f"{describe(self.view)}. Export it again with the same --config."
            )

    def warm(self) -> None:
        """Loads the graph of every shape now, so that no frame waits for one."""
        for network in self.networks:
            network.load_all()
