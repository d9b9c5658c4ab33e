"""`grade`, and the report that it gives."""

import csv
import io
import math
import os
import threading
from collections import Counter
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .exercise import Exercise, WrongAnswer
from .pages import Marks, as_html, as_text, points_of
from .submission import SUFFIXES
from .supervisor import Limits, Run, run
from .trials import PARTS


class Report:
    """The marks of a class.

    Attributes:
        scores: `scores[student][exercise]` is the points earned.
        feedback: `feedback[student]` is that student's page, as plain text.
        skipped: the names of the things in the folder that are no submission.
    """

    def __init__(self, exercises: list[Exercise], marks: dict[str, Marks], skipped: list[str]) -> None:
        self._exercises, self._marks, self.skipped = exercises, marks, skipped
        self.scores = {
            student: {exercise.name: points_of(exercise, own) for exercise in exercises}
            for student, own in marks.items()
        }
        self.feedback = {student: as_text(student, exercises, own) for student, own in marks.items()}

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the gradebook as a CSV file, and the students' pages to a folder beside it. Returns that.

        For `grades.csv` the pages are `grades-feedback/STUDENT.html`.
        """
        path = Path(path)
        if path.suffix.lower() != ".csv":
            raise ValueError(
                f"The gradebook is a CSV file, so give a name such as grades.csv, not {path.name!r}."
            )
        pages = path.with_name(f"{path.stem}-feedback")
        pages.mkdir(parents=True, exist_ok=True)
        table = io.StringIO()
        csv.writer(table).writerows([map(_as_cell, row) for row in self._rows()])
        # Excel takes a file for UTF-8 only if it begins with a mark, which other programs may show.
        encoding = "ascii" if table.getvalue().isascii() else "utf-8-sig"
        path.write_bytes(table.getvalue().encode(encoding, "replace"))
        for student, marks in self._marks.items():
            page = as_html(student, self._exercises, marks)
            (pages / f"{student}.html").write_text(page, "utf-8", "replace")
        return pages

    def __repr__(self) -> str:
        rows = [row[:-1] for row in self._rows()]
        widths = [max(map(len, column)) for column in zip(*rows)]
        lines = ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows]
        if skipped := ", ".join(self.skipped):
            lines.append(f"Not graded, being no .py file, notebook or folder with just one: {skipped}")
        return "\n".join(lines)

    def _rows(self) -> list[list[str]]:
        rows = [["student", *(exercise.name for exercise in self._exercises), "total", "notes"]]
        for student, scores in self.scores.items():
            numbers = [f"{x:.10g}" for x in (*scores.values(), sum(scores.values()))]
            notes = " | ".join(note.split("\n")[0] for note in self._marks[student].notes[:3])
            rows.append([student, *numbers, notes])
        return rows


def _as_cell(text: str) -> str:
    """A spreadsheet would run `=1+1` as a formula. After an apostrophe, it is text."""
    return "'" + text if text.lstrip().startswith(("=", "+", "-", "@")) else text


def grade(
    exercises: Exercise | Iterable[Exercise],
    folder: str | os.PathLike[str],
    *,
    timeout: float = 60,
    memory: float = 2000,
    workers: int | None = None,
) -> Report:
    """Mark each `STUDENT.py` and `STUDENT.ipynb` in `folder`. It defines `NAME_forward` and `NAME_backward`.

    Each submission runs in a process of its own, so whatever it does by accident costs only its own marks.
    That is no defence against malice: the process can do all that you can.

    Args:
        timeout: the seconds of computing or sleeping allowed for one pass of one exercise, and for one
            statement or cell while loading. Waiting for a busy machine does not count. Once a pass has
            been stopped, that submission's other passes get a tenth as long.
        memory: the megabytes allowed for one submission.
        workers: how many run at a time; by default one for each core, up to 8.
    """
    exercises = _listed(exercises)
    if not (timeout > 0 and 200 <= memory < math.inf and (workers is None or workers >= 1)):
        raise ValueError(
            "timeout must be above 0 seconds, memory 200 MB or more, and workers 1 or more, "
            f"not {timeout}, {memory} and {workers}."
        )
    submissions, skipped = _submissions(Path(folder).resolve())
    trials = {exercise.name: exercise.key.trials for exercise in exercises}
    limits, cancelled = Limits(timeout, memory), threading.Event()

    from tqdm import tqdm

    with ThreadPoolExecutor(workers or min(os.cpu_count() or 1, 8)) as pool:
        try:
            runs = pool.map(lambda path: run(path, trials, limits, cancelled), submissions.values())
            progress = tqdm(runs, "grading", len(submissions), leave=False, disable=None)
            marks = {student: _marked(exercises, found) for found, student in zip(progress, submissions)}
        finally:
            cancelled.set()  # after Ctrl-C, no process is left running
    return Report(exercises, marks, skipped)


def _listed(exercises: Exercise | Iterable[Exercise]) -> list[Exercise]:
    listed = list(exercises) if isinstance(exercises, Iterable) else [exercises]
    if not listed or not all(isinstance(exercise, Exercise) for exercise in listed):
        raise TypeError("grade takes a list of one or more Exercise objects, and then the folder.")
    name, count = Counter(exercise.name for exercise in listed).most_common(1)[0]
    if count > 1:
        raise ValueError(f"{count} exercises are called {name!r}. Give each a name of its own.")
    return listed


def _submissions(folder: Path) -> tuple[dict[str, Path], list[str]]:
    """Each student's file, and the names of what else lies in the folder."""
    if not folder.is_dir():
        raise FileNotFoundError(
            f"{folder} is not a folder. Put the submissions in one, a file for each student."
        )
    found, skipped = [], []
    for entry in _visible(folder):
        inside = _visible(entry) if entry.is_dir() else [entry]
        files = [path for path in inside if path.suffix.lower() in SUFFIXES and path.is_file()]
        if len(files) == 1:
            found.append((entry.name if entry.is_dir() else entry.stem, entry.name, files[0]))
        else:
            skipped.append(entry.name)
    if not found:
        raise FileNotFoundError(f"{folder} holds no .py file and no notebook.")
    # Of ada.py and ada.ipynb, only the teacher can say which counts. Both are marked, under their full names.
    count = Counter(student.casefold() for student, _, _ in found)
    named = {student if count[student.casefold()] == 1 else full: path for student, full, path in found}
    return named, skipped


def _visible(folder: Path) -> list[Path]:
    hidden = ("__pycache__", "__MACOSX")
    return sorted(path for path in folder.iterdir() if path.name[0] != "." and path.name not in hidden)


def _marked(exercises: list[Exercise], found: Run) -> Marks:
    faults = {}
    for exercise in exercises:
        for part in PARTS:
            outcomes = found.passes[f"{exercise.name}_{part}"]
            fault = WrongAnswer(outcomes) if isinstance(outcomes, str) else exercise.mark(part, outcomes)
            faults[exercise.name, part] = fault
    return Marks(faults, list(found.notes.values()))
