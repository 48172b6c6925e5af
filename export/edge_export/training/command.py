"""edge-train"""

from pathlib import Path
from typing import Annotated, Literal

import typer

from edge_export.training.recipe import BACKBONE_RATE, HEAD_RATE, PAPER_BACKBONE, Recipe, RoughnessRecipe
from edge_galleries.errors import InputError
from edge_runtime.commands.console import BitDepthOption, ViewOption, new_app, plain_errors, printable, read_view

app = new_app()

PhotosArgument = Annotated[Path, typer.Argument(help="A folder with a sub-folder for each class, or a table.")]
OutOption = Annotated[Path, typer.Option(help="The checkpoint to write. An unfinished one is resumed.")]
DeviceOption = Annotated[Literal["auto", "cpu", "cuda"], typer.Option(help="auto takes a GPU where there is one.")]


@app.callback()
def train() -> None:
    """Train a model on labelled photos, for edge-export."""


@app.command()
def embedder(
    photos: PhotosArgument,
    *,
    out: OutOption,
    arch: Annotated[
        str | None, typer.Option(help="The timm name or checkpoint to start from.", show_default=PAPER_BACKBONE)
    ] = None,
    weights: Annotated[Path | None, typer.Option(help="A state dict for the timm name in --arch.")] = None,
    head_only: Annotated[bool, typer.Option("--head-only", help="Keep the backbone frozen. Takes minutes.")] = False,
    epochs: Annotated[int, typer.Option(help="Passes over the photos. The best is kept.")] = Recipe.epochs,
    batch_size: Annotated[int, typer.Option(help="Photos to a step.")] = Recipe.batch_size,
    learning_rate: Annotated[
        float | None,
        typer.Option(help=f"The backbone's ({BACKBONE_RATE}), or with --head-only the head's ({HEAD_RATE})."),
    ] = None,
    side: Annotated[int | None, typer.Option(help="The network's input in pixels. Smaller is faster.")] = None,
    dim: Annotated[int, typer.Option(help="The length of an embedding.")] = Recipe.dim,
    margin: Annotated[float, typer.Option(help="ArcFace's margin, in radians.")] = Recipe.margin,
    scale: Annotated[float, typer.Option(help="ArcFace's scale.")] = Recipe.scale,
    seed: Annotated[int, typer.Option(help="The same seed gives the same weights.")] = Recipe.seed,
    device: DeviceOption = "auto",
    config: ViewOption = None,
    bit_depth: BitDepthOption = None,
) -> None:
    """Train an embedder with ArcFace, on whole images and patches of three sizes."""
    with plain_errors():
        recipe = Recipe(head_only, epochs, batch_size, learning_rate, side, dim, margin, scale, seed)
        view = read_view(config, bit_depth)
        from edge_export.checkpoints import load_embedder
        from edge_export.training.embedder import train_embedder

        try:
            start = load_embedder(str(weights), arch=arch) if weights else load_embedder(arch or PAPER_BACKBONE)
        except InputError as error:
            if weights or "--arch" not in str(error):
                raise
            raise InputError(f"{str(error).rstrip('.')}, with the file itself as --weights.") from error
        history = train_embedder(start, photos, out, recipe, device=device, view=view)
        best = history.best_epoch
        print(printable(f"{out} holds epoch {best} of {epochs}, with validation {history.scores[best]}."))
        print(printable(f"Next: edge-export {out} --gallery {photos}" + f" --config {config}" * bool(config)))


@app.command()
def roughness(
    photos: Annotated[Path, typer.Argument(help="A folder for each grade, or a table with label, ra or both.")],
    *,
    out: OutOption,
    grades: Annotated[
        str | None, typer.Option(help="iso; limits of Ra in µm, as 0.4,0.8,1.6; or the labels from smooth to rough.")
    ] = None,
    window: Annotated[int | None, typer.Option(help="A window's side in pixels.", show_default="up to 256")] = None,
    epochs: Annotated[int, typer.Option(help="The best is kept.")] = RoughnessRecipe.epochs,
    learning_rate: Annotated[float, typer.Option(help="The peak.")] = RoughnessRecipe.learning_rate,
    seed: Annotated[int, typer.Option(help="The same seed gives the same weights.")] = RoughnessRecipe.seed,
    device: DeviceOption = "auto",
    config: ViewOption = None,
    bit_depth: BitDepthOption = None,
) -> None:
    """Train MTFE-Net to grade roughness, and to estimate Ra where that was measured."""
    with plain_errors():
        recipe, view = RoughnessRecipe(grades, window, epochs, learning_rate, seed), read_view(config, bit_depth)
        from edge_export.roughness.training import train_roughness

        trained = train_roughness(photos, out, recipe, device=device, view=view)
        following = f"Next: edge-export --roughness {out}" + f" --config {config}" * bool(config)
        for line in (*trained.card.lines(), *trained.notes, following):
            print(printable(line))


if __name__ == "__main__":
    app()
