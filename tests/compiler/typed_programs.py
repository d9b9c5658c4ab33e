"""Random programs that mix every native dtype, at lengths that leave vectors partly full."""

import numpy as np

from tinygrad_edu.testing.programs import Program

DTYPES = ["float32", "float64", "bool", *(f"{u}int{bits}" for bits in (8, 16, 32, 64) for u in ("u", ""))]
LENGTHS = [*range(1, 36), 47, 63, 65, 67, 131]

# Formulas in two arrays of one shape, by the kinds of dtype that they suit. The numbers stay whole, so that
# no comparison or cast hangs on a rounding.
FORMULAS = {
    "fiub": (
        "{} + {}", "{} * {}", "np.maximum({}, {})", "np.minimum({}, {})", "{} > {}", "{} == {}",
        "np.where({0} > 2, {0}, {1})", "np.where({1}, {0}, {0}[::-1])", "{}[..., ::-1]", "{}[:, ::-1] != {}",
        "{0} + {1}.max(0)", "{0} * {1}.min(1, keepdims=True)", "{0} * ({1}.sum(0) > 9)",
    ),
    "fiu": ("{0} - {0}[::-1]", "abs({})", "np.sign({})", "-{}", "np.floor({} / 4)", "{}.clip(1, 4)"),
    "iub": ("{0} & {0}[::-1]", "{0} | ({1} > 1)", "{0} ^ ({1} < 3)", "~{}"),
    "iu": ("{} >> 1", "{0} >> ({0}[::-1] & 3)"),
}  # fmt: skip
ENDINGS = (
    "{}", "{}", "{}.T", "{}[:, ::2]", "{}[:, ::3]", "{}[::-1, ::5]", "{}.sum()", "{}.sum(0)", "{}.sum(1)",
    "{}.max(0)", "{}.min(1)", "{}.argmax(1)", "{}[[0, -1, 0]]", "np.concatenate([{0}, {0}[:, :3]], 1)",
    "{0}.astype('float32') @ {0}.T", "{0}.T @ {0}.astype('float64')", "np.tanh({} / 7)",
    "np.log1p(abs({} / 2))", "np.exp({}.astype('float32') / 99)", "np.sin({} / 3)",
)  # fmt: skip


def typed_program(random):
    """`(program, *arrays)`, with every choice made by `random`."""
    shape = random.sample([random.choice(LENGTHS), random.choice([1, 1, 2, 3, *LENGTHS[:20]])], 2)
    numbers = np.random.default_rng(random.getrandbits(16))
    known = {name: numbers.integers(0, 6, shape).astype(random.choice(DTYPES)) for name in "xyz"}
    arrays, lines = list(known.values()), []
    for _ in range(random.randint(3, 10)):
        a, b = random.choices(list(known), k=2)
        suitable = [
            f for kinds, formulas in FORMULAS.items() if known[a].dtype.kind in kinds for f in formulas
        ]
        formula = random.choice(suitable).format(a, b)
        value = eval(formula, {"np": np}, known)
        # A float that is out of an integer's range has no defined cast, and a large one no exact sum.
        if value.dtype.kind != "b" and (value.dtype.kind == "f" or abs(value / 1).max() > 100):
            formula = f"({formula}).clip(0, 100)"
        if random.random() < 0.6:
            formula = f"({formula}).astype('{random.choice(DTYPES)}')"
        name = f"v{len(lines)}"
        lines.append(f"{name} = {formula}")
        known[name] = eval(formula, {"np": np}, known)
    results = [random.choice(ENDINGS).format(name) for name in list(known)[-4:]]
    return Program(list("xyz"), lines, ", ".join(results)), *arrays
