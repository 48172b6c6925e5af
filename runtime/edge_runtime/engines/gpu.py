"""Whether this computer has an NVIDIA GPU, even one that nothing is installed for."""

from pathlib import Path

from edge_runtime.engines.contract import EngineError
from edge_runtime.engines.cuda_driver import driver

_SYS = Path("/sys")
_NVIDIA_VENDOR, _DISPLAY_CLASS = "0x10de", "0x03"


def gpu_name() -> str | None:
    """Also finds a GPU without a driver, and one that a container was not given: the usual ways to leave one idle."""
    try:
        return driver().gpu_name()
    except EngineError:
        return _jetson() or _card()


def _jetson() -> str | None:
    board = _SYS / "firmware/devicetree/base"
    return (_read(board / "model") or "NVIDIA Jetson") if "nvidia,tegra" in _read(board / "compatible") else None


def _card() -> str | None:
    for device in sorted(_SYS.glob("bus/pci/devices/*")):
        if _read(device / "vendor") == _NVIDIA_VENDOR and _read(device / "class").startswith(_DISPLAY_CLASS):
            return f"NVIDIA GPU at PCI {device.name}"
    return None


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace").strip("\0\n")
    except OSError:
        return ""
