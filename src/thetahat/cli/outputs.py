"""The files that a command writes: checked before the work, and replaced only once all of it is done."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from thetahat.errors import ModelError

ENDINGS = {"--report": (".html", ".htm"), "--plot": (".png", ".svg", ".pdf")}


def spare_inputs(outputs: Sequence[Path], inputs: Sequence[Path | None]) -> None:
    for target in outputs:
        if target.exists() and any(
            source and source.exists() and target.samefile(source) for source in inputs
        ):
            raise ModelError(f"{target} is one of the inputs. Give the output another name.")


@contextmanager
def drafts(files: Mapping[str, str | None], source: str | None = None) -> Iterator[dict[str, Path]]:
    """For each option that names a file, a draft to write. All take their places if the block succeeds."""
    targets = {option: Path(name) for option, name in files.items() if name is not None}
    if not targets:
        yield {}
        return
    from thetahat.writing import replacing, writable

    spare_inputs([*targets.values()], [Path("/dev/stdin" if source == "-" else source)] if source else [])
    for option, target in targets.items():
        if target.suffix.lower() not in ENDINGS[option]:
            raise ModelError(
                f"The name given to {option} must end in {' or '.join(ENDINGS[option])}: {target}"
            )
        writable(target)
    with ExitStack() as stack:
        yield {option: stack.enter_context(replacing(target)) for option, target in targets.items()}


def save_plot(draw: Callable[[], Any], path: Path) -> None:
    import matplotlib

    matplotlib.use("agg")
    draw().savefig(path, dpi=150)
