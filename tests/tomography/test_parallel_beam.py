import pickle
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import thetahat as th
from thetahat.native import threads
from thetahat.tomography import ParallelBeam, projector

ANGLES = np.array([0, 3, 17, 45, 60, 90, 121, 135, 180, 222, 270, 315, 359.0])
COS, SIN = np.cos(np.radians(ANGLES)), np.sin(np.radians(ANGLES))


def grid(side):
    return np.mgrid[:side, :side] - (side - 1) / 2


def point(shape, *index):
    image = np.zeros(shape)
    image[index] = 1
    return image


def moments(profiles):
    at = np.arange(profiles.shape[-1]) - (profiles.shape[-1] - 1) / 2
    mean = profiles @ at / profiles.sum(-1)
    return mean, profiles @ at**2 / profiles.sum(-1) - mean**2


@settings(max_examples=150)
@given(
    st.sampled_from([(), (1,), (3,), (17,), (40,)]),
    st.tuples(st.integers(1, 40), st.integers(1, 40)),
    st.sets(st.sampled_from(["attenuation", "blur", "offset", "exposure", "bins", "thick", "pet", "flat"])),
    st.integers(0, 2**32),
)
def test_the_adjoint_is_matched_with_every_option(stack, plane, chosen, seed):
    rng, shape = np.random.default_rng(seed), stack + plane
    angles = [*rng.uniform(-400, 400, 4), *rng.choice(ANGLES, 2)]
    options = {
        "attenuation": {"attenuation": rng.uniform(0, 0.4, shape)},
        "blur": {"blur": (rng.choice([0, 0.04]), rng.choice([0, 3.0])), "radius_mm": rng.uniform(5, 200, 6)},
        "offset": {"offset_mm": rng.uniform(-1, 1, 6)},
        "exposure": {"exposure": rng.uniform(0.5, 2, 6)},
        "bins": {"bins": int(rng.integers(1, 60))},
        "thick": {"slice_mm": rng.choice([1.5, 7])},
        "pet": {"coincidence": True},
        "flat": {"axial_blur": False},
    }
    beam = ParallelBeam(shape, angles, 3.0, **{k: v for name in chosen for k, v in options[name].items()})
    image, counts = rng.normal(size=shape), rng.normal(size=beam.counts_shape)
    forward, back = beam.forward(image), beam.adjoint(counts)
    scale = np.linalg.norm(forward * counts) + np.linalg.norm(back * image)
    assert abs(np.vdot(forward, counts) - np.vdot(image, back)) <= 1e-5 * scale


def test_a_point_lands_where_the_convention_says_and_keeps_its_counts():
    counts = ParallelBeam((33, 41), ANGLES, 2.0, offset_mm=3.0).forward(point((33, 41), 9, 30))
    np.testing.assert_allclose(counts.sum(1), 1, rtol=1e-6)
    np.testing.assert_allclose(moments(counts)[0], 10 * COS - 7 * SIN + 1.5, atol=0.05)


def test_the_projection_is_the_area_of_each_voxel_in_each_strip():
    image, fine = np.random.default_rng(0).random((12, 12)), 60
    y, x = grid(12 * fine) / fine
    weights = np.kron(image, np.ones((fine, fine))) / fine**2
    areas = [
        np.histogram(x * c + y * s, 18, (-9, 9), weights=weights)[0] for c, s in zip(COS, SIN, strict=True)
    ]
    counts = ParallelBeam((12, 12), ANGLES, bins=18).forward(image)
    assert np.linalg.norm(counts - areas) < 0.004 * np.linalg.norm(areas)
    np.testing.assert_allclose(counts[0, 3:-3], image.sum(0), rtol=1e-6)


def test_a_uniform_image_has_no_ripple():
    counts = ParallelBeam((64, 64), [20, 30]).forward(np.ones((64, 64)))
    np.testing.assert_allclose(counts[:, 24:40] * np.cos(np.radians([[20], [30]])), 64, rtol=1e-5)


@pytest.mark.parametrize("slices", [2, 20])
@pytest.mark.parametrize("physics", [False, True])
def test_a_stack_is_its_slices(slices, physics):
    image, absorbing = np.random.default_rng(1).random((2, slices, 70, 75))

    def beam(mu):
        more = {"attenuation": mu / 5, "blur": (0.02, 1), "radius_mm": 90, "axial_blur": False}
        return ParallelBeam(mu.shape, ANGLES, 3.0, **(more if physics else {}))

    apart = [beam(mu).forward(one) for one, mu in zip(image, absorbing, strict=True)]
    np.testing.assert_allclose(beam(absorbing).forward(image), np.stack(apart, 1), rtol=2e-5)


def test_attenuation_follows_the_path_to_the_camera_or_the_whole_line():
    y, x = grid(129)
    disc = 0.15 * np.clip(50.5 - np.hypot(x, y), 0, 1)
    across, towards = 20 * COS - 10 * SIN, 20 * SIN + 10 * COS
    half_chord = np.sqrt(50**2 - across**2)
    for coincidence, path in ((False, half_chord - towards), (True, 2 * half_chord)):
        beam = ParallelBeam(disc.shape, ANGLES, 2.0, disc, coincidence=coincidence)
        seen = beam.forward(point(disc.shape, 54, 84)).sum(1)
        np.testing.assert_allclose(seen, np.exp(-0.15 * 0.2 * path), rtol=0.004)


@pytest.mark.parametrize(("mu", "tolerance"), [(0.0, 1e-7), (0.5, 1e-5), (1.25, 1e-5)])
def test_uniform_attenuation_is_exponential(mu, tolerance):
    reach = ParallelBeam((40, 1), [0], 1.0, np.full((40, 1), mu), bins=1).adjoint([[1]])[:, 0]
    np.testing.assert_allclose(reach, np.exp(-mu / 10 * (np.arange(40) + 0.5)), rtol=tolerance)


@pytest.mark.parametrize("slice_mm", [1.5, 2.0, 5.0])
@pytest.mark.parametrize("radii", [np.linspace(60, 200, len(ANGLES)), 10.0])
def test_blur_has_the_stated_variance_at_each_distance(slice_mm, radii):
    source = point((41, 71, 71), 20, 27, 47)
    sharp = ParallelBeam(source.shape, ANGLES, 2.0).forward(source)
    counts = ParallelBeam(source.shape, ANGLES, 2.0, None, (0.02, 1.2), radii, slice_mm=slice_mm).forward(
        source
    )
    variance = (0.02 * np.maximum(radii - 2 * (12 * SIN + 8 * COS), 0) + 1.2) ** 2
    np.testing.assert_allclose(counts.sum((1, 2)), 1, rtol=1e-5)
    np.testing.assert_allclose(
        4 * (moments(counts.sum(1))[1] - moments(sharp.sum(1))[1]), variance, rtol=1e-3
    )
    np.testing.assert_allclose(slice_mm**2 * moments(counts.sum(2))[1], variance, rtol=1e-3)


def test_blur_misses_no_voxel():
    beam = ParallelBeam((20, 50, 61), ANGLES, 2.0, None, (0.05, 0.3), 45, bins=130)
    np.testing.assert_allclose(beam.adjoint(np.ones(beam.counts_shape)), len(ANGLES), rtol=1e-5)


def test_blur_is_gaussian_up_to_the_detector_edge():
    counts = ParallelBeam((21, 21), [0], blur=(0, 2.5)).forward(point((21, 21), 10, 19))[0]
    gaussian = stats.norm.pdf(np.arange(21), 19, 2.5)
    np.testing.assert_allclose(counts, gaussian, atol=1e-3 * gaussian.max())


def test_threads_concurrent_callers_and_pickles_agree(monkeypatch):
    rng = np.random.default_rng(2)
    for shape in ((30, 30), (18, 30, 30)):
        beam = ParallelBeam(shape, ANGLES, 3.0, rng.random(shape) / 5, (0.02, 1), 80)
        image = rng.random(shape)
        monkeypatch.setattr(projector, "_WORK_PER_THREAD", 10**12)
        alone = beam.adjoint(beam.forward(image))
        monkeypatch.setattr(projector, "_WORK_PER_THREAD", 1)
        monkeypatch.setattr(threads, "count", lambda: 5)
        beams = [beam] * 5 + [pickle.loads(pickle.dumps(beam))]
        with ThreadPoolExecutor(3) as callers:
            for result in callers.map(lambda one, image=image: one.adjoint(one.forward(image)), beams):
                np.testing.assert_allclose(result, alone, rtol=1e-5)


def test_the_inner_loops_are_vectorised():
    from thetahat.native import compiler

    module, _ = compiler.optimized_module(projector.recipe())
    blocks = re.split(r"\n\n", str(module))
    arithmetic = [b for b in blocks if re.search(r"fmul <\d+ x float>", b) and "store <" in b]
    # Three for attenuation, four for the shear, two for the warp and two for blur.
    assert sum(block.startswith("vector.body") for block in arithmetic) >= 11


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"shape": 8}, th.ModelError, "shape must be"),
        ({"shape": (8, 0)}, th.ModelError, "whole number"),
        ({"shape": (4000, 4000, 4000)}, th.DataError, "limits"),
        ({"angles": []}, th.ModelError, "angles"),
        ({"angles": [0, np.nan]}, th.ModelError, "finite"),
        ({"pixel_mm": 0}, th.ModelError, "pixel_mm"),
        ({"attenuation": np.ones((8, 9))}, th.DataError, r"\(8, 9\).*\(8, 8\)"),
        ({"attenuation": np.full((8, 8), -1000)}, th.DataError, "Hounsfield"),
        ({"attenuation": np.full((8, 8), 1000)}, th.DataError, "1/cm"),
        ({"attenuation": np.full((8, 8), np.nan)}, th.DataError, "finite"),
        ({"blur": (0.02, 1)}, th.ModelError, "radius_mm"),
        ({"blur": 2}, th.ModelError, "slope, sigma_mm"),
        ({"blur": (0, 500)}, th.ModelError, "limit"),
        ({"radius_mm": [1, 2, 3]}, th.ModelError, "each of 2 views"),
        ({"radius_mm": [1, np.nan]}, th.ModelError, "radius_mm"),
        ({"offset_mm": 5}, th.ModelError, "off the detector"),
    ],
)
def test_bad_geometry_is_refused(options, error, words):
    with pytest.raises(error, match=words):
        ParallelBeam(**{"shape": (8, 8), "angles": [0, 90], **options})


def test_arrays_of_the_wrong_shape_never_reach_the_kernel():
    beam = ParallelBeam((3, 8, 8), [0, 90])
    with pytest.raises(th.DataError, match=r"\(3, 8, 8\)"):
        beam.forward(np.ones((8, 8)))
    with pytest.raises(th.DataError, match=r"\(2, 3, 8\)"):
        beam.adjoint(np.ones((2, 8, 3)))
