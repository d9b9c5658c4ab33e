import functools
import threading
from concurrent.futures import ThreadPoolExecutor

import matplotlib.pyplot as plt
import numpy as np
import pytest

import tinygrad_edu as tg
from tests.training.runs import assert_same, data, line, network, state
from tinygrad_edu import nn


@pytest.mark.parametrize("batch_size", [None, 1, 7, 100])
def test_predict_runs_in_eval_mode_and_changes_nothing(batch_size):
    (x, _), (model, _) = data(), network()
    before, predictions = state(model), tg.predict(model, x.tolist(), batch_size)
    assert type(predictions) is np.ndarray and all(module.training for module in model.modules())
    assert_same(state(model), before)
    np.testing.assert_allclose(predictions, model.eval()(x).numpy(), atol=1e-12)


@pytest.mark.parametrize(
    "wrap",
    [lambda net: lambda x: net(x), lambda net: net.forward, functools.partial, tg.jit],
    ids=["lambda", "method", "partial", "jit"],
)
def test_predict_reaches_a_wrapped_model(wrap):
    (x, _), (model, _) = data(), network()
    wrapped = wrap(model)
    with tg.no_grad():
        for _ in range(3):  # jit now has a recording in training mode, which must not serve
            wrapped(tg.Value(x, requires_grad=False))
    before, answers = state(model), [tg.predict(wrapped, x) for _ in range(3)]
    assert_same(state(model), before)
    with tg.no_grad():
        wrapped(tg.Value(x, requires_grad=False))
    assert state(model)["1.num_batches_tracked"] == 4
    model.load_state_dict(before)
    np.testing.assert_allclose(answers, [model.eval()(x).numpy()] * 3, atol=1e-12)


def test_eval_mode_is_for_the_predicting_thread_alone():
    (x, _), (model, _), meeting = data(), network(), threading.Barrier(5, timeout=30)

    def waiting(x):
        meeting.wait()
        meeting.wait()
        return model(x)

    with ThreadPoolExecutor(4) as pool:
        answers = [pool.submit(tg.predict, waiting, x) for _ in range(4)]
        meeting.wait()
        meanwhile = [module.training for module in model.modules()]
        meeting.wait()
    assert all(meanwhile) and all(module.training for module in model.modules())
    assert all(np.array_equal(answer.result(), model.eval()(x).numpy()) for answer in answers)


def test_a_mode_set_during_predict_lasts_for_that_call():
    dropout, ones = nn.Dropout().eval(), np.ones(100)
    assert set(tg.predict(lambda x: dropout.train()(x), ones)) == {0, 2} and not dropout.training
    dropout.train()
    assert set(tg.predict(lambda x: dropout.train().eval()(x), ones)) == {1} and dropout.training


def test_predict_keeps_no_graph_and_hands_over_batches():
    (model, _), outputs = line(), []
    tg.predict(lambda x: outputs.append(model(x)) or outputs[-1], data()[0], batch_size=10)
    assert [len(output) for output in outputs] == [10, 10, 2]
    assert not any(output.requires_grad for output in outputs)


def test_predictions_can_be_written_without_harm():
    (x, _), (model, _) = data(), line()
    tg.predict(nn.Identity(), x)[:] = 0
    tg.predict(lambda x: model.weight, x)[:] = 0
    assert x.all() and model.weight.numpy().all()


def test_predict_takes_no_rows_and_indices():
    assert tg.predict(line()[0], np.empty((0, 3)), batch_size=4).shape == (0, 1)
    table = nn.Embedding(5, 2)
    assert np.array_equal(tg.predict(table, [4, 0]), table.weight.numpy()[[4, 0]])


def test_predict_restores_the_mode_after_an_error():
    model, _ = network()
    with pytest.raises(ValueError, match="3"):
        tg.predict(model, np.ones((2, 5)))
    assert model.training


@pytest.mark.parametrize(
    ("model", "x", "message"),
    [
        (nn.Identity, [1], "is a class"),
        ([1], nn.Identity(), "first argument must be the model"),
        (nn.Identity(), 3, "one row per example"),
        (nn.Identity(), [["a"]], "TableEncoder"),
        (lambda x: None, [1], "return"),
    ],
)
def test_predict_names_mistakes(model, x, message):
    with pytest.raises((TypeError, ValueError), match=message):
        tg.predict(model, x)


def test_the_best_epoch_goes_by_validation_and_is_never_a_nan():
    assert tg.History(loss=[3, 1, 2]).best_epoch == 1
    assert tg.History(loss=[3, 2, 1, 0], val_loss=[np.nan, 5, 4, 4]).best_epoch == 2


def test_a_history_prints_as_one_short_line():
    history = tg.History(loss=[0.5] * 1000, metrics={"r2": [0.25] * 1000})
    assert repr(history) == "History(1000 epochs, loss=0.5, r2=0.25)"


@pytest.mark.parametrize(
    ("history", "curves"),
    [
        (
            tg.History([4, 3], [2, 1], [6, 5], [8, 7]),
            {"minimum loss": [2, 1], "mean loss": [4, 3], "maximum loss": [6, 5], "validation loss": [8, 7]},
        ),
        (tg.History([4, 3], [4, 3], [4, 3]), {"training loss": [4, 3]}),
        (tg.History(), {}),
    ],
)
def test_the_plot_shows_each_curve(history, curves):
    ax = history.plot()
    assert {curve.get_label(): list(curve.get_ydata()) for curve in ax.lines} == curves
    assert history.plot(ax) is ax
    plt.close(ax.figure)


def test_the_legend_covers_no_curve():
    rising = np.linspace(1, 2, 50).tolist()
    ax = tg.History(loss=[1.0] * 50, min_loss=[0.5] * 50, max_loss=[2.0] * 50, val_loss=rising).plot()
    ax.figure.canvas.draw()
    assert ax.get_legend().get_window_extent().y0 > ax.transData.transform((50, 2))[1]
    plt.close(ax.figure)
