import pytest

import tinygrad_edu as tg


@pytest.mark.parametrize("letter", ["a", "字", '"', "\n", "\0"])
@pytest.mark.parametrize("length", [2000, 20_000])
def test_a_label_too_long_for_graphviz_is_cut_short(tmp_path, letter, length):
    tg.draw(tg.Value(1.0, label=letter * length) * 2).save(tmp_path / "graph.svg")
    cut = "characters)" in (tmp_path / "graph.svg").read_text(encoding="utf-8")
    assert cut == (length > 2000 or letter == "\0")  # NUL is spelled in four characters
