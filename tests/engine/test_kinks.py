"""The tables of docs/derivatives.md are true."""

import operator
import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tinygrad_edu as tg
from tinygrad_edu.engine.numpy_api import IMPLEMENTED
from tinygrad_edu.nn import functional as F

PAGE = (Path(__file__).parents[2] / "docs" / "derivatives.md").read_text(encoding="utf-8")
FAMILIES, KINKS = PAGE.split("## NumPy's functions")[1].split("## ")[0], PAGE.split("## Kinks and ties")[1]
ROWS = [re.findall(r"`(.*?)`", line)[:3] for line in KINKS.splitlines() if line.startswith("| `")]
NAMES = {"np": np, "F": F, "inf": np.inf, "nan": np.nan}


@pytest.mark.parametrize(("formula", "point", "gradient"), ROWS)
def test_gradient_at_a_kink(formula, point, gradient):
    function, x = eval(f"lambda x: {formula}", NAMES), tg.Value(eval(point, NAMES))
    function(x).sum().backward()
    assert_array_equal(x.grad, np.array(eval(gradient, NAMES), float), strict=True)
    assert_array_equal(tg.elementwise_grad(function)(x.numpy()), x.grad)


def test_the_listed_functions_are_supported():
    rows = [line.split("|")[1:3] for line in FAMILIES.splitlines() if line.startswith("| ")][1:]
    listed = {
        operator.attrgetter(f"linalg.{name}" if "linalg" in family else name)(np)
        for family, cell in rows
        for names in cell.split("`")[1::2]
        for name in re.findall(r"(?<![.\w])\w+", names)
    }
    real_ufuncs = {
        f for f in vars(np).values() if isinstance(f, np.ufunc) and any(t[0] == "d" for t in f.types)
    }
    assert (listed | real_ufuncs) - IMPLEMENTED.keys() == {np.frexp, np.nextafter, np.spacing}
