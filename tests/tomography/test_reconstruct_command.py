import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import thetahat as th
from thetahat.cli.reconstruct_command import reconstruct
from thetahat.tomography import ParallelBeam, RelativeDifference, mlem, osem, read
from thetahat.tomography.files import images

nibabel = pytest.importorskip("nibabel")

ANGLES = np.arange(16) * 22.5
MU = np.random.default_rng(0).uniform(0, 0.2, (3, 12, 12))
SCAN = "scan.npy --arc 360 --pixel-mm 4"


def run(line):
    return CliRunner().invoke(reconstruct, line.split(), catch_exceptions=False)


@pytest.fixture(autouse=True)
def counts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    counts = np.random.default_rng(0).poisson(ParallelBeam(MU.shape, ANGLES).forward(100 * MU))
    np.save("scan.npy", counts)
    return counts


def test_every_format_is_written_with_its_geometry(counts):
    done = run(f"{SCAN} -o out.npy -o out.nii.gz -o OUT.PNG")
    beam = ParallelBeam(MU.shape, ANGLES, 4)
    expected = osem(counts, beam, 4, 8, mask=beam.field_of_view).image
    np.testing.assert_array_equal(np.load("out.npy"), expected)
    nifti = nibabel.load("out.nii.gz")
    np.testing.assert_array_equal(nifti.get_fdata().T, expected)
    assert nifti.header.get_zooms() == (4, 4, 4) and nibabel.aff2axcodes(nifti.affine) == ("L", "P", "I")
    np.testing.assert_allclose(nifti.get_qform(), nifti.get_sform(), atol=1e-6)
    assert Path("OUT.PNG").read_bytes().startswith(b"\x89PNG")
    assert done.stdout.startswith("OSEM with 8 subsets") and "Reconstructing" in done.stderr
    assert len(list(Path().iterdir())) == 4


def test_options_reach_the_reconstruction(counts):
    beam = ParallelBeam(MU.shape, 90 - ANGLES, 4, MU, (0.02, 1), 90, offset_mm=1)
    nibabel.as_closest_canonical(nibabel.Nifti1Image(MU.T, beam.affine)).to_filename("mu.nii")
    for name, values in {
        "stray": [2.0],
        "weights": np.linspace(1, 2, 12),
        "hot": MU > 0.1,
        "all": MU > 0,
    }.items():
        np.save(name, values)
    done = run(
        "scan.npy --arc -360 --zero-angle 90 --pixel-mm 4 -o out.npy -q --iterations 2 --subsets 3 "
        "--mask all.npy --attenuation mu.nii --blur 0.02 1 --radius-mm 90 --offset-mm 1 "
        "--background stray.npy --region hot.npy --normalisation weights.npy "
        "--prior relative-difference --strength 0.5 --filter-fwhm 6 --reps 5"
    )
    more = {"normalisation": np.linspace(1, 2, 12), "prior": RelativeDifference(0.5), "filter_fwhm": 6}
    expected = osem(counts, beam, 2, 3, background=2, **more)
    np.testing.assert_allclose(np.load("out.npy"), expected.image, rtol=1e-5)
    assert f"hot.npy: {expected.region(MU > 0.1, 5)}" in done.stdout and not done.stderr


@pytest.mark.parametrize(
    ("line", "error", "words"),
    [
        ("scan.npy", th.ModelError, "no angles"),
        ("gone.hs", FileNotFoundError, "gone.hs"),
        (". --arc 360", th.DataError, "regular file"),
        ("short.npy --arc 360", th.DataError, "not a complete"),
        ("pickled.npy --arc 360", th.DataError, "not a complete"),
        ("scan.npy --arc 360 --blur 0 1", th.ModelError, "size of a bin"),
        (f"{SCAN} -o out.jpg", th.ModelError, "format"),
        (f"{SCAN} -o gone/out.npy", OSError, "folder does not exist"),
        (f"{SCAN} -o scan.npy", th.ModelError, "one of the inputs"),
        (f"{SCAN} --attenuation scan.npy", th.DataError, "attenuation map has shape"),
        (f"{SCAN} --region scan.npy", th.DataError, "Region 'scan.npy'"),
        (f"{SCAN} --scatter", th.DataError, "energy range"),
        (f"{SCAN} --prior quadratic", th.ModelError, "--strength"),
        (f"{SCAN} --subsets 17", th.ModelError, "16 views"),
    ],
)
def test_a_failed_run_leaves_the_old_output(line, error, words):
    Path("old.npy").write_text("kept")
    Path("short.npy").write_bytes(Path("scan.npy").read_bytes()[:-8])
    np.save("pickled.npy", np.array([{}]))
    with pytest.raises(error, match=words):
        run(f"{line} -o old.npy")
    assert Path("old.npy").read_text() == "kept"


def test_a_failure_while_writing_replaces_nothing(monkeypatch):
    def full_disk(volume, affine, path):
        path.write_text("half")
        raise OSError("No space left")

    monkeypatch.setattr(images, "_draw", full_disk)
    for name in ("old.npy", "old.png"):
        Path(name).write_text("kept")
    with pytest.raises(OSError, match="No space"):
        run(f"{SCAN} -o old.npy -o old.png")
    assert [path.read_text() for path in Path().iterdir() if path.name != "scan.npy"] == ["kept", "kept"]


@pytest.mark.parametrize(
    ("shape", "size", "words"),
    [((12, 12, 4), 4, "shape"), ((3, 12, 12), 4, "shape"), ((12, 12, 3), 2, "size")],
)
def test_a_map_on_another_grid_is_refused(shape, size, words):
    nibabel.Nifti1Image(np.zeros(shape), np.diag([size, size, size, 1])).to_filename("mu.nii.gz")
    with pytest.raises(th.DataError, match=words):
        read("scan.npy", arc=360, pixel_mm=4).read_map("mu.nii.gz")


def test_a_map_is_turned_to_the_images_axes_and_must_lie_on_it():
    affine = ParallelBeam(MU.shape, ANGLES, 4).affine
    nibabel.Nifti1Image(MU, affine[:, [2, 1, 0, 3]]).to_filename("mu.nii")
    np.testing.assert_array_equal(images.load_map("mu.nii", MU.shape, affine, located=True), MU)
    affine[2, 3] += 12
    with pytest.raises(th.DataError, match="12 mm away"):
        images.load_map("mu.nii", MU.shape, affine, located=True)


def test_a_spectrum_can_be_saved_and_a_missing_extra_is_named(monkeypatch):
    result = mlem([1, 2, 3], np.eye(3), 1)
    result.save("line.png", "line.nii")
    np.testing.assert_allclose(nibabel.load("line.nii").get_fdata().ravel(), [1, 2, 3])
    monkeypatch.setitem(sys.modules, "nibabel", None)
    with pytest.raises(th.ModelError, match="needs nibabel"):
        result.save("line.nii")
