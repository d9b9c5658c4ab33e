"""Where llvmlite or Graphviz is not to be had, the rest works, and the missing part says how to get it."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
TRAIN = """
import tinygrad_edu as tg
x, y = tg.datasets.flower()
model = tg.nn.MLP(2, [4, 1])
optimizer = tg.optim.Adam(model.parameters())
history = tg.fit(model, x, y, loss=tg.nn.MSELoss(), optimizer=optimizer, epochs=300, progress=False)
assert history.loss[-1] < history.loss[0]
"""
ABSENT = "ModuleNotFoundError('No module')"


def run(folder, *arguments, **environment):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(folder), str(ROOT)])} | environment
    command = [sys.executable, *arguments]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, encoding="utf-8")


@pytest.mark.parametrize(
    ("error", "fix"),
    [
        (ABSENT, "pip install pygraphviz"),
        ("ImportError('libgobject-2.0.so.0')", "apt install libglib" if sys.platform == "linux" else "pip"),
    ],
)
def test_without_graphviz(tmp_path, error, fix):
    (tmp_path / "pygraphviz.py").write_text(f"raise {error}")
    done = run(tmp_path, "-c", TRAIN + "tg.draw(model).save('a.dot'); tg.draw(model).save('a.svg')")
    assert "ImportError: Pictures are laid out by pygraphviz" in done.stderr and fix in done.stderr
    assert [path.name for path in tmp_path.glob("a.*")] == ["a.dot"]


@pytest.mark.parametrize("error", [ABSENT, "OSError('Could not load the shared object')"])
def test_without_llvmlite(tmp_path, error):
    (tmp_path / "llvmlite.py").write_text(f"raise {error}")
    done = run(tmp_path, "-c", TRAIN + "double = tg.jit(lambda x: 2 * x); print(double(x[0, 0] * 0 + 2))")
    assert (done.returncode, float(done.stdout)) == (0, 4)
    assert 1 <= done.stderr.count("pip install llvmlite") <= 2  # once for a function, not for every call

    done = run(tmp_path, "-c", "import tinygrad_edu as tg; tg.jit(abs, strict=True)(tg.Value(1.0))")
    assert "JitError" in done.stderr and "pip install llvmlite" in done.stderr


@pytest.mark.parametrize(("example", "sign"), [("coronavirus", "∂L/∂"), ("curve_fit", "±")])
def test_examples_print_to_a_pipe_that_has_an_old_encoding(tmp_path, example, sign):
    """Windows gives a pipe the code page of the user's language."""
    done = run(tmp_path, ROOT / "examples" / f"{example}.py", PYTHONIOENCODING="cp1252")
    assert done.returncode == 0, done.stderr
    assert sign in done.stdout
