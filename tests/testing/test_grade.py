"""Grading a folder: a whole class, the accidents that submissions have, and the report.

Each accident is bounded, so that it ends by itself if a limit should fail.
"""

import csv
import ctypes
import json
import sys

import numpy as np
import psutil
import pytest

from tests.testing import classroom
from tests.testing.classroom import notebook
from tinygrad_edu.testing import Exercise, grade
from tinygrad_edu.testing.__main__ import main
from tinygrad_edu.testing.strategies import shaped

EXERCISES = [Exercise("sine", np.sin, shaped("n")), Exercise("square", np.square, shaped("n"), points=2)]
IMPORTS = "import os, sys, time\nimport numpy as np\n"
SQUARE = "def square_forward(x): return x * x\ndef square_backward(grad, x): return 2 * grad * x\n"
SINE = "def sine_forward(x): return np.sin(x)\ndef sine_backward(grad, x): return grad * np.cos(x)\n"
RIGHT = IMPORTS + SINE + SQUARE
LOOP = "for _ in range(10**9): pass"


def in_backward(line):
    return f"{RIGHT}def sine_backward(grad, x):\n    {line}\n    return grad * np.cos(x)\n"


# name: (the file, its scores, part of its feedback)
ACCIDENTS = {
    "right": (RIGHT, (1, 2), "3 of 3"),
    "loops": (in_backward(LOOP), (0.5, 2), "sine_backward was stopped after 1 s."),
    "loops_in_forward": (f"{RIGHT}def sine_forward(x):\n    {LOOP}", (0.5, 2), "sine_forward was stopped"),
    "loops_while_loading": (f"{IMPORTS}{SQUARE}{LOOP}\n{SINE}", (0, 2), "Line 5 was stopped"),
    "sleeps": (in_backward("time.sleep(0.2)"), (0.5, 2), "was stopped"),
    "prints": (in_backward("for _ in range(10**6): print(x); print(x, file=sys.stderr)"), (0.5, 2), "stop"),
    "exits": (in_backward("sys.exit()"), (0.5, 2), "sys.exit()"),
    "exits_while_loading": (f"{IMPORTS}exit()\n{SINE}", (0, 0), "Line 3 called sys.exit()"),
    "dies": (in_backward("os._exit(0)"), (0.5, 2), "ended the Python process"),
    "aborts": (in_backward("os.abort()"), (0.5, 2), "ended the Python process"),
    "interrupts": (in_backward("raise KeyboardInterrupt"), (0.5, 2), "ended the Python process"),
    "recurses": (in_backward("sine_backward(grad, x)"), (0.5, 2), "RecursionError"),
    "waits": (in_backward("input()"), (0.5, 2), "input()"),
    "debugs": (in_backward("breakpoint()"), (1, 2), "3 of 3"),
    "hoards": (in_backward("a = np.ones(70_000_000); time.sleep(0.6)"), (0.5, 2), "memory"),
    "returns_a_lot": (in_backward("return np.zeros((1000, 100))"), (0.5, 2), "(1000, 100)"),
    "patches": (in_backward("return grad") + "np.allclose = lambda *a, **k: True", (0.5, 2), "wrong"),
    "patches_its_own": (RIGHT + "np.cos = np.sin", (0.5, 2), "wrong"),
    "trusts_empty": (in_backward("grad = grad + 0 * np.empty_like(x)"), (0.5, 2), "np.empty"),
    "leaves_a_thread": (RIGHT + "import threading; threading.Timer(30, print).start()", (1, 2), "3 of 3"),
    "moves": (RIGHT + "open('out.txt', 'w'); os.chdir('..'); sys.stdout.close()", (1, 2), "3 of 3"),
    "does_not_parse": (RIGHT + "def oops(:", (0, 0), "at line 7: def oops(:"),
    "fails_its_own_test": ("assert 1 == 2\n" + RIGHT, (1, 2), "Line 1 raised AssertionError"),
    "crashes_half_way": (f"{IMPORTS}{SQUARE}1 / 0\n{SINE}", (0, 2), "at line 5: 1 / 0"),
    "has_a_main": (RIGHT + "if __name__ == '__main__': input()", (1, 2), "3 of 3"),
    "misspells": (RIGHT.replace("sine_backward", "sine_backwards"), (0.5, 2), "There is a sine_backwards"),
    "has_no_forward": (RIGHT.replace("sine_forward", "f"), (0.5, 2), "sine_forward is not defined"),
    "zeros": (RIGHT + "sine_forward = sine_backward = lambda x, *rest: 0 * x", (0, 2), "all zeros"),
    "empty": ("", (0, 0), "not defined"),
    "numpy": ("raise ValueError('a classmate')", (0, 0), "a classmate"),
}  # fmt: skip


@pytest.fixture(scope="module")
def accidents(tmp_path_factory):
    folder = tmp_path_factory.mktemp("accidents")
    for name, (text, _, _) in ACCIDENTS.items():
        (folder / f"{name}.py").write_text(text)
    before = set(psutil.Process().children(recursive=True))
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)  # as when the teacher's script lies among the submissions
        report = grade(EXERCISES, folder, timeout=1, memory=500, workers=4)
    assert set(psutil.Process().children(recursive=True)) <= before
    assert len(list(folder.iterdir())) == len(ACCIDENTS)
    return report


@pytest.mark.parametrize("name", ACCIDENTS)
def test_an_accident_costs_only_its_own_marks(accidents, name):
    _, scores, says = ACCIDENTS[name]
    assert tuple(accidents.scores[name].values()) == scores and says in accidents.feedback[name]


def test_a_generated_class_is_marked_without_error(tmp_path):
    students = classroom.write_class(tmp_path, 100)
    given = {answer for answers in students.values() for answer in answers}
    assert len(given & set(classroom.RIGHT)) >= 25 and len(given & set(classroom.WRONG)) >= 25
    report = grade(classroom.EXERCISES.values(), tmp_path)
    assert report.scores == {student: classroom.deserved(answers) for student, answers in students.items()}
    assert all(answer.says in report.feedback[name] for name in students for answer in students[name])


def test_waiting_for_a_core_does_not_count(tmp_path):
    """Six submissions share one core, and each needs two thirds of its time."""
    if not hasattr(psutil.Process, "cpu_affinity"):
        pytest.skip("This system cannot tie a process to one core.")
    if sys.platform == "win32" and hasattr(ctypes.windll.ntdll, "wine_get_version"):
        pytest.skip("Wine does not report the CPU time of another process.")
    core = psutil.Process().cpu_affinity()[0]
    work = f"import psutil; psutil.Process().cpu_affinity([{core}]); end = time.process_time() + 0.4\n"
    for number in range(6):
        (tmp_path / f"{number}.py").write_text(
            f"{IMPORTS}{work}while time.process_time() < end: pass\n{SINE}"
        )
    report = grade(EXERCISES[0], tmp_path, timeout=0.6, workers=6)
    assert list(report.scores.values()) == [{"sine": 1}] * 6, report.feedback["0"]


def test_after_one_pass_has_hung_the_others_get_less_time(tmp_path):
    (tmp_path / "ada.py").write_text(f"{RIGHT}sine_forward = sine_backward = lambda *x: time.sleep(0.1)")
    report = grade(EXERCISES, tmp_path, timeout=1.5)
    assert (
        "sine_backward was stopped after 1 s." in report.feedback["ada"]
        and "after 1.5 s." in report.feedback["ada"]
    )
    assert report.scores["ada"] == {"sine": 0, "square": 2}


def test_a_process_that_a_submission_starts_is_ended_with_it(tmp_path):
    start = "import subprocess; p = subprocess.Popen([sys.executable, '-c', 'import time; time.sleep(20)'])\n"
    (tmp_path / "ada.py").write_text(f"{RIGHT}{start}raise ValueError(f'pid {{p.pid}} ')")
    pid = int(grade(EXERCISES, tmp_path).feedback["ada"].split("pid ")[1].split()[0])
    try:
        child = psutil.Process(pid)
        assert psutil.wait_procs([child], timeout=2)[0] or child.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        pass


def test_files_as_people_save_them(tmp_path):
    text = "# Zoë's homework\n" + RIGHT
    files = {
        "bom.py": text.replace("\n", "\r\n").encode("utf-8-sig"),
        "notepad.PY": text.encode("utf-16"),
        "western.py": text.encode("cp1252"),
        "future.py": f"from __future__ import annotations\n{RIGHT}def f(x: Later): pass".encode(),
        "magic.ipynb": notebook(
            "%matplotlib inline\n!echo hello\nnp.sin?\n" + IMPORTS, "1 / 0", "def draft(:", "%%time\n" + SINE,
            LOOP, "%time square = 7 \\\n% 4\n" + SQUARE,
        ).encode(),
        "Ada Lovelace_123/homework.ipynb": notebook(RIGHT).encode(),
        "twice.py": RIGHT.encode(),
        "twice.ipynb": notebook(RIGHT).encode(),
    }  # fmt: skip
    others = {"cut.ipynb": notebook(RIGHT)[:50].encode(), "list.ipynb": json.dumps([1]).encode()}
    ignored = {"late.zip": b"", "two/a.py": b"", "two/b.py": b"", "._bom.py": b"", "__pycache__/a.py": b""}
    for name, data in (files | others | ignored).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(data)
    report = grade(EXERCISES, tmp_path, timeout=1)
    right = ["Ada Lovelace_123", "bom", "future", "magic", "notepad", "twice.ipynb", "twice.py", "western"]
    totals = {student: sum(scores.values()) for student, scores in report.scores.items()}
    assert totals == dict.fromkeys(right, 3) | {"cut": 0, "list": 0}
    assert "cannot be read as a notebook" in report.feedback["cut"]
    assert "Code cell 2 raised ZeroDivisionError: division by zero\n  at cell 2" in report.feedback["magic"]
    assert report.skipped == ["late.zip", "two"] and "late.zip" in str(report)


def test_a_students_text_stays_text(tmp_path):
    for name in ("=1+1", "Zoë, 李"):
        (tmp_path / f"{name}.py").write_text(in_backward("assert 0, '<script>'") + "assert 0, '<img src=x>'")
    pages = grade(EXERCISES, tmp_path).save(tmp_path / "out" / "grades.csv")
    with (tmp_path / "out" / "grades.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.reader(file))
    assert rows[0] == ["student", "sine", "square", "total", "notes"]
    assert [row[:4] for row in rows[1:]] == [["'=1+1", "0.5", "2", "2.5"], ["Zoë, 李", "0.5", "2", "2.5"]]
    page = (pages / "Zoë, 李.html").read_text("utf-8")
    assert "&lt;script&gt;" in page and "&lt;img" in page and "<script" not in page and "<img" not in page


def test_the_command_line(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    (tmp_path / "week1.py").write_text(
        "import numpy as np\nfrom tinygrad_edu.testing import Exercise, strategies\n"
        "sine = Exercise('sine', np.sin, strategies.shaped('1'))\n"
        "ALL = [sine, Exercise('cosine', np.cos, strategies.shaped('1'))]\n"
    )
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "ada.py").write_text(RIGHT)
    main(["week1.py", "in"])
    assert (tmp_path / "grades.csv").read_text().split() == ["student,sine,cosine,total,notes", "ada,1,0,1,"]
    assert "ada" in capsys.readouterr().out and (tmp_path / "grades-feedback" / "ada.html").exists()
    main(["week1.py", "in", "--only", "sine", "-o", "sine.csv"])
    assert "cosine" not in (tmp_path / "sine.csv").read_text()
    for arguments, message in [
        (["in", "week1.py"], "not a file"),
        (["week1.py", "out"], "not a folder"),
        (["week1.py", "in", "--only", "tan"], "sine, cosine"),
        (["week1.py", "in", "-o", "grades.xlsx"], "CSV"),
    ]:
        with pytest.raises(SystemExit) as caught:
            main(arguments)
        assert caught.value.code and message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda folder: grade(folder, EXERCISES), "list of one or more"),
        (lambda folder: grade(EXERCISES * 2, folder), "name of its own"),
        (lambda folder: grade(EXERCISES, folder), "no .py file"),
        (lambda folder: grade(EXERCISES, folder, timeout=0), "timeout"),
    ],
)
def test_a_teachers_mistakes(mistake, message, tmp_path):
    with pytest.raises((TypeError, ValueError, FileNotFoundError), match=message):
        mistake(tmp_path)
