"""Writing a file so that a failure leaves the old one as it was."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def writable(path: str | os.PathLike[str]) -> Path:
    """Raise now whatever would stop a file being written there."""
    path = Path(path)
    if path.exists() and not path.is_file():
        raise OSError(f"Cannot write {path}: it is not a regular file.")
    folder = path.resolve().parent
    if not folder.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: its folder does not exist.")
    if not os.access(folder, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
        raise PermissionError(f"Cannot write {path}: permission denied.")
    return path


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """A draft that takes the target's place if all goes well."""
    real = target.resolve()
    with tempfile.TemporaryDirectory(dir=real.parent, prefix=".thetahat-") as folder:
        draft = Path(folder, "draft" + target.name.lower()[-16:])
        yield draft
        if real.exists():
            shutil.copymode(real, draft)
        draft.replace(real)
