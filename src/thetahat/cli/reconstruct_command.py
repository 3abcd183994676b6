"""`thetahat reconstruct`: projections in, an image out."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from thetahat.cli.options import OUTPUT, Option, command
from thetahat.cli.outputs import spare_inputs
from thetahat.errors import ModelError

if TYPE_CHECKING:
    from thetahat.tomography import Projections

_METHOD, _PHYSICS, _FILE, _BARS = "Method", "Physics", "Reading the file", "Error bars"
_PATH = click.Path(readable=False, path_type=Path)
_PRIORS = click.Choice(["quadratic", "relative-difference"])


@command(
    click.Argument(["file"], type=_PATH),
    Option(
        OUTPUT, "-o --output FILE", ".nii, .nii.gz, .npy or .png.", type=_PATH, multiple=True, required=True
    ),
    Option(OUTPUT, "-q --quiet", "No progress or description of the scan."),
    Option(_METHOD, "--iterations N", "Passes over all the views.", default=4),
    Option(_METHOD, "--subsets N", "1 gives MLEM. Default: 8, or one a view if fewer.", type=int),
    Option(_METHOD, "--prior NAME", "quadratic or relative-difference; needs --strength.", type=_PRIORS),
    Option(_METHOD, "--strength X", "The prior's weight.", type=float),
    Option(_METHOD, "--filter-fwhm MM", "Width of a Gaussian post-filter.", default=0.0),
    Option(_METHOD, "--mask FILE", "Voxels to fit. Default: the cylinder all views see.", type=_PATH),
    Option(_PHYSICS, "--attenuation FILE", "Map in 1/cm on the image's grid.", type=_PATH),
    Option(
        _PHYSICS, "--blur SLOPE SIGMA_MM", "Blur with sd = slope x distance + sigma.", type=float, nargs=2
    ),
    Option(_PHYSICS, "--scatter", "Estimate scatter from nearby windows."),
    Option(_PHYSICS, "--scatter-window N", "A window to estimate scatter from.", type=int, multiple=True),
    Option(_PHYSICS, "--background FILE", "Expected stray counts in each bin (.npy).", type=_PATH),
    Option(_PHYSICS, "--normalisation FILE", "Efficiency of each bin (.npy).", type=_PATH),
    Option(_FILE, "--window N", "Energy window, from 1. Default: the photopeak.", type=int),
    Option(_FILE, "--zero-angle DEGREES", "Where the file's angle 0 is, clockwise from the top.", type=float),
    Option(_FILE, "--arc DEGREES", "For .npy: the arc of the views.", type=float),
    Option(_FILE, "--pixel-mm MM", "Size of a bin.", type=float),
    Option(_FILE, "--radius-mm MM", "Radius of the orbit.", type=float),
    Option(_FILE, "--offset-mm MM", "Centre-of-rotation offset.", type=float),
    Option(_FILE, "--data-file FILE", "Interfile's data, if not beside the header.", type=_PATH),
    Option(_BARS, "--region FILE", "Print the total in this mask.", type=_PATH, multiple=True),
    Option(_BARS, "--reps N", "Scans to simulate.", type=click.IntRange(2, 100_000), default=100),
    Option(_BARS, "--seed N", "Seed of the simulation.", type=click.IntRange(0), default=0),
)
def reconstruct(**given: Any) -> None:
    """Reconstruct a SPECT or PET scan by OSEM or MLEM.

    For research, not for clinical use. FILE is an Interfile header, a DICOM NM file or a .npy of
    projections. Maps and masks are .npy arrays of (slice, row, column), or NIfTI on the image's grid.
    --output, --region and --scatter-window may be repeated.

    \b
    Examples:
      thetahat reconstruct scan.hs -o image.nii.gz -o slices.png
      thetahat reconstruct scan.dcm -o image.nii --attenuation mu.nii --blur 0.0163 1.466
      thetahat reconstruct sinogram.npy --arc 180 -o image.npy --subsets 1 --region liver.npy
    """
    from thetahat import tomography
    from thetahat.tomography.files.images import check_output, map_array

    output, quiet, strength, mask = (given[name] for name in ("output", "quiet", "strength", "mask"))
    if (given["prior"] is None) != (strength is None):
        raise ModelError("--prior and --strength go together, as in --prior quadratic --strength 0.1.")
    penalty = tomography.Quadratic if given["prior"] == "quadratic" else tomography.RelativeDifference
    for target in output:
        check_output(target)
    header = {name: given[name] for name in ("window", "zero_angle", "arc", "pixel_mm", "data_file")}
    scan = tomography.read(given["file"], **header)
    spare_inputs(output, [*[path for path in given.values() if isinstance(path, Path)], *given["region"]])
    for line in [f"note: {note}" for note in scan.notes] if quiet else [scan]:
        print(line, file=sys.stderr)
    system = scan.system(
        given["attenuation"] and scan.read_map(given["attenuation"]),
        given["blur"],
        **{name: given[name] for name in ("radius_mm", "offset_mm") if given[name] is not None},
    )
    regions = _regions(scan, given["region"])
    result = tomography.osem(
        scan.counts,
        system,
        given["iterations"],
        min(8, len(scan.counts)) if given["subsets"] is None else given["subsets"],
        background=_background(scan, given["background"], given["scatter"], given["scatter_window"]),
        normalisation=given["normalisation"] and map_array(given["normalisation"]),
        mask=system.field_of_view if mask is None else scan.read_map(mask),
        prior=None if strength is None else penalty(strength),
        filter_fwhm=given["filter_fwhm"],
        progress=not quiet,
    )
    totals = result.regions(regions, given["reps"], seed=given["seed"], progress=not quiet)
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


def _background(scan: "Projections", path: Path | None, scatter: bool, windows: tuple[int, ...]) -> Any:
    from thetahat.tomography.checks import fitted
    from thetahat.tomography.files.images import map_array

    parts = [] if path is None else [fitted("background", map_array(path), scan.counts.shape)]
    if scatter or windows:
        parts.append(scan.scatter(windows or None))
    return sum(parts) if parts else None
