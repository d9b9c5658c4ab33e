"""The course runs in a real kernel: each exercise fails as handed out and passes with its solution."""

import os
import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from examples.course import exercises
from examples.course.solutions import fill_in
from tinygrad_edu.testing import Exercise, grade

ROOT = Path(__file__).parents[2]
# What each lesson's text says of its results.
CLAIMS = {
    "1_slopes": "assert abs(w5.grad) > abs(w1.grad) and abs(w.data - 2) < 0.2",
    "2_engine": "assert losses[-1] < 0.05 and len(parameters) == 25 and 5e5 < calls[-1] < 6e5",
    "3_neuron": """
assert accuracy > 0.9 and w.reshape(8, 8)[:, :4].sum() > 5
assert history.loss[-1] < 0.15 and history.val_loss[-1] > min(history.val_loss) + 0.1""",
    "4_layers": """
assert max(scores["one neuron"], scores["two linear layers"]) < 0.7 < 0.85 < scores["with tanh"]
assert accuracy > 0.95 and abs(losses[0] - 2.3) < 0.1""",
    "5_failures": """
assert min(curves["times 1,000"][-1], curves["equal start"][-1]) > curves["as they were"][-1] + 0.03
assert "saturation" in [finding.kind for finding in found.findings] and dead["1.0"] > dead["0.001"] + 0.4""",
    "6_sequences": """
small, large, kept = (sizes[0] for sizes in influences.values())
assert small < 1e-8 and large > 1e3 and 1e-3 < kept < 1
assert list(answer) == list(example[::-1]) and curves["without positions"][-1] > 1.5""",
}
lessons = pytest.mark.parametrize("lesson", fill_in.LESSONS, ids=lambda path: path.stem)


@lessons
def test_it_is_handed_out_clean_with_a_solution_for_each_exercise(lesson):
    notebook = nbformat.read(lesson, as_version=4)
    nbformat.validate(notebook)
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)
    asked = [cell.id for cell in notebook.cells if cell.id.startswith("exercise-")]
    text = "".join(cell.source for cell in notebook.cells)
    assert asked == list(fill_in.solutions_of(lesson)) and len(asked) == text.count("### Exercise")
    assert sum(map(int, re.findall(r"\((\d+) minutes\)", text))) == 60


@lessons
def test_each_exercise_fails_and_then_passes(lesson, tmp_path):
    notebook, solutions, cells = nbformat.read(lesson, as_version=4), fill_in.solutions_of(lesson), []
    for cell in notebook.cells:
        if cell.id in solutions:
            cells += [cell, nbformat.v4.new_code_cell(solutions[cell.id])]
        else:
            cell.metadata.pop("tags", None)  # with the solutions in place, it may not fail
            cells.append(cell)
    notebook.cells = [*cells, nbformat.v4.new_code_cell(CLAIMS[lesson.stem])]

    # The kernel's own backend puts plots in the notebook.
    environment = {name: x for name, x in os.environ.items() if name != "MPLBACKEND"}
    environment |= {"PYTHONPATH": f"{ROOT}{os.pathsep}{lesson.parent}", "IPYTHONDIR": str(tmp_path)}
    client = NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}})
    client.km = client.create_kernel_manager()
    client.km.kernel_spec_manager.kernel_dirs = []  # this Python, whatever kernels are installed
    client.execute(env=environment)

    for cell in notebook.cells:
        if cell.id in solutions:
            (failure,) = cell.outputs
            assert failure.ename in ("WrongAnswer", "GradientError", "AssertionError"), cell.id
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert [output.text for output in outputs if output.get("name") == "stderr"] == []
    assert sum("image/png" in output.get("data", {}) for output in outputs) >= 3


def test_the_notebooks_can_be_graded(tmp_path, monkeypatch):
    fill_in.main(tmp_path / "solved")
    (tmp_path / "solved" / "1_slopes.ipynb").rename(tmp_path / "done.ipynb")
    (tmp_path / "untouched.ipynb").write_bytes(fill_in.LESSONS[0].read_bytes())
    monkeypatch.syspath_prepend(fill_in.COURSE)
    report = grade([exercises.sigmoid, exercises.swish, exercises.chain], tmp_path)
    assert {student: sum(own.values()) for student, own in report.scores.items()} == {
        "done": 4,
        "untouched": 0,
    }
    assert "loading" not in report.feedback["done"]


def test_the_table_of_lessons_names_each_exercise_that_can_be_graded():
    listed = " ".join(
        re.findall(r"\| `([\w ]+)` \|$", (fill_in.COURSE / "README.md").read_text("utf-8"), re.M)
    )
    assert sorted(listed.split()) == sorted(
        x.name for x in vars(exercises).values() if isinstance(x, Exercise)
    )
