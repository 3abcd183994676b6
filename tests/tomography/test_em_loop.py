import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, optimize, signal, sparse, stats
from scipy.sparse.linalg import LinearOperator, aslinearoperator

import thetahat as th
from thetahat.tomography import ParallelBeam, Quadratic, RelativeDifference, em, mlem, osem


def problem(seed=0, bins=30, voxels=6):
    rng = np.random.default_rng(seed)
    matrix = rng.random((bins, voxels)) ** 3
    return matrix, rng.poisson(matrix @ rng.uniform(20, 80, voxels)).astype(float)


def scan(shape=(16, 16), views=12, level=20, **options):
    beam = ParallelBeam(shape, np.arange(views) * 360 / views, 4.0, **options)
    y, x = np.mgrid[: shape[-1], : shape[-1]] / shape[-1] - 0.5
    truth = np.broadcast_to(level * ((np.hypot(x, y) < 0.4) + 2.0 * (np.hypot(x - 0.1, y) < 0.15)), shape)
    return beam, np.random.default_rng(0).poisson(beam.forward(truth))


def dense(beam):
    units = np.eye(np.prod(beam.shape)).reshape(-1, *beam.shape)
    return np.array([beam.forward(unit).ravel() for unit in units], float).T


@pytest.mark.parametrize(
    "kind", [np.asarray, np.ndarray.tolist, sparse.coo_array, sparse.csc_matrix, aslinearoperator]
)
@pytest.mark.parametrize("subsets", [1, 4, 7])
def test_every_kind_of_system_follows_the_textbook_update(kind, subsets):
    matrix, counts = problem()
    background, efficiency = np.linspace(0, 5, 30), np.linspace(0.5, 1.5, 30)
    scaled, image, trace = efficiency[:, None] * matrix, np.ones(6), []
    for _ in range(3):
        for rows in (slice(first, None, subsets) for first in range(subsets)):
            part = scaled[rows]
            image = image * (part.T @ (counts[rows] / (part @ image + background[rows]))) / part.sum(0)
        trace.append(stats.poisson.logpmf(counts, scaled @ image + background).sum())
    result = osem(counts, kind(matrix), 3, subsets, background=background, normalisation=efficiency, start=1)
    np.testing.assert_allclose(result.image, image, rtol=1e-12)
    np.testing.assert_allclose(result.loglik, trace, rtol=1e-12)


@pytest.mark.parametrize("prior", [None, Quadratic(0.01), RelativeDifference(0.5)])
@pytest.mark.parametrize("physics", [{}, {"attenuation": np.full((8, 8), 0.2)}, {"blur": (0, 3)}])
def test_a_camera_agrees_with_its_own_matrix(prior, physics):
    beam, counts = scan((3, 8, 8), exposure=np.linspace(1, 2, 12), **physics)
    for extra in ({}, {"background": 2, "normalisation": np.linspace(0.5, 1, 24).reshape(3, 8)}):
        options = {"mask": beam.field_of_view, "prior": prior, **extra}
        ours = osem(counts, beam, 3, 5, **options)
        plain = osem(counts, dense(beam), 3, 5, shape=beam.shape, **options)
        np.testing.assert_allclose(ours.image, plain.image, rtol=1e-4, atol=1e-5)
        np.testing.assert_allclose(ours.loglik, plain.loglik, rtol=1e-5)
        assert not ours.image[~beam.field_of_view].any()


@given(st.integers(0, 2**32), st.sampled_from([1e-3, 1, 1e6]))
def test_mlem_never_lowers_the_likelihood_and_keeps_the_counts(seed, scale):
    rng = np.random.default_rng(seed)
    matrix = rng.random((25, 12)) * (rng.random((25, 12)) < 0.4)
    counts = rng.poisson(matrix @ rng.exponential(3, 12)) * scale
    result = mlem(counts, matrix, 60)
    assert (np.diff(result.loglik) >= -1e-12 * counts.sum()).all()
    assert (matrix @ result.image).sum() == pytest.approx(counts.sum(), rel=1e-12)
    assert (np.diff(mlem(counts, matrix, 60, background=scale).loglik) >= -1e-12 * counts.sum()).all()


def test_mlem_with_a_camera_never_lowers_the_likelihood_and_keeps_the_counts():
    beam, counts = scan((4, 16, 16), attenuation=np.full((16, 16), 0.15), blur=(0.03, 2), radius_mm=60)
    result = mlem(counts, beam, 150)
    assert len(result.loglik) == 150 and (np.diff(result.loglik) > 0).all()
    assert beam.forward(result.image).sum() == pytest.approx(counts.sum(), rel=1e-5)


def test_mlem_agrees_with_newton():
    matrix, counts = problem(voxels=3)

    def loglik(a, b, c):
        return stats.poisson.logpmf(counts, matrix @ [a, b, c] + 2).sum()

    fit = th.maximize(loglik, dict.fromkeys("abc", 30.0), domains=dict.fromkeys("abc", th.positive))
    result = mlem(counts, matrix, 500, background=2)
    np.testing.assert_allclose(result.image, list(fit.params.values()), rtol=1e-6)
    assert result.loglik[-1] == pytest.approx(fit.loglik, abs=1e-9)


@pytest.mark.parametrize(
    "prior",
    [
        Quadratic(0.01),
        Quadratic(1),
        RelativeDifference(0.3),
        RelativeDifference(30),
        RelativeDifference(9, 0),
    ],
)
def test_map_climbs_to_the_maximum_of_the_posterior(prior):
    matrix = problem(bins=40, voxels=12)[0]
    counts = np.random.default_rng(3).poisson(matrix @ np.tile([2, 3, 60, 40], 3))

    def loss(flat):
        image, total = flat.reshape(3, 4), 0
        for a, b in ((image[1:], image[:-1]), (image[:, 1:], image[:, :-1])):
            below = 2 if isinstance(prior, Quadratic) else a + b + prior.gamma * abs(a - b)
            total += prior.strength * ((a - b) ** 2 / below).sum()
        return total - stats.poisson.logpmf(counts, matrix @ flat).sum()

    path = []
    result = mlem(
        counts, matrix, 1200, prior=prior, shape=(3, 4), callback=lambda _, x: path.append(x.ravel())
    )
    best = optimize.minimize(loss, np.full(12, 20.0), bounds=[(1e-9, None)] * 12, tol=1e-14, jac="3-point")
    np.testing.assert_allclose(result.image.ravel(), best.x, rtol=2e-3, atol=2e-3)
    assert (np.diff([loss(x) for x in path[:100]]) <= 1e-9).all()


def test_subsets_share_the_prior():
    beam, counts = scan(views=48, level=50)
    whole = mlem(counts, beam, 200, prior=Quadratic(0.05), mask=beam.field_of_view).image
    parts = osem(counts, beam, 50, 4, prior=Quadratic(0.05), mask=beam.field_of_view).image
    assert np.linalg.norm(parts - whole) < 0.01 * np.linalg.norm(whole)


def test_richardson_lucy_by_fft_resolves_two_lines():
    kernel, truth = stats.norm.pdf(np.arange(-12, 13), 0, 3), np.zeros(100)
    truth[[45, 52]] = 1000

    def blur(values):
        return signal.fftconvolve(values, kernel, "same")

    image = mlem(blur(truth).clip(0), LinearOperator((100, 100), blur, blur, dtype=float), 1500).image
    np.testing.assert_allclose([image[44:47].sum(), image[51:54].sum()], 1000, rtol=0.02)


def test_the_trace_costs_no_projection_until_it_is_read():
    (matrix, counts), calls = problem(), []
    counted = LinearOperator(matrix.shape, lambda x: calls.append(1) or matrix @ x, matrix.T.dot, dtype=float)
    result = mlem(counts, counted, 10)
    assert len(calls) == 10 and len(result.loglik) == 10 and len(calls) == 11
    calls.clear()
    osem(counts, counted, 10, 3)
    assert len(calls) == 30


def test_a_result_does_not_follow_later_changes_to_the_arrays():
    beam, counts = scan()
    counts = counts.astype(np.float32)
    expected, result = osem(counts, beam, 2, 3).loglik, osem(counts, beam, 2, 3)
    counts[...] = result.image[...] = 0
    np.testing.assert_array_equal(result.loglik, expected)


@pytest.mark.parametrize("prior", [None, RelativeDifference(1)])
def test_empty_bins_and_unseen_voxels_give_zeros(prior):
    matrix, counts = problem()
    matrix[:, 2] = matrix[5] = counts[7] = 0
    result = osem(counts, matrix, 5, 3, prior=prior)
    assert result.image[2] == 0 and np.isfinite([*result.image, *result.loglik]).all()
    beam, counts = scan((3, 16, 16))
    counts[:, 1] = 0
    assert np.isfinite(osem(counts, beam, 30, 6, prior=prior).image).all()
    assert not osem(counts, beam, 3, 6).image[1].any()
    nothing = osem(0 * counts, beam, 2, 3, prior=prior)
    assert not nothing.image.any() and not nothing.loglik.any()


def test_a_subset_leaves_alone_what_it_does_not_see():
    np.testing.assert_allclose(osem([3, 5.5, 7], np.eye(3), 1, 3).image, [3, 5.5, 7])


def test_one_empty_view_does_not_wipe_out_the_image():
    beam, counts = scan()
    whole = osem(counts, beam, 2, 12).image.sum()
    counts[4] = 0
    assert osem(counts, beam, 2, 12).image.sum() == pytest.approx(whole, rel=0.1)


def test_a_dead_bin_is_left_out():
    beam, counts = scan()
    alive = np.arange(16) != 5
    images = [osem(np.where(alive, counts, junk), beam, 2, 3, normalisation=alive).image for junk in (0, 999)]
    np.testing.assert_allclose(*images, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("scale", [1e-12, 1e12])
def test_the_scale_of_the_counts_does_not_matter(scale):
    beam, counts = scan()
    np.testing.assert_allclose(osem(counts * scale, beam).image / scale, osem(counts, beam).image, 1e-4, 1e-5)


def test_sensitivities_past_the_budget_are_recomputed(monkeypatch):
    beam, counts = scan()
    kept = osem(counts, beam).image
    monkeypatch.setattr(em, "_KEPT_BYTES", 3000)
    np.testing.assert_array_equal(osem(counts, beam).image, kept)


def test_the_filter_is_in_millimetres_and_keeps_the_total():
    beam, counts = scan((6, 16, 16), slice_mm=8)
    result = osem(counts, beam, filter_fwhm=8 * 2.35482)
    np.testing.assert_allclose(
        result.image, ndimage.gaussian_filter(result.unfiltered, (1, 2, 2)), 1e-4, 1e-5
    )
    assert result.image.sum() == pytest.approx(result.unfiltered.sum(), rel=1e-5)


def test_a_callback_can_stop_the_run_and_progress_goes_to_stderr(capsys):
    (matrix, counts), seen = problem(), []
    result = osem(counts, matrix, 9, 2, callback=lambda k, x: seen.append(x) or k == 3, progress=True)
    assert result.iterations == len(result.loglik) == len(seen) == 3
    np.testing.assert_array_equal(seen[0], osem(counts, matrix, 1, 2).image)
    printed = capsys.readouterr()
    assert "Reconstructing" in printed.err and not printed.out


@pytest.mark.parametrize(
    ("change", "error", "words"),
    [
        ({"counts": [1, -2.5, 3]}, th.DataError, r"non-negative.*1 of 3.*-2.5 at \[1\].*background"),
        ({"counts": [1, np.nan, 3]}, th.DataError, "finite"),
        ({"counts": [1, np.inf, 3]}, th.DataError, "finite"),
        ({"counts": np.ma.masked_equal([1, 2, 3], 2)}, th.DataError, "masked"),
        ({"counts": ["a", "b", "c"]}, th.DataError, "real numbers"),
        ({"counts": [1, 2]}, th.DataError, "3 rows"),
        ({"system": -np.eye(3)}, th.DataError, "non-negative"),
        ({"system": sparse.csr_array(-np.eye(3))}, th.DataError, "non-negative"),
        ({"system": aslinearoperator(-np.eye(3))}, th.ModelError, "non-negative"),
        ({"system": LinearOperator((3, 3), lambda x: x, dtype=float)}, th.ModelError, "rmatvec"),
        ({"system": "camera"}, th.ModelError, "ParallelBeam"),
        ({"system": ParallelBeam((4, 4), [0, 1])}, th.DataError, r"\(2, 4\)"),
        ({"system": np.zeros((3, 3))}, th.ModelError, "No voxel"),
        ({"subsets": 4}, th.ModelError, "from 1 to 3"),
        ({"iterations": 2.5}, th.ModelError, "whole number"),
        ({"background": [1, 2]}, th.DataError, "background has shape"),
        ({"normalisation": -1}, th.DataError, "normalisation must be non-negative"),
        ({"start": 0}, th.DataError, "start is zero"),
        ({"shape": (2, 2)}, th.ModelError, "3 columns"),
        ({"prior": "quadratic"}, th.ModelError, "Quadratic"),
        ({"filter_fwhm": -1}, th.ModelError, "filter_fwhm"),
    ],
)
def test_bad_input_is_refused(change, error, words):
    with pytest.raises(error, match=words):
        osem(**{"counts": [1, 2, 3], "system": np.eye(3), "iterations": 1, "subsets": 1, **change})


def test_cached_machine_code_runs_without_numba_or_any_extra():
    scan()
    script = (
        "import sys; from thetahat.tomography import *; mlem([[1, 2]], ParallelBeam((2, 2), [0]), 1);"
        "print(*{'numba', 'scipy', 'pydicom', 'nibabel', 'matplotlib', 'rich'} & set(sys.modules))"
    )
    assert not subprocess.check_output([sys.executable, "-c", script], timeout=60).strip()
