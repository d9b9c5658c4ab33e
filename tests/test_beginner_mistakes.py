"""What people type in their first hour. Each error must name the cause and show the fix."""

import math  # noqa: F401
import re

import numpy as np
import pytest

import tinygrad_edu as tg
from tinygrad_edu import Value, nn, optim
from tinygrad_edu.nn import functional as F
from tinygrad_edu.testing import check_backward, check_gradients, gradcheck, strategies  # noqa: F401

X, Y = tg.datasets.flower()


class Forgetful(nn.Linear):
    def forward(self, x):
        super().forward(x)


class Misspelt(nn.Module):
    def foward(self, x):
        return x


def fit(model, x=X, y=Y, **options):
    usual = {"loss": F.mse_loss, "optimizer": optim.SGD(model.parameters(), lr=0.1), "epochs": 1}
    return tg.fit(model, x, y, progress=False, **usual | options)


# Each line: what was typed, with a scalar `s`, a (2, 3) matrix `v` and a 2-4-1 `model`; what the error shows.
MISTAKES = {
    # Shapes
    "v @ v": ".T",
    "v.backward()": ".sum()",
    "v.item()": ".numpy()",
    "model(np.ones((4, 3)))": "takes shape (..., 2), but got (4, 3)",
    "model(X.T)": "x.T",
    "fit(model, X.T)": "one row per example",
    "fit(nn.Linear(1, 1), X[:, 0])": "x.reshape(-1, 1)",
    "fit(nn.Linear(2, 3))": "cross_entropy",
    "fit(nn.Sequential(model, nn.BatchNorm1d(1)), batch_size=399)": "Use batch_size=400",
    "tg.grad(lambda x: x * 2)(np.ones(3))": "elementwise_grad",
    # Labels and losses
    "fit(model, y=np.where(Y, 'yes', 'no'))": "np.unique(y, return_inverse=True)",
    "F.cross_entropy(v, ['a', 'b'])": "np.unique(y, return_inverse=True)",
    "F.cross_entropy(v, [1, 3])": "Renumber them from 0",
    "F.cross_entropy(v.softmax(), [1, 2])": "Remove the softmax",
    "F.binary_cross_entropy(v * 2, np.ones((2, 3)))": "nn.Sigmoid()",
    "tg.metrics.accuracy(Y, model(X))": "The order is (predictions, targets)",
    "fit(model, loss='mse')": "loss=F.mse_loss",
    "fit(model, loss=lambda p, t: F.mse_loss(p, t).item(), compile=False)": "without .item()",
    "fit(model, optimizer='adam')": "optim.SGD(model.parameters()",
    "fit(model, metrics=['accuracy'])": "tg.metrics.accuracy",
    "fit(model, on_epoch=lambda epoch: None)": "(epoch, history)",
    "fit(model)['loss']": "history.loss",
    # A forgotten call, and a class for an instance
    "optim.SGD(model.parameters, lr=0.1)": "model.parameters()",
    "nn.Sequential(model, nn.ReLU)": "ReLU()",
    "nn.MSELoss(v, v)": "MSELoss()(predictions, targets)",
    "F.mse_loss(model, Y)": "forget to call it",
    "fit(model, loss=nn.MSELoss)": "MSELoss()",
    "tg.predict(nn.MLP, X)": "MLP(...)",
    "tg.draw(nn.MLP)": "MLP(...)",
    "tg.diagnose(model, X, Y, loss=nn.MSELoss)": "MSELoss()",
    "gradcheck(nn.Linear, X)": "Linear(...)",
    "check_gradients(np.tanh, strategies.values)": "Call values, with its brackets",
    "tg.metrics.accuracy(model, Y)": "tg.predict(model, x)",
    "fit(Forgetful(2, 1))": "`return`",
    "F.mse_loss(Forgetful(2, 1)(X), Y)": "`return`",
    "Misspelt()(X)": "forward(self, x)",
    # A call too many, and arguments in another order
    "tg.grad(s * 2)": "tg.grad(f)(x)",
    "tg.explain((s * 2).backward(), wrt=s)": "Pass the loss itself",
    "tg.draw(s.item())": "Pass the Value itself",
    "tg.save(model, 'model.safetensors')": 'tg.save("model.safetensors", model)',
    "tg.save('model.safetensors', model, {'epoch': 3})": "metadata=",
    "tg.viz.decision_boundary(X, Y, model)": "first argument must be the model",
    "check_backward(np.sin, lambda x: np.cos(x), strategies.values())": "backward(grad, x)",
    "check_backward(np.dot, lambda g, x, w: (g @ w.T, g.T @ x), strategies.shaped('n d, d m'))": "transposed",
    "tg.viz.activation(nn.ReLU)": "nn.ReLU()",
    "tg.viz.weight_images(model[0])": "layer.weight",
    "tg.viz.decision_boundary(model, X, np.where(Y, 'yes', 'no'))": "Number the classes",
    "tg.predict(lambda x: (x, x), X)": "model(x)[0]",
    # Lists, and plain Python
    "Value([s, s])": "tg.stack",
    "np.mean([s, s])": "tg.stack",
    "nn.Sequential([model])": "Sequential(*layers)",
    "math.exp(s)": "np.exp(v)",
    "s ^ 2": "x ** 2",
    "v[0] = 1": "v.data[i] = x",
    "s.backward(); s -= 0.1 * s.grad": "p.data -= x",
    # Habits from PyTorch, Keras and micrograd
    "tg.tensor([1.0])": "tg.Value(data)",
    "tg.zeros(3)": "np.zeros",
    "v.cuda()": "leave the call out",
    "model.to('cuda')": "runs on the 'cpu'",
    "v.chunk(0)": "at least 1",
    "v.split([1, 3], dim=1)": "add up to 3",
    "v.mul_(2)": ".data",
    "v.view(np.int64)": ".astype",
    "'%.2f' % s": ".item()",
    "import matplotlib.figure as m; m.Figure().add_subplot().imshow(v)": ".numpy()",
    "model.fit(X, Y)": "tg.fit(model, ...)",
    "nn.Neuron(2)": "nn.scalar",
    "s._backward()": "tg.backward_steps",
    "tg.draw_dot(s)": "tg.draw(value)",
    "tg.draw(s).render('graph')": ".save(",
}


@pytest.mark.parametrize(("typed", "fix"), MISTAKES.items(), ids=list(MISTAKES))
def test_the_error_shows_the_fix(typed, fix, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tg.seed(0)
    names = {"s": Value(2.0), "v": Value(np.ones((2, 3))), "model": nn.MLP(2, [4, 1])}
    with pytest.raises(Exception, match=re.escape(fix)):
        exec(typed, globals() | names)


def test_advice_does_not_take_a_name_from_a_user():
    class Net(nn.Module):
        def __init__(self):
            self.to = Value(1.0)

        def predict(self):
            return self.to * 2

    net = Net()
    assert net.predict().item() == 2 and net.parameters() == [net.to]
    assert not hasattr(net, "fit") and not hasattr(net.to, "grad_fn")
