"""Rebuilds a projection head from the weights that follow a backbone.

A state dict records neither the order of layers nor those without weights, so a head is described by steps: the
names of its layers and of the activations between them, such as `["fc1", "relu", "fc2"]`.
"""

import re
from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import nn

from edge_export.checkpoints.files import Weights
from edge_export.checkpoints.keys import listed, natural, within
from edge_galleries.errors import InputError


class UnitLength(nn.Module):
    def forward(self, vectors: torch.Tensor) -> torch.Tensor:
        return nn.functional.normalize(vectors, dim=-1)


ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "relu": nn.ReLU,
    "gelu": nn.GELU,
    "gelu_tanh": partial(nn.GELU, "tanh"),
    "silu": nn.SiLU,
    "hardswish": nn.Hardswish,
    "leaky_relu": nn.LeakyReLU,
    "tanh": nn.Tanh,
    "sigmoid": nn.Sigmoid,
    "l2": UnitLength,
}
_CLASSES = re.compile(r"classif|logits|arc_?(face|margin)|cos_?face|margin|metric_fc|loss|criterion|prox(y|ies)|\bW$")
_PROJECTION = re.compile(r"embed|proj|neck")
HEAD_FILE = "embedder"  # The prefix of the weights from --head.

Layers = dict[str, Weights]


def layers_of(weights: Weights) -> Layers:
    layers: Layers = {}
    for key in sorted(weights, key=natural):
        layer, _, part = key.rpartition(".")
        layers.setdefault(layer or part, {})[part] = weights[key]
    return layers


def find_head(
    rest: Weights, features: int, classifiers: Sequence[str], stated: str | None, assumptions: list[str]
) -> nn.Module:
    """Accounts for every weight in `rest`: as part of the head, as class weights, or in an error."""
    steps = None if stated is None else stated.replace(",", " ").split()
    layers, used = layers_of(rest), {step.partition(":")[0] for step in steps or ()}
    unused = {name: layer for name, layer in layers.items() if name not in used}
    classes = _class_layers(unused, classifiers, stated=steps is not None)
    others = {name: layer for name, layer in unused.items() if name not in classes}
    if steps is None:
        steps = _evident_steps(others, [layers[name] for name in classes], features)
        if steps:
            assumptions.append(
                f"Taking the head to be {','.join(steps)} with no activation; --head-layers can add one."
            )
    elif others:
        build_head(steps, layers, features)  # A mistyped step is the likelier cause, so it is named first.
        raise InputError(f"The weights of {listed(others)} are left over; add them to --head-layers, or to --ignore.")
    if classes:
        assumptions.append(f"Leaving out {listed(classes)} as class weights; --head-layers can make it a projection.")
    return build_head(steps, layers, features)


def _class_layers(layers: Layers, classifiers: Sequence[str], stated: bool) -> list[str]:
    own = [name for name in layers if within(name, *classifiers)]
    named = [name for name in layers if name not in own and any(_CLASSES.search(f"{name}.{p}") for p in layers[name])]
    # People put a projection in the classifier's place. It shows by having several layers, or by feeding another.
    outputs = {value.shape[0] for name in own for value in layers[name].values() if value.ndim == 2}
    sides = {
        side for name in layers if name not in own for v in layers[name].values() if v.ndim == 2 for side in v.shape
    }
    return named if len(own) > 1 or (outputs & sides and not stated) else own + named


def _evident_steps(layers: Layers, classes: list[Weights], features: int) -> list[str]:
    """The steps of a head that can be read in only one way: one linear layer, and norms in a known order."""
    names = list(layers)
    if unknown := [f"{name}.{part}" for name in names if not _is_layer(layers[name]) for part in layers[name]]:
        raise InputError(
            f"The checkpoint has {listed(unknown)} left over, which no supported layer uses; "
            "if the embedding does not depend on that, leave it out with --ignore NAME."
        )
    if not names:
        return names
    linear = [name for name in names if _is_linear(layers[name])]
    parent = names[0].rpartition(".")[0]
    # In an nn.Sequential, a gap in the numbers is a layer without weights.
    in_sequence = names == [f"{parent}.{index}".lstrip(".") for index in range(len(names))]
    if len(linear) > 1 or not (in_sequence or (len(names) == 1 and not names[0].rpartition(".")[2].isdigit())):
        example = [step for name in names for step in (["relu", name] if name in linear[1:] else [name])]
        raise InputError(
            f"The checkpoint has weights for {listed(names, 6)} but not their order or the activations around them; "
            f"state the head, for example --head-layers {','.join(example)}, and --ignore what is no part of it."
        )
    width = len(layers[linear[0]]["weight"]) if linear else features
    sides = [value.shape for layer in classes for value in layer.values() if value.ndim == 2]
    feeds_classes = any(width in shape and features not in shape for shape in sides)
    if linear and not feeds_classes and not _PROJECTION.search(linear[0]):
        raise InputError(
            f"The layer {linear[0]}, with {width} outputs, could be a projection or a classifier; "
            f"keep it with --head-layers {','.join(names)}, or leave it out with --ignore {linear[0]}"
        )
    return names


def _is_linear(layer: Weights) -> bool:
    return "weight" in layer and layer["weight"].ndim == 2


def _is_layer(layer: Weights) -> bool:
    parts = {"weight", "bias", "running_mean", "running_var", "num_batches_tracked"}
    return parts.issuperset(layer) and all(value.ndim <= 2 for value in layer.values())


def build_head(steps: Sequence[str], layers: Layers, features: int) -> nn.Module:
    """(n, features) to (n, dim)."""
    modules = []
    for step in steps:
        name, _, kind = step.partition(":")
        if name in layers:
            modules.append(_layer(name, kind, layers[name], features))
            features = getattr(modules[-1], "out_features", features)
        elif step in ACTIVATIONS:
            modules.append(ACTIVATIONS[step]())
        else:
            raise InputError(
                f"The head's step '{step}' is neither a layer of the checkpoint ({listed(layers, 8) or 'it has none'}) "
                f"nor one of {', '.join(ACTIVATIONS)}."
            )
    return (nn.Sequential(*modules) if modules else nn.Identity()).eval()


def _layer(name: str, kind: str, weights: Weights, features: int) -> nn.Module:
    module: nn.Module
    if _is_linear(weights):
        module = nn.Linear(features, len(weights["weight"]), bias="bias" in weights)
    elif "running_mean" in weights:
        module = nn.BatchNorm1d(features, affine="weight" in weights)
    elif kind == "prelu" and "weight" in weights:
        module = nn.PReLU(1 if weights["weight"].numel() == 1 else features)
    elif "bias" in weights:
        module = nn.LayerNorm(features)
    else:
        raise InputError(
            f"The layer {name} is no Linear or norm; if it is a PReLU, write {name}:prelu in --head-layers."
        )
    try:
        module.load_state_dict(weights)
    except RuntimeError as error:
        shapes = ", ".join(f"{part} {tuple(value.shape)}" for part, value in weights.items())
        raise InputError(
            f"The layer {name} ({shapes}) is not a whole {type(module).__name__} for the {features} features before it."
        ) from error
    return module


def describe(head: nn.Module) -> tuple[list[str], Weights]:
    """The steps and weights of a head whose layers run in the order in which it lists them."""
    activations = {repr(make()): name for name, make in ACTIVATIONS.items()}
    steps: list[str] = []
    weights: Weights = {}
    for _, module in head.named_modules(remove_duplicate=False):
        if list(module.children()) or isinstance(module, nn.Identity | nn.Dropout | nn.Flatten):
            continue
        if state := module.state_dict():
            weights |= {f"{len(steps)}.{part}": value for part, value in state.items()}
            steps.append(f"{len(steps)}{':prelu' if isinstance(module, nn.PReLU) else ''}")
        elif activation := activations.get(re.sub(r"(, )?inplace=True", "", repr(module))):
            steps.append(activation)
        else:
            raise ValueError(f"A checkpoint cannot describe the head's {module}.")
    return steps, weights
