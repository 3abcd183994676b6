"""A positive family with its lower end as a parameter."""

from collections.abc import Callable
from functools import lru_cache

from thetahat.arrays import Floats, Value
from thetahat.errors import ModelError
from thetahat.families.base import Family, for_regression
from thetahat.families.composition import every_start, inherited, user_parts, with_extra
from thetahat.families.density import Nodes
from thetahat.families.domains import real
from thetahat.families.sample import Sample


@lru_cache(maxsize=64)
def shifted_of(base: Family) -> Family:
    if base.support.discrete or base.support.low != 0 or base.has_atom:
        raise ModelError(f"shifted needs a continuous family that starts at 0, and {base.name} is not one.")
    parameters, split = with_extra(base, "shift", real)

    def moved(formula: Callable[..., Value]) -> Callable[..., Value]:
        return lambda x, *args: formula(x - split(args)[1], *split(args)[0])

    def nodes(*args: Floats) -> Nodes:
        own, shift = split(args)
        plain = base.expectation_nodes(own)
        return Nodes(plain.owner, plain.x + shift[plain.owner], plain.probability)

    def start(sample: Sample) -> list[tuple[Floats, ...]]:
        shifts = [sample.minimum - gap * sample.median_and_spread()[1] for gap in (0.5, 0.05, 5)]
        starts = [every_start(base, Sample(sample.y - at[:, None], sample.weights)) for at in shifts]
        return [
            (*own, at)
            for at, found in zip(shifts, starts, strict=True)
            for own in found[: 6 if base.depth else 1]
        ]

    return Family(
        f"shifted({base.name})",
        moved(base.log_density),
        real,
        parameters,
        base.known,
        logcdf=moved(lambda *args: base.log_tail("below", *args)),
        logsf=moved(lambda *args: base.log_tail("above", *args)),
        quantile=lambda q, *args: split(args)[1] + base.quantile_graph(q, *split(args)[0]),
        mean=lambda *args: split(args)[1] + base.mean_graph(*split(args)[0]),
        sampler=lambda generator, size, *args: split(args)[1] + base.draw(generator, size, split(args)[0]),
        start=start,
        regression=lambda: shifted_of(for_regression(base)),
        nodes=nodes,
        below_data=("shift",),
        multimodal=True,
        written_by_user=user_parts(base, lambda *args: split(args)[0]),
        **inherited(base),
    ).made_by(shifted_of, base)
