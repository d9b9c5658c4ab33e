"""One student's feedback, as plain text and as a page that needs no other file."""

from html import escape
from textwrap import indent
from typing import NamedTuple

from .exercise import Exercise, WrongAnswer
from .trials import PARTS

NOTES = "While your file was loading:"
STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1c2430; background: #fff; max-width: 46rem;
       margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h1, h2 { display: flex; justify-content: space-between; gap: 1rem; line-height: 1.2 }
h2 { font-size: 1.2rem; border-top: 1px solid #d5dae1; padding-top: 1rem; margin-bottom: .5rem }
h1 span, h2 span { white-space: nowrap; font-weight: normal }
section { border-left: 4px solid; padding: .1rem .8rem; margin: .5rem 0 }
.right { border-color: #2e7d4f } .wrong { border-color: #c2410c } .note { border-color: #a16207 }
p { margin: .3rem 0; white-space: pre-wrap }
.hint { background: #fdf3e1; padding: .4rem .6rem; border-radius: 4px }
.numbers { overflow-x: auto }
th { text-align: left; vertical-align: top; font-weight: normal; color: #566173; padding-right: 1rem;
     white-space: nowrap }
td { font: 14px/24px ui-monospace, Consolas, monospace; white-space: pre }
"""


class Marks(NamedTuple):
    """What is wrong with each (exercise, part) of a submission, if anything; and notes on its loading."""

    faults: dict[tuple[str, str], WrongAnswer | None]
    notes: list[str]


def points_of(exercise: Exercise, marks: Marks) -> float:
    """Each right pass earns half."""
    return float(exercise.points) * sum(marks.faults[exercise.name, part] is None for part in PARTS) / 2


def _score(exercises: list[Exercise], marks: Marks) -> str:
    earned = sum(points_of(exercise, marks) for exercise in exercises)
    return f"{earned:g} of {sum(float(exercise.points) for exercise in exercises):g}"


def as_text(student: str, exercises: list[Exercise], marks: Marks) -> str:
    """The feedback, for a terminal or an email."""
    lines = [f"{student}: {_score(exercises, marks)}"]
    if marks.notes:
        lines += ["", NOTES, *(indent(note, "  ") for note in marks.notes)]
    for exercise in exercises:
        lines += ["", f"{exercise.name}: {_score([exercise], marks)}"]
        for part in PARTS:
            fault = marks.faults[exercise.name, part]
            lines.append(indent(f"{part.capitalize()} pass: {fault or 'right.'}", "  "))
    return "\n".join(lines)


def as_html(student: str, exercises: list[Exercise], marks: Marks) -> str:
    """The feedback, for a browser."""
    body = [f"<h1>{escape(student)} <span>{_score(exercises, marks)}</span></h1>"]
    if marks.notes:
        notes = "".join(f"<p>{escape(note)}</p>" for note in marks.notes)
        body.append(f'<section class="note"><p><b>{NOTES}</b></p>{notes}</section>')
    for exercise in exercises:
        body.append(f"<h2>{escape(exercise.name)} <span>{_score([exercise], marks)}</span></h2>")
        body += [_section(part, marks.faults[exercise.name, part]) for part in PARTS]
    return (
        '<!doctype html>\n<html lang="en"><meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>Feedback for {escape(student)}</title>\n<style>{STYLE}</style>\n"
        + "\n".join(body)
        + "\n</html>\n"
    )


def _section(part: str, fault: WrongAnswer | None) -> str:
    title = f"<b>{part.capitalize()} pass:</b>"
    if fault is None:
        return f'<section class="right"><p>{title} right.</p></section>'
    html = f"<p>{title} {escape(fault.args[0])}</p>"
    if rows := "".join(f"<tr><th>{escape(name)}<td>{escape(text)}" for name, text in fault.rows()):
        html += (
            f'<p>The simplest input found that shows it:</p><div class="numbers"><table>{rows}</table></div>'
        )
    if fault.hint:
        html += f'<p class="hint">{escape(fault.hint)}</p>'
    return f'<section class="wrong">{html}</section>'
