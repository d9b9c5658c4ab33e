from examples import custom_op, graded_homework


def test_custom_op(capsys):
    custom_op.main()
    printed = capsys.readouterr().out
    assert "The derivative of the op 'softsign' is wrong" in printed and "0.0625" in printed


def test_graded_homework(tmp_path):
    totals = {student: sum(own.values()) for student, own in graded_homework.main(tmp_path).scores.items()}
    assert list(totals.values()) == [8, 10, 10, 8, 5, 7] and list(totals) == sorted(graded_homework.CLASS)
