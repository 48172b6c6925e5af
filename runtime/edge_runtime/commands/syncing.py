"""edge-gallery keygen, publish, sync and rollback. Each imports what it needs, so that the others start quickly."""

import logging
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from edge_galleries import versions
from edge_galleries.bundle import Store
from edge_galleries.errors import InputError
from edge_galleries.manifest import Manifest
from edge_galleries.writer import Writer
from edge_runtime.commands.console import BundleOption, plain_errors, printable

if TYPE_CHECKING:
    from edge_galleries.sharing.sync import Follower, Synced

log = logging.getLogger(__name__)

StoreArgument = Annotated[
    str, typer.Argument(help="A folder, s3://bucket/prefix, or for sync an http(s) URL.", envvar="SURFACE_EDGE_STORE")
]
_RESUMES = "The same command goes on from here."


def keygen(key: Annotated[Path, typer.Argument(help="The private key's file. KEY.pub is written beside it.")]) -> None:
    """Make a key pair for signing versions."""
    from edge_galleries.sharing.keys import write_keys

    with plain_errors():
        public = write_keys(key)
        print(printable(f"Wrote {key}, which signs and must stay secret, and {public}, which goes to the stations."))


def publish(
    store: StoreArgument,
    key: Annotated[Path, typer.Option(help="The private key from keygen.")],
    bundle: BundleOption = Path("bundle"),
    force: Annotated[bool, typer.Option("--force", help="Go on, though it is worse or drops others' changes.")] = False,
    number: Annotated[int, typer.Option(min=1, max=10**9, help="Publish under at least this number.")] = 1,
) -> None:
    """Sign the current version, and send a store the files that it lacks."""
    from edge_galleries.sharing import folder, keys, stores
    from edge_galleries.sharing.publish import publish

    with plain_errors(_RESUMES):
        target, private = stores.open_store(store), keys.read_private_key(key)
        if isinstance(target, folder.FolderStore) and key.resolve().is_relative_to(target.root.resolve()):
            raise InputError(f"The private key {key} is inside the store, where every station can read it. Move it.")
        done = publish(bundle, target, private, _worse_classes, force=force, number=number)
        what = f"bundle {done.release.id[:8]} as version {done.release.number}"
        said = f"Published {what} to {target.name}" if done.new else f"{target.name} already holds {what}"
        print(printable(f"{said}. Sent {done.moved}."))


def sync(
    store: StoreArgument,
    trust: Annotated[Path, typer.Option(help="The public key that must have signed it: KEY.pub.")],
    bundle: BundleOption = Path("bundle"),
    watch: Annotated[bool, typer.Option("--watch", help="Keep syncing, through outages, until stopped.")] = False,
    interval: Annotated[float, typer.Option(min=0.01, max=86_400, help="Seconds between looks, with --watch.")] = 30,
) -> None:
    """Fetch a store's latest version, and replay this bundle's own edits over it.

    Exit status: 0 when the store has nothing newer left, 2 when its version was refused or did not arrive.
    """
    from edge_galleries.sharing import keys, stores
    from edge_galleries.sharing.sync import Follower

    with plain_errors(_RESUMES):
        follower = Follower(bundle, stores.open_store(store), keys.read_public_key(trust), _replay)
        if not watch:
            done = follower.sync()
            print(f"{_state(done)} Fetched {done.moved}.")
            return
        # A sync may be cut short anywhere, so a signal need not wait for a transfer, which is in another thread.
        for stop in (signal.SIGTERM, signal.SIGINT):
            signal.signal(stop, lambda *_: os._exit(0))
        ThreadPoolExecutor(1).submit(_watch, follower, interval).result()


def rollback(bundle: BundleOption = Path("bundle")) -> None:
    """Go back to the version before the current one. To take the stations back too, publish afterwards."""
    with plain_errors():
        now = versions.rollback(bundle)
        print(f"Rolled back to bundle {now.version}, made {printable(now.manifest.created)}.")


def _watch(follower: "Follower", interval: float) -> None:
    said = ""  # Each state and each failure is said once.
    while True:
        try:
            done = follower.sync()
        except InputError as error:
            if said != (said := str(error)):
                log.warning("%s Trying again every %g s.", error, interval)
        else:
            if said != (said := _state(done)) or done.moved.files:
                print(f"{said} Fetched {done.moved}.")
        time.sleep(interval)


def _state(done: "Synced") -> str:
    now, theirs = f"Bundle {done.current[:8]}", f"version {done.release.number} of the store"
    if not done.follows:
        return f"{now} stays, since it replaced {theirs} here, and there is no newer one."
    return f"{now} is {theirs}{'' if done.current == done.release.id else ', with local edits'}."


def _worse_classes(store: Store, before: Manifest, after: Manifest) -> list[str]:
    from edge_runtime.defects.effects import worse_defect_classes
    from edge_runtime.gallery.effects import worse_classes

    return [*worse_classes(store, before, after), *worse_defect_classes(store, before, after)]


def _replay(writer: Writer, edited: Manifest, base: Manifest) -> Manifest:
    from edge_runtime.gallery.replay import replay

    return replay(writer, edited, base)
