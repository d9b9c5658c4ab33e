"""Random programs agree four ways: reverse mode, forward mode, finite differences, compiled and eager.

The suite runs a few. For a long run, give a number of seeds, or a range of them:

    TINYGRAD_EDU_PROGRAMS=100000 pytest tests/test_random_programs.py -k seeded_eager -s
    TINYGRAD_EDU_PROGRAMS=2000:5000 pytest tests/test_random_programs.py -k seeded_compiled -s
"""

import os
from collections import Counter
from random import Random

import numpy as np
import pytest
from hypothesis import given, settings

import tinygrad_edu as tg
from tinygrad_edu.engine.ops import ALL
from tinygrad_edu.testing import gradcheck, strategies
from tinygrad_edu.testing.programs import Program, random_program

DTYPES = (np.float64, np.float32)


def reverse(program, upstream, *inputs):
    """The output, then the gradient of each input."""
    out, pullback = tg.vjp(program, *inputs)
    return out, *pullback(upstream)


def forward(program, inputs, tangents):
    return [tg.jvp(program, inputs, tangents)[1]]


def with_rounding_errors(program, dtype, rng):
    """The program with each line off by a few roundings, at random."""

    def blur(x):
        size = (2 + x.size**0.5 / 2) * np.finfo(dtype).eps  # the errors of a long sum can all lean one way
        return x * (1 + size * rng.normal(size=x.shape)) + size * rng.normal(size=x.shape)

    names = [line.partition(" = ")[0] for line in program.lines]
    lines = [f"{x} = blur({x})" for x in program.arguments]
    lines += [step for name, line in zip(names, program.lines) for step in (line, f"{name} = blur({name})")]
    blurred = Program(["blur", *program.arguments], lines, f"blur({program.result})")
    return lambda *inputs: blurred(blur, *inputs)


def assert_agree(what, got, expected, dtype, program, compute, tally):
    """Equal to rounding. Failing that, `compute(program)` shows how much rounding matters here."""
    got, expected = ([np.asarray(x, np.float64) for x in side] for side in (got, expected))
    assert [x.shape for x in got] == [x.shape for x in expected], what
    gaps = np.array([abs(a - b).max(initial=0) for a, b in zip(got, expected)])
    allowed = 100 * np.finfo(dtype).eps * np.array([abs(x).max(initial=1) for x in expected])
    tally["comparisons"] += 1
    if not (gaps <= allowed).all():
        tally["of them sensitive to rounding"] += 1
        rng = np.random.default_rng(0)
        runs = [compute(with_rounding_errors(program, dtype, rng)) for _ in range(24)]
        allowed += 4 * np.array([np.ptp(x, axis=0).max(initial=0) for x in map(np.array, zip(*runs))])
    assert (gaps <= allowed).all(), f"{what} in {dtype.__name__}: off by {gaps}, with {allowed} allowed"


def like(arrays, rng, dtype=np.float32):
    """Random arrays of the same shapes. By default they lose nothing in either dtype."""
    return [rng.normal(size=x.shape).astype(dtype) for x in arrays]


def cast(arrays, dtype):
    return [x.astype(dtype) for x in arrays]


def check_eager(program, values, tally):
    rng = np.random.default_rng(0)
    inputs = [x.numpy().astype(np.float32) for x in values]
    tangents, upstream = like(inputs, rng), like([program(*values)], rng)

    # Finite differences, along one random direction for each input.
    def along_tangents(*steps):
        return program(*(x + step * d for x, step, d in zip(inputs, steps, tangents)))

    gradcheck(along_tangents, *[0.0] * len(inputs))

    def backward_in(dtype):
        return lambda program: reverse(program, *cast(upstream + inputs, dtype))

    exact = backward_in(np.float64)(program)
    for dtype in DTYPES:
        leaves = [tg.Value(x) for x in cast(inputs, dtype)]
        out = program(*leaves)
        out.backward(upstream[0])
        found = [out.numpy(), *(x.grad for x in leaves)]
        (slope,) = forward(program, cast(inputs, dtype), cast(tangents, dtype))
        assert all(x.dtype == dtype for x in (*found, slope))
        assert_agree("backward() and vjp", found, exact, dtype, program, backward_in(np.float64), tally)

        # Forward against reverse: u · (J v) = (uᵀ J) · v. Both take the same side of every kink.
        left = np.float64(upstream[0]) * slope
        right = np.concatenate([np.float64(g) * d for g, d in zip(found[1:], tangents)], axis=None)
        size = 1 + abs(left).sum() + abs(right).sum()

        def difference(program, size=size):
            (slope,) = forward(program, cast(inputs, np.float64), cast(tangents, np.float64))
            return [np.sum(upstream[0] * slope) / size]

        assert_agree(
            "jvp and vjp", [left.sum() / size], [right.sum() / size], dtype, program, difference, tally
        )


def check_compiled(program, values, tally):
    rng = np.random.default_rng(0)
    shapes = [program(*values), *values]
    compiled = tg.jit(lambda *arrays: reverse(program, *arrays), strict=True)
    for dtype in DTYPES:
        compiled(*like(shapes, rng, dtype))  # the first call records, and gives the eager result
        drawn = cast([*like(shapes[:1], rng), *(x.numpy() for x in values)], dtype)
        for arrays in (drawn, like(shapes, rng, dtype)):
            got, expected = compiled(*arrays), reverse(program, *arrays)
            assert [x.dtype for x in got] == [x.dtype for x in expected]

            def in_float64(program, arrays=arrays):
                return reverse(program, *cast(arrays, np.float64))

            assert_agree("compiled and eager", got, expected, dtype, program, in_float64, tally)


def run_seeds(check, default):
    seeds = range(*map(int, os.environ.get("TINYGRAD_EDU_PROGRAMS", default).split(":")))
    tally, failures = Counter(), []
    for seed in seeds:
        program, *values = random_program(Random(seed))
        try:
            check(program, values, tally)
        except Exception as error:
            failures.append(f"seed {seed}, shapes {[x.shape for x in values]}\n{program}\n{error!r}")
            print(failures[-1], flush=True)
        if seed % 1000 == 999:
            print(f"up to seed {seed}: {len(failures)} failures", flush=True)
    print(f"{len(seeds)} programs, {len(failures)} failures, {dict(tally)}")
    assert not failures, "\n\n".join(failures[:5])
    assert tally["of them sensitive to rounding"] <= 1 + tally["comparisons"] / 50


def test_seeded_eager_programs():
    run_seeds(check_eager, "150")


def test_seeded_compiled_programs():
    run_seeds(check_compiled, "10")


@settings(max_examples=25, derandomize=True, database=None, deadline=None)
@given(strategies.expressions())
def test_drawn_programs(drawn):
    program, *values = drawn
    check_eager(program, values, Counter())


def test_programs_cover_the_awkward_cases():
    drawn = [random_program(Random(seed)) for seed in range(300)]
    shapes = {x.shape for _, *values in drawn for x in values}
    assert () in shapes
    assert {0, 1, 2, 7, 8, 9, 17, 33} <= {n for shape in shapes for n in shape}
    source = "\n".join(repr(program) for program, *_ in drawn)
    for piece in (
        ".T",
        ":-1",
        ":2",
        "[[",
        "np.concatenate",
        " @ ",
        "np.where",
        ".max(",
        "None",
        "tg.scan",
        "tg.random",
    ):
        assert piece in source


@pytest.mark.parametrize("name", ["tanh", "matmul", "concatenate"])
def test_a_slightly_wrong_derivative_is_noticed(name, monkeypatch):
    first, *others = ALL[name].derivatives
    monkeypatch.setattr(ALL[name], "derivatives", (lambda *a, **k: first(*a, **k) * 1.001, *others))
    with pytest.raises(AssertionError, match=name):
        for seed in range(100):
            program, *values = random_program(Random(seed))
            check_eager(program, values, Counter())
