"""Machine code from the cache or from Numba, as a function that releases the GIL.

An entry is a self-contained object file, so loading one needs llvmlite and not Numba, whose
import and start-up take ten times as long.
"""

import ctypes
import hashlib
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from thetahat.native import store
from thetahat.native.tier import Recipe

SCIPY_PREFIX = "thetahat.scipy."

_engines: list[Any] = []  # an engine owns the memory that its code runs from


@cache
def _processor() -> tuple[str, str]:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    try:
        features = llvm.get_host_cpu_features().flatten()
    except RuntimeError:
        features = ""
    return llvm.get_host_cpu_name(), features


def target_machine() -> Any:
    name, features = _processor()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    reloc = "static" if target.name.startswith("x86") else "default"
    return target.create_target_machine(name, features, opt=3, reloc=reloc, codemodel="jitdefault", jit=True)


@cache
def _toolchain() -> str:
    helpers = [Path(__file__).with_name(name).read_text() for name in ("compiler.py", "simd.py")]
    return "\n".join([llvmlite.__version__, llvm.get_process_triple(), *_processor(), *helpers])


def link_scipy(symbol: str) -> None:
    """Point the symbol at the all-double version of a function in scipy.special.cython_special."""
    from scipy.special import cython_special

    api = ctypes.pythonapi
    name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", api))
    pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", api)
    )
    for name, capsule in cython_special.__pyx_capi__.items():
        if re.fullmatch(rf"(__pyx_fuse_[\d_]+)?{symbol.removeprefix(SCIPY_PREFIX)}", name):
            signature = name_of(capsule)
            if re.fullmatch(rb"double \((double, )+int __pyx_skip_dispatch\)", signature):
                llvm.add_symbol(symbol, pointer_of(capsule, signature))
                return
    raise LookupError(f"SciPy exports no {symbol}")


def obtain(recipe: Recipe, build: bool) -> Callable[..., Any] | None:
    """The recipe's machine code. If the cache lacks it, it is compiled only when `build` is set."""
    key = hashlib.sha256((_toolchain() + recipe.text).encode()).hexdigest()[:40]
    payload = store.read(key)
    if payload is None:
        if not build:
            return None
        from thetahat.native import compiler

        module, entry = compiler.optimized_module(recipe)
        needs = [function.name for function in module.functions if function.name.startswith(SCIPY_PREFIX)]
        payload = " ".join([entry, *needs]).encode() + b"\n" + target_machine().emit_object(module)
        store.write(key, payload)
    header, _, code = payload.partition(b"\n")
    entry, *needs = header.decode().split()
    for symbol in needs:
        link_scipy(symbol)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target_machine())
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    _engines.append(engine)
    prototype = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.py_object] * recipe.arity)
    return prototype(engine.get_function_address(entry))
