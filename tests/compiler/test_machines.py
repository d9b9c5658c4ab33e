"""Other processors, worker threads, and the edges of buffers."""

import os
import platform
import subprocess
import sys
import textwrap
import threading

import numpy as np
import pytest

import tinygrad_edu as tg
from tests.compiler.native import agree, normal, use_threads
from tinygrad_edu.compiler.native.llvm import machine

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX")


def loss(weights, x):
    hidden = np.tanh(x @ weights[0].T)
    return -(hidden @ weights[1]).log_softmax()[np.arange(len(x)), np.arange(len(x)) % 5].mean()


def gradients(x, *weights):
    return tg.value_and_grad(loss)(weights, x)


def arrays(rows=70):
    return normal(rows, 301), normal(45, 301) / 20, normal(45, 5)


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="runs x86-64 code")
def test_generic_x86_64_runs(monkeypatch):
    target = machine.Target(machine.host().triple, "x86-64", "", threads=1)
    monkeypatch.setattr(machine, "host", lambda: target)
    assembly = agree(gradients, *arrays()).show("assembly")
    assert "xmm" in assembly
    assert "ymm" not in assembly


@pytest.mark.parametrize("threads", [2, 3, 8])
@pytest.mark.parametrize("rows", [70, 300, 1031])
def test_whichever_threads_run_the_parts_no_bit_changes(monkeypatch, threads, rows):
    """Another number of threads may choose other kernels, and then agrees only to rounding."""
    use_threads(monkeypatch, threads)
    compiled, inputs = agree(gradients, *arrays(rows)), arrays(rows)
    assert "parts" in compiled.show("plan") or rows == 70
    assert len({compiled(*inputs)[1][0].tobytes() for _ in range(30)}) == 1


def test_a_worker_takes_parts_and_wakes_from_sleep():
    """Part 0 cannot end before part 1 has run, so the caller alone would wait for ever."""
    script = """
        import ctypes
        from tinygrad_edu.compiler.native.llvm import machine
        from tinygrad_edu.compiler.native.run import threads
        threads.host = lambda real=machine.host(): machine.Target(real.triple, real.cpu, real.features, 2)
        threads._SLEEP_MICROSECONDS = 1_000_000_000
        pool, helped = threads.pool(), threading.Semaphore(0)
        @ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p, ctypes.c_int64)
        def kernel(addresses, part):
            helped.release() if part else print(helped.acquire(timeout=30), flush=True)
            return 0
        parallel = ctypes.CFUNCTYPE(None, type(kernel), ctypes.c_void_p, ctypes.c_int64)(pool.parallel)
        pool.wake()
        for _ in range(3):
            time.sleep(0.2)
            parallel(kernel, None, 2)
        os._exit(0)
    """
    assert run(script) == ["True"] * 3


def test_python_threads_share_the_workers():
    functions, expected = [tg.jit(gradients) for _ in range(3)], tg.jit(gradients)(*arrays(300))[1][0]
    inputs, same = arrays(300), []
    for function in functions:
        function(*inputs)

    def repeat(function):
        same.append(all(np.array_equal(function(*inputs)[1][0], expected) for _ in range(100)))

    threads = [threading.Thread(target=repeat, args=(function,)) for function in functions]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert same == [True] * 3


def run(script, **environment):
    prelude = "import os, threading, time, numpy as np, tinygrad_edu as tg\n"
    command = [sys.executable, "-c", prelude + textwrap.dedent(script)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=1200, env=os.environ | environment)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


@posix
def test_workers_end_when_idle_and_survive_fork():
    script = """
        f, x = tg.jit(lambda x: np.tanh(x @ x)), np.eye(300, dtype=np.float32)
        expected = f(x)
        if (child := os.fork()) == 0:
            os._exit(int(not all(np.array_equal(f(x), expected) for _ in range(20))))
        print(os.waitpid(child, 0)[1])
        for thread in threading.enumerate()[1:]:
            thread.join()
        print(np.array_equal(f(x), expected))
    """
    assert run(script, OMP_NUM_THREADS="2") == ["0", "True"]


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_thread_count_follows_affinity_and_environment():
    report = "from tinygrad_edu.compiler.native.llvm.machine import host; print(host().threads)"
    assert run(report, OMP_NUM_THREADS="1") == ["1"]
    assert run("os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]);" + report, OMP_NUM_THREADS="4") == [
        "1"
    ]


@posix
def test_nothing_is_read_outside_an_array():
    """Each input touches a page that may not be read, first at its end and then at its start."""
    script = """
        import ctypes, mmap
        def fenced(shape, at_end):
            size, page = int(np.prod(shape)) * 4, mmap.PAGESIZE
            inner = -(-size // page) * page
            memory = np.frombuffer(mmap.mmap(-1, inner + 2 * page), np.uint8)
            for offset in (0, page + inner):
                assert not ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + offset), page, 0)
            array = np.ndarray(shape, np.float32, memory, page + (inner - size) * at_end)
            array[...] = 1
            return array
        @tg.jit(strict=True)
        def f(a, b):
            return a @ b, b.T @ a.T, a @ a.T, b.T @ b, np.exp(a).sum(0), a.T, a.T * 2, b[::-1, ::2] + 1
        for m, k, n in [(3, 5, 7), (13, 37, 19), (50, 3, 2), (1, 301, 70)]:
            for at_end in (True, False):
                assert (f(fenced((m, k), at_end), fenced((k, n), at_end))[0] == k).all()
        print("done")
    """
    assert run(script) == ["done"]


def test_code_may_die_in_a_garbage_cycle():
    script = """
        import gc
        from tinygrad_edu.compiler.native.llvm import machine
        for _ in range(30):
            cycle = [machine.MachineCode("define i32 @f() { ret i32 1 }", machine.host())]
            cycle.append(cycle)
            del cycle
            gc.collect()
        print("done")
    """
    assert run(script) == ["done"]
