"""edge-export"""

from pathlib import Path
from typing import Annotated, Literal

import typer

from edge_galleries.defect_settings import Distance
from edge_galleries.errors import InputError
from edge_galleries.settings import AnomalySetting, Settings
from edge_runtime.commands.console import (
    BitDepthOption,
    EngineOption,
    ViewOption,
    new_app,
    plain_errors,
    printable,
    read_view,
)
from edge_runtime.engines.choice import AUTO

app = new_app()


def _loading(text: str) -> object:
    return typer.Option(help=text, rich_help_panel="Reading a checkpoint")


@app.command()
def export(
    checkpoint: Annotated[str | None, typer.Argument(help="A file or a timm name. The default is DINOv2-S.")] = None,
    *,
    gallery: Annotated[Path | None, typer.Option(help="A folder with a sub-folder for each class, or a table.")] = None,
    roughness: Annotated[Path | None, typer.Option(help="A checkpoint from edge-train roughness.")] = None,
    defects: Annotated[
        Path | None,
        typer.Option(help="Past defects: a table with a mask column, or an annotation tool's file or folder."),
    ] = None,
    plain: Annotated[
        Distance | None, typer.Option(help="Match defects in the paper's plain form, by this distance.")
    ] = None,
    good: Annotated[
        list[str] | None,
        typer.Option(help="A label of defect-free photos, to find defects without a mask. Repeatable."),
    ] = None,
    false_alarms: Annotated[
        float, typer.Option(help="With --good, the share of good frames that may show a defect.")
    ] = AnomalySetting().false_alarms,
    out: Annotated[Path, typer.Option(help="The bundle to write.")] = Path("bundle"),
    patches: Annotated[Literal["auto", "pooled", "crops"], typer.Option(help="How to get patch vectors.")] = "auto",
    precision: Annotated[
        Literal["auto", "fp32", "fp16", "int8"], typer.Option(help="auto keeps each that is as good as FP32.")
    ] = "auto",
    cascade: Annotated[
        bool | None,
        typer.Option(
            help="Let a small network answer easy frames. The default does where it is safe.", show_default=False
        ),
    ] = None,
    budget_ms: Annotated[
        float | None, typer.Option(help="Make the most accurate bundle whose p99 on this machine is within this time.")
    ] = None,
    engine: EngineOption = AUTO,
    unknown_rate: Annotated[
        float, typer.Option(help="The share of known images that may be called unknown.")
    ] = Settings().unknown_rate,
    config: ViewOption = None,
    bit_depth: BitDepthOption = None,
    edits: Annotated[bool, typer.Option(help="Replay what edge-gallery added to and removed from --out.")] = True,
    arch: Annotated[str | None, _loading("The timm architecture, where the checkpoint does not say.")] = None,
    arch_arg: Annotated[list[str] | None, _loading("An argument of the architecture, as NAME=VALUE.")] = None,
    head: Annotated[Path | None, _loading("A second file, with the projection head.")] = None,
    head_layers: Annotated[str | None, _loading("The head's layers in order, as head.0,relu,head.2.")] = None,
    prefix: Annotated[str | None, _loading("What the backbone's keys start with.")] = None,
    ignore: Annotated[list[str] | None, _loading("A part of the checkpoint to leave out.")] = None,
    mean: Annotated[tuple[float, float, float] | None, _loading("Training's mean of R, G and B, from 0 to 1.")] = None,
    std: Annotated[tuple[float, float, float] | None, _loading("Training's standard deviation of each.")] = None,
    output: Annotated[str | None, _loading("Which output of an ONNX file is the embedding.")] = None,
) -> None:
    """Turn any of labelled photos, a roughness model and annotated defects into a bundle for edge-run."""
    with plain_errors("No bundle was harmed, and the same command goes on from here."):
        embeds = gallery is not None or (defects is not None and not plain)
        if checkpoint and defects and not embeds:
            raise InputError("--plain uses no embedder, so leave out the checkpoint, or give --gallery too.")
        if not embeds and (checkpoint or not (roughness or defects)):
            raise InputError(
                "Give --gallery for an embedder, --roughness for a roughness model, --defects, or several."
            )
        view = read_view(config, bit_depth)
        from edge_calibration.report import REPORT, summary_lines
        from edge_export.export import export_bundle
        from edge_export.sources import load_source

        source = (
            None
            if not embeds
            else load_source(
                checkpoint,
                arch=arch,
                arch_args=arch_arg or (),
                head=head,
                head_layers=head_layers,
                prefix=prefix,
                ignore=ignore or (),
                mean=mean,
                std=std,
                output=output,
            )
        )
        report = export_bundle(
            source,
            gallery,
            out,
            patches=None if patches == "auto" else patches,
            precision=None if precision == "auto" else precision,
            engine=engine,
            unknown_rate=unknown_rate,
            roughness=roughness,
            defects=defects,
            plain=plain,
            good=good or (),
            false_alarms=false_alarms,
            view=view,
            edits=edits,
            cascade=cascade,
            budget_ms=budget_ms,
        )
        for line in (*summary_lines(report), f"Report: {out / REPORT}"):
            print(printable(line))


if __name__ == "__main__":
    app()
