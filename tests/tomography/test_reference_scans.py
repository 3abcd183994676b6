"""Against STIR's sample data and reconstructions (UCL, Apache-2.0), which are kept outside the repository."""

from pathlib import Path

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

import thetahat as th
from thetahat.tomography import mlem, osem, read

DATA = Path(__file__).resolve().parents[3] / "shared" / "tomography"
pytestmark = pytest.mark.skipif(not DATA.is_dir(), reason="the reference scans are absent")


def distance(ours, theirs):
    return np.linalg.norm(gaussian_filter(ours - theirs, 2)) / np.linalg.norm(gaussian_filter(theirs, 2))


@pytest.mark.parametrize(("kind", "limit"), [("plain", 0.001), ("corrected", 0.005)])
def test_the_simset_phantom_matches_stir(kind, limit):
    scan = read(DATA / "spect_simset/input.hs")
    disc = 0.15 * (np.hypot(*(np.mgrid[:128, :128] - 63.5)) * 3.32 <= 100)
    system = scan.system() if kind == "plain" else scan.system(disc, (0.0163, 1.466), axial_blur=False)
    image = osem(scan.counts, system, 4, 8).image
    reference = np.load(DATA / f"spect_simset/stir_{kind}_rows32_48.npy")
    for ours, theirs in zip(image[[32, 48]], reference, strict=True):
        assert distance(ours, theirs) < limit
        assert ours.sum() == pytest.approx(theirs.sum(), rel=5e-4)


def test_medcons_dicom_is_the_same_scan_with_the_standards_zero_angle():
    pytest.importorskip("pydicom")
    original = read(DATA / "spect_simset/input.hs", zero_angle=0)
    converted = read(DATA / "dicom_converted/simset_medcon.dcm")
    np.testing.assert_allclose(converted.counts, original.counts, atol=0.5)
    np.testing.assert_allclose(converted.angles, original.angles)
    np.testing.assert_allclose(converted.radius_mm, 150)


def test_the_pet_demo_is_refused_as_counts_but_its_geometry_fits():
    scan = read(DATA / "pet_demo/smalllong.hs")
    assert scan.counts.shape == (64, 27, 75) and (scan.pixel_mm, scan.slice_mm) == pytest.approx((3, 3.27))
    with pytest.raises(th.DataError, match="non-negative"):
        mlem(scan.counts, scan.system(), 1)
    counts, rivals = (
        scan.counts.clip(0),
        [{"offset_mm": -1.5}, {"offset_mm": 1.5}, {"angles": 2 * scan.angles}],
    )
    systems = [scan.system(**options) for options in [{}, *rivals]]
    assert np.argmax([osem(counts, system).loglik[-1] for system in systems]) == 0


@pytest.mark.parametrize(
    ("name", "side", "radii", "start", "window"),
    [
        ("nema_tc99m_tot_w1.h00", 256, (118, 168), 0, (114, 126)),
        ("EARL_NEMA_128_EM_en_1_Lu177_EM.hdr", 128, (83, 272), 359.96, (187.56, 229.24)),
    ],
)
def test_headers_from_simind_and_a_camera(tmp_path, name, side, radii, start, window):
    with pytest.raises(th.DataError, match="no such regular file"):
        read(DATA / "headers_only" / name)
    with (tmp_path / "zeros").open("wb") as file:
        file.truncate(120 * side * side * 4)
    scan = read(DATA / "headers_only" / name, data_file=tmp_path / "zeros")
    np.testing.assert_allclose([scan.radius_mm.min(), scan.radius_mm.max()], radii, atol=0.6)
    assert scan.angles[0] == pytest.approx(start) and scan.windows[0].ranges_kev == (window,)
