"""Published weights, by their timm name."""

import difflib
from typing import Any

import timm
from huggingface_hub import try_to_load_from_cache
from torch import nn

from edge_galleries.errors import InputError

DEFAULT_MODEL = "vit_small_patch14_dinov2.lvd142m"


def published_config(name: str) -> dict[str, Any]:
    """What timm records about a name, with or without its tag: preprocessing, and where the weights are."""
    names = {*timm.list_models(), *timm.list_pretrained()}
    if name not in names:
        close = difflib.get_close_matches(name, names, n=4)
        hint = f"the closest names are {', '.join(close)}" if close else "timm.list_models() gives the names"
        raise InputError(f"timm has no model named '{name}'; {hint}.")
    config = timm.models.get_pretrained_cfg(name)
    return config.to_dict() if config else {}


def pretrained_backbone(name: str) -> nn.Module:
    config = published_config(name)
    if not timm.is_model_pretrained(name) and not (config.get("hf_hub_id") or config.get("url")):
        raise InputError(f"timm has no pretrained weights for {name}; give a checkpoint file, with --arch {name}.")
    # timm asks the hub even when it has the file, which stalls on a factory network that drops packets.
    cached = config.get("hf_hub_id") and try_to_load_from_cache(config["hf_hub_id"], "model.safetensors")
    overlay = {"file": cached, "custom_load": False} if isinstance(cached, str) else None
    try:
        return timm.create_model(name, pretrained=True, num_classes=0, pretrained_cfg_overlay=overlay).eval()
    except Exception as error:  # The hub's client, its HTTP library and safetensors share no base class.
        if overlay:
            raise InputError(f"The cached weights of {name} are damaged; delete {cached} and run again.") from error
        raise InputError(
            f"The weights of {name} are not on this computer and could not be downloaded ({type(error).__name__}); "
            f"connect to the internet once, or copy huggingface.co/{config.get('hf_hub_id')} to a folder and give that."
        ) from error
