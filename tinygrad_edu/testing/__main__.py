"""The teacher's command line: python -m tinygrad_edu.testing exercises.py submissions"""

import argparse
import runpy
import sys
from pathlib import Path

from ..engine.tree import leaves
from .grading.exercise import Exercise
from .grading.report import grade


def exercises_in(path: Path) -> list[Exercise]:
    """The exercises that a Python file keeps in its variables, alone or in lists."""
    sys.path.insert(0, str(path.resolve().parent))  # as when the file is run as a script
    variables = runpy.run_path(str(path))
    del variables["__builtins__"]
    return list(dict.fromkeys(x for x in leaves(variables) if isinstance(x, Exercise)))


def main(arguments: list[str] | None = None) -> None:
    """Grade a folder, print the marks, and save the gradebook and the feedback."""
    parser = argparse.ArgumentParser(
        "python -m tinygrad_edu.testing", description="Grade a class's homework."
    )
    parser.add_argument("exercises", type=Path, help="a Python file that defines Exercise objects")
    parser.add_argument(
        "folder", type=Path, help="the submissions: a .py file or a notebook for each student"
    )
    parser.add_argument("-o", "--output", type=Path, default="grades.csv", help="default: grades.csv")
    parser.add_argument("--only", nargs="+", metavar="NAME", help="grade these exercises alone")
    parser.add_argument("--timeout", type=float, default=60, help="seconds for each pass (default: 60)")
    parser.add_argument("--memory", type=float, default=2000, help="MB for each submission (default: 2000)")
    parser.add_argument("--workers", type=int, help="submissions at a time (default: one for each core)")
    given = parser.parse_args(arguments)

    if not given.exercises.is_file():
        parser.error(
            f"{given.exercises} is not a file. Name the file of exercises first, and then the folder."
        )
    exercises = exercises_in(given.exercises)
    names = [exercise.name for exercise in exercises]
    if unknown := [name for name in given.only or () if name not in names]:
        parser.error(f"There is no exercise {unknown[0]!r}. {given.exercises} defines: {', '.join(names)}.")
    if not exercises:
        parser.error(
            f"{given.exercises} defines no exercise. Add one: relu = Exercise('relu', reference, ...)"
        )
    chosen = [exercise for exercise in exercises if exercise.name in (given.only or names)]
    try:
        limits = {"timeout": given.timeout, "memory": given.memory, "workers": given.workers}
        report = grade(chosen, given.folder, **limits)
        # A console that cannot show a student's name must not cost the gradebook.
        print(str(report).encode(sys.stdout.encoding, "replace").decode(sys.stdout.encoding))
        pages = report.save(given.output)
    except (OSError, ValueError) as error:
        parser.exit(1, "\n".join([str(error), *getattr(error, "__notes__", ())]) + "\n")
    print(f"Saved {given.output}, and a page for each student in {pages}.")


if __name__ == "__main__":
    main()
