"""Write the course's notebooks with their solutions filled in: python solutions/fill_in.py FOLDER

A lesson's solutions are in the file of the same name here, each under `# %%` and the id of its cell.
"""

import json
import re
import shutil
import sys
from pathlib import Path

COURSE = Path(__file__).resolve().parents[1]
LESSONS = sorted(COURSE.glob("*.ipynb"))


def solutions_of(lesson):
    """The solved text of each exercise's cell, by the cell's id."""
    text = (COURSE / "solutions" / f"{lesson.stem}.py").read_text("utf-8")
    parts = re.split(r"^# %% (\S+)\n", text, flags=re.MULTILINE)[1:]
    return dict(zip(parts[::2], map(str.strip, parts[1::2])))


def main(folder):
    if folder.resolve() == COURSE:
        sys.exit("That would overwrite the notebooks that are handed out. Name another folder.")
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copy(COURSE / "exercises.py", folder)
    for lesson in LESSONS:
        notebook, solutions = json.loads(lesson.read_bytes()), solutions_of(lesson)
        for cell in notebook["cells"]:
            cell["source"] = solutions.get(cell["id"], cell["source"])
        (folder / lesson.name).write_text(json.dumps(notebook, indent=1))


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "solved"))
