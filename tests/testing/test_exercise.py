"""One answer to one exercise: the verdict, and what the student is told."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import strategies as st

from tests.testing.classroom import EXERCISES, RIGHT, WRONG
from tinygrad_edu.nn import functional as F
from tinygrad_edu.testing import Exercise, GradientError
from tinygrad_edu.testing.grading.trials import attempt
from tinygrad_edu.testing.strategies import labels, shaped, values


def feedback(exercise, *answer):
    with pytest.raises(GradientError) as caught:
        exercise.check(*answer)
    return caught.value


@pytest.mark.parametrize("answer", RIGHT, ids=lambda answer: answer.exercise)
def test_right_answers(answer, capsys):
    EXERCISES[answer.exercise].check(*answer.functions())
    assert "both passes are right" in capsys.readouterr().out


@pytest.mark.parametrize("answer", WRONG, ids=lambda answer: answer.exercise)
def test_mistakes_are_found_on_small_inputs_and_named(answer):
    error = feedback(EXERCISES[answer.exercise], *answer.functions())
    assert answer.says in str(error)
    assert sum(x.size for x in error.inputs) <= 7


def test_the_feedback_carries_the_facts():
    exercise = Exercise("cube", lambda a, b: a + b**3, st.just((np.array([1.0, 1.0]), np.array([0.0, 2.0]))))
    error = feedback(exercise, exercise.reference, lambda grad, a, b: (grad, grad * b**2))
    assert (error.argument, error.index) == (1, (1,))
    assert (error.expected, error.actual) == pytest.approx(error.upstream[1] * np.array([12, 4]))
    assert all(piece in str(error) for piece in ("gradient of b", "[0., 2.]", "0.33333 times"))


def test_the_forward_pass_alone(capsys):
    EXERCISES["sigmoid"].check(lambda x: 1 / (1 + np.exp(-x)))
    assert "forward pass is right" in capsys.readouterr().out
    assert "The output is wrong" in str(feedback(EXERCISES["sigmoid"], np.tanh))


def test_a_missing_transpose_between_square_matrices():
    exercise = Exercise("product", lambda x, w: x @ w, shaped("2 2, 2 2"))
    error = feedback(exercise, np.matmul, lambda grad, x, w: (grad @ w, x.T @ grad))
    assert "transpose of w" in error.hint
    assert "the transpose of what" in feedback(exercise, np.matmul, lambda g, x, w: (g @ w.T, g.T @ x)).hint


@pytest.mark.parametrize("shape", [None, (8, 8)])
def test_at_a_kink_any_finite_slope_will_do(shape):
    exercise = Exercise("absolute", lambda x: abs(x), values(shape))
    exercise.check(abs, lambda grad, x: grad * np.sign(x))
    exercise.check(abs, lambda grad, x: np.where(x >= 0, grad, -grad))
    assert "kink" in feedback(exercise, abs, lambda grad, x: grad * x / abs(x)).hint
    assert "x is negative" in feedback(exercise, abs, lambda grad, x: grad * (x > 0)).hint


def test_kinks_that_cancel():
    exercise = Exercise("both", lambda x, a: np.maximum(x, 0) - a * np.maximum(-x, 0), shaped("1, 1"))
    exercise.check(exercise.reference, lambda g, x, a: (g * (x > 0) + g * a * (x < 0), g * np.minimum(x, 0)))


def test_a_threshold_that_both_branches_leave_out():
    exercise = Exercise("huber", lambda x: np.where(abs(x) < 1, x * x / 2, abs(x) - 0.5), values())
    error = feedback(
        exercise, exercise.reference, lambda g, x: g * (x * (abs(x) < 1) + np.sign(x) * (abs(x) > 1))
    )
    assert abs(error.inputs[0][error.index]) == 1


def test_assigning_to_elements_is_no_mistake_though_a_scalar_has_none():
    def backward(grad, x):
        dx = grad * 1
        dx[x < 0] = 0
        return dx

    Exercise("relu", lambda x: np.maximum(x, 0), values()).check(lambda x: x * (x > 0), backward)


def test_the_edge_of_the_domain_and_large_inputs():
    Exercise("root", np.sqrt, values(min_value=0)).check(np.sqrt, lambda grad, x: grad / 2 / np.sqrt(x))
    exercise = Exercise("log", np.log, values(min_value=1e8, max_value=1e9))
    assert "sign" in feedback(exercise, np.log, lambda grad, x: -grad / x).hint


def test_several_outputs_with_and_without_a_cache():
    def backward(grads, x):
        return grads[0] * np.cos(x) - grads[1] * np.sin(x)

    exercise = Exercise("circle", lambda x: (np.sin(x), np.cos(x)), shaped("n"))
    exercise.check(exercise.reference, backward)
    exercise.check(lambda x: (np.sin(x), np.cos(x), x), backward)
    exercise.check(lambda x: ((np.sin(x), np.cos(x)), x), backward)
    assert "2 output(s)" in str(feedback(exercise, np.sin, backward))


def test_the_reference_may_be_a_solution_with_a_cache_or_a_library_function():
    Exercise("square", lambda x: (x * x, (x,)), shaped("n")).check(np.square, lambda grad, x: 2 * grad * x)
    relu = Exercise("relu", lambda x: (x * (x > 0), x > 0), shaped("n"))
    relu.check(lambda x: np.maximum(x, 0), lambda grad, x: grad * (x > 0))
    answer = next(answer for answer in RIGHT if answer.exercise == "loss")
    Exercise("loss", F.cross_entropy, labels(shaped("2 3"))).check(*answer.functions())


def test_an_error_in_forward_is_shown_for_a_backward_that_needs_its_cache():
    outcomes = attempt(
        "backward", lambda x, w, b: 1 / 0, lambda grad, cache: cache, EXERCISES["dense"].key.trials
    )
    assert "ZeroDivisionError" in outcomes[0].fault


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: Exercise(np.sin, values()), "Give a name"),
        (lambda: Exercise("my sine", np.sin, values()), "underscores"),
        (lambda: Exercise("sine", np.sin), "strategies"),
        (lambda: Exercise("sine", np.sin, values), "brackets"),
        (lambda: Exercise("sine", np.sin, values(), points=-1), "points"),
        (lambda: Exercise("sine", np.sin, values()).check(np.sin(1.0)), "functions themselves"),
        (lambda: Exercise("log", np.log, values(max_value=-1)).check(np.log), "domain"),
        (lambda: Exercise("f", lambda x: x * np.random.rand(), values()).check(abs), "random"),
        (lambda: Exercise("f", np.float32, values()).check(abs), "float64"),
        (lambda: Exercise("f", abs, values((200, 200))).check(abs), "too large"),
        (lambda: Exercise("f", lambda x: x @ x, values((2, 3))).check(abs), "in the exercise 'f' itself"),
    ],
)
def test_a_teachers_mistakes(mistake, message):
    with pytest.raises((TypeError, ValueError), match=message):
        mistake()


def test_the_inputs_do_not_depend_on_what_is_imported(tmp_path):
    (tmp_path / "unrelated.py").write_text(f"NUMBERS = {list(range(100, 900, 7))}")
    program = """
import sys
from hypothesis import strategies as st
from tinygrad_edu.testing.draws import examples
before = examples((st.integers(0, 1000),), 200, seed=0)
sys.path.append(sys.argv[1])
import unrelated
assert examples((st.integers(0, 1000),), 200, seed=0) == before
"""
    subprocess.run([sys.executable, "-c", program, tmp_path], cwd=Path(__file__).parents[2], check=True)
