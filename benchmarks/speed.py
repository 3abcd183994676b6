"""Print the speed table. Arguments pick the jobs whose names contain them; --ours leaves out the peers."""

import os
import subprocess
import sys
import tempfile
import warnings

import jobs_distributions
import jobs_inference
import jobs_models
from timing import duration, once, warm

JOBS = jobs_distributions.JOBS | jobs_models.JOBS | jobs_inference.JOBS


def build(name):
    make, *arguments = JOBS[name]
    return make(*arguments)


def first_call(name, cache):
    """Our first call in a new process, lazy imports included."""
    environment = {**os.environ, "THETAHAT_CACHE_DIR": cache}
    return float(subprocess.check_output([sys.executable, __file__, "--first", name], env=environment))


def row(name, cache, with_peers):
    job = build(name)
    ours, our_result = warm(job.ours)
    if not with_peers:
        return [name, duration(ours)]
    with tempfile.TemporaryDirectory() as empty:
        firsts = [duration(first_call(name, folder)) for folder in (empty, cache)]
    measured = []
    for peer, function in job.peers.items():
        first, _ = once(function)
        seconds, result = warm(function) if first < 5 else once(function)
        measured.append(
            (seconds * job.parts.get(peer, 1), peer, first, result() if callable(result) else result)
        )
    seconds, peer, first, result = min(measured)
    ratio = f"{seconds / ours:.3g}x" + ("" if seconds / ours >= job.target else " (miss)")
    others = ", ".join(f"{other} {duration(time)}" for time, other, *_ in sorted(measured)[1:])
    gap = "" if result is None else f"{our_result - result:+.0e}"
    return [
        name,
        duration(ours),
        " / ".join(firsts),
        f"{peer} {duration(seconds)}",
        duration(first),
        ratio,
        f"{job.target}x",
        gap,
        others,
    ]


def main(arguments):
    warnings.simplefilter("ignore")
    if arguments[:1] == ["--first"]:
        print(once(build(arguments[1]).ours)[0])
        return
    wanted = [argument for argument in arguments if argument != "--ours"]
    header = [
        "job",
        "thetahat",
        "first call: empty / filled cache",
        "fastest peer",
        "its first call",
        "ratio",
        "target",
        "log-likelihood gain",
        "other peers",
    ]
    print("|", " | ".join(header), "|\n" + "|---" * len(header) + "|")
    from thetahat.native.store import folder

    for name in JOBS:
        if not wanted or any(part in name for part in wanted):
            print("|", " | ".join(row(name, str(folder()), "--ours" not in arguments)), "|", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
