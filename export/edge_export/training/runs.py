"""A training run's hold on its checkpoint: whether it may write there, and what an earlier attempt left."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import filelock

from edge_export.checkpoints import read_extra
from edge_galleries.errors import InputError

_ADVICE = "so it was left alone; choose another --out, or delete it"


@dataclass(frozen=True)
class Run:
    out: Path
    scratch: Path  # A folder that goes when the run ends.
    earlier: dict[str, Any]  # The `extra` of the checkpoint to resume. Empty for a new run.
    identity: dict[str, Any] = field(default_factory=dict)

    def depends_on(self, **facts: Any) -> None:
        """Adds plain values that decide the result. A checkpoint that was made with others is not ours to resume."""
        self.identity.update(facts)
        recorded = self.earlier.get("identity", facts)
        if changed := [name.replace("_", " ") for name, value in facts.items() if recorded.get(name) != value]:
            raise InputError(f"{self.out} is from a run that differs in its {' and '.join(changed)}, {_ADVICE}.")


@contextlib.contextmanager
def open_run(out: Path, kind: str) -> Iterator[Run]:
    """Refuses at once a path that cannot be written, that is in use, or that holds anything but a run of `kind`."""
    if out.is_dir():
        raise InputError(f"{out} is a folder; give --out a file name, such as {out / f'{kind}.pt'}.")
    # Beside the checkpoint, because /tmp may be memory. The name is fixed, so what a killed run left is cleared.
    scratch = out.with_name(f".{out.name}.training")
    lock = filelock.FileLock(scratch / "lock")
    try:
        scratch.mkdir(parents=True, exist_ok=True)
        lock.acquire(timeout=0)
    except filelock.Timeout:
        raise InputError(f"Another edge-train is writing {out}; wait for it, or choose another --out.") from None
    except OSError as error:
        raise InputError(f"{out} cannot be written: {error.strerror}.") from error
    try:
        yield Run(out, scratch, _earlier(out, kind) if os.path.lexists(out) else {})
    finally:
        shutil.rmtree(scratch, ignore_errors=True)  # Before another run can take the lock and fill it.
        lock.release()


def _earlier(out: Path, kind: str) -> dict[str, Any]:
    with contextlib.suppress(InputError):
        if "identity" in (extra := read_extra(out, kind)):
            return extra
    raise InputError(f"{out} exists and is nothing that edge-train {kind} can resume, {_ADVICE}.")
