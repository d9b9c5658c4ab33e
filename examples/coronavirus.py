"""A 2-2-1 network that reads coughs and sneezes per hour. A toy with ten rows of data, not medical advice.

python examples/coronavirus.py              trains and saves the model; add --plot for the pictures
python examples/coronavirus.py -c 25 -s 10  loads it and predicts
"""

import argparse
import sys

import numpy as np
from common import OUTPUT, output, save_drawing, save_plot

import tinygrad_edu as tg
from tinygrad_edu import Value, nn, optim
from tinygrad_edu.nn import functional as F

MODEL = "coronavirus.safetensors"

# The untrained network that the article prints.
PRINTED = {
    "w1": 0.09396105470442227, "w2": -1.5045583206059883, "b1": -0.2479382678218179,
    "w3": 0.211750414394884, "w4": 1.5204933625854835, "b2": -1.9410049921459698,
    "w5": 0.005297873241540633, "w6": 1.3658159459493195, "b3": 2.6657240308781005,
}  # fmt: skip
# The article does not give the start of its training run. This one was picked because it leads to the
# article's 96%. Many random starts get stuck with a row wrong: try some with --seed.
START = {
    "w1": -0.06958319062984783, "w2": -0.13036519749456643, "b1": -0.83347780239002,
    "w3": -1.0571412909409637, "w4": 0.135581608179992, "b2": 0.27420776870407937,
    "w5": 0.5626741222756912, "w6": -0.010929699015683102, "b3": 0.6237767133439941,
}  # fmt: skip


class Network(nn.Module):
    def __init__(self, weights):
        for name, number in weights.items():
            setattr(self, name, Value(number))

    def hidden(self, x1, x2):
        h1 = (self.w1 * x1 + self.w2 * x2 + self.b1).sigmoid()
        h2 = (self.w3 * x1 + self.w4 * x2 + self.b2).sigmoid()
        return h1, h2

    def forward(self, x):
        h1, h2 = self.hidden(*x.T)
        return (self.w5 * h1 + self.w6 * h2 + self.b3).sigmoid()


def gradients_by_hand(net, x, y):
    """The chain rule for L = (y − o)², with σ′ = σ (1 − σ). `backward()` finds the same nine numbers."""
    x1, x2 = x
    h1, h2, o = (neuron.item() for neuron in (*net.hidden(x1, x2), net(x)))
    b3 = -2 * (y - o) * o * (1 - o)  # a bias's gradient is that of its neuron's sum
    b1 = b3 * net.w5.item() * h1 * (1 - h1)
    b2 = b3 * net.w6.item() * h2 * (1 - h2)
    return {
        "w1": b1 * x1, "w2": b1 * x2, "b1": b1,
        "w3": b2 * x1, "w4": b2 * x2, "b2": b2,
        "w5": b3 * h1, "w6": b3 * h2, "b3": b3,
    }  # fmt: skip


def one_step():
    """Feed one row forward and its error backward, through the network that the article prints."""
    net, x, y = Network(PRINTED), np.array([15.0, 3.0]), 1
    print(f"Untrained, [20, 5] gives {net(np.array([20.0, 5.0])).item()} and [15, 3] {net(x).item()}.")
    loss = (y - net(x)) ** 2
    loss.backward()
    print(f"{'by hand':>21}{'by backward()':>15}")
    for name, gradient in gradients_by_hand(net, x, y).items():
        print(f"∂L/∂{name}{gradient:15.6e}{getattr(net, name).grad:15.6e}")
    return loss


def train(seed=None, plot=False):
    first_loss = one_step()

    x, y = tg.datasets.coronavirus()
    net = Network(START if seed is None else dict(zip(START, np.random.default_rng(seed).normal(size=9))))
    sgd = optim.SGD(net.parameters(), lr=0.001)
    history = tg.fit(
        net, x, y, loss=F.mse_loss, optimizer=sgd, epochs=100_000, batch_size=1, shuffle=False, progress=False
    )
    tg.save(output(MODEL), net)
    right = round(tg.metrics.accuracy(tg.predict(net, x), y) * len(x))
    print(f"After a million steps the mean loss is {history.loss[-1]:.4f}; {right} of 10 rows are right.")
    print(f"Wrote {output(MODEL)}")

    if plot:
        save_plot(history.plot(), "coronavirus_loss.png")
        save_drawing(tg.draw(first_loss), "coronavirus_graph.svg")
        tg.seed(0)
        save_drawing(tg.draw(nn.MLP(3, [4, 2], "sigmoid")), "network_3_4_2.svg")  # the article's introduction
    return {"data": "the article's 10 rows", "right": right, "history": history}


def predict(coughs, sneezes):
    net = Network(START)
    tg.load(OUTPUT / MODEL, net)
    percent = int(100 * tg.predict(net, [[coughs, sneezes]]).item())
    print(f"{percent}%: {'POSITIVE' if percent >= 50 else 'NEGATIVE'}. This is a toy, not medical advice.")
    return percent


def main():
    return train(plot=True) | {"percent": predict(25, 10)}


def count(text):
    if not 0 <= float(text) <= 10_000:
        raise argparse.ArgumentTypeError(f"a count per hour runs from 0 to 10000, so it cannot be {text}")
    return float(text)


if __name__ == "__main__":
    sys.stdout.reconfigure(encoding="utf-8")  # also when the output goes to a file
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("-c", "--cough", type=count, help="coughs per hour")
    parser.add_argument("-s", "--sneeze", type=count, help="sneezes per hour")
    parser.add_argument("--seed", type=int, help="train from a random start")
    parser.add_argument("--plot", action="store_true", help="draw the loss curves, the graph and a diagram")
    args = parser.parse_args()
    if args.cough is None and args.sneeze is None:
        train(args.seed, args.plot)
    elif args.cough is None or args.sneeze is None:
        parser.error("a prediction needs both counts, as in -c 25 -s 10")
    elif args.plot or args.seed is not None:
        parser.error("--plot and --seed are for training: run them without -c and -s")
    elif not (OUTPUT / MODEL).exists():
        parser.error(f"there is no {OUTPUT / MODEL} here. Train first, by running this without -c and -s")
    else:
        predict(args.cough, args.sneeze)
