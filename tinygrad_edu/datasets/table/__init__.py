"""From a table as people type it to a matrix.

`cells` tidies a column, `numbers` and `dates` read its text, `columns` turns it into features,
`inference` and `lookalikes` decide which kind of column it is, and `encoder` does so for a whole table,
whose names `header` looks after. `target` reads the column to predict.
"""

from .encoder import TableEncoder
from .header import lacks_header
from .target import read_target

__all__ = ["TableEncoder", "lacks_header", "read_target"]
