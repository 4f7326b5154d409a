import csv
import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import svmqp
from svmqp.cli import app


def run(*arguments, status=0, stdin=None):
    result = CliRunner().invoke(app, [str(argument) for argument in arguments], input=stdin)
    assert result.exit_code == status, result.output
    return result


def confusion_rows(result):
    return [line.split() for line in result.stderr.split("\n\n")[0].splitlines()]


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


@pytest.fixture(autouse=True)
def _trained(tmp_path, monkeypatch):
    """The model's score is x − 2."""
    monkeypatch.chdir(tmp_path)
    Path("train.csv").write_text("x,z,kind\n1,0,no\n3,0,yes\n")
    run("solve", "hard_margin", "train.csv", "--solver", "engine", "--save", "model")


def test_rows_are_traced_to_their_lines_and_counted():
    Path("test.csv").write_text("kind;z;x\nno;5;0,5\n\nno;5;4\nYes;1;2,5\nother;0;0\n")
    result = run("predict", "model", "test.csv")
    rows = rows_of(result.stdout)
    assert [(row["line"], row["predicted"]) for row in rows] == [
        ("2", "no"),
        ("4", "yes"),
        ("5", "yes"),
        ("6", "no"),
    ]
    assert [float(row["score"]) for row in rows] == pytest.approx([-1.5, 2, 0.5, -2])
    assert "Accuracy: 50.00% (2 of 4 right)" in result.stderr
    assert "does not know" in result.stderr
    table = confusion_rows(result)[-3:]
    assert table == [["no", "1", "1"], ["yes", "0", "1"], ["other", "1", "0"]]


@pytest.mark.parametrize("training", [[], ["--positive", "yes"]])
@pytest.mark.parametrize("header", ["x,k\n", ""])
def test_no_measure_rests_on_misspelled_labels(training, header):
    Path("train.csv").write_text(header + "0,no\n1,no\n3,yes\n4,yes\n")
    Path("test.csv").write_text(header + "0,no.\n1,no.\n0.5,yes.\n1.5,yes.\n")
    run("solve", "hard_margin", "train.csv", *training, "--save", "model")
    result = run("predict", "model", "test.csv")
    assert [float(row["score"]) for row in rows_of(result.stdout)] == pytest.approx([-2, -1, -1.5, -0.5])
    assert "%" not in result.stderr
    assert "--match-labels to read 'no.' as 'no', 'yes.' as 'yes'" in " ".join(result.stderr.split())
    content = json.loads(run("predict", "model", "test.csv", "--json").stdout)
    assert not {"accuracy", "right", "confusion"} & set(content)
    assert "Accuracy: 50.00%" in run("predict", "model", "test.csv", "--match-labels").stderr
    assert (
        f"{4 * bool(training)} of 4 right" in run("predict", "model", "test.csv", "--no-match-labels").stderr
    )


def test_a_detector_trains_on_the_positive_rows():
    Path("train.csv").write_text("x,w,k\n0,1,ok\n50,1,bad\n1,1,ok\n2,1,ok\n51,1,bad\n52,1,bad\n")
    pd.read_csv("train.csv").rename_axis("id").reset_index().to_parquet("train.parquet")
    for data in ("train.csv", "train.parquet"):
        run("solve", "svdd", data, "--positive", "ok", "--weight", "w", "--save", "model")
        model = svmqp.load("model")
        assert (*model.center, model.radius) == pytest.approx((1, 1))
    result = run("predict", "model", "-", stdin="x,k\n1,ok\n9,bad\n")
    assert confusion_rows(result)[-2:] == [["-1", "1", "0"], ["1", "0", "1"]]


def test_unlabelled_rows_from_standard_input_as_json():
    content = json.loads(run("predict", "model", "-", "--json", stdin="0,0\n7,0\n9,1\n").stdout)
    assert (content["predicted"], content["counts"]) == (["no", "yes", "yes"], [1, 2])
    assert "accuracy" not in content


def test_a_french_file_can_be_written():
    Path("test.csv").write_text("x,z\n2.5,0\n")
    assert "Scored 1 rows" in run("predict", "model", "test.csv", "-o", "out.csv", "--semicolons").stdout
    table = pd.read_csv("out.csv", sep=";", decimal=",")
    assert table.to_dict("list") == {"line": [2], "predicted": ["yes"], "score": [pytest.approx(0.5)]}


def test_a_model_from_python_needs_no_layout():
    frame = pd.DataFrame({"x": [1.0, 3.0], "z": 0.0})
    svmqp.solve("hard_margin", frame, [False, True], solver="engine").save("model")
    Path("named.csv").write_text("z,truth,x\n0,FALSE,0\n0,TRUE,5\n")
    assert "--label" in run("predict", "model", "named.csv").stderr
    assert "2 of 2 right" in run("predict", "model", "named.csv", "--label", "truth").stderr
    assert "1 of 2 right" in run("predict", "model", "-", stdin="0,0,True\n5,0,True\n").stderr


def test_labels_stay_text_in_the_file_and_on_the_terminal():
    labels = ["=HYPERLINK(1)", "[red]\x1b[2J"]
    svmqp.solve("hard_margin", [1, 3], labels, solver="engine").save("model")
    result = run("predict", "model", "-", "-o", "out.csv", stdin="0\n4\n")
    assert rows_of(Path("out.csv").read_text())[0]["predicted"] == "'=HYPERLINK(1)"
    assert "[red]\\x1b[2J" in result.stdout
    assert "\x1b" not in run("predict", "model", "-", stdin="0\n4\n").stdout


def test_anomalies_come_worst_first_with_a_table_of_labels():
    Path("train.csv").write_text("x,kind\n1,ok\n3,ok\n7,ok\n")  # c = 4, R = 3
    run("solve", "enclosing_sphere", "train.csv", "--solver", "engine", "--save", "model")
    result = run("predict", "model", "-", "--anomalies", stdin="x,kind\n8,ok\n7,ok\n-6,bad\n4,bad\n2,ok\n")
    found = [(row["line"], row["predicted"], float(row["score"])) for row in rows_of(result.stdout)]
    assert found == [("4", "-1", pytest.approx(-91)), ("2", "-1", pytest.approx(-7))]
    assert confusion_rows(result)[-2:] == [["bad", "1", "1"], ["ok", "1", "2"]]


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        (["train.csv", "model"], "not an svmqp model"),
        (["model", "train.csv", "-o", "train.csv"], "would replace the input"),
        (["model", "train.csv", "-o", "model"], "would replace the input"),
        (["model", "train.csv", "--anomalies"], "is a classifier"),
        (["model", "train.csv", "--ignore", "x", "-o", "out.csv"], "needs columns"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(arguments, reason):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert reason in run("predict", *arguments, status=2).stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_heart_scale_gets_the_rows_right_that_libsvm_does(shared_data):
    flags = ["--kernel", "gaussian", "--gamma", 1 / 13, "--solver", "engine", "--save", "model"]
    run("solve", "soft_margin", shared_data / "heart_scale", *flags)
    assert "234 of 270 right" in run("predict", "model", shared_data / "heart_scale").stderr


def test_svdd_finds_the_rows_of_mammography_that_lie_outside_its_sphere(shared_data):
    data = shared_data / "mammography.csv"
    run("solve", "svdd", data, "--C", 40, "--save", "model")
    lines = [int(row["line"]) for row in rows_of(run("predict", "model", data, "--anomalies").stdout)]
    table, model = pd.read_csv(data, header=None), svmqp.load("model")
    distances = np.linalg.norm(table.iloc[:, :6] - model.center, axis=1)
    assert sorted(lines) == list(1 + np.flatnonzero(distances > model.radius * (1 + 1e-9)))
    assert len(lines) <= len(table) / 40
    assert (table.iloc[np.array(lines) - 1, 6] == "'1'").mean() > 5 * (table[6] == "'1'").mean()


def test_a_french_export_of_sonar_gives_the_same_model(shared_data):
    table = pd.read_csv(shared_data / "sonar.csv", header=None).replace({"M": "métal", "R": "roché"})
    table.columns = [*(f"fréquence {at}" for at in range(60)), "matière"]
    table.to_csv("sonar.csv", sep=";", decimal=",", index=False, encoding="cp1252", lineterminator="\r\n")
    run("solve", "soft_margin", "sonar.csv", "--solver", "engine", "--save", "model")
    assert svmqp.load("model").objective == pytest.approx(102.3296655, rel=1e-8)
    assert "predicted métal" in run("predict", "model", "sonar.csv").stderr


def test_a_workbook_is_not_replaced_by_csv():
    assert "Use .csv" in run("predict", "model", "train.csv", "-o", "scores.xlsx", status=2).stderr


def test_a9a_gets_libsvms_count_of_right_rows(shared_data):
    problem = ["--kernel", "gaussian", "--gamma", 0.05, "--C", 1, "--reduction", "sum"]
    run("solve", "kernel_dual", shared_data / "a9a", *problem, "--save", "a9a.svmqp")
    summary = run("predict", "a9a.svmqp", shared_data / "a9a.t", "-o", "scores.csv").stdout
    assert "13,853 of 16,281 right" in summary


@pytest.mark.parametrize(("flags", "expected"), [([], (1 / 2, 1 / 2)), (["--threshold", "-1.5"], (2 / 4, 1))])
def test_precision_recall_and_auc(flags, expected):
    # The scores are −2, −1, −0.5, 1 and 2. Of the six pairs of a yes and a no, four are in order.
    Path("test.csv").write_text("x,z,kind\n0,0,no\n1,0,yes\n1.5,0,no\n3,0,no\n4,0,yes\n")
    content = json.loads(run("predict", "model", "test.csv", "--json", *flags).stdout)
    yes = content["per_class"][1]
    assert (yes["label"], yes["precision"], yes["recall"], yes["rows"]) == ("yes", *expected, 2)
    assert content["auc"] == pytest.approx(4 / 6)
    assert "(AUC): 0.6667" in run("predict", "model", "test.csv", *flags).stderr


def test_a_class_without_rows_has_no_recall_and_no_auc():
    Path("test.csv").write_text("x,z,kind\n0,0,no\n3,0,no\n")
    content = json.loads(run("predict", "model", "test.csv", "--json").stdout)
    assert (content["per_class"][1]["recall"], content["auc"]) == (None, None)


def test_many_classes_have_a_short_summary_and_no_threshold():
    Path("many.csv").write_text(
        "x,kind\n" + "".join(f"{at / 2},{kind}\n" for at, kind in enumerate("abcdefghijkl"))
    )
    run("solve", "soft_margin", "many.csv", "--save", "many")
    summary = run("predict", "many", "many.csv").stderr
    assert "Mean of 12 classes: precision 100.00%, recall 100.00%" in summary
    assert len(summary.splitlines()) < 12
    assert "two classes" in run("predict", "many", "many.csv", "--threshold", 1, status=2).stderr
