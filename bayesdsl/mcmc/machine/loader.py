"""Kernels as object code: compiled by Numba once, and afterwards loaded from a cache without importing it."""

import ctypes
import functools
import hashlib
import importlib
import os
import threading
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import llvmlite
import llvmlite.binding as llvm
import platformdirs

from bayesdsl.mcmc.context import Context

ENTRY = "bayesdsl_kernel"
HERE = Path(__file__).parent
DIGEST_SIZE = hashlib.sha256().digest_size

Entry = Callable[[int], None]

_loaded: dict[str, tuple[Entry, Any]] = {}
_lock = threading.Lock()


def load(name: str, context: Context) -> Entry:
    """The function `run` of the module `name` in this package. It takes a record's address and releases the GIL."""
    with _lock, context.compiling():
        if name not in _loaded:
            code = _read(name)
            if code is None:
                context.announce("compiling the sampler (first run only)")
                code = _compile(name)
                _write(name, code)
            engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine())
            engine.add_object_file(llvm.ObjectFileRef.from_data(code))
            engine.finalize_object()
            _loaded[name] = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(engine.get_function_address(ENTRY)), engine
        return _loaded[name][0]


def cache_folders() -> list[Path]:
    return [HERE / "__pycache__", platformdirs.user_cache_path("bayesdsl")]


def _machine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        cpu=llvm.get_host_cpu_name(), features=llvm.get_host_cpu_features().flatten(), opt=3, jit=True
    )


def _compile(name: str) -> bytes:
    compiled = importlib.import_module(f"{__package__}.{name}").entry()
    module = llvm.parse_assembly(compiled.inspect_llvm())
    module.get_function(compiled.native_name).name = ENTRY
    for each in (*module.functions, *module.global_variables):
        if not each.is_declaration and each.name != ENTRY:
            each.linkage = "internal"
    machine = _machine()
    passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=2))
    passes.getModulePassManager().run(module, passes)
    return bytes(machine.emit_object(module))


@functools.cache
def _fingerprint() -> str:
    host = f"{llvmlite.__version__} {llvm.get_process_triple()} {llvm.get_host_cpu_features().flatten()}"
    sources = b"".join(path.read_bytes() for path in sorted(HERE.glob("*.py")))
    return hashlib.sha256(host.encode() + sources).hexdigest()[:20]


def _places(name: str) -> list[Path]:
    return [folder / f"{name}-{_fingerprint()}.kernel" for folder in cache_folders()]


def _read(name: str) -> bytes | None:
    for place in _places(name):
        with suppress(OSError):
            stored = place.read_bytes()
            # Loading a damaged file would crash the process.
            if stored[:DIGEST_SIZE] == hashlib.sha256(stored[DIGEST_SIZE:]).digest():
                return stored[DIGEST_SIZE:]
    return None


def _write(name: str, code: bytes) -> None:
    for place in _places(name):
        with suppress(OSError):
            place.parent.mkdir(parents=True, exist_ok=True)
            draft = place.with_suffix(f".{uuid.uuid4().hex}")
            draft.write_bytes(hashlib.sha256(code).digest() + code)
            os.replace(draft, place)
            return
