"""`thetahat reconstruct`: projections in, an image out."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from thetahat.cli.outputs import spare_inputs
from thetahat.errors import ModelError

if TYPE_CHECKING:
    from thetahat.tomography import Projections


class PriorName(StrEnum):
    quadratic = "quadratic"
    relative_difference = "relative-difference"


def _option(panel: str, text: str, *names: str, **settings: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel=panel, **settings)


_METHOD, _PHYSICS, _FILE, _BARS = "Method", "Physics", "Reading the file", "Error bars"


def reconstruct(
    file: Annotated[Path, typer.Argument(help="Interfile header, DICOM NM file or .npy of projections.")],
    output: Annotated[
        list[Path],
        typer.Option("--output", "-o", help="A .nii, .nii.gz, .npy or .png file. May be repeated."),
    ],
    iterations: Annotated[int, _option(_METHOD, "Passes over all the views.")] = 4,
    subsets: Annotated[
        int | None, _option(_METHOD, "1 gives MLEM. Default: 8, or one a view if fewer.")
    ] = None,
    prior: Annotated[PriorName | None, _option(_METHOD, "Penalise roughness; needs --strength.")] = None,
    strength: Annotated[float | None, _option(_METHOD, "The prior's weight.")] = None,
    filter_fwhm: Annotated[float, _option(_METHOD, "Width of a Gaussian post-filter.", metavar="MM")] = 0.0,
    mask: Annotated[
        Path | None, _option(_METHOD, "Voxels to fit. Default: the cylinder all views see.")
    ] = None,
    attenuation: Annotated[Path | None, _option(_PHYSICS, "Map in 1/cm on the image's grid.")] = None,
    blur: Annotated[
        tuple[float, float] | None,
        _option(_PHYSICS, "Blur with sd = slope x distance + sigma.", metavar="SLOPE SIGMA_MM"),
    ] = None,
    scatter: Annotated[bool, _option(_PHYSICS, "Estimate scatter from nearby windows.", "--scatter")] = False,
    scatter_window: Annotated[
        list[int] | None, _option(_PHYSICS, "A window to estimate scatter from.")
    ] = None,
    background: Annotated[Path | None, _option(_PHYSICS, "Expected stray counts in each bin (.npy).")] = None,
    normalisation: Annotated[Path | None, _option(_PHYSICS, "Efficiency of each bin (.npy).")] = None,
    window: Annotated[int | None, _option(_FILE, "Energy window, from 1. Default: the photopeak.")] = None,
    zero_angle: Annotated[
        float | None,
        _option(_FILE, "Where the file's angle 0 is, clockwise from the top.", metavar="DEGREES"),
    ] = None,
    arc: Annotated[float | None, _option(_FILE, "For .npy: the arc of the views.", metavar="DEGREES")] = None,
    pixel_mm: Annotated[float | None, _option(_FILE, "Size of a bin.")] = None,
    radius_mm: Annotated[float | None, _option(_FILE, "Radius of the orbit.")] = None,
    offset_mm: Annotated[float | None, _option(_FILE, "Centre-of-rotation offset.")] = None,
    data_file: Annotated[Path | None, _option(_FILE, "Interfile's data, if not beside the header.")] = None,
    region: Annotated[
        list[Path] | None, _option(_BARS, "Print the total in this mask. May be repeated.")
    ] = None,
    reps: Annotated[int, _option(_BARS, "Scans to simulate.", min=2, max=100_000)] = 100,
    seed: Annotated[int, _option(_BARS, "Seed of the simulation.", min=0)] = 0,
    quiet: Annotated[
        bool, typer.Option("--quiet", "-q", help="No progress or description of the scan.")
    ] = False,
) -> None:
    """Reconstruct a SPECT or PET scan by OSEM or MLEM. For research, not for clinical use.

    Maps and masks are .npy arrays of (slice, row, column), or NIfTI on the image's grid.

    Examples:

    thetahat reconstruct scan.hs -o image.nii.gz -o slices.png

    thetahat reconstruct scan.dcm -o image.nii --attenuation mu.nii --blur 0.0163 1.466 --scatter

    thetahat reconstruct sinogram.npy --arc 180 -o image.npy --subsets 1 --iterations 50 --region liver.npy
    """
    from thetahat import tomography
    from thetahat.tomography.files.images import check_output, map_array

    if (prior is None) != (strength is None):
        raise ModelError("--prior and --strength go together, as in --prior quadratic --strength 0.1.")
    penalty = tomography.Quadratic if prior is PriorName.quadratic else tomography.RelativeDifference
    for target in output:
        check_output(target)
    scan = tomography.read(
        file, window=window, zero_angle=zero_angle, arc=arc, pixel_mm=pixel_mm, data_file=data_file
    )
    spare_inputs(output, [file, data_file, mask, attenuation, background, normalisation, *(region or [])])
    for line in [f"note: {note}" for note in scan.notes] if quiet else [scan]:
        print(line, file=sys.stderr)
    overrides = {"radius_mm": radius_mm, "offset_mm": offset_mm}
    system = scan.system(
        None if attenuation is None else scan.read_map(attenuation),
        blur,
        **{name: value for name, value in overrides.items() if value is not None},
    )
    regions = _regions(scan, region or [])
    result = tomography.osem(
        scan.counts,
        system,
        iterations,
        min(8, len(scan.counts)) if subsets is None else subsets,
        background=_background(scan, background, scatter, scatter_window),
        normalisation=None if normalisation is None else map_array(normalisation),
        mask=system.field_of_view if mask is None else scan.read_map(mask),
        prior=None if strength is None else penalty(strength),
        filter_fwhm=filter_fwhm,
        progress=not quiet,
    )
    totals = result.regions(regions, reps, seed=seed, progress=not quiet)
    result.save(*output)
    print(result)
    for name, total in totals.items():
        print(f"{name}: {total}")


def _regions(scan: "Projections", paths: list[Path]) -> dict[str, Any]:
    """Checked now, so that a slip does not wait for the end of the reconstruction."""
    from thetahat.tomography.regions import voxels_and_weights

    regions = {str(path): scan.read_map(path) for path in paths}
    for name, region in regions.items():
        voxels_and_weights(name, region, scan.image_shape)
    return regions


def _background(scan: "Projections", path: Path | None, scatter: bool, windows: list[int] | None) -> Any:
    from thetahat.tomography.checks import fitted
    from thetahat.tomography.files.images import map_array

    parts = [] if path is None else [fitted("background", map_array(path), scan.counts.shape)]
    if scatter or windows:
        parts.append(scan.scatter(windows or None))
    return sum(parts) if parts else None
