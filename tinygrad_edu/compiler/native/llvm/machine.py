"""The machine that code is made for, and the call into LLVM."""

from __future__ import annotations

import ctypes
import functools
import os
import threading
import weakref
from dataclasses import dataclass
from typing import Any

from .vectors import DType

MOST_PARTS = 63  # the threads keep track of them in the bits of one word
_llvm_lock = threading.Lock()


@dataclass(frozen=True)
class Target:
    triple: str
    cpu: str
    features: str
    threads: int = 1

    @functools.cached_property
    def vector_bytes(self) -> int:
        features = self.features.split(",")
        return 64 if "+avx512f" in features else 32 if "+avx" in features else 16

    @property
    def registers(self) -> int:
        return 32 if self.vector_bytes == 64 or not self.triple.startswith("x86") else 16

    def lanes(self, dtype: DType) -> int:
        return self.vector_bytes // dtype.itemsize

    def parts(self, cycles: float, most: int) -> int:
        """Into how many parts, at most `most`, to cut work. Spare ones let a quick thread help a slow one."""
        return min(most, MOST_PARTS, self.threads * min(8, max(1, int(cycles / self.threads / 400_000))))


@functools.cache
def _llvm() -> Any:
    import llvmlite.binding as llvm

    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    if llvm.llvm_version_info[0] == 20:  # in llvmlite 0.45 to 0.47, this pass now and then aborts the process
        llvm.set_option("", "-disable-copyprop")
    return llvm


@functools.cache
def missing_llvm() -> str | None:
    """Why nothing can be compiled here, and what to do about it; or `None` if all is well."""
    try:
        _llvm()
    except (ImportError, OSError) as error:
        cause = str(error).partition("\n")[0]
        return (
            f"Compiling needs llvmlite, which did not load ({cause}). Run pip install llvmlite. "
            "On an Intel Mac it needs Python 3.13 or older, and on Windows on ARM 3.12 or newer."
        )
    return None


@functools.cache
def host() -> Target:
    llvm = _llvm()
    features = llvm.get_host_cpu_features().flatten()
    return Target(llvm.get_process_triple(), llvm.get_host_cpu_name(), features, _thread_count())


def _thread_count() -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(allowed, int(asked) if asked.isdecimal() and int(asked) else 8)


def _optimized(text: str, target: Target) -> tuple[Any, Any]:
    """Kernels are written as vector code already, so a few cheap passes do what -O2 would."""
    llvm = _llvm()
    machine = llvm.Target.from_triple(target.triple).create_target_machine(
        cpu=target.cpu, features=target.features, opt=2, jit=True
    )
    # llvmlite 0.44, which Colab's numba needs, has LLVM 15. There `ptr` must be asked for, in our own context
    # so that numba is not disturbed, and the passes have other names.
    old = llvm.llvm_version_info < (16,)
    context = llvm.ContextRef(llvm.ffi.lib.LLVMPY_ContextCreate(True)) if old else llvm.create_context()
    module = llvm.parse_assembly(text, context)
    module.triple, module.data_layout = target.triple, str(machine.target_data)
    passes = llvm.create_module_pass_manager() if old else llvm.create_new_module_pass_manager()
    passes.add_always_inliner_pass()
    (passes.add_global_dce_pass if old else passes.add_global_dead_code_eliminate_pass)()
    passes.add_sroa_pass()  # lifts the inlined kernels' arrays of addresses into registers,
    passes.add_sroa_pass()  # and then the small buffers that those pointed to
    (passes.add_cfg_simplification_pass if old else passes.add_simplify_cfg_pass)()
    tuning = llvm.create_pipeline_tuning_options(speed_level=1)
    passes.run(module, *([] if old else [llvm.create_pass_builder(machine, tuning)]))
    module.verify()  # raises, where the code generator would abort the process
    return module, machine


def lend_from_python(*names: str) -> None:
    """Let machine code call these functions of the interpreter."""
    for name in names:
        _llvm().add_symbol(name, ctypes.cast(getattr(ctypes.pythonapi, name), ctypes.c_void_p).value)


class MachineCode:
    """LLVM text, compiled and loaded. The code lives as long as this object."""

    def __init__(self, text: str, target: Target) -> None:
        with _llvm_lock:
            self._engine = _llvm().create_mcjit_compiler(*_optimized(text, target))
            self._engine.finalize_object()
        # Left to the cycle collector, the engine might be closed after the LLVM context that it needs.
        weakref.finalize(self, self._engine.close).atexit = False

    def address(self, function: str) -> int:
        return int(self._engine.get_function_address(function))


load = functools.lru_cache(64)(MachineCode)


def assembly(text: str, target: Target) -> str:
    """The machine's instructions for `text`. The target need not be this machine."""
    with _llvm_lock:
        module, machine = _optimized(text, target)
        return str(machine.emit_assembly(module))
