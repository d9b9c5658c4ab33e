import numpy as np
import pytest

import tinygrad_edu as tg
from tests.training.runs import assert_same, data, fit, line, state
from tinygrad_edu import Value, nn, optim


@pytest.mark.parametrize("compile", [True, False])
@pytest.mark.parametrize("search", [None, "strong_wolfe"])
def test_fit_finds_the_least_squares_line(search, compile):
    (x, y), (model, _) = data(), line()
    fit(model, optim.LBFGS(model.parameters(), line_search_fn=search), compile=compile)
    expected = np.linalg.lstsq(np.c_[x, np.ones(len(x))], y[:, 0])[0]
    np.testing.assert_allclose(nn.parameters_to_vector(model.parameters()).numpy(), expected, atol=1e-4)


@pytest.mark.parametrize("moves", [1, 3])
def test_a_run_resumes_bit_for_bit(moves, tmp_path):
    models = [nn.MLP(3, [4, 1], "tanh") for _ in range(2)]
    runs = [(m, optim.LBFGS(m.parameters(), max_iter=moves, line_search_fn="strong_wolfe")) for m in models]
    fit(*runs[0], epochs=1, compile=False)
    tg.save(tmp_path / "run", *runs[0])
    tg.load(tmp_path / "run", *runs[1])
    for run in runs:
        fit(*run, compile=False)
    assert_same(state(*runs[0]), state(*runs[1]))
    assert models[1][0].weight.dtype == np.float32


@np.errstate(all="ignore")
def test_the_search_steps_back_from_where_the_loss_is_nan():
    w, frozen = Value(5.0), Value(1.0, requires_grad=False)
    optimizer = optim.LBFGS([frozen, w], lr=100, max_eval=100, line_search_fn="strong_wolfe")

    def closure():
        optimizer.zero_grad()
        (loss := w * frozen - w.log()).backward()
        return loss

    optimizer.step(closure)
    assert w.item() == pytest.approx(1, abs=1e-3) and frozen.item() == 1


@np.errstate(all="ignore")
def test_a_nan_loss_stops_fit_and_moves_nothing():
    model = line()[0]
    with pytest.raises(FloatingPointError, match="epoch 1"):
        fit(model, optim.LBFGS(model.parameters()), loss=lambda p, t: p.log().mean(), compile=False)
    assert_same(state(model), state(line()[0]))


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda w: optim.LBFGS([w]).step(), r"step\(closure\)"),
        (lambda w: optim.LBFGS([w]).step(lambda: None), "return the loss"),
        (lambda w: optim.LBFGS([w], line_search_fn="wolfe"), "'strong_wolfe'"),
        (lambda w: optim.LBFGS([w], history_size=0), "history_size"),
        (lambda w: optim.LBFGS([{"params": [w]}, {"params": [Value(1.0)]}]), "one group"),
    ],
)
def test_mistakes_are_named(mistake, words):
    with pytest.raises((TypeError, ValueError), match=words):
        mistake(Value(1.0))
