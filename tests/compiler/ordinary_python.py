"""Random programs of ordinary Python round an array computation, whose surroundings change between calls.

`python -m tests.compiler.ordinary_python 0 20000` compares `jit` with the plain function on those seeds.
"""

import random
import sys
import textwrap
import warnings

import numpy as np

import tinygrad_edu as tg
from tests.compiler.twins import assert_same, snapshot

PRELUDE = """
import collections, contextlib, copy, dataclasses, functools, inspect, numbers, operator, types
import numpy as np
import tinygrad_edu as tg
from tinygrad_edu import Value, nn, optim
tg.seed(0)
np.random.seed(0)
def attempt(read):
    try:
        return read()
    except (AttributeError, LookupError):
        return 7
def numbers_of(dtype, seed, shape=(4,)):
    rng = np.random.default_rng(seed)
    if seed == 0:  # zeros, on which the two sides of a branch often agree
        return np.zeros(shape, dtype)
    if np.dtype(dtype).kind in "iu" and seed % 3 == 0:
        return rng.integers(np.iinfo(dtype).max // 2, np.iinfo(dtype).max, shape, dtype)
    return rng.uniform(0, 3, shape).astype(dtype)
@functools.singledispatch
def kind_of(x): return 2
kind_of.register(np.ndarray, lambda x: 3)
def matches(x):
    match x:
        case np.ndarray(): return True
    return False
def passed_on(x): return x
fetch, check, same = getattr, isinstance, operator.is_
TABLE, WEIGHTS, log, count = np.arange(4.0) + 1, {1: 5.0, 2: 0.5}, [], 0
w = Value([0.5, -1.0, 2.0, 0.25])
opt, SPEEDS = optim.SGD([w], lr=0.01), {w: 0}
state = types.SimpleNamespace(out=None, mean=np.zeros(4), running=Value(np.zeros(4), requires_grad=False))
"""
DTYPES = "float32 float64 bool int8 int16 int32 int64 uint8 uint16 uint32 uint64".split()  # noqa: SIM905

# In what follows, # stands for the number of the setting, and H for the way to the object that holds it.
CLASSES = "class Base#: pass\nclass Kind#(Base#): {}\nclass Other#(Base#): k = 11\n"
HOLDERS = [
    CLASSES.format("pass") + "h# = Kind#(); h#.k = 2; h#.spare = 0",
    CLASSES.format("pass") + "h# = Kind#(); h#.spare = 0",
    CLASSES.format("k = 2") + "h# = Kind#()",
    CLASSES.format("spare = 0") + "h# = Kind#",
    CLASSES.format("pass") + "Base#.k = 2; h# = Kind#",
    CLASSES.format("__slots__ = ('k', 'spare')") + "h# = Kind#()",
    CLASSES.format("k = property(lambda self: self.spare + 2)") + "h# = Kind#(); h#.spare = 0",
    CLASSES.format(
        "\n  def __getattr__(self, name): return vars(self)['spare'] if name == 'k' else super().missing"
    )
    + "h# = Kind#(); h#.spare = 3",
    CLASSES.format("pass") + "h# = types.SimpleNamespace(k=2, spare=0)",
    CLASSES.format("pass") + "h# = types.ModuleType('settings'); h#.spare = 0",
    CLASSES.format("pass") + "h# = lambda: 0",
    CLASSES.format("pass") + "Kind# = type('Net', (nn.Module, Base#), {}); h# = Kind#(); h#.k = 2",
]
WAYS = [
    ("", "h#"),
    ("hs# = [0, h#]", "hs#[1]"),
    ("hs# = {'h': h#}", "hs#['h']"),
    ("hs# = {'h': h#}", "hs#.get('h')"),
    ("hs# = collections.deque([h#])", "next(iter(hs#))"),
    ("def get#(): return h#", "get#()"),
    ("get# = (lambda h: lambda: h)(h#)", "get#()"),
    ("def get#(h=h#): return h", "get#()"),
    ("get# = functools.partial(passed_on, h#)", "get#()"),
    ("get# = tg.no_grad()(lambda: h#)", "get#()"),
    ("outer# = types.SimpleNamespace(h=h#)", "outer#.h"),
    ("hs# = np.array([None, None]); hs#[0] = h#", "hs#[0]"),
]
READS = [
    ("", "attempt(lambda: H.k)"),
    ("", "getattr(H, 'k', 1)"),
    ("", "getattr(H, 'kk'[:1], 1)"),
    ("", "fetch(H, 'k', 1)"),
    ("", "(1 + hasattr(H, 'k'))"),
    ("", "(1 + ('k' in dir(H)))"),
    ("", "attempt(lambda: operator.attrgetter('k')(H))"),
    ("read# = operator.attrgetter('k')", "attempt(lambda: read#(H))"),
    (
        "read# = operator.methodcaller('__getattribute__', 'k')",
        "attempt(lambda: 1 if check(H, type) else read#(H))",
    ),
    ("read# = '{0.k}'.format", "len(str(attempt(lambda: read#(H)))[:1] * 2)"),
    ("read# = functools.partial(getattr, h#, 'k', 1)", "read#()"),
    ("", "attempt(lambda: next(map(getattr, [H], 'k')))"),
    ("", "vars(H).get('k', 1)"),
    ("", "H.__dict__.get('k', 1)"),
    ("", "getattr(copy.copy(H), 'k', 1)"),
    ("", "inspect.getattr_static(H, 'k', 1)"),
    ("def read#(h):\n  try: return h.k\n  except AttributeError: return 4", "read#(H)"),
    ("", "(1 + isinstance(H, Other#))"),
    ("", "(1 + bool(H))"),
]
CHANGES = [
    "h#.k = N",
    "h#.k = N.5",
    "del h#.k",
    "h#.spare = N",
    "del h#.spare; h#.k = N",
    "Kind#.k = N",
    "Base#.k = N",
    "del Kind#.k",
    "Kind#.k = property(lambda self: N)",
    "Base#.__bool__ = lambda self: False",
    "Base#.__getattr__ = lambda self, name: N if name == 'k' else object.missing",
    "h#.__class__ = Other#",
    "Kind#.__bases__ = (Other#,)",
    "h# = Other#()",
]
QUESTIONS = [
    "isinstance(a, np.ndarray)",
    "isinstance(a, Value)",
    "isinstance(b, (int, float))",
    "isinstance(b, np.generic)",
    "isinstance(b, numbers.Real)",
    "isinstance(a[0], np.integer)",
    "isinstance(a * 1, np.ndarray)",
    "check(a, np.ndarray)",
    "np.isscalar(b)",
    "np.ndim(b) == 0",
    "type(a) is np.ndarray",
    "type(a).__name__ == 'ndarray'",
    "a.__class__ is np.ndarray",
    "hasattr(a, 'grad')",
    "hasattr(b, '__len__')",
    "getattr(a, 'requires_grad', None) is None",
    "a.dtype.kind == 'f'",
    "kind_of(a) == 3",
    "matches(a)",
    "a is b",
    "same(a, b)",
    "a is X",
    "id(a) == id(b)",
    "id(a) == X_ID",
    "any(a is x for x in [X])",
]
# Only a branch shows that these were answered wrongly, when the numbers are zeros.
BRANCHED_QUESTIONS = [
    "type(passed_on(a)) is np.ndarray",
    "check(a, Value)",
    "np.iterable(b)",
    "isinstance(b, collections.abc.Sized)",
    "a.astype(a.dtype, copy=False) is a",
]
USES = ["y = y / 255 if Q else y", "if Q:\n  y = y * 3", "y = y * (Q and 2 or 5)"]
UNBRANCHED_USES = ["y = y * (1 + (Q))", "y = y * [2, 5][Q]"]
STARTS = [
    "a",
    "a + b",
    "a * b",
    "a / 2",
    "a - a.mean()",
    "a // 2",
    "a.cumsum()",
    "np.where(a > 1, a, b)",
    "a ** 2",
]
STARTS += ["a * np.polyval([1, 2, 3], a)", "a + a.sum()", "np.maximum(a, 1) * a.max()", "a[::-1] + np.std(a)"]
LOOKUPS = [
    "y = y * np.array([WEIGHTS.get(label, 1.0) for label in a])",
    "y = y * len(set(a))",
    "y = y * max(collections.Counter(a).values())",
    "y = y * (a[0] in WEIGHTS)",
    "y = y * [1, 2].count(a[1])",
    "y = y + TABLE[(a > 1) * 1]",
    "y = y + TABLE * WEIGHTS[1]",
    "y = y * max(len(a), 2) * sum(WEIGHTS.values())",
]
EFFECTS = [
    "count += 1; y = y * count",
    "log.append(a)",
    "y = y + np.random.rand()",
    "try:\n  log.append(1)\nfinally:\n  count += 1",
    "opt.zero_grad(); (w * a).tanh().sum().backward(); opt.step(); y = y * w.detach()",
    "w.grad = None; (w * w * b).tanh().sum().backward(); w.data += -0.01 * w.grad",
    "w.grad = None; (w * a).tanh().sum().backward(); w.data = w.data - 0.01 * w.grad; y = y + w.data",
    "w.grad = None; (w * a).tanh().sum().backward()\nwith tg.no_grad():\n  w -= 0.01 * w.grad",
    "(w * a).tanh().sum().backward(); w.grad *= 0.5",
    "state.out = w * a",
    "state.out = a",
    "state.out, state.last = a[::-1], getattr(state, 'last', 0) + (a > 1)",
    "y, state.out = y if state.out is None else y + state.out, y * 0.5",
    "state.out = (w * a + (0 if state.out is None else state.out)).tanh(); state.out.sum().backward()",
    "y = y + TABLE[tg.random.integers(0, 4, 4)] + a[tg.random.permutation(4)]",
    "old = w.data; w.data *= 0.9; y = y + old",
    "old = w.data[::-1]; w.data[:] += 0.1; y = y + old",
    "y = w.data",
    "(w * a).tanh().sum().backward(); SPEEDS[w] = SPEEDS[w] / 2 + w.grad; w.grad.fill(0); y = SPEEDS[w]",
    "print(end='', file=None); log.append(y.sum() > 1)",
    "state.mean = 0.9 * state.mean + 0.1 * (a > 1)",
    "with tg.no_grad():\n  state.running = 0.9 * state.running + 0.1 * w * (a > 1)\ny = y + state.running",
]
SURROUNDINGS = [
    "TABLE[1] = N",
    "WEIGHTS[1] = N.0",
    "X[:] = numbers_of(X.dtype, N)",
    "w.data[0] = N",
    "held = w.data",
    "held = w.grad",
    "held = None",
    "state.mean = np.ones(4)",
    "state.mean[0] = N",
    "state.out = None",
    "max = min",
    "len = lambda x: N",
]
FIRSTS = ["numbers_of(D, S)"] * 4 + [
    "X",
    "Value(numbers_of(D, S), requires_grad=False)",
    "numbers_of(D, S, 8)[::2]",
]
SECONDS = ["numbers_of(D, S + 1)", "a", "a", "numbers_of(D, S)[0]", "np.float64(S)", "2.0", "3"]


def program(seed):
    """Source that calls `jit(f)` several times, and shows `see` each result and the state after it."""
    rng = random.Random(seed)
    setup, body, changes = [], [f"y = {rng.choice(STARTS)}"], rng.sample(SURROUNDINGS, 3)
    for number in range(rng.randint(1, 3)):
        kind = rng.choices(["setting", "question", "lookup", "effect"], [5, 3, 1, 3])[0]
        if kind == "setting":
            (make_way, way), (make_read, read) = rng.choice(WAYS), rng.choice(READS)
            setup.append("\n".join([rng.choice(HOLDERS), make_way, make_read]).replace("#", str(number)))
            body.append(f"y = y * {read.replace('H', way)}".replace("#", str(number)))
            changes += [change.replace("#", str(number)) for change in rng.sample(CHANGES, 8)]
        elif kind == "question":
            question = rng.choice(QUESTIONS + BRANCHED_QUESTIONS)
            body.append(rng.choice(USES + UNBRANCHED_USES * (question in QUESTIONS)).replace("Q", question))
        else:
            body.append(rng.choice(LOOKUPS if kind == "lookup" else EFFECTS))
    dtype, calls = repr(rng.choice(DTYPES)), []
    firsts, seconds = rng.sample(FIRSTS, 2), rng.sample(SECONDS, 2)
    for turn in range(6):
        numbers = 0 if turn == 0 and rng.random() < 0.5 else rng.randint(1, 99)
        first, second = (kinds[rng.random() < 0.2].replace("S", str(numbers)) for kinds in (firsts, seconds))
        calls.append(f"a = {first}; b = {second}".replace("(D,", f"({dtype},"))
        calls.append("see(lambda: f(a, b)); see(lambda: (count, log, w, w.grad + 0, vars(state), held))")
        change = rng.choice(changes).replace("N.", f"{turn + 3}.").replace(" N", f" {turn + 3}")
        change = change.replace(f"{turn + 3}one", "None")
        calls.append(f"with contextlib.suppress(AttributeError, TypeError):\n  {change}")
    function = "@jit\ndef f(a, b):\n  global count, w\n" + textwrap.indent(
        "\n".join([*body, "return y"]), "  "
    )
    return "\n".join([f"X = numbers_of({dtype}, 0); X_ID, held = id(X), None", *setup, function, *calls])


def run(text, jit):
    """What the program has seen, and its function."""
    seen = []

    def see(look):
        try:
            seen.append(snapshot(look()))
        except Exception as error:
            seen.append(type(error))

    namespace = {"__name__": "notebook", "jit": jit, "see": see}
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        exec(PRELUDE + text, namespace)
    f = namespace["f"]
    namespace.clear()  # the collector cannot break a cycle that runs through an array of objects
    return seen, f


def check(seed):
    """Compare the two on one program. Returns whether any of it was compiled."""
    text = program(seed)
    (actual, f), (expected, _) = run(text, tg.jit), run(text, lambda function: function)
    try:
        assert_same(actual, expected)
    except AssertionError as error:
        error.add_note(f"in the program of seed {seed}:\n{text}")
        raise
    return bool(f.compiled.replays)


if __name__ == "__main__":
    seeds, compiled, failed = range(int(sys.argv[1]), int(sys.argv[2])), 0, 0
    for seed in seeds:
        try:
            compiled += check(seed)
        except AssertionError as error:
            failed += 1
            print(f"seed {seed} differs: {' '.join(str(error).split())[:300]}", flush=True)
    print(f"{len(seeds)} programs, {compiled} of them compiled, {failed} differ")
    sys.exit(bool(failed))
