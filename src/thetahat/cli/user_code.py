"""Python that the user names on the command line: file.py:name, or an expression."""

import ast
import hashlib
import re
import sys
import traceback
from collections.abc import Callable, Iterable
from pathlib import Path
from types import ModuleType
from typing import Any

from thetahat.errors import ModelError, unknown_name

_PREFIX = "_thetahat_user_"
_FUNCTIONS = (
    "exp expm1 log log1p log2 log10 sqrt abs sin cos tan arcsin arccos arctan sinh cosh tanh "
    "minimum maximum where pi"
)


def is_reference(text: str) -> bool:
    return bool(re.fullmatch(r".+\.py:\w+", text.strip(), re.IGNORECASE))


def load(reference: str) -> Any:
    file, name = reference.strip().rsplit(":", 1)
    path = Path(file).expanduser()
    source = path.read_bytes()
    key = _PREFIX + hashlib.sha256(bytes(path.resolve()) + source).hexdigest()[:12]
    if (module := sys.modules.get(key)) is None:
        module = sys.modules[key] = ModuleType(key)
        module.__file__ = str(path)
        sys.path.append(str(path.resolve().parent))  # so that it can import its neighbours
        try:
            exec(compile(source, str(path), "exec"), vars(module))
        except BaseException as error:
            del sys.modules[key]
            if isinstance(error, SyntaxError):
                raise ModelError(f"{file}, line {error.lineno}: {error.msg}.") from None
            raise
    if not hasattr(module, name):
        own = [key for key, value in vars(module).items() if callable(value) and not key.startswith("_")]
        raise ModelError(unknown_name(f"name in {file}:", name, own))
    return getattr(module, name)


def place_of(error: BaseException) -> str:
    """The last line of the user's own code that an error passed through."""
    places = [
        f"{frame.f_code.co_filename}, line {line}"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__", "").startswith(_PREFIX)
    ]
    return places[-1] if places else ""


def function(text: str, known: Iterable[str]) -> tuple[Callable[..., Any], list[str]]:
    """An expression as a function, and the names that it takes. `known` names hide NumPy's; ^ is a power."""
    import numpy as np

    space = {"__name__": _PREFIX, "np": np} | {name: getattr(np, name) for name in _FUNCTIONS.split()}
    try:
        tree = ast.parse(text.strip().replace("^", "**"), mode="eval")
    except (SyntaxError, ValueError) as error:
        raise ModelError(
            f"Cannot read the expression {text!r:.80}: {getattr(error, 'msg', error)}."
        ) from None
    called = {node.func for node in ast.walk(tree) if isinstance(node, ast.Call)}
    used = [node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and node not in called]
    names = [name for name in dict.fromkeys(used) if name in known or name not in space]
    source = f"lambda {', '.join(names)}: {ast.unparse(tree)}"
    return eval(compile(source, repr(text), "eval"), space), names
