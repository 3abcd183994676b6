"""Long curved valleys, along which Newton's straight steps make almost no headway.

One coordinate leads in long strides while Newton keeps the others at their best. The gains then
show whether the valley has a top, or levels off toward a limit.
"""

import numpy as np

from thetahat.arrays import Floats, Ints
from thetahat.solver.loop import Jets, Solution, newton
from thetahat.solver.status import Status

_STRIDES = 24
_LEVEL = 2e-7  # a stride's gain, relative to the value, at which the limit is as good as reached
_NEARLY_LEVEL = 1e-4  # a gain that is as good, when rounding error forbids another stride


def follow_valleys(jets: Jets, stuck: Solution, owners: Ints, reach: Floats, leaders: Ints) -> Solution:
    """Go on from where each problem stuck, the way that its leading coordinate was going."""
    count, size = stuck.points.shape
    reach = np.broadcast_to(reach, (count, size))
    leads = leaders[:, None] == np.arange(size)
    others = np.where(leads, 0, reach)
    is_log = np.isfinite(reach[leads])
    here = newton(jets, stuck.points, owners, others, 60)
    going = np.flatnonzero(here.settled)
    gains, level = np.full(count, np.inf), np.zeros(count, bool)
    for _ in range(_STRIDES):
        if not len(going):
            break
        now, lead = here.take(going), leads[going]
        travelled = (now.points - stuck.starts[going])[lead]
        pull = np.where(others[going] > 0, now.hessian[lead], 0)
        tangent = lead + np.nan_to_num(now.inverse @ pull[:, :, None])[:, :, 0]
        stride = np.where(is_log[going], np.sign(travelled), travelled)
        there = newton(jets, now.points + stride[:, None] * tangent, owners[going], others[going], 60)
        gain = there.values - now.values
        rose = there.settled & (gain > 0)
        fell = there.settled & (gain < -_NEARLY_LEVEL)
        level[going] = np.where(
            rose, gain < _LEVEL * np.clip(abs(now.values), 1, 50), (gains[going] < _NEARLY_LEVEL) & ~fell
        )
        here.put(going[rose], there.take(np.flatnonzero(rose)))
        gains[going] = gain
        going = going[rose & ~level[going]]
    here.status[level] = Status.FLAT
    if len(rest := np.flatnonzero(~level)):
        here.put(rest, newton(jets, here.points[rest], owners[rest], reach[rest], 60))
    return here
