"""What cannot be compiled runs eagerly, with one warning that names the line, or raises there if strict."""

import textwrap
import warnings

import numpy as np
import pytest

import tinygrad_edu as tg
from tests.compiler.twins import X, assert_same, observed, snapshot
from tinygrad_edu.compiler import JitError

PROGRAM = """
import collections, datetime, functools, io, itertools, logging, math, random, time, types, warnings
import numpy as np
import tinygrad_edu as tg
from tinygrad_edu import Value, nn, optim
w = Value([1.0, 2.0, 3.0])
opt = optim.SGD([w], lr=0.1)
log, n, box, table, buffer = [], 0, types.SimpleNamespace(n=0), dict(n=0), np.zeros(3)
{setup}
def f(x, notes):
    global n
    opt.zero_grad()
    out = loss = (w * x).sum()
    loss.backward()
    opt.step()
{body}
    return out
"""
RESTORED = ("w", "log", "n", "table", "buffer")

# Lines that go after the optimizer's step, and any set-up for them. The culprit is marked, or comes first.
CASES = {
    "if": "out = 2 * x if x.sum() > 0 else 10 * x",
    "item": "out = loss.item()",
    "float": "out = math.exp(x[0, 0])",
    "data's element": "w.data[0] -= 0.1 * w.grad[0]",
    "data that is held": ("w.data -= 0.1", "held = w.data; opt.step = tuple"),
    "numpy": "out = loss.numpy()",
    "asarray": "out = np.asarray(x) * 2",
    "format": "out = f'{loss:.2f} {x[0]} {x[0, 0]:.1f}'",
    "mask": "out = x[x > 0]",
    "nonzero": "out = np.nonzero(x > 0)",
    "unique": "out = np.unique(x > 0)",
    "range": "out = [*range((x > 0).sum())]",
    "round": "out = round(x.sum(), 2)",
    "contains": "out = 1.0 in x",
    "shift": "out = 1 << (x > 0).sum()",
    "rare option": "out = x.flatten('K') + x.sum(where=x > 0)",
    "rare method": "out = x.tobytes()",
    "array indexed by an argument": "out = buffer[(x > 0).astype(int)]",
    "reading the rate": "out = opt.lr",
    "print": "print('step')",
    "print in a helper": ("helper()", "def helper():\n    print('step')  # culprit"),
    "print as a layer": ("layers(x)", "layers = nn.Sequential(print)"),
    "global counter": "n += 1\nout = x * n",
    "new global": "global fresh\nfresh = 'text'  # culprit",
    "attribute counter": "box.n += 1\nout = x * box.n",
    "dict counter": "table['n'] += 1\nout = x * table['n']",
    "function counter": ("g.calls += 1\nout = g.calls", "g = tg.jit(np.sin); g.calls = 0"),
    "class counter": ("C.calls += 1\nout = C.calls", "class C: calls = 0"),
    "closure counter": (
        "out = count()",
        "def make(k=0):\n  def count():\n    nonlocal k\n    k += 1  # culprit\n"
        "    return k\n  return count\ncount = make()",
    ),
    "default counter": ("out = g()", "def g(seen=[]):\n  seen.append(1)  # culprit\n  return len(seen)"),
    "array counter": "buffer[0] += 1\nout = x * buffer",
    "array total": "buffer[:] += x[0]",
    "append": "log.append(loss)",
    "append an array": "log.append((x * 2, 1))",
    "append over lines": "log.append(\n    x.sum(),\n)\nout = out * 2",
    "pop before a call": ("out = g(stack.pop())", "stack = [*range(9)]\ndef g(k):\n  k += 1\n  return k"),
    "store a number": "box.last = 1",
    "append to an argument": "notes.append(x * 2)",
    "np.random": "out = x + np.random.rand()",
    "np.random by another name": ("out = x + xp.random.rand()", "xp = np"),
    "np.random by getattr": "out = x + getattr(np.random, 'rand')()",
    "generator": ("out = x + rng.normal()", "rng = np.random.default_rng(0)"),
    "generator in a list": ("out = x + [r.normal() for r in rngs][0]", "rngs = [np.random.default_rng(0)]"),
    "generator in an attribute": ("out = x + box.rng.normal()", "box.rng = np.random.RandomState(0)"),
    "random": "out = x + random.random()",
    "random in Python": "out = x + random.gauss(0, 1)",
    "new layer": "out = nn.Linear(3, 1)(x)",
    "new scalar neuron": ("out = Neuron(3)(x)", "from tinygrad_edu.nn.scalar import Neuron"),
    "seed": "tg.seed(1)",
    "time": "out = time.time() > 0",
    "now": "out = datetime.datetime.now().year > 0",
    "next": ("out = x * next(counter)", "counter = itertools.count()"),
    "next of a generator": ("out = x * next(table['g'])", "table = dict(g=(k for k in range(9)))"),
    "cache": ("out = x * settings()[0]", "settings = functools.cache(lambda: [2])"),
    "file": ("file.write('a')\nout = file.tell()", "file = io.StringIO()"),
    "logging": (
        "logger.warning('step')\nout = stream.getvalue()",
        "logger, stream = logging.Logger('a'), io.StringIO()\n"
        "logger.addHandler(logging.StreamHandler(stream))",
    ),
    "progress bar": ("bar.update()\nout = bar.n", "import tqdm; bar = tqdm.tqdm(file=io.StringIO())"),
    "argument in place": "x *= 2",
    "argument's element": "x[0, 0] += 1",
    "argument's view": "row = x[0]\nrow += 1  # culprit",
    "argument as out": "np.add(x, 1, out=x)",
    "argument sorted": "x.sort()",
    "base of a view": "y = x * 2\nout = y[0]\ny += 1  # culprit",
    "view of a base": "out = x * 2\nrow = out.T[0]\nrow += 1  # culprit",
    "gradient's element": "w.grad[0] = 5",
    "gradient as out": "np.clip(w.grad, -1, 1, out=w.grad)",
    "caught error": "try:\n    out = w[(x[0, 0] > 0) * 7]  # culprit\nexcept IndexError:\n    out = w * 0",
    "earlier graph": ("opt.zero_grad(); (h * x).sum().backward()", "h = w * w"),
    "notes for a derivative": (
        "opt.zero_grad(); noisy(w).sum().backward()",
        "def forward(x):\n  table['mask'] = np.random.rand(3)\n  return x * table['mask']\n"
        "noisy = tg.Op('noisy', forward, lambda grad, out, x: grad * table['mask'])",
    ),
}


def build(name):
    """The namespace of a case's program, and the number of the line at fault."""
    body, setup = CASES[name] if isinstance(CASES[name], tuple) else (CASES[name], "")
    if "# culprit" not in body + setup:
        body = (body + "\n").replace("\n", "  # culprit\n", 1)
    text = PROGRAM.format(setup=setup, body=textwrap.indent(body, "    "))
    namespace = {"__name__": "cell"}
    exec(compile(text, "<cell>", "exec"), namespace)
    return namespace, text[: text.index("# culprit")].count("\n") + 1


def state(namespace):
    names = [name for name in RESTORED if "g" not in namespace["table"] or name != "table"]
    return (
        [namespace[name] for name in names],
        vars(namespace["box"]).keys(),
        namespace["box"].n,
        namespace["w"].grad,
    )


@pytest.mark.parametrize("name", CASES)
def test_it_runs_eagerly_with_one_warning(name, capsys):
    def program(jit):
        namespace, _ = build(name)
        f, notes = jit(namespace["f"]), []
        for sign in (1, -1, 2, -2):
            x = X * sign
            yield f(x, notes), x, notes, state(namespace), capsys.readouterr().out.count("step")

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        actual = observed(program, tg.jit)
    assert_same(actual, observed(program, lambda function: function))
    line = build(name)[1]
    assert [(warning.filename, warning.lineno) for warning in caught] == [("<cell>", line)]
    assert f"<cell>:{line}" in str(caught[0].message)


@pytest.mark.parametrize("name", CASES)
def test_strict_raises_there_and_changes_nothing(name, capsys):
    (namespace, line), x, notes = build(name), X.copy(), []
    before = snapshot([state(namespace), x, notes])
    with pytest.raises(JitError, match=f"<cell>:{line} "):
        tg.jit(namespace["f"], strict=True)(x, notes)
    assert_same(snapshot([state(namespace), x, notes]), before)
    assert not capsys.readouterr().out


def test_a_data_frame_is_read_afresh():
    frame = pytest.importorskip("pandas").DataFrame({"a": [1.0, 2.0]})
    w = tg.Value(2.0)
    passed, captured = tg.jit(lambda table: (w * table).sum()), tg.jit(lambda: (w * frame["a"]).sum())
    with pytest.warns(UserWarning, match="to_numpy") as caught:
        for k in range(4):
            frame.loc[0, "a"] = k
            assert passed(frame).item() == captured().item() == 2 * (k + 2)
    assert len(caught) == 2


def test_a_new_number_on_every_call_ends_up_eager():
    f = tg.jit(lambda x, k: x * k)
    with pytest.warns(UserWarning, match="as arrays") as caught:
        assert [f(np.ones(1), k)[0] for k in range(40)] == list(range(40))
    assert len(caught) == 1


def test_it_compiles_once_the_cause_is_gone(capsys):
    verbose, made = True, {}

    def talk(x):
        if verbose:
            print("step")
        return x * 2

    def set_up(x):
        if not made:
            made["k"] = 2
        return x * made["k"]

    for f in map(tg.jit, (talk, set_up)):
        with pytest.warns(UserWarning, match="eagerly"):
            f(X), f(X), f(X)
        verbose = False
        assert_same(f(X), X * 2)
        assert "multiply" in f.show("record")


def test_strict_is_not_silenced_by_an_except():
    @tg.jit(strict=True)
    def f(x):
        try:
            return x.sum().item()
        except Exception:
            return 0

    with pytest.raises(JitError, match="item"):
        f(X)
