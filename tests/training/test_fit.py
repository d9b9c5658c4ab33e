"""What `fit` computes."""

import copy
import functools

import numpy as np
import pytest

import tinygrad_edu as tg
from tests.training.runs import assert_same, data, fit, line, network, state
from tinygrad_edu import Value, nn, optim
from tinygrad_edu.compiler.native.run.program import Program
from tinygrad_edu.nn import functional as F

both_ways = pytest.mark.parametrize("compile", [True, False], ids=["compiled", "eager"])


@both_ways
@pytest.mark.parametrize("batch_size", [None, 1, 8, 11, 100])
def test_it_equals_gradient_descent_written_in_numpy(batch_size, compile):
    (x, y), (model, optimizer) = data(), line()
    w, b = model.weight.numpy().T.copy(), model.bias.numpy().copy()
    history = fit(model, optimizer, batch_size=batch_size, shuffle=False, compile=compile)

    size = batch_size or len(x)
    for epoch in range(3):
        losses, squares = [], 0
        for start in range(0, len(x), size):
            rows = slice(start, start + size)
            error = x[rows] @ w + b - y[rows]
            losses.append((error**2).mean())
            squares += (error**2).sum()
            w, b = w - 0.1 * x[rows].T @ error / len(error), b - 0.1 * error.mean()
        found = history.min_loss[epoch], history.loss[epoch], history.max_loss[epoch]
        assert found == pytest.approx((min(losses), squares / len(x), max(losses)), rel=1e-9)
    assert_same(state(model), {"weight": w.T, "bias": b}, 1e-12)


@both_ways
def test_it_equals_a_loop_written_by_hand(compile):
    (x, y), (by_hand, its_optimizer) = data(), network()
    schedule = optim.StepLR(its_optimizer, 1, gamma=0.5)
    for _ in range(3):
        for start in range(0, len(x), 8):
            its_optimizer.zero_grad()
            F.mse_loss(by_hand(x[start : start + 8]), y[start : start + 8]).backward()
            its_optimizer.step()
        schedule.step()

    model, optimizer = network()
    schedule = optim.StepLR(optimizer, 1, gamma=0.5)
    fit(model, optimizer, batch_size=8, shuffle=False, scheduler=schedule, compile=compile)
    assert_same(state(model, optimizer), state(by_hand, its_optimizer), 1e-9)
    assert optimizer.lr == 0.01 / 8
    for ours, theirs in zip(model.parameters(), by_hand.parameters()):
        np.testing.assert_allclose(ours.grad, theirs.grad, atol=1e-9)


def test_compiled_equals_eager_with_shuffling_dropout_and_validation():
    runs = []
    for compile in (True, False):
        model, optimizer = network()
        history = fit(model, optimizer, *data(50), batch_size=16, validation=0.2, compile=compile)
        runs.append(state(model, optimizer) | {"loss": history.loss, "val_loss": history.val_loss})
    assert_same(*runs, 1e-9)


def test_watching_or_splitting_a_run_does_not_change_it():
    runs = []
    watched = {"validation": data(9, seed=1), "metrics": [tg.metrics.r2], "on_epoch": lambda *_: None}
    for calls in ([{"epochs": 4}], [{"epochs": 4, **watched}], [{"epochs": 1}, {"epochs": 3}]):
        model, optimizer = network()
        for options in calls:
            fit(model, optimizer, batch_size=8, **options)
        runs.append(state(model, optimizer))
    assert_same(runs[0], runs[1])
    assert_same(runs[0], runs[2])


def batches_seen(seed=0, **options):
    """The row numbers of each batch that the model is given."""
    tg.seed(seed)
    seen, w, rows = [], Value(1.0), np.arange(20.0)

    def model(x):
        seen.append(x.numpy().astype(int).tolist())
        return x * w

    history = fit(model, optim.SGD([w], lr=0), rows, rows, compile=False, **options)
    assert not any(history.max_loss)  # each x came with its own y
    return seen


def test_each_epoch_takes_every_row_once_in_a_new_order():
    seen = batches_seen(batch_size=8)
    assert [len(batch) for batch in seen] == [8, 8, 4] * 3
    epochs = [np.concatenate(seen[i : i + 3]).tolist() for i in (0, 3, 6)]
    assert all(sorted(rows) == list(range(20)) != rows for rows in epochs)
    assert epochs[0] != epochs[1] != epochs[2]
    assert seen == batches_seen(batch_size=8) != batches_seen(seed=1, batch_size=8)


def test_a_fraction_holds_out_scattered_rows_and_the_same_ones_in_every_call():
    trained, held_out = batches_seen(epochs=1, validation=0.25)
    assert len(held_out) == 5 and sorted(trained + held_out) == list(range(20))
    assert max(held_out) - min(held_out) > 5
    assert batches_seen(seed=1, epochs=1, validation=0.25)[1] == held_out


@both_ways
def test_validation_and_metrics_are_measured_in_eval_mode_after_each_epoch(compile):
    (x, y), (x_val, y_val), (model, optimizer), expected = data(), data(13, seed=1), network(), []

    def on_epoch(epoch, history):
        assert epoch == len(expected) and len(history.loss) == len(history.val_loss) == epoch + 1
        seen, unseen = tg.predict(model, x), tg.predict(model, x_val)
        expected.append(
            [((unseen - y_val) ** 2).mean(), tg.metrics.r2(seen, y), tg.metrics.r2(unseen, y_val)]
        )

    options = {"validation": (x_val, y_val), "metrics": [tg.metrics.r2], "on_epoch": on_epoch}
    history = fit(model, optimizer, batch_size=8, compile=compile, **options)
    found = history.val_loss, history.metrics["r2"], history.metrics["val_r2"]
    np.testing.assert_allclose(np.transpose(found), expected, rtol=1e-9)


@pytest.mark.parametrize(
    ("metrics", "names"),
    [
        (tg.metrics.r2, ["r2"]),
        ({"fit": tg.metrics.r2}, ["fit"]),
        ([functools.partial(tg.metrics.r2), tg.metrics.r2], ["r2", "r2_1"]),
    ],
)
def test_metrics_get_distinct_names(metrics, names):
    assert list(fit(*line(), metrics=metrics, compile=False).metrics) == names


@both_ways
@pytest.mark.parametrize("epochs", [100, 3])
def test_patience_stops_and_goes_back_to_the_best_epoch(epochs, compile):
    (x, y), (model, optimizer), states = data(), network(), []
    history = fit(
        model, optimizer, epochs=epochs, batch_size=11, validation=(x, -y), patience=4, compile=compile,
        on_epoch=lambda *_: states.append(state(model)),
    )  # fmt: skip
    assert len(history.loss) == min(epochs, history.best_epoch + 5) > history.best_epoch + 1
    assert_same(state(model), states[history.best_epoch])


@pytest.mark.parametrize("wrap", [lambda net: lambda x: net(x), lambda net: net.forward, tg.jit])
def test_a_wrapped_model_is_validated_and_taken_back_as_a_bare_one_is(wrap):
    (x, y), runs = data(), []
    for dress in (wrap, lambda net: net):
        model, optimizer = network()
        history = fit(dress(model), optimizer, epochs=20, validation=(x, -y), patience=2)
        runs.append(state(model) | {"val_loss": history.val_loss})
    assert history.best_epoch < len(history.loss) - 1
    assert_same(*runs, 1e-9)


def test_patience_without_validation_watches_the_training_loss():
    assert len(fit(*line(lr=0), epochs=100, patience=2, compile=False).loss) == 3


@both_ways
def test_changes_made_in_on_epoch_are_followed(compile):
    model, optimizer = line()

    def on_epoch(epoch, history):
        if epoch == 2:
            optimizer.lr, model.weight.data, model.bias.data = 0, np.zeros((1, 3)), np.zeros(1)

    history = fit(model, optimizer, epochs=5, on_epoch=on_epoch, compile=compile)
    assert history.loss[3:] == pytest.approx([(data()[1] ** 2).mean()] * 2)


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("meddle", [lambda model: None, nn.Module.eval], ids=["plain", "eval in on_epoch"])
def test_it_trains_in_training_mode_and_ends_in_the_mode_it_came_in(training, meddle):
    model, optimizer = network()
    model.train(training)
    fit(model, optimizer, validation=0.2, compile=False, on_epoch=lambda *_: meddle(model))
    assert state(model)["1.num_batches_tracked"] == 3
    assert all(module.training == training for module in model.modules())


def test_a_layer_put_in_eval_mode_stays_frozen():
    model, optimizer = network()
    model[1].eval()
    fit(model, optimizer, validation=0.2, metrics=[tg.metrics.r2], compile=False)
    assert not state(model)["1.running_mean"].any() and model.training and not model[1].training


def test_a_second_fit_compiles_nothing(monkeypatch):
    compiled, original = [], Program.__init__
    monkeypatch.setattr(Program, "__init__", lambda *args: compiled.append(original(*args)))
    model, optimizer = network()
    fit(model, optimizer, batch_size=8, validation=data(8))
    assert compiled
    compiled.clear()
    optimizer.lr = 0.5
    model.load_state_dict(network(seed=1)[0].state_dict())
    fit(model, optimizer, *data(38, seed=2), batch_size=8, validation=data(16))
    assert not compiled


def test_a_copy_trains_apart_from_the_original():
    model, optimizer = line()
    fit(model, optimizer)
    before, (twin, its_optimizer) = state(model), copy.deepcopy((model, optimizer))
    fit(twin, its_optimizer)
    assert_same(state(model), before)
    fit(model, optimizer)
    assert_same(state(twin), state(model))


@pytest.mark.parametrize(
    "form",
    [np.ndarray.tolist, Value, np.asfortranarray, lambda a: a.astype(">f8"), lambda a: a.astype(object)],
    ids=["lists", "Values", "column order", "big-endian", "objects"],
)
def test_data_may_come_in_other_forms(form):
    expected = fit(*line(), batch_size=11, compile=False).loss
    assert fit(*line(), *map(form, data()), batch_size=11).loss == pytest.approx(expected)


def test_pandas_rows_go_by_position_not_by_label():
    pd = pytest.importorskip("pandas")
    (x, y), index = data(), range(22, 0, -1)
    expected = fit(*line(), batch_size=11, compile=False).loss
    assert fit(
        *line(), pd.DataFrame(x, index), pd.Series(y[:, 0], index), batch_size=11
    ).loss == pytest.approx(expected)


def test_a_loss_that_cannot_be_compiled_warns_once_and_trains_the_same():
    def loss(predictions, targets):
        value = F.mse_loss(predictions, targets)
        return value if value.item() > 0 else -value

    with pytest.warns(UserWarning, match="runs eagerly") as caught:
        history = fit(*line(), loss=loss, batch_size=8)
    assert len(caught) == 1
    assert history.loss == pytest.approx(fit(*line(), batch_size=8, compile=False).loss)


def test_no_epochs_change_nothing():
    model, optimizer = line()
    history = fit(model, optimizer, epochs=0)
    assert history.loss == [] and history.best_epoch is None
    assert_same(state(model), state(line()[0]))


def test_the_progress_bar_counts_steps_and_can_be_hidden(capsys):
    fit(*line(), compile=False)
    assert capsys.readouterr() == ("", "")
    fit(*line(), batch_size=8, validation=data(), compile=False, progress=True)
    shown = capsys.readouterr().err
    assert "9/9" in shown and "val_loss=" in shown
