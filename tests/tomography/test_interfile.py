import os

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import thetahat as th
from thetahat.tomography import read

COUNTS = np.arange(4 * 3 * 6).reshape(4, 3, 6)
SPECT = {
    "name of data file": "scan.bin",
    "type of data": "Tomographic",
    "total number of images": 4,
    "number format": "unsigned integer",
    "number of bytes per pixel": 2,
    "matrix size [1]": 6,
    "matrix size [2]": 3,
    "scaling factor (mm/pixel) [1]": 2.5,
    "scaling factor (mm/pixel) [2]": 4,
    "number of projections": 4,
    "extent of rotation": 360,
    "start angle": 30,
    "radius": 150,
}
PET = {
    **{key: SPECT[key] for key in ("name of data file", "number format", "number of bytes per pixel")},
    "type of data": "PET",
    "applied corrections": "{arc correction}",
    "matrix axis label [4]": "segment",
    "matrix axis label [3]": "axial coordinate",
    "matrix axis label [2]": "view",
    "matrix axis label [1]": "tangential coordinate",
    "matrix size [4]": 1,
    "matrix size [3]": "{ 4}",
    "matrix size [2]": 3,
    "matrix size [1]": 6,
    "minimum ring difference per segment": "{ -1}",
    "maximum ring difference per segment": "{ 1}",
    "Distance between rings (cm)": 0.6,
    "effective central bin size (cm)": 0.2,
    "image scaling factor[1]": 0.5,
}


@pytest.fixture
def write(tmp_path):
    def write(changes=(), data=None, base=SPECT):
        lines = ["!INTERFILE :="]
        for key, values in {**base, **dict(changes)}.items():
            lines += [
                f"{key} := {v}" for v in (values if isinstance(values, list) else [values]) if v is not None
            ]
        (tmp_path / "scan.bin").write_bytes(COUNTS.astype(">u2").tobytes() if data is None else data)
        (tmp_path / "scan.hs").write_text("\n".join([*lines, "!END OF INTERFILE :=\n"]), errors="replace")
        return tmp_path / "scan.hs"

    return write


def test_a_standard_header(write):
    scan = read(write())
    np.testing.assert_array_equal(scan.counts, COUNTS)
    np.testing.assert_array_equal(scan.angles, [30, 120, 210, 300])
    system = scan.system(blur=(0.02, 1))
    assert (system.shape, system.pixel_mm, system.slice_mm) == ((3, 6, 6), 2.5, 4)
    np.testing.assert_array_equal(scan.system(pixel_mm=5).affine.diagonal(), [-5, -5, -4, 1])


@pytest.mark.parametrize(
    ("changes", "options", "angles"),
    [
        ({"direction of rotation": "CCW", "extent of rotation": 180}, {}, [30, 345]),
        ({"total number of images": None}, {}, [150, 240]),
        ({"total number of images": None}, {"zero_angle": 0}, [330, 60]),
        ({}, {"zero_angle": 180}, [210, 300]),
        (
            {"start angle": "", "first projection angle in data set": 20, "direction of rotation": "ccw"},
            {},
            [340, 250],
        ),
    ],
)
def test_angles(write, changes, options, angles):
    np.testing.assert_array_equal(read(write(changes), **options).angles[:2], angles)


@pytest.mark.parametrize(
    ("form", "dtype"),
    [("signed integer", "<i4"), ("unsigned integer", "<u1"), ("short float", ">f4"), ("long float", "<f8")],
)
@pytest.mark.parametrize(
    ("where", "skip"), [({"data starting block": 1}, 2048), ({"data offset in bytes": 7}, 7)]
)
def test_number_formats_and_offsets(write, form, dtype, where, skip):
    order = "LITTLEENDIAN" if dtype[0] == "<" else None
    changes = {"number format": form, "number of bytes per pixel": dtype[2], "imagedata byte order": order}
    scan = read(write(changes | where, bytes(skip) + COUNTS.astype(dtype).tobytes()))
    np.testing.assert_array_equal(scan.counts, COUNTS)


@pytest.mark.parametrize(
    "respell",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace("\n", " ; radius := 1\n\n\t!"),
        lambda text: text.replace(" of ", "_OF\t").replace(" := ", ":="),
        lambda text: text.replace("scan.bin", r"C:\scans\scan.bin"),
        lambda text: text.replace("radius := 150", "radii := {150, 150,\\\n 150, 1.5e+2}"),
    ],
)
def test_spelling_carries_no_meaning(write, respell):
    path = write()
    expected = repr(read(path))
    path.write_bytes(respell(path.read_text()).encode())
    assert repr(read(path)) == expected


def test_header_and_data_in_one_file(write):
    path = write({"name of data file": "scan.hs", "data starting block": 1})
    path.write_bytes(path.read_bytes().ljust(2048, b"\0") + COUNTS.astype(">u2").tobytes())
    np.testing.assert_array_equal(read(path).counts, COUNTS)


def test_each_head_and_window_keeps_its_own_values(write):
    changes = {
        "number of detector heads": 2,
        "number of energy windows": 2,
        "total number of images": 16,
        "matrix size [1]": [6, "6.0"],
        "extent of rotation": [180, 180],
        "start angle": [0, 180],
        "radius": [150, 170],
        "Centre_of_rotation": ["Corrected", "Single_value"],
        "X_offset": 1.5,
        "time per projection (sec)": [10, 20],
        **{f"energy window lower level [{k}]": low for k, low in ((1, 116), (2, 126))},
        **{f"energy window upper level [{k}]": high for k, high in ((1, 126), (2, 154))},
    }
    data = np.array([COUNTS, COUNTS + 1, 9 * COUNTS, 9 * COUNTS + 1], ">u2")
    scan = read(write(changes, data.tobytes()))
    assert scan.window == 2 and "photopeak" in scan.notes[0]
    np.testing.assert_array_equal(scan.counts, np.concatenate(data[2:]))
    np.testing.assert_array_equal(scan.angles, np.arange(8) * 45)
    np.testing.assert_array_equal([scan.radius_mm[3:5], scan.offset_mm[3:5]], [[150, 170], [0, 1.5]])
    np.testing.assert_array_equal(scan.exposure[3:5], [1, 2])
    np.testing.assert_allclose(scan.scatter(), np.concatenate(data[:2]) / 10 * 28 / 2, rtol=1e-6)
    path = write(changes | {"energy window upper level [2]": 300}, data.tobytes())
    with pytest.raises(th.ModelError, match=r"photopeak.*2: 126 to 300 keV"):
        read(path)
    assert read(path, window=1).counts.max() == 72


def test_simind_orbits(write, tmp_path):
    simind = {"originating system": "simind", "program version": "V7.0", "radius": 15}
    assert read(write(simind)).radius_mm[0] == 150
    path = write(simind | {"orbit": "noncircular", ";# Non-Uniform Orbit File": "scan.cor"})
    assert read(path).radius_mm is None and "scan.cor" in read(path).notes[0]
    (tmp_path / "scan.cor").write_text("12.5 128\n13 128\n14 128\n15 128\n")
    np.testing.assert_array_equal(read(path).radius_mm, [125, 130, 140, 150])


@pytest.mark.parametrize(
    ("changes", "signs"),
    [
        ({}, [-1, -1, -1]),
        ({"patient rotation": "prone"}, [1, 1, -1]),
        ({"patient orientation": "feet_in"}, [1, -1, 1]),
    ],
)
def test_the_subjects_position_turns_the_affine(write, changes, signs):
    np.testing.assert_array_equal(np.sign(read(write(changes)).system().affine.diagonal()[:3]), signs)


def test_a_pet_sinogram_takes_its_axes_from_the_labels(write):
    scan = read(write(base=PET))
    np.testing.assert_array_equal(scan.counts, COUNTS.swapaxes(0, 1) / 2)
    np.testing.assert_array_equal(scan.angles, [0, 60, 120])
    assert (scan.pixel_mm, scan.slice_mm, scan.offset_mm, scan.coincidence) == (2, 3, 1, True)


@pytest.mark.parametrize(
    ("base", "changes", "words"),
    [
        (SPECT, {"matrix size [2]": 4}, "192 bytes.*too short: 144"),
        (SPECT, {"data offset in bytes": 10**14}, "too short: 0"),
        (SPECT, {"matrix size [1]": 10**9}, "limits"),
        (SPECT, {"matrix size [1]": 4096, "matrix size [2]": 4096}, "voxels"),
        (SPECT, {"number of detector heads": 10**9}, "limits"),
        (SPECT, {"matrix size [1]": [6, 8]}, "both '6' and '8'"),
        (SPECT, {"matrix size [1]": None}, r"no value for 'matrix size \[1\]'"),
        (SPECT, {"matrix size [1]": -6}, "at least 1"),
        (SPECT, {"scaling factor (mm/pixel) [1]": "2,5"}, "such as 3.32, not '2,5'"),
        (SPECT, {"scaling factor (mm/pixel) [1]": 0}, "pixel size of 0"),
        (SPECT, {"start angle": "nan"}, "must be a number"),
        (SPECT, {"total number of images": 8}, "make 4"),
        (SPECT, {"total number of images": 8, "number of detector heads": 2}, "start angle of its own"),
        (SPECT, {"process status": "Reconstructed"}, "reconstructed volume"),
        (SPECT, {"type of data": "Static"}, "Tomographic or PET"),
        (SPECT, {"collimator type": "Fan beam"}, "parallel"),
        (SPECT, {"number format": "ASCII"}, "number format"),
        (SPECT, {"number of bytes per pixel": 3}, "bytes per pixel"),
        (SPECT, {"radii": "{1, 2}"}, "2 radii for 4"),
        (SPECT, {"Centre_of_rotation": "For_every_angle"}, "Corrected or Single_value"),
        (SPECT, {"name of data file": "gone.bin"}, "'gone.bin'"),
        (SPECT, {"comment": "x" * 2**20}, "limit"),
        (PET, {"matrix size [4]": 3}, "3 segments"),
        (PET, {"applied corrections": "{None}"}, "arc-corrected"),
        (PET, {"number of dimensions": 5}, "axes"),
        (PET, {"number of time frames": 2}, "time frames"),
    ],
)
def test_bad_headers_are_refused(write, base, changes, words):
    with pytest.raises(th.DataError, match=f"scan.hs: .*{words}"):
        read(write(changes, base=base))


def test_data_that_the_header_leaves_unexplained_are_refused(write):
    with pytest.raises(th.DataError, match="too long"):
        read(write(data=bytes(5000)))
    with pytest.raises(th.DataError, match="header and not the data"):
        read(write().with_suffix(".bin"))


def test_a_header_cannot_name_a_file_elsewhere_or_a_pipe(write, tmp_path):
    (inner := tmp_path / "inner").mkdir()
    if hasattr(os, "mkfifo"):
        os.mkfifo(inner / "pipe")
    for name in ("../scan.bin", tmp_path / "scan.bin", "pipe", "..", "a\0b", "x" * 5000):
        header = write({"name of data file": name}).replace(inner / "scan.hs")
        with pytest.raises(th.DataError, match="header's folder"):
            read(header)
    np.testing.assert_array_equal(read(header, data_file=tmp_path / "scan.bin").counts, COUNTS)


KEYS = [*SPECT, *PET, "radii", "orbit", "X_offset", "Y_offset", "Centre_of_rotation",
        "number of detector heads", "number of energy windows", "data offset in bytes", "data starting block",
        "time per projection (sec)", "energy window lower level [1]", "energy window upper level [1]",
        "View offset (degrees)"]  # fmt: skip
VALUES = st.one_of(
    st.sampled_from([None, "", "{}", "{1,2,3,4}", "float", "PET", "view", "1e-320", "1e14", "non-circular"]),
    st.integers(-1, 8),
    st.floats(),
    st.text(max_size=6),
)


@settings(max_examples=int(os.environ.get("THETAHAT_FUZZ", 200)), suppress_health_check=list(HealthCheck))
@given(
    st.sampled_from([SPECT, PET]),
    st.dictionaries(st.sampled_from(KEYS), VALUES | st.lists(VALUES, max_size=3), max_size=3),
    st.lists(st.tuples(st.integers(0, 600), st.binary(max_size=3)), max_size=2),
    st.none() | st.binary(min_size=140, max_size=290),
)
def test_a_damaged_scan_is_read_or_refused(write, assert_read_or_refused, base, changes, damage, data):
    path = write(changes, data, base)
    text = path.read_bytes()
    for place, junk in damage:
        text = text[:place] + junk + text[place + 1 :]
    path.write_bytes(text)
    assert_read_or_refused(path)


@pytest.mark.parametrize("base", [SPECT, PET])
@pytest.mark.parametrize("size", [4, 8])
def test_any_bytes_as_floats_are_read_or_refused(write, assert_read_or_refused, base, size):
    changes = {"number format": "float", "number of bytes per pixel": size}
    for seed in range(10):
        assert_read_or_refused(write(changes, np.random.default_rng(seed).bytes(COUNTS.size * size), base))
