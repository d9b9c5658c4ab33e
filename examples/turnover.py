"""Who is likely to leave? A row of a staff table goes in, and a sigmoid gives a probability.

python examples/turnover.py                           IBM's fictional staff, then the article's six columns
python examples/turnover.py --row 'A; Accountant; Tokyo; 41; 2009/03/30; $91,000'
python examples/turnover.py staff.csv --target left   your own table, and with --row one more row for it
"""

import argparse
import sys

import numpy as np
from own_table import find_column
from tables import add_file_options, in_flags, read_table

import tinygrad_edu as tg
from tinygrad_edu import datasets, nn, optim
from tinygrad_edu.nn import functional as F

ROW = "Employee; Software Engineer; Edinburgh; 23; 2008/12/13; $103,600"  # as the article types one
FEWEST = 10  # of those who left and of those who stayed, to have some to train, validate and test on


def learn(data, table, left, seed, missing=None):
    """Train a linear model and a network. Returns their AUCs, and the network as a function of a row."""
    tg.seed(seed)
    train, test, y, y_test = datasets.split(table, left, stratify=left, seed=seed)
    train, validation, y, y_val = datasets.split(train, y, stratify=y, seed=seed)
    encoder = datasets.TableEncoder(missing=missing).fit(train)
    x, x_val, x_test = (encoder.transform(rows) for rows in (train, validation, test))

    figures = {"data": data}
    print(f"{data}: AUC on {len(test)} held-out rows, where guessing gives 0.5")
    for name, hidden in {"linear": [], "network": [16]}.items():
        model = nn.Sequential(*nn.MLP(x.shape[1], [*hidden, 1]), nn.Sigmoid())
        tg.fit(
            model,
            x,
            y,
            loss=F.binary_cross_entropy,
            optimizer=optim.Adam(model.parameters(), lr=0.003, weight_decay=0.003),
            epochs=300,
            batch_size=32,
            validation=(x_val, y_val),
            patience=20,
            progress=False,
        )
        figures[name] = tg.metrics.auc(tg.predict(model, x_test), y_test)
        print(f"  {name:8} {figures[name]:.3f}")
    if len(test) < 100:
        print("On so few rows, these scores are rough.")
    if figures["linear"] > 0.98:
        print("That is suspiciously good. If a column, such as a leaving date, gives it away, --drop it.")
    return figures, lambda row: tg.predict(model, encoder.transform(row)).item()


def typed(row, columns):
    cells = [cell.strip() for cell in row.split(";")]
    if len(cells) != len(columns):
        raise ValueError(f"--row has {len(cells)} cells, but needs {len(columns)}: {'; '.join(columns)}")
    print("The row to score:", "; ".join(f"{column} = {cell}" for column, cell in zip(columns, cells)))
    return dict(zip(columns, cells))


def main(row=ROW, seed=0):
    table, left = datasets.employees()
    cells = typed(row, table.columns)
    try:
        figures, _ = learn("IBM's fictional staff", *datasets.turnover(), seed)
    except datasets.DataUnavailable as error:
        print(error)
        figures = None

    # IBM's table has no dates, so the article's six columns come from a generated one.
    generated, probability_of = learn("generated staff", table, left, seed)
    probability = probability_of(cells)
    print(f"That row leaves with probability {probability:.2f}, by the generated table's made-up rule.")
    figures = figures or generated | {"data": "stand-in: generated staff"}
    return figures | {"probability": probability}


def own_table(path, target, drop=(), row=None, missing=None, header=True, seed=0):
    table = read_table(path, header)
    target, *drop = (find_column(table, name) for name in (target, *drop))
    y, classes = datasets.read_target(table[target], classes=True, missing=missing)
    if not (known := ~np.isnan(y)).all():
        print(f"Skipping {(~known).sum()} of {len(y)} rows, where {target} is missing.")
    counts = dict(zip(classes, np.bincount(y[known].astype(int)).tolist()))
    if len(counts) != 2 or min(counts.values()) < FEWEST:
        raise ValueError(
            f"{target} needs two values, each in {FEWEST} rows or more, but has {counts!s:.200}."
        )

    features = table[known].drop(columns=[target, *drop])
    cells = row and typed(row, features.columns)
    figures, probability_of = learn("Your table", features, y[known], seed, missing)
    if cells:
        figures["probability"] = probability_of(cells)
        print(f"For that row, {target} is {classes[1]} with probability {figures['probability']:.2f}.")
    return figures


if __name__ == "__main__":
    sys.stdout.reconfigure(encoding="utf-8")  # also when the output goes to a file
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("path", nargs="?", help="a CSV file whose first row names the columns")
    parser.add_argument("--target", help="its column that says who left")
    parser.add_argument("--drop", nargs="+", action="extend", default=[], help="its columns to ignore")
    parser.add_argument("--row", help="the other columns' cells, in order, with semicolons between them")
    add_file_options(parser)
    args = parser.parse_args()
    if (args.path is None) != (args.target is None) or (args.drop and not args.path):
        parser.error("your own table needs its file and its target, as in: staff.csv --target left")
    try:
        own_table(**vars(args)) if args.path else main(args.row or ROW)
    except (OSError, ValueError) as error:
        parser.exit(1, f"{in_flags(error)}\n")
