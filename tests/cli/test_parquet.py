import json

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import svmqp
from svmqp.cli import app

pytest.importorskip("dask.dataframe")


def run(*arguments):
    result = CliRunner().invoke(app, list(arguments))
    assert result.exception is None or isinstance(result.exception, SystemExit)
    return result


@pytest.fixture
def frame(tmp_path, monkeypatch):
    """Also written as three parts, whose numbers do not sort as text."""
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.uniform(0.1, 1, (90, 4)), columns=["a", "b", "s", "mu"])
    frame["kind"] = np.array(["low", "mid", "top"])[(2.2 * frame.a + 0.8 * frame.b).astype(int)]
    for part in range(3):
        frame[30 * part : 30 * (part + 1)].to_parquet(f"part.{9 + part}.parquet")
    return frame


def test_columns_take_their_roles_and_the_model_scores_a_table(frame):
    options = ["--weight", "s", "--membership", "mu", "--positive", "top", "--C", "900", "--save", "model"]
    answer = json.loads(run("solve", "fuzzy", "*.parquet", *options, "--json").stdout)
    X, y = frame[["a", "b"]], np.where(frame.kind == "top", 1, -1)
    whole = svmqp.solve("fuzzy", X, y, C=900, sample_weight=frame.s, membership=frame.mu)
    assert answer["alpha"] == pytest.approx(whole.alpha, abs=1e-7)
    assert answer["feature_names"] == ["a", "b"]
    frame.to_csv("table.csv", index=False)
    assert run("predict", "model", "table.csv").exit_code == 0


def test_a_detector_sets_the_labels_aside(frame):
    result = run("solve", "svdd", "*.parquet")
    assert "set aside" in result.stderr
    assert f"{svmqp.solve('svdd', frame.drop(columns='kind')).objective:.10g}" in result.stdout


def test_a_missing_cell_is_named_or_dropped(frame):
    frame[:5].assign(b=[0.5, 0.5, np.nan, 0.5, 0.5]).to_parquet("part.12.parquet")
    assert "NaN at row 92, column 1 'b'" in " ".join(run("solve", "svdd", "*.parquet").stderr.split())
    result = run("solve", "svdd", "*.parquet", "--drop-missing")
    assert "Dropped 1 " in result.stderr
    assert "94 points" in result.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["none*.parquet"], "no such file"),
        (["*.parquet", "--kernel", "gaussian"], "only the linear kernel"),
        (["*.parquet", "--delimiter", "tab"], "does not apply to Parquet"),
        (["*.parquet", "--label", "kinds"], "Did you mean 'kind'"),
        (["*.parquet", "--positive", "high"], "not among the labels"),
        (["*.parquet", "--label", "a"], "not a number"),
        (["*.parquet", "--exact"], "rows in memory"),
        (["*.parquet", "--save", "part.9.parquet"], "would replace the input"),
        (["table.csv", "--scheduler", "unused"], "is for Parquet files"),
    ],
)
def test_refusals(frame, arguments, message):
    result = run("solve", "soft_margin", *arguments)
    assert result.exit_code == 2
    assert message in " ".join(result.stderr.split())


@pytest.mark.parametrize("name", ["part.0.parquet", "part.12.parquet"])
@pytest.mark.parametrize("fault", ["damaged", "other columns", "one more column", "other index"])
def test_a_part_that_does_not_fit_is_refused(frame, tmp_path, name, fault):
    if fault == "damaged":
        (tmp_path / name).write_text("a,b\n1,2\n")
    elif fault == "other index":
        frame.set_index("a").to_parquet(name)
    else:
        (frame.rename(columns={"a": "z"}) if fault == "other columns" else frame.assign(z=1.0)).to_parquet(
            name
        )
    result = run("solve", "svdd", "*.parquet", "--label", "kind")
    assert result.exit_code == 2
    assert name in "".join(result.stderr.split())


def test_folders_and_names_with_brackets_give_all_their_rows(frame, tmp_path):
    for part, name in enumerate(
        ["a[1].parquet/p[2].parquet", "b.parquet/day/0.parquet", "b.parquet/_temporary/0.parquet"]
    ):
        path = tmp_path / "sets" / name
        path.parent.mkdir(parents=True)
        frame[45 * (part % 2) :][:45].to_parquet(path)
    answer = json.loads(run("solve", "svdd", "sets/*.parquet", "--json").stdout)
    assert answer["alpha"] == pytest.approx(svmqp.solve("svdd", frame.drop(columns="kind")).alpha, abs=1e-7)


def test_the_parts_in_a_folder_are_checked_and_protected(frame, tmp_path):
    (tmp_path / "set.parquet").mkdir()
    assert "no such file" in run("solve", "svdd", "set.parquet").stderr
    frame.to_parquet("set.parquet/0.parquet")
    assert "would replace" in run("solve", "svdd", "set.parquet", "--save", "set.parquet/0.parquet").stderr
    frame.assign(z=1.0).to_parquet("set.parquet/1.parquet")
    assert "only one has 'z'" in " ".join(run("solve", "svdd", "set.parquet").stderr.split())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda frame: frame.set_axis(range(5), axis=1), "names are not text"),
        (lambda frame: frame.assign(z=[[1.0, 2.0]] * 90), "'z' holds several values"),
    ],
)
def test_columns_that_cannot_be_read_are_refused(frame, change, message):
    change(frame).to_parquet("odd.parquet")
    assert message in " ".join(run("solve", "soft_margin", "odd.parquet").stderr.split())


def test_an_index_is_no_feature_whoever_wrote_it(frame):
    frame[:5].rename_axis("id").to_parquet("part.0.parquet", index=True)
    frame[[True, False, False] * 29 + [True] * 3].to_parquet("part.1.parquet", index=True)
    answer = json.loads(run("solve", "svdd", "*.parquet", "--json").stdout)
    assert (answer["feature_names"], len(answer["alpha"])) == (["a", "b", "s", "mu"], 127)


def test_only_the_folders_inside_a_set_add_a_column(frame):
    frame.assign(kind=np.where(frame.kind == "top", "top", "rest")).to_parquet(
        "run=3/set.parquet", partition_cols=["kind"]
    )
    answer = json.loads(run("solve", "dual", "run=3/set.parquet", "--json").stdout)
    assert (answer["feature_names"], answer["classes"]) == (["a", "b", "s", "mu"], ["rest", "top"])


def test_real_targets(frame):
    run("solve", "epsilon_svr", "*.parquet", "--ignore", "kind", "--save", "model")
    saved, expected = svmqp.load("model"), svmqp.solve("epsilon_svr", frame[["a", "b", "s"]], frame.mu)
    assert (saved.layout.label_name, saved.layout.regression) == ("mu", True)
    assert saved.objective == pytest.approx(expected.objective, rel=1e-7)
    refused = CliRunner().invoke(app, ["solve", "epsilon_svr", "*.parquet", "--label", "kind"])
    assert "'kind' holds no numbers" in refused.stderr
