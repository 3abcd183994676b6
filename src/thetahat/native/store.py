"""The per-user disk cache of machine code. Every entry is disposable."""

import contextlib
import hashlib
import os
import tempfile
import time
from pathlib import Path

MAX_ENTRIES = 4000  # about 10 kB each
_DIGEST_BYTES = 32
_DRAFT_SECONDS = 3600


def folder() -> Path:
    if chosen := os.environ.get("THETAHAT_CACHE_DIR"):
        return Path(chosen)
    import platformdirs

    return platformdirs.user_cache_path("thetahat")


def _digest(key: str, payload: bytes) -> bytes:
    return hashlib.sha256(key.encode() + payload).digest()


def read(key: str) -> bytes | None:
    """The entry, or None if it is absent, damaged or another user's."""
    try:
        with (folder() / f"{key}.kernel").open("rb") as file:
            if hasattr(os, "getuid") and os.fstat(file.fileno()).st_uid != os.getuid():
                return None
            digest, payload = file.read(_DIGEST_BYTES), file.read()
    except OSError:
        return None
    return payload if digest == _digest(key, payload) else None


def write(key: str, payload: bytes) -> None:
    """Store the entry by an atomic rename. A folder that cannot be written only costs speed."""
    with contextlib.suppress(OSError):
        place = folder()
        place.mkdir(parents=True, exist_ok=True, mode=0o700)
        handle, draft = tempfile.mkstemp(dir=place, prefix="thetahat-", suffix=".draft")
        try:
            with os.fdopen(handle, "wb") as file:
                file.write(_digest(key, payload) + payload)
            os.replace(draft, place / f"{key}.kernel")
        finally:
            Path(draft).unlink(missing_ok=True)
        _tidy(place)


def _tidy(place: Path) -> None:
    """Remove the drafts of processes that were killed, and the oldest entries past the limit."""
    for draft in place.glob("thetahat-*.draft"):
        if draft.stat().st_mtime < time.time() - _DRAFT_SECONDS:
            draft.unlink(missing_ok=True)
    entries = list(place.glob("[0-9a-f]" * 40 + ".kernel"))
    if len(entries) > MAX_ENTRIES:
        for entry in sorted(entries, key=lambda entry: entry.stat().st_mtime)[: -MAX_ENTRIES // 2]:
            entry.unlink(missing_ok=True)
