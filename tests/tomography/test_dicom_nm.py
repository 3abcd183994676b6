import os
import sys

import numpy as np
import pytest

import thetahat as th
from thetahat.tomography import osem, read

pydicom = pytest.importorskip("pydicom")

SOURCE = np.array([14.0, -22.0, 95.0])  # LPS millimetres: to the left, in front, in the second row
WINDOWS = [(114, 126, 0.3), (126, 154, 1.0), (154, 160, 0.1)]  # keV, and the share of the counts


def item(**fields):
    dataset = pydicom.Dataset()
    for keyword, value in fields.items():
        setattr(dataset, keyword, value)
    return dataset


def camera(start=20, direction="CW", offset=0.0, mirrored=False, upside_down=False):
    """Two heads' frames of a point, worked out in the subject's coordinates and shuffled."""
    frames, detectors = [], []
    down = np.array([0, 0, 1.0 if upside_down else -1.0])
    for head in (0, 1):
        for view in range(8):
            angle = np.radians(start + 180 * head + view * (22.5 if direction == "CC" else -22.5))
            place = np.array([np.sin(angle), np.cos(angle), 0])  # behind at 0, on the left at 90
            right = np.cross([0, 0, -1], -place) * (-1 if mirrored else 1)
            corner = [0, 0, 85 if upside_down else 100] - right * 11.5 * 4
            frame = np.zeros((4, 24))
            column = ((SOURCE - corner) @ right + offset) / 4
            frame[round((SOURCE - corner) @ down / 5)] = np.clip(1 - abs(np.arange(24) - column), 0, 1)
            frames += [(w + 1, head + 1, view + 1, 1000 * own[2] * frame) for w, own in enumerate(WINDOWS)]
            if not view:
                detectors.append(
                    item(
                        CollimatorType="PARA",
                        ImageOrientationPatient=[*right.round(6), *down],
                        ImagePositionPatient=list(corner.round(4)),
                        RadialPosition=[200 + 10 * head + k for k in range(8)],
                        CenterOfRotationOffset=offset,
                    )
                )
    order = np.random.default_rng(0).permutation(len(frames))
    window, head, view, pixels = zip(*(frames[index] for index in order), strict=True)
    dataset = item(
        SOPClassUID=pydicom.uid.NuclearMedicineImageStorage,
        ImageType=["ORIGINAL", "PRIMARY", "TOMO", "EMISSION"],
        PixelSpacing=[5, 4],
        NumberOfEnergyWindows=3,
        NumberOfDetectors=2,
        EnergyWindowVector=list(window),
        DetectorVector=list(head),
        RotationVector=[1] * len(frames),
        AngularViewVector=list(view),
        DetectorInformationSequence=detectors,
        RotationInformationSequence=[
            item(StartAngle=start, RotationDirection=direction, AngularStep=22.5, NumberOfFramesInRotation=8)
        ],
        EnergyWindowInformationSequence=[
            item(EnergyWindowRangeSequence=[item(EnergyWindowLowerLimit=low, EnergyWindowUpperLimit=high)])
            for low, high, _ in WINDOWS
        ],
    )
    dataset.set_pixel_data(np.round(pixels).astype(np.uint16), "MONOCHROME2", 16)
    return dataset


@pytest.fixture
def save(tmp_path):
    def save(dataset):
        dataset.save_as(tmp_path / "scan", enforce_file_format=True)
        return tmp_path / "scan"

    return save


def located(scan):
    system = scan.system()
    image = osem(scan.counts, system, 5, 4).image
    index = (np.indices(image.shape) * image).sum((1, 2, 3)) / image.sum()
    return (system.affine @ [*index[::-1], 1])[:3] * [-1, -1, 1]


@pytest.mark.parametrize(
    "options",
    [{}, {"start": 180, "direction": "CC"}, {"start": 270, "offset": 3.0}, {"upside_down": True},
     {"mirrored": True, "offset": -3.0}],
)  # fmt: skip
@pytest.mark.parametrize("own_starts", [False, True])
def test_a_point_comes_back_at_its_place_in_the_subject(save, options, own_starts):
    dataset = camera(**options)
    for head, detector in enumerate(dataset.DetectorInformationSequence if own_starts else []):
        detector.StartAngle = (options.get("start", 20) + 180 * head) % 360
    scan = read(save(dataset))
    np.testing.assert_allclose(located(scan), SOURCE, atol=0.5)
    np.testing.assert_array_equal(scan.radius_mm, [*range(200, 208), *range(210, 218)])


def test_one_nominal_orientation_for_both_heads_mirrors_neither(save):
    dataset = camera(start=180)
    for start, detector in zip((180, 0), dataset.DetectorInformationSequence, strict=True):
        detector.StartAngle, detector.ImageOrientationPatient = start, [1, 0, 0, 0, 0, -1]
    np.testing.assert_allclose(located(read(save(dataset))), SOURCE, atol=0.5)


def test_rotations_have_their_own_start_and_duration(save):
    dataset = camera()
    dataset.RotationVector, dataset.DetectorVector = dataset.DetectorVector, [1] * 48
    dataset.NumberOfDetectors, dataset.NumberOfRotations = 1, 2
    dataset.RotationInformationSequence = [
        item(StartAngle=start, RotationDirection="CW", ScanArc=180, ActualFrameDuration=time)
        for start, time in ((20, 1000), (200, 3000))
    ]
    scan = read(save(dataset))
    np.testing.assert_allclose(scan.angles, (160 + 22.5 * np.arange(16)) % 360)
    np.testing.assert_array_equal(scan.exposure, np.repeat([1, 3], 8))


def test_windows_and_scatter(save):
    path = save(camera())
    scan, lower, upper = (read(path, window=window) for window in (None, 1, 3))
    assert scan.window == 2 and "126 to 154 keV" in repr(scan)
    np.testing.assert_allclose(scan.scatter(), (lower.counts / 12 + upper.counts / 6) * 14, rtol=1e-6)
    np.testing.assert_allclose(scan.scatter([1]), lower.counts / 12 * 14, rtol=1e-6)
    assert scan.scatter(filter_fwhm=10).sum() == pytest.approx(scan.scatter().sum(), rel=1e-5)
    with pytest.raises(th.DataError, match="beside"):
        scan.scatter([2])
    with pytest.raises(th.ModelError, match="from 1 to 3"):
        read(path, window=0)


def test_rescaling_compression_and_corrections(save):
    dataset = camera(offset=3.0)
    plain = read(save(dataset)).counts
    dataset.RescaleSlope, dataset.RescaleIntercept, dataset.CorrectedImage = 0.5, 2, ["COR", "SCAT"]
    dataset.compress(pydicom.uid.RLELossless)
    scan = read(save(dataset))
    np.testing.assert_array_equal(scan.counts, plain / 2 + 2)
    assert scan.offset_mm == 0 and "not Poisson" in scan.notes[0]


@pytest.mark.parametrize(
    ("part", "keyword", "value", "words"),
    [
        ("", "ImageType", ["ORIGINAL", "PRIMARY", "RECON TOMO"], "reconstructed volume"),
        ("", "ImageType", ["ORIGINAL", "PRIMARY", "GATED TOMO"], "gated"),
        ("", "NumberOfFrames", 49, "claims 49 frames"),
        ("", "NumberOfFrames", 2**31 - 1, "limits"),
        ("", "Rows", 60000, "limits"),
        ("", "PixelSpacing", None, "PixelSpacing"),
        ("", "DetectorVector", None, "no DetectorVector"),
        ("", "DetectorVector", [1] * 48, "two of its frames"),
        ("", "AngularViewVector", [1, 2], "each of its 48"),
        ("", "RotationInformationSequence", [], "no item for rotation 1"),
        ("DetectorInformationSequence", "CollimatorType", "FANB", "'FANB'.*parallel"),
        ("DetectorInformationSequence", "RadialPosition", [1, 2], "2 values"),
        ("DetectorInformationSequence", "ImageOrientationPatient", None, "start angle of its own"),
        ("DetectorInformationSequence", "ImagePositionPatient", [0, 0, 300], "different positions"),
        ("RotationInformationSequence", "RotationDirection", "", "CW or CC"),
        ("RotationInformationSequence", "StartAngle", None, "no StartAngle"),
    ],
)
def test_bad_files_are_refused(save, part, keyword, value, words):
    dataset = camera()
    setattr(dataset[part][-1] if part else dataset, keyword, value)
    with pytest.raises(th.DataError, match=words):
        read(save(dataset))


def test_short_and_deflated_files_are_refused(save):
    dataset = camera()
    path = save(dataset)
    path.write_bytes(path.read_bytes()[:-500])
    with pytest.raises(th.DataError, match="but holds"):
        read(path)
    dataset.file_meta.TransferSyntaxUID = pydicom.uid.DeflatedExplicitVRLittleEndian
    with pytest.raises(th.DataError, match="deflated"):
        read(save(dataset))


def test_the_missing_extra_is_named(save, monkeypatch):
    path = save(camera())
    monkeypatch.setitem(sys.modules, "pydicom", None)
    with pytest.raises(th.ModelError, match=r"needs pydicom.*`tomography` extra"):
        read(path)


FUZZ = int(os.environ.get("THETAHAT_FUZZ", 60))


@pytest.mark.parametrize("compressed", [False, True])
def test_damaged_bytes_are_read_or_refused(save, assert_read_or_refused, compressed):
    dataset = camera()
    if compressed:
        dataset.compress(pydicom.uid.RLELossless)
    path = save(dataset)
    whole, generator = np.fromfile(path, np.uint8), np.random.default_rng(0)
    header = len(whole) - len(dataset.PixelData)
    for case in range(FUZZ):
        damaged = whole.copy()
        places = generator.integers(132, len(whole) if case % 3 == 0 else header, generator.integers(1, 4))
        damaged[places] = generator.integers(0, 256, len(places))
        damaged[: places[0] if case % 10 == 0 else None].tofile(path)
        assert_read_or_refused(path)


@pytest.mark.parametrize("field", [b"\x02\0\x01\0OB\0\0", b"\xe0\x7f\x10\0OW\0\0"], ids=["meta", "pixels"])
def test_a_field_that_claims_gigabytes_takes_none(save, assert_read_or_refused, field):
    path = save(camera())
    before, after = path.read_bytes().split(field)
    path.write_bytes(before + field + (2**31).to_bytes(4, "little") + after[4:])
    assert_read_or_refused(path)


def test_compressed_frames_cannot_claim_any_size(save, assert_read_or_refused):
    dataset = camera()
    dataset.compress(pydicom.uid.RLELossless)
    dataset.Rows, dataset.Columns = 4096, 128
    assert_read_or_refused(save(dataset))
