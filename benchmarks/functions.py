"""The public interface beyond plain fits, at three sizes, beside the fastest peer. Worst ratios come first.

Arguments pick the jobs whose names contain them; --ours leaves out the peers and the first calls.
A cell has our warm time, and the peer's time over ours. A first call is in a new process at n=1,000, with
imports on use and a filled cache. Peers get ready arrays and good starts, and many give no standard errors.
"""

import math
import subprocess
import sys
import warnings

import functions_inference
import functions_models
import functions_theory
from functions_data import LARGE, MIDDLE, SMALL
from timing import duration, once, warm

JOBS = functions_models.JOBS | functions_inference.JOBS | functions_theory.JOBS
SIZES = SMALL, MIDDLE, LARGE


def seconds(function, may_compile):
    """The warm time and the result. Slow calls are repeated only until compiling is behind them."""
    times = [once(function)]
    while len(times) < (3 if may_compile else 2) and (may_compile or times[0][0] < 2):
        times.append(once(function))
        if times[-1][0] > 1:
            break
    best = min(times, key=lambda pair: pair[0])
    return warm(function, 0.05) if best[0] < 0.03 else best


def cell(name, n, with_peers):
    """The ratio, the text, and the fastest peer."""
    make, sizes = JOBS[name]
    if n not in sizes:
        return math.inf, "", None
    job = make(n)
    ours, answer = seconds(job.ours, True)
    if not (with_peers and job.peers):
        return math.inf, duration(ours), None
    measured = {peer: seconds(function, False) for peer, function in job.peers.items()}
    theirs, peer = min((time * job.parts.get(peer, 1), peer) for peer, (time, _) in measured.items())
    other = measured[peer][1]
    agrees = other is None or math.isclose(answer, other, rel_tol=0.01, abs_tol=1e-3)
    text = f"{duration(ours)}, {float(f'{theirs / ours:.2g}'):,g}x"
    return theirs / ours, text + " (answers differ)" * (not agrees), peer


def first_call(name):
    return duration(float(subprocess.check_output([sys.executable, __file__, "--first", name])))


def row(name, with_peers):
    ratios, texts, peers = zip(*[cell(name, n, with_peers) for n in SIZES], strict=True)
    named = ", ".join(dict.fromkeys(filter(None, peers)))
    text = " | ".join([name, *texts, first_call(name) if with_peers else "", named])
    print(text, file=sys.stderr, flush=True)  # the table itself must wait for its order
    return min(ratios), f"| {text} |"


def main(arguments):
    warnings.simplefilter("ignore")
    if arguments[:1] == ["--first"]:
        print(once(JOBS[arguments[1]][0](MIDDLE).ours)[0])
        return
    wanted = [argument for argument in arguments if argument != "--ours"]
    names = [name for name in JOBS if not wanted or any(part in name for part in wanted)]
    rows = [row(name, "--ours" not in arguments) for name in names]
    header = ["job", *[f"n={n:,}" for n in SIZES], "first call", "fastest peer"]
    print("|", " | ".join(header), "|\n" + "|---" * len(header) + "|")
    for _, text in sorted(rows, key=lambda pair: pair[0]):
        print(text)


if __name__ == "__main__":
    main(sys.argv[1:])
