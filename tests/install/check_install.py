"""A new user's first minutes, in empty environments outside the checkout: `make install-test`.

It needs git and a package index, so the ordinary test run leaves it out. The wheel is built from the files as
they are, and the git URL gives the last commit.
"""

import os
import re
import subprocess
import sys
import venv
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.test_docs import FENCED, ROOT


def run(*command, cwd):
    environment = {
        name: x for name, x in os.environ.items() if name not in ("PYTHONPATH", "TINYGRAD_EDU_DATA")
    }
    result = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module", params=["wheel", "git"])
def python(request, tmp_path_factory):
    """The interpreter of a new environment that holds a plain install, with no extras."""
    folder = tmp_path_factory.mktemp(request.param)
    venv.create(folder / "venv", with_pip=True)
    python = folder / "venv" / ("Scripts" if sys.platform == "win32" else "bin") / "python"
    if request.param == "wheel":
        run(python, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, ROOT, cwd=folder)
        (source,) = folder.glob("*.whl")
    else:
        source = f"git+{ROOT.as_uri()}"
    run(python, "-m", "pip", "install", source, cwd=folder)
    return python


def test_the_readmes_first_block_runs(python, tmp_path):
    blocks = FENCED.findall((ROOT / "README.md").read_text("utf-8"))
    (tmp_path / "first.py").write_text(next(code for kind, code in blocks if kind == "python"), "utf-8")
    printed = run(python, "-W", "error", "first.py", cwd=tmp_path)
    assert int(re.search(r"accuracy: (\d+)%", printed)[1]) >= 85
    assert ElementTree.parse(tmp_path / "network.svg").getroot().tag.endswith("svg")
    assert "<svg" in (tmp_path / "backward.html").read_text("utf-8")


def test_the_files_that_are_not_python_ship(python, tmp_path):
    printed = run(python, "-c", "import tinygrad_edu; print(tinygrad_edu.__file__)", cwd=tmp_path)
    package = Path(printed.strip()).parent
    assert package.resolve().is_relative_to(python.parents[1].resolve())
    names = ["py.typed", *(f"viz/page/stepper.{kind}" for kind in ("html", "css", "js"))]
    assert [name for name in names if not (package / name).is_file()] == []


def test_checks_checkpoints_and_plots_need_no_extra(python, tmp_path):
    code = """
import tinygrad_edu as tg
tg.testing.check_gradients(lambda x: x.tanh(), tg.testing.strategies.values(), max_examples=5)
model = tg.nn.MLP(2, [3, 1])
tg.save("model.safetensors", model)
tg.load("model.safetensors", model)
tg.draw(model).save("model.png")
tg.viz.decision_boundary(model, *tg.datasets.flower(), threshold=0).figure.savefig("plot.png")
"""
    run(python, "-W", "error", "-c", code, cwd=tmp_path)
    assert all((tmp_path / name).read_bytes().startswith(b"\x89PNG") for name in ("model.png", "plot.png"))


@pytest.mark.parametrize("call", ["digits()", "employees()", "TableEncoder().fit({'age': [1, 2]})"])
def test_a_missing_extra_gives_the_install_command(python, tmp_path, call):
    code = f"import tinygrad_edu as tg\ntry: tg.datasets.{call}\nexcept ImportError as error: print(error)"
    assert 'pip install ".[data]"' in run(python, "-c", code, cwd=tmp_path)
