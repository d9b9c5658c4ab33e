"""Whatever a function reads from outside, changing it changes the compiled result too."""

import sys
import textwrap
import types

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_edu as tg

IMPORTS = """
import abc, collections, contextlib, copy, dataclasses, enum, functools, math, operator, types
import numpy as np
import tinygrad_edu as tg
from tinygrad_edu import Value, nn
tg.seed(0)
"""
BOX = "class Box: pass\nb = Box()\n"
HELPER = "helper = types.ModuleType('helper')\nexec('K = 2\\ndef times(x): return x * K', vars(helper))\n"

# What there is, what `f(x)` returns, and a change that alters the result.
READS = {
    "number": ("k = 2", "x * k", "k = 5"),
    "sign of zero": ("k = 0.0", "x * math.copysign(1, k)", "k = -0.0"),
    "int to float": ("k = 2", "x.astype(np.uint8) * k * 100", "k = 2.0"),
    "NumPy scalar": ("k = np.float32(2)", "x * k", "k = np.float32(3)"),
    "string": ("how = 'sum'", "x.sum() if how == 'sum' else x.mean()", "how = 'mean'"),
    "None": ("k = None", "x if k is None else x * k", "k = 3"),
    "function": ("g = np.sin", "g(x)", "g = np.cos"),
    "attribute": (BOX + "b.k = 2", "x * b.k", "b.k = 5"),
    "attribute of attribute": (BOX + "b.c = Box(); b.c.k = 2", "x * b.c.k", "b.c.k = 5"),
    "object replaced": (BOX + "b.k = 2", "x * b.k", "b = Box(); b.k = 5"),
    "either object": (BOX + "b.k = 2; c = Box(); c.k = 3; t = 1", "x * (b if t else c).k", "b.k = 5"),
    "attribute of a result": (BOX + "b.k = 2\ndef get(): return b", "x * get().k", "b.k = 5"),
    "attribute in a comprehension": (BOX + "b.k = 2; bs = [b]", "sum([x * o.k for o in bs])", "b.k = 5"),
    "one helper, two objects": (
        BOX + "b.k = 2; c = Box(); c.k = 3\ndef get(o):\n  return o.k",
        "x * get(b) * get(c)",
        "c.k = 5",
    ),
    "one closure, two cells": (
        "def make(k):\n  def put(new):\n    nonlocal k\n    k = new\n  return (lambda: k), put\n"
        "g, _ = make(2); h, put = make(2)",
        "x * g() * h()",
        "put(5)",
    ),
    "held by a new object": (
        BOX + "b.k = 2\ndef g():\n  new = Box()\n  new.old = b\n  return new.old.k",
        "x * g()",
        "b.k = 5",
    ),
    "getattr": (BOX + "b.k = 2", "x * getattr(b, 'k')", "b.k = 5"),
    "getattr with a default": (BOX, "x * getattr(b, 'k', 2)", "b.k = 5"),
    "getattr of a class": (BOX + "Box.k = 2", "x * getattr(b, 'k')", "Box.k = 5"),
    "hasattr": (BOX, "x * hasattr(b, 'k')", "b.k = 5"),
    "vars": (BOX + "b.k = 2", "x * vars(b)['k']", "b.k = 5"),
    "__dict__": (BOX + "b.k = 2", "x * b.__dict__['k']", "b.k = 5"),
    "attrgetter": (BOX + "b.k = 2", "x * operator.attrgetter('k')(b)", "b.k = 5"),
    "copy": (BOX + "b.k = 2", "x * copy.copy(b).k", "b.k = 5"),
    "class attribute": (BOX + "Box.k = 2", "x * Box.k", "Box.k = 5"),
    "class attribute by instance": (BOX + "Box.k = 2", "x * b.k", "Box.k = 5"),
    "class attribute of a new instance": (
        BOX + "Box.k = 2\ndef g():\n  o = Box()\n  return o.k",
        "x * g()",
        "Box.k = 5",
    ),
    "class attribute hidden": (BOX + "Box.k = 2", "x * b.k", "b.k = 5"),
    "inherited attribute": (BOX + "Box.k = 2\nclass Sub(Box): pass\ns = Sub()", "x * s.k", "Sub.k = 5"),
    "method replaced": (BOX + "Box.m = lambda s: 2", "x * b.m()", "Box.m = lambda s: 5"),
    "method hidden": (BOX + "Box.m = lambda s: 2", "x * b.m()", "b.m = lambda: 5"),
    "bound method": (BOX + "Box.m = lambda s: s.k; b.k = 2; m = b.m", "x * m()", "b.k = 5"),
    "property": (BOX + "Box.k = property(lambda s: s._k); b._k = 2", "x * b.k", "b._k = 5"),
    "classmethod": (BOX + "Box.m = classmethod(lambda c: c.k); Box.k = 2", "x * b.m()", "Box.k = 5"),
    "staticmethod": (BOX + "k = 2; Box.m = staticmethod(lambda: k)", "x * Box.m()", "k = 5"),
    "__call__": (BOX + "Box.__call__ = lambda s: s.k; b.k = 2", "x * b()", "b.k = 5"),
    "__getattr__": (BOX + "Box.__getattr__ = lambda s, n: s.d[n]; b.d = {'k': 2}", "x * b.k", "b.d['k'] = 5"),
    "__init__": ("k = 2\nclass C:\n  def __init__(s): s.k = k", "x * C().k", "k = 5"),
    "super": (
        "class A:\n  def m(s): return s.k\nclass B(A):\n  def m(s): return super().m()\nb = B(); b.k = 2",
        "x * b.m()",
        "b.k = 5",
    ),
    "slots": ("class C: __slots__ = ('k', 'unset')\nc = C(); c.k = 2", "x * c.k", "c.k = 5"),
    "unset slot": ("class C: __slots__ = ('k',)\nc = C()", "x * getattr(c, 'k', 2)", "c.k = 5"),
    "dataclass": ("@dataclasses.dataclass\nclass C: k: int = 2\nc = C()", "x * c.k", "c.k = 5"),
    "dataclass replace": (
        "@dataclasses.dataclass\nclass C: k: int = 2\nc = C()",
        "x * dataclasses.replace(c).k",
        "c.k = 5",
    ),
    "match": (
        "@dataclasses.dataclass\nclass C: k: int = 2\nc = C()\ndef g():\n  match c:\n    case C(k): return k",
        "x * g()",
        "c.k = 5",
    ),
    "namedtuple": ("P = collections.namedtuple('P', 'k'); p = P([2])", "x * p.k[0]", "p.k[0] = 5"),
    "enum": ("E = enum.Enum('E', 'A B'); e = E.A", "x * e.value * (e is E.A)", "e = E.B"),
    "SimpleNamespace": ("n = types.SimpleNamespace(k=2)", "x * n.k", "n.k = 5"),
    "dict item": ("d = {'k': 2}", "x * d['k']", "d['k'] = 5"),
    "dict get": ("d = {}", "x * d.get('k', 2)", "d['k'] = 5"),
    "dict order": ("d = {'a': 2, 'b': 3}", "x * [*d.values()][0]", "d['a'] = d.pop('a')"),
    "large dict": ("d = dict.fromkeys(range(50), 1)", "x * sum(d.values())", "d[7] = 5"),
    "dict as attributes": ("class D(dict): __getattr__ = dict.get\nd = D(k=2)", "x * d.k", "d['k'] = 5"),
    "defaultdict": ("d = collections.defaultdict(int, k=2)", "x * d['k']", "d['k'] = 5"),
    "OrderedDict": (
        "d = collections.OrderedDict(a=2, b=3)",
        "x * next(iter(d.values()))",
        "d.move_to_end('a')",
    ),
    "ChainMap": ("d = {'k': 2}; c = collections.ChainMap({}, d)", "x * c['k']", "d['k'] = 5"),
    "tuple": ("ks = (1, [2])", "x * ks[1][0]", "ks = (1, [5])"),
    "list item": ("ks = [1, 2]", "x * ks[-1]", "ks.append(5)"),
    "list of lists": ("ks = [[1, 2, 3]]", "x * np.array(ks)", "ks[0][1] = 5"),
    "list as an operand": ("ks = [1, 2, 3]", "x * ks", "ks[1] = 5"),
    "set": ("s = {1}", "x * (2 in s)", "s.add(2)"),
    "deque": ("q = collections.deque([2], 1)", "x * q[0]", "q.append(5)"),
    "module attribute": (HELPER, "x * helper.K", "helper.K = 5"),
    "getattr of a module": (HELPER, "x * getattr(helper, 'K')", "helper.K = 5"),
    "helper in another module": (HELPER + "times = helper.times", "times(x)", "helper.K = 5"),
    "helper replaced": (HELPER, "helper.times(x)", "helper.times = np.sin"),
    "helper reloaded": ("def g(): return 2", "x * g()", "g.__code__ = (lambda: 5).__code__"),
    "function attribute": ("def g(): pass\ng.k = 2", "x * g.k", "g.k = 5"),
    "default argument": ("ks = [2]\ndef g(ks=ks): return ks[0]", "x * g()", "ks[0] = 5"),
    "keyword default": ("def g(*, k=2): return k", "x * g()", "g.__kwdefaults__['k'] = 5"),
    "partial": ("ks = [2]; g = functools.partial(lambda ks: ks[0], ks=ks)", "x * g()", "ks[0] = 5"),
    "decorator": (
        "k = 2\ndef twice(g): return functools.wraps(g)(lambda: 2 * g())\n@twice\ndef g(): return k",
        "x * g()",
        "k = 5",
    ),
    "no_grad as a decorator": ("k = 2\n@tg.no_grad()\ndef g(x): return x * k", "g(x)", "k = 5"),
    "context manager": (
        "k = 2\n@contextlib.contextmanager\ndef c(): yield k\ndef g():\n  with c() as n: return n",
        "x * g()",
        "k = 5",
    ),
    "generator": ("k = 2\ndef g():\n  yield 1\n  yield k", "x * sum(g())", "k = 5"),
    "inner jit": ("k = 2; g = tg.jit(lambda x: x * k)", "g(x) + 1", "k = 5"),
    "grad": ("k = 2; g = tg.grad(lambda x: (x * x * k).sum())", "g(x)", "k = 5"),
    "hessian": ("k = 2; g = tg.hessian(lambda x: (x**3 * k).sum())", "g(x)", "k = 5"),
    "jvp": ("k = 2", "tg.jvp(lambda x: x * x * k, (x,), (x,))[1]", "k = 5"),
    "np.vectorize": ("k = 2; g = np.vectorize(lambda n: n * k, otypes=[float])", "x * g([1, 2, 3])", "k = 5"),
    "array": ("a = np.ones(3)", "x * a", "a[1] = 5"),
    "array through NumPy": ("a = np.ones(3)", "x * np.exp(a).sum()", "a *= 2"),
    "array by its base": ("base = np.ones((3, 2)); a = base[:, 0]", "x * a", "base[1] = 5"),
    "array of indices": ("a = np.array([0, 1])", "x[a]", "a[1] = 2"),
    "mask": ("a = np.array([True, False, True])", "x[a]", "a[:] = True, True, False"),
    "array in a list": ("a = [np.ones(3)]", "x * a[0]", "a[0][1] = 5"),
    "Value's data": ("w = Value([1, 2, 3])", "x * w", "w.data[1] = 5"),
    "Value's data, held": ("w = Value([1, 2, 3]); d = w.data", "x * w", "d[1] = 5"),
    "scalar Value": ("w = Value(2)", "x * w", "w.data = 5"),
    "constant Value": ("w = Value([1, 2, 3], requires_grad=False)", "w[x.astype(int) - 1]", "w.data *= 2"),
    "Value replaced": ("w = Value(2)", "x * w", "w = Value([1, 2, 4])"),
    "Value's gradient": ("w = Value([1, 2, 3])", "x + w.grad", "(w * w).sum().backward()"),
    "Value's gradient, in place": ("w = Value([1, 2, 3]); g = w.grad", "x + w.grad", "g[1] = 5"),
    "requires_grad": ("w = Value(2)", "x * w.requires_grad", "w.requires_grad = False"),
    "a parameter's dtype": ("m = nn.Linear(1, 1)", "x * m.weight.dtype.itemsize", "m.astype(np.float64)"),
    "layer's setting": ("m = nn.LeakyReLU(0.1)", "m(-x)", "m.negative_slope = 0.5"),
    "layer replaced": ("m = nn.Sequential(nn.Tanh())", "m(x)", "m[0] = nn.Sigmoid()"),
    "layer added": ("m = nn.Sequential(nn.Tanh())", "m(x)", "m.append(nn.Sigmoid())"),
    "function as a layer": ("k = 2; m = nn.Sequential(lambda x: x * k)", "m(x)", "k = 5"),
    "forward replaced": ("m = nn.Tanh()", "m(x)", "m.forward = lambda x: x * 2"),
    "bias removed": ("m = nn.Linear(3, 2)", "m(x)", "m.bias = None"),
    "parameter added": ("m = nn.Linear(3, 2)", "x * len(m.parameters())", "m.extra = Value(1)"),
    "a Module's own attribute": (
        "class M(nn.Module):\n  def forward(s, x): return x * s.k\nm = nn.Sequential(M()); m[0].k = 2",
        "m(x)",
        "m[0].k = 5",
    ),
    "a class made by abc": ("C = abc.ABCMeta('C', (), {})", "x * getattr(C, 'k', 2)", "C.k = 5"),
    "a strict dict in a class": (
        "class D(dict): __getattr__ = dict.__getitem__\n" + BOX + "Box.d = D(k=2)",
        "x * b.d.k",
        "Box.d['k'] = 5",
    ),
    "a class's name": (BOX, "x * len(Box.__name__)", "Box.__name__ = 'Crate'"),
    "an abstract class": (BOX + "class A(abc.ABC): pass", "x * isinstance(b, A)", "A.register(Box)"),
    "a number's attribute": ("class I(int): pass\ni = I(1); i.k = 2", "x * i.k", "i.k = 5"),
    "an array's attribute": (
        "class A(np.ndarray): pass\na = np.ones(1).view(A); a.k = 2",
        "x * a.k",
        "a.k = 5",
    ),
    "an array's base": ("a = np.arange(6.0); b = a[:3]", "x * b.base[5]", "a[5] = 9"),
    "an attribute that NumPy reads": (BOX + "b.ndim = 1", "x * np.ndim(b)", "b.ndim = 4"),
    "a built-in function hidden": ("", "x * max(1, 2)", "globals()['max'] = min"),
    "an op's forward": ("k = 2; op = tg.Op('op', lambda x: x * k, None)", "op(x)", "k = 5"),
    "a composite op": ("k = 2; op = tg.Op('op', lambda x: x * k, None, composite=True)", "op(x)", "k = 5"),
    "an op's derivative": (
        "k = 2; op = tg.Op('op', np.sin, lambda g, out, x: g * k)",
        "tg.elementwise_grad(op)(x)",
        "k = 5",
    ),
}

# Changes that the function cannot see, so they must not cost a new recording.
UNRELATED = {
    "another attribute": (BOX + "b.k = 2; b.epoch = 0", "x * b.k", "b.epoch += 1"),
    "another key": (
        "d = {'k': 2, 'epoch': 0, 'rng': np.random.default_rng()}",
        "x * d['k']",
        "d['epoch'] += 1",
    ),
    "a list under another key": ("d = {'k': 2, 'losses': []}", "x * d['k']", "d['losses'].append(1.0)"),
    "an attribute named like a method": (
        BOX + "b.sum = 0; b.log = print\nBox.m = lambda s, x: x.sum() + x.log()",
        "b.m(Value(x))",
        "b.sum += 1",
    ),
    "an equal number": ("k = 2.5", "x * k", "k = float('2.5')"),
    "an equal tuple": ("ks = (2, 0.5)", "x * ks[1]", "ks = tuple([2, 0.5])"),
    "a Value's numbers": ("w = Value(2)", "x * w", "w.data += 1"),
    "a list of losses": (
        "m = nn.Linear(3, 1); m.losses = []",
        "m.zero_grad() or m(x)",
        "m.losses.append(1.0)",
    ),
}


def run(setup, expression, change, scope):
    """The compiled function, and pairs of its result and the plain one: before the change and after."""
    program = "\n".join([
        setup,
        f"def f(x): return {expression}",
        "compiled, x = tg.jit(f, strict=True), np.array([1.0, 2.0, 3.0])",
        "pairs = [(compiled(x), f(x)), (compiled(x), f(x))]",
        change,
        "pairs += [(compiled(x), f(x)), (compiled(x), f(x))]",
        "found.extend([compiled, pairs])",
    ])  # fmt: skip
    if scope == "closure":
        program = f"def main():\n{textwrap.indent(program, '  ')}\nmain()"
    found = []
    exec(IMPORTS + program, {"found": found, "__name__": "notebook"})
    compiled, pairs = found
    return compiled, [[x.numpy() if isinstance(x, tg.Value) else x for x in pair] for pair in pairs]


@pytest.mark.parametrize("scope", ["global", "closure"])
@pytest.mark.parametrize("name", READS)
def test_a_change_is_followed(name, scope):
    compiled, pairs = run(*READS[name], scope)
    for actual, expected in pairs:
        assert_allclose(actual, expected, atol=1e-5, strict=True)
    assert not np.array_equal(pairs[0][1], pairs[-1][1]), "the change must matter"
    assert 1 <= len(compiled.compiled.replays) <= 2


@pytest.mark.parametrize("scope", ["global", "closure"])
@pytest.mark.parametrize("name", UNRELATED)
def test_an_unrelated_change_records_nothing(name, scope):
    compiled, pairs = run(*UNRELATED[name], scope)
    assert_allclose(*pairs[-1], atol=1e-5)
    assert len(compiled.compiled.replays) == 1


def test_an_import_inside_the_function(monkeypatch):
    settings = types.ModuleType("some_settings")
    settings.a = settings.b = 2
    monkeypatch.setitem(sys.modules, "some_settings", settings)

    @tg.jit(strict=True)
    def f(x):
        import some_settings
        from some_settings import b

        return x * some_settings.a + b

    assert f(np.ones(1)) == 4
    settings.a = 3
    assert f(np.ones(1)) == 5
    settings.b = 3
    assert f(np.ones(1)) == 6
