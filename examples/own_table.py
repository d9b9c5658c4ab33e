"""Train on your own CSV file, then predict for new rows from the checkpoint alone.

python examples/own_table.py train houses.csv --target price --save houses.safetensors
python examples/own_table.py predict houses.safetensors new_houses.csv
"""

import argparse
import difflib
import sys

import numpy as np
from tables import add_file_options, in_flags, read_table

import tinygrad_edu as tg
from tinygrad_edu import datasets, nn, optim
from tinygrad_edu.nn import functional as F

FEWEST_ROWS = 5
SUSPICIOUS = "That is nearly perfect. If a column gives the answer away, --drop it."


def build_model(encoder, classes):
    """One score for each class, or else one standardised number."""
    return nn.MLP(len(encoder.feature_names), [64, len(classes) if classes else 1])


def find_column(table, wanted):
    plain = {" ".join(name.split()).casefold(): name for name in table}
    if name := wanted if wanted in table else plain.get(" ".join(wanted.split()).casefold()):
        return name
    guess = "".join(
        f" Did you mean {plain[n]!r}?" for n in difflib.get_close_matches(wanted.lower(), plain, 1)
    )
    raise ValueError(f"There is no column {wanted!r}.{guess} The first row names these: {list(table)}.")


def learn(model, x, y, loss):
    """Stop when a share of the training rows stops improving, if there are enough to spare."""
    tg.fit(
        model, x, y, loss=loss, optimizer=optim.AdamW(model.parameters(), lr=3e-3, weight_decay=0.1),
        epochs=int(np.clip(3_000_000 // len(x), 5, 300)), batch_size=32 if len(x) < 10_000 else 256,
        validation=0.15 if len(x) >= 100 else None, patience=20, progress=len(x) >= 10_000,
    )  # fmt: skip


def report_classes(scores, y_test, y_train):
    accuracy = tg.metrics.accuracy(scores, y_test)
    baseline = np.mean(y_test == np.bincount(y_train).argmax())
    print(f"Accuracy {accuracy:.1%}; always naming the commonest class gives {baseline:.1%}.")
    if scores.shape[1] == len(set(y_test)) == 2:
        print(f"AUC {tg.metrics.auc(scores[:, 1] - scores[:, 0], y_test):.3f}; guessing gives 0.5.")
    if 1 - accuracy < (1 - baseline) / 20:
        print(SUSPICIOUS)
    return accuracy, baseline


def report_numbers(predicted, y_test, y_train):
    error, baseline = abs(predicted - y_test).mean(), abs(np.median(y_train) - y_test).mean()
    print(f"Mean absolute error {error:.6g}; always naming the median gives {baseline:.6g}.")
    if error < baseline / 20:
        print(SUSPICIOUS)
    return error, baseline


def train(
    path, target, save, task=None, drop=(), categorical=(), dates=(), missing=None, header=True, seed=0
):
    """Returns the held-out score and the baseline's."""
    if not str(save).endswith(".safetensors"):  # so that a slip cannot overwrite the data
        raise ValueError(f"--save needs a name that ends in .safetensors, not {save}.")
    table = read_table(path, header)
    target = find_column(table, target)
    if len(table.columns) == 1:
        raise ValueError(f"{path} has no other column to predict {target!r} from.")
    y, classes = datasets.read_target(
        table[target], classes=task and task == "classification", missing=missing
    )
    known = ~np.isnan(y)
    if not known.all():
        blanks = ", ".join(map(repr, table[target][~known].fillna("").unique()))
        print(f"Skipping {(~known).sum()} of {len(y)} rows, where {target} is missing ({blanks}).")
    if known.sum() < FEWEST_ROWS:
        raise ValueError(f"Only {known.sum()} rows have a {target!r}. Bring at least {FEWEST_ROWS}.")
    y = y[known].astype(np.int64 if classes else np.float64)
    rows = table.loc[known, sorted(table.columns.drop(target), key=str.casefold)]
    rows_train, rows_test, y_train, y_test = datasets.split(
        rows, y, seed=seed, stratify=y if classes else None
    )

    # Everything is learned from the training rows alone, the scale of the inputs and of the target included.
    encoder = datasets.TableEncoder(drop=drop, categorical=categorical, dates=dict(dates), missing=missing)
    encoder.fit(rows_train)
    x_train, x_test = encoder.transform(rows_train), encoder.transform(rows_test)
    mean, std = y_train.mean(), y_train.std() or 1.0
    print(encoder)
    print(f"Task: {'classification' if classes else 'regression'} of {target}", *classes or (), sep=" | ")

    tg.seed(seed)
    model = build_model(encoder, classes)
    if classes:
        learn(model, x_train, y_train, F.cross_entropy)
    else:
        learn(model, x_train, (y_train - mean) / std, F.mse_loss)
    about = {"encoder": encoder.state_dict(), "target": target, "classes": classes, "scale": [mean, std]}
    about["numbered"] = None if header else list(table)
    tg.save(save, model, metadata=about)

    caution = ", too few for more than a rough score" if len(y_test) < 30 else ""
    print(f"Trained on {len(y_train)} rows and saved to {save}. Held out {len(y_test)}{caution}.")
    outputs = tg.predict(model, x_test).astype(np.float64)
    if classes:
        return report_classes(outputs, y_test, y_train)
    return report_numbers(outputs[:, 0] * std + mean, y_test, y_train)


def read_new_rows(path, about):
    """They have a header if the training file had one. If not, their width shows if the target is there."""
    numbered = about.get("numbered")
    table = read_table(path, header=not numbered)
    if numbered and len(table.columns) == len(numbered) - 1:
        table.columns = [name for name in numbered if name != about["target"]]
    elif numbered and len(table.columns) != len(numbered):
        raise ValueError(
            f"{path} needs the {len(numbered)} columns of the training file, or all but the target."
        )
    return table


def predict(checkpoint, path):
    """Print the file's rows as CSV, each followed by its prediction."""
    about = tg.load_metadata(checkpoint)
    if not (isinstance(about, dict) and {"encoder", "target", "classes", "scale"} <= about.keys()):
        raise ValueError(f"{checkpoint} was not saved by this script. Run its `train` first.")
    encoder, classes = datasets.TableEncoder.from_state_dict(about["encoder"]), about["classes"]
    model = build_model(encoder, classes)
    tg.load(checkpoint, model)

    table, name = read_new_rows(path, about), f"predicted {about['target']}"
    outputs = tg.predict(model, encoder.transform(table)).astype(np.float64)
    if classes:
        table[name] = np.array(classes)[outputs.argmax(axis=1)]
        table[f"probability of {name}"] = F.softmax(outputs, dim=1).numpy().max(axis=1).round(3)
    else:
        mean, std = about["scale"]
        table[name] = (outputs[:, 0] * std + mean).round(4 - int(np.log10(std)))
    print(table.to_csv(index=False, lineterminator="\n"), end="")
    return table


def date_column(text):
    name, _, spelling = text.partition("=")
    return name, spelling or None


def main(arguments=None):
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    commands = parser.add_subparsers(required=True)
    command = commands.add_parser("train", help="train, score on held-out rows, and save")
    command.set_defaults(run=train)
    command.add_argument("path", help="a CSV file whose first row names the columns")
    command.add_argument("--target", required=True, help="the column to predict")
    command.add_argument("--save", default="table.safetensors", help="default: %(default)s")
    command.add_argument("--task", choices=["regression", "classification"], help="default: by the target")
    columns = {"nargs": "+", "action": "extend", "default": [], "metavar": "COLUMN"}
    command.add_argument("--drop", **columns, help="columns to ignore, such as any that give the answer away")
    command.add_argument("--categorical", **columns, help="columns of numbers that are really labels")
    command.add_argument("--dates", **columns, type=date_column, help='as in --dates "due=day first"')
    add_file_options(command)
    command.add_argument("--seed", type=int, default=0)
    command = commands.add_parser("predict", help="print new rows with their predictions")
    command.set_defaults(run=predict)
    command.add_argument("checkpoint")
    command.add_argument("path", help="a CSV file with the same columns; the target may be absent")

    options = vars(parser.parse_args(arguments))
    try:
        return options.pop("run")(**options)
    except (OSError, ValueError) as error:
        flags = ' (Here, give `train` --drop NAME, --categorical NAME or --dates "NAME=day first".)'
        sys.exit(
            in_flags(error) + flags * any(word in str(error) for word in ("drop=", "categorical=", "dates="))
        )


if __name__ == "__main__":
    sys.stdout.reconfigure(encoding="utf-8")  # also when the output goes to a file
    main()
