"""Print the tomography speed table: python benchmarks/tomography.py [--peer-python PYTHON] [--small] [NAME]

Every time includes set-up, and each side has a process of its own and all cores. ASTRA (astra-toolbox) and
PyTomography may live in another environment, named by --peer-python; a peer that is missing is skipped.
"First call" is in a new process with imports, with the cache of machine code empty and then filled.
"Difference" is the relative L2 distance between the two sides' images, both smoothed by 2 pixels.
"""

import argparse
import importlib.util
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
from timing import duration, once, warm

PIXEL_MM, BLUR, RADIUS_MM = 3.32, (0.0163, 1.466), 250.0
MEMORY_TARGET_MB = 1000


class Task(NamedTuple):
    shape: tuple[int, ...]
    views: int
    arc: float
    iterations: int
    subsets: int
    physics: bool
    peer: str
    target: float

    @property
    def angles(self):
        return np.arange(self.views) * self.arc / self.views


TASKS = {
    "OSEM 4 x 8, 128^3, 120 views": Task((128, 128, 128), 120, 360, 4, 8, False, "scipy", 2),
    "the same with attenuation and blur": Task((128, 128, 128), 120, 360, 4, 8, True, "pytomography", 20),
    "MLEM 50, 256^2, 180 views": Task((256, 256), 180, 180, 50, 1, False, "astra", 4),
}


def phantom(shape):
    """A warm cylinder with a hot and a cold rod, and its attenuation map."""
    y, x = np.meshgrid(*[np.linspace(-1, 1, shape[-1])] * 2, indexing="ij")
    body = np.hypot(x, y) < 0.6
    plane = body + 3.0 * (np.hypot(x - 0.25, y + 0.2) < 0.12) - 1.0 * (np.hypot(x + 0.2, y - 0.1) < 0.15)
    along = np.hanning(shape[0])[:, None, None] if len(shape) == 3 else 1
    return plane * along, np.broadcast_to(0.15 * body, shape).astype(np.float32)


def camera(task, attenuation, views=slice(None)):
    from thetahat.tomography import ParallelBeam

    physics = (attenuation, BLUR, RADIUS_MM) if task.physics else ()
    return ParallelBeam(task.shape, task.angles[views], PIXEL_MM, *physics)


def ours(task, counts, attenuation):
    from thetahat.tomography import osem

    return osem(counts, camera(task, attenuation), task.iterations, task.subsets).image


def sparse_matrix(side, angles):
    """Each pixel shared between its two nearest bins, built in compressed form with no sorting."""
    from scipy.sparse import csc_array

    y, x = (np.mgrid[:side, :side].reshape(2, -1, 1) - (side - 1) / 2).astype(np.float32)
    radians = np.radians(angles).astype(np.float32)
    position = x * np.cos(radians) + y * np.sin(radians) + np.float32((side - 1) / 2)
    below = np.floor(position)
    weights = np.stack([below + 1 - position, position - below], axis=-1)
    bins = np.stack([below, below + 1], axis=-1).astype(np.int32)
    weights *= (bins >= 0) & (bins < side)
    rows = bins.clip(0, side - 1) + side * np.arange(len(angles), dtype=np.int32)[:, None]
    starts = np.arange(side * side + 1, dtype=np.int32) * 2 * len(angles)
    return csc_array((weights.ravel(), rows.ravel(), starts), (len(angles) * side, side * side))


def with_scipy(task, counts, attenuation):
    slices, side, _ = task.shape
    parts = []
    for index in range(task.subsets):
        matrix = sparse_matrix(side, task.angles[index :: task.subsets])
        measured = counts[index :: task.subsets].transpose(0, 2, 1).reshape(-1, slices)
        sensitivity = matrix.T @ np.ones((matrix.shape[0], 1), np.float32)
        parts.append((matrix, measured, 1 / np.maximum(sensitivity, 1e-12)))
    image = np.ones((side * side, slices), np.float32)
    for matrix, measured, inverse in parts * task.iterations:
        image *= matrix.T @ (measured / np.maximum(matrix @ image, 1e-12))
        image *= inverse
    return np.ascontiguousarray(image.T).reshape(task.shape)


def with_astra(task, counts, attenuation):
    import astra

    side = task.shape[0]
    geometry = astra.create_proj_geom("parallel", 1.0, side, -np.radians(task.angles))
    projector = astra.create_projector("linear", geometry, astra.create_vol_geom(side, side))
    system = astra.OpTomo(projector)
    inverse = 1 / np.maximum(system.BP(np.ones_like(counts)), 1e-12)
    image = np.ones(task.shape, np.float32)
    for _ in range(task.iterations):
        image *= system.BP(counts / np.maximum(system.FP(image), 1e-12)) * inverse
    astra.projector.delete(projector)
    return image


def with_pytomography(task, counts, attenuation):
    """Two updates from the first subset, and the seconds that they imply for the whole job."""
    import torch
    from pytomography.algorithms import MLEM
    from pytomography.likelihoods import PoissonLogLikelihood
    from pytomography.metadata.SPECT import SPECTObjectMeta, SPECTProjMeta, SPECTPSFMeta
    from pytomography.projectors.SPECT import SPECTSystemMatrix
    from pytomography.transforms.SPECT import SPECTAttenuationTransform, SPECTPSFTransform

    started = time.perf_counter()
    angles, cm = task.angles[:: task.subsets], PIXEL_MM / 10
    transforms = [
        SPECTAttenuationTransform(torch.tensor(attenuation.T.copy())),
        SPECTPSFTransform(SPECTPSFMeta((BLUR[0], BLUR[1] / 10))),
    ]
    scan = SPECTProjMeta(task.shape[1::-1], (cm, cm), -angles % 360, np.full(len(angles), RADIUS_MM / 10))
    system = SPECTSystemMatrix(transforms, [], SPECTObjectMeta((cm,) * 3, task.shape[::-1]), scan)
    measured = torch.tensor(counts[:: task.subsets].transpose(0, 2, 1).copy())
    algorithm = MLEM(PoissonLogLikelihood(system, measured))
    set_up = time.perf_counter() - started
    sensitivity, _ = once(system.compute_normalization_factor)
    seconds, image = once(lambda: algorithm(2))  # which computes the sensitivity again
    update = (seconds - sensitivity) / 2
    return image.numpy().T, set_up + task.subsets * (sensitivity + task.iterations * update)


SIDES = {"ours": ours, "scipy": with_scipy, "astra": with_astra, "pytomography": with_pytomography}


def peak_mb():
    # Linux's ru_maxrss would include the parent's memory at the fork.
    if (status := Path("/proc/self/status")).exists():
        return int(status.read_text().partition("VmHWM:")[2].split()[0]) / 1000
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def measure_here(side, folder, only_first):
    if side != "ours" and importlib.util.find_spec(side) is None:
        return
    task = Task(*json.loads((folder / "task.json").read_text()))
    arrays = [np.load(folder / f"{name}.npy") for name in ("counts", "attenuation")]
    first, image = once(lambda: SIDES[side](task, *arrays))
    seconds = first
    if side == "pytomography":
        image, seconds = image
    elif not only_first:
        seconds, image = warm(lambda: SIDES[side](task, *arrays))
    np.savez(folder / side, image=image, first=first, seconds=seconds, peak=peak_mb())


def measure(python, side, folder, *flags):
    command = [python, __file__, "--side", side, "--folder", folder, *flags]
    subprocess.run(command, check=True, env={**os.environ, "THETAHAT_CACHE_DIR": str(folder / "cache")})
    return dict(np.load(path)) if (path := folder / f"{side}.npz").exists() else None


def row(name, task, peer_python, folder):
    from scipy.ndimage import gaussian_filter

    from thetahat.tomography import mlem

    activity, attenuation = phantom(task.shape)
    counts = np.random.default_rng(0).poisson(camera(task, attenuation).forward(activity)).astype(np.float32)
    np.save(folder / "counts", counts)
    np.save(folder / "attenuation", attenuation)
    (folder / "task.json").write_text(json.dumps(task))
    cold = measure(sys.executable, "ours", folder, "--only-first")
    own = measure(sys.executable, "ours", folder)
    peak = max(cold["peak"], own["peak"])
    cells = [
        name,
        duration(own["seconds"]),
        f"{duration(cold['first'])} / {duration(own['first'])}",
        f"{peak:.0f} MB" + (" (miss)" if peak > MEMORY_TARGET_MB else ""),
    ]
    peer = measure(sys.executable if task.peer == "scipy" else peer_python, task.peer, folder)
    if peer is None:
        return [*cells, f"{task.peer} is not installed", "", "", f"{task.target}x", ""]
    label = f"{task.peer} {duration(peer['seconds'])}"
    if task.peer == "pytomography":
        views = slice(None, None, task.subsets)
        own["image"] = mlem(counts[views], camera(task, attenuation, views), 2).image
        label += " (from 2 updates)"
    ratio = peer["seconds"] / own["seconds"]
    mine, theirs = (gaussian_filter(side["image"], 2) for side in (own, peer))
    return [
        *cells,
        label,
        f"{peer['peak']:.0f} MB",
        f"{ratio:.3g}x" + ("" if ratio >= task.target else " (miss)"),
        f"{task.target}x",
        f"{np.linalg.norm(mine - theirs) / np.linalg.norm(theirs):.2%}",
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("name", nargs="?", default="", help="run only the jobs whose names contain this")
    parser.add_argument("--peer-python", default=sys.executable)
    parser.add_argument("--small", action="store_true", help="quarter each side, to check agreement")
    parser.add_argument("--side", help=argparse.SUPPRESS)
    parser.add_argument("--folder", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--only-first", action="store_true", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.side:
        measure_here(given.side, given.folder, given.only_first)
        return
    titles = ["job", "ours", "first call", "our peak", "peer", "its peak", "ratio", "target", "difference"]
    print("| " + " | ".join(titles) + " |\n" + "|---" * len(titles) + "|")
    for name, task in TASKS.items():
        if given.name in name:
            if given.small:
                name, task = f"{name} (small)", task._replace(shape=tuple(side // 4 for side in task.shape))
            with tempfile.TemporaryDirectory() as folder:
                print("| " + " | ".join(row(name, task, given.peer_python, Path(folder))) + " |", flush=True)


if __name__ == "__main__":
    main()
