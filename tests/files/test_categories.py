"""Categories and missing cells, against scikit-learn's pipeline."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import KFold, StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC, SVR
from typer.testing import CliRunner

import svmqp
from svmqp import InputError, read_data
from svmqp.cli import app

SETTING = {"C": 3, "reduction": "sum", "standardize": True}


def patients(seed, m=60):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "age": rng.normal(50, 10, m).round(1),
            "dose": rng.lognormal(0, 1, m).round(2),
            "ward": rng.choice(["east", "north wing", "west"], m).astype(object),
            "smokes": rng.choice(["TRUE", "FALSE"], m).astype(object),
        }
    )
    risk = (frame.age - 50) / 10 + (frame.ward == "east") - (frame.smokes == "TRUE") + rng.normal(0, 0.7, m)
    frame = frame.mask(rng.random(frame.shape) < 0.15)
    frame.loc[[7, 8], "ward"] = f"annex {'ab'[seed]}", f"tent {'ab'[seed]}"  # which other rows never show
    return frame, np.where(risk > 0, "ill", "well")


def pipeline(model=None):
    words = make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder(handle_unknown="ignore"))
    columns = (SimpleImputer(), ["age", "dose"]), (words, ["ward", "smokes"])
    model = model or SVC(C=3, gamma=1 / 8, tol=1e-9)
    return make_pipeline(make_column_transformer(*columns, sparse_threshold=0), StandardScaler(), model)


@pytest.fixture
def write(tmp_path):
    def written(text, name="data"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return written


def as_text(frame, y, **options):
    return frame.assign(state=y).to_csv(index=False, **options)


@pytest.mark.parametrize("source", ["file", "strings", "category", "polars"])
def test_a_saved_model_scores_as_the_pipeline_does(source, write, tmp_path):
    (train, y), (test, _) = patients(0), patients(1)
    expected = pipeline().fit(train, y).decision_function(test)
    if source == "file":
        X = read_data(write(as_text(train, y)), impute=True).X
    elif source == "polars":
        X = pytest.importorskip("polars").read_csv(write(train.to_csv(index=False)), infer_schema=False)
    else:
        X = train.astype({"ward": "category"}) if source == "category" else train
    svmqp.solve("soft_margin", X, y, kernel=svmqp.Gaussian(2), impute=True, **SETTING).save(tmp_path / "m")
    model = svmqp.load(tmp_path / "m")
    with pytest.warns(svmqp.SvmqpWarning, match="not seen 'annex b', 'tent b' in the column 'ward'"):
        np.testing.assert_allclose(model.decision_function(test.iloc[:, ::-1]), expected, atol=1e-5)
    assert json.loads(zipfile.ZipFile(tmp_path / "m").read("model.json"))["version"] == 3


def test_many_classes_from_the_shell(write, tmp_path):
    (train, y), (test, _) = patients(0), patients(1)
    y[::3], model = "gone", str(tmp_path / "m")
    flags = f"--impute --standardize --C 3 --reduction sum --sigma 2 --folds 2 --save {model}".split()
    assert CliRunner().invoke(app, ["tune", str(write(as_text(train, y))), *flags]).exit_code == 0
    result = CliRunner().invoke(app, ["predict", model, str(write(test.to_csv(index=False)))])
    predicted = [row.split(",")[1] for row in result.stdout.splitlines()[1:]]
    assert predicted == pipeline().fit(train, y).predict(test).tolist()


def test_a_column_with_one_category_is_a_constant():
    X = pd.DataFrame({"x": [0, 2], "town": pd.Categorical(["Lyon", "Lyon"])})
    assert svmqp.solve("hard_margin", X, [0, 1]).decision_function(X) == pytest.approx([-1, 1])


def test_a_test_file_is_filled_from_the_training_file(write):
    (train, y), (test, labels) = patients(0), patients(1)
    layout = read_data(write(as_text(train, y)), impute=True).layout
    assert svmqp.Layout.from_dict(json.loads(json.dumps(layout.to_dict()))) == layout
    data = read_data(write(as_text(test, labels).upper()), like=layout)
    expected = pipeline()[0].fit(train).transform(test)
    np.testing.assert_allclose(data.X, expected, rtol=1e-14)
    assert data.feature_names[2:4] == ("ward=annex a", "ward=east")
    assert any("not seen 'ANNEX B', 'TENT B'" in note for note in data.notes)


@pytest.mark.parametrize(("source", "standardize"), [("file", True), ("file", False), ("frame", True)])
def test_each_fold_is_filled_and_encoded_from_its_own_rows(source, standardize, write):
    train, y = patients(0)
    X = train if source == "frame" else read_data(write(as_text(train, y)), impute=True).X
    options = {"impute": source == "frame", "standardize": standardize, "reduction": "sum", "folds": 3}
    tuning = svmqp.tune(X, y, C=3, sigma=2, **options)
    model = pipeline() if standardize else pipeline().set_params(standardscaler="passthrough")
    folds = StratifiedKFold(3, shuffle=True, random_state=0)
    np.testing.assert_allclose(tuning.fold_scores.ravel(), cross_val_score(model, train, y, cv=folds))


def test_the_errors_of_a_regression_show_that_no_fold_sees_its_held_out_rows():
    (train, _), y = patients(0), np.random.default_rng(0).normal(size=60)
    options = {"sigma": 2, "epsilon": 0.1, "folds": 3, "scoring": "mae", "impute": True}
    tuning = svmqp.tune(train, y, formulation="epsilon_svr", **options, **SETTING)
    model, folds = pipeline(SVR(C=3, gamma=1 / 8, tol=1e-9)), KFold(3, shuffle=True, random_state=0)
    errors = -cross_val_score(model, train, y, cv=folds, scoring="neg_mean_absolute_error")
    np.testing.assert_allclose(tuning.fold_scores.ravel(), errors, atol=1e-5)


@pytest.mark.parametrize(
    "saved",
    [
        lambda *table: as_text(*table, sep=";", decimal=","),
        lambda *table: as_text(*table, sep="\t", na_rep="NA").lower(),
        lambda *table: as_text(*table, na_rep="nan").upper(),
        lambda *table: as_text(*table, na_rep="?").replace(",", "  ,  "),
        lambda *table: as_text(*table, na_rep="-200").replace("east", "EAST", 5),
        lambda *table: as_text(*table, na_rep="unknown", header=False),
    ],
)
def test_the_usual_ways_of_saving_give_the_same_features(saved, write):
    table = patients(0)
    expected = read_data(write(as_text(*table)), impute=True).X
    found = read_data(write(saved(*table)), impute=True, missing=[-200, "unknown"]).X
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (["1", "2", "1", "2", "1", "2", "l"], "'l' is not a number"),
        (["a"] * 400 + ["b", "3"], "numbers mixed with words; categorical=1"),
        (["2024-01-02", "2024-01-03"] * 3, "dates"),
        (["3 Jan 2024", "4 Feb 2024"] * 3, "dates"),
        (["12%", "5%"] * 3, "a unit"),
        (["$12", "$5.50"] * 3, "a unit"),
        (["12 kg", "5 kg"] * 3, "a unit"),
        (["late", "torn box", "no reply"], "free text"),
    ],
)
def test_other_text_is_no_category(values, cause, write):
    path = write("v,x,label\n" + "".join(f"{v},{at}.5,{at % 2}\n" for at, v in enumerate(values)))
    with pytest.raises(InputError, match=cause):
        read_data(path, impute=True)
    with pytest.raises(InputError, match="not a number"):
        svmqp.solve("enclosing_sphere", pd.DataFrame({"v": values}), impute=True)
    assert read_data(path, categorical="v").X.shape[1] == len(set(values)) + 1


def test_a_missing_cell_is_an_error_by_default(write):
    for cell in ("", "-200.0"):
        with pytest.raises(InputError, match=r"line 3, column 2.*impute=True fills"):
            read_data(write(f"c,x,label\na,1,0\nb,{cell},1\na,2,1\n"), missing=-200)
    layout = read_data(write("c,x,label\na,1,0\nb,3,1\na,2,1\n")).layout
    with pytest.raises(InputError, match="trained with impute=True"):
        read_data(write("c,x\n,1\na,2\n"), like=layout)
    with pytest.raises(InputError, match=r"missing value at row.*impute=True"):
        svmqp.solve("soft_margin", *patients(0))


def test_a_code_is_kept_for_test_files_and_spares_the_labels(write):
    data = read_data(write("x,label\n0,0\n2,1\n6,0\n"), missing=0, impute=True)
    assert (data.X.tolist(), data.y.tolist()) == ([[4], [2], [6]], [0, 1, 0])
    assert read_data(write("x\n0\n1\n"), like=data.layout).X.tolist() == [[4], [1]]


def test_a_test_file_with_no_header_may_have_an_empty_column(write):
    layout = read_data(write("1,2,a\n3,6,b\n"), impute=True).layout
    for row in ("5,\n", "5,,a\n"):
        assert read_data(write(row), like=layout).X.tolist() == [[5, 4]]


def test_features_of_other_categories_are_refused(write):
    train, test = (read_data(write(f"c,label\n{c},0\nz,1\nz,1\n")) for c in "ab")
    with pytest.raises(InputError, match="other categories"):
        svmqp.solve("hard_margin", train.X, train.y).predict(test.X)


def test_a_first_column_of_labels_does_not_become_a_feature(write):
    with pytest.raises(InputError, match="Give label=1 if the words are the label"):
        read_data(write("letter,a,b\nA,1,1\nB,2,5\nA,3,7\nB,1,2\n"))


@pytest.mark.parametrize("header", ["", "cap,smell,kind\n"])
@pytest.mark.parametrize(("old", "new"), [(",", ","), (",", " "), (",", ";"), ("flat", "over 3 cm")])
def test_a_table_of_words_alone_loses_no_row(header, old, new, write):
    text = header + "flat,foul,p\nbell,none,e\nflat,none,e\nbell,foul,p\n"
    data = read_data(write(text.replace(old, new)))
    assert data.X.tolist() == [[0, 1, 1, 0], [1, 0, 0, 1], [0, 1, 0, 1], [1, 0, 1, 0]]


def test_nominal_and_sparse_arff(write):
    head = "@relation r\n@attribute x real\n@attribute c {z,'a b',NA}\n@attribute y {no,yes}\n@data\n"
    for rows in (
        "1.5,z,no\n0,'a b',yes\n0,z,no\n?,NA,yes\n",
        "{0 1.5}\n{1 'a b', 2 yes}\n{}\n{0 ?,1 NA,2 yes}\n",
    ):
        data = read_data(write(head + rows), impute=True)
        assert data.feature_names == ("x", "c=a b", "c=NA", "c=z")
        assert data.X.tolist() == [[1.5, 0, 0, 1], [0, 1, 0, 0], [0, 0, 0, 1], [0.5, 0, 1, 0]]
        assert data.y.tolist() == ["no", "yes", "no", "yes"]
    for row, cause in (("{3 1}", "sparse row"), ("{0 1,0 2}", "sparse row"), ("{1 q}", "not among")):
        with pytest.raises(InputError, match=f"line 6.*{cause}"):
            read_data(write(head + row + "\n"))


def test_features_that_were_changed_are_taken_as_they_are(write):
    X = read_data(write("x,label\n0,0\n?,1\n2,1\n"), impute=True).X
    X *= 2
    assert svmqp.solve("hard_margin", X, [0, 1, 1]).margin == pytest.approx(2)


def test_breast_cancer_wisconsin():
    path = Path(__file__).parents[3] / "shared/data/breast-cancer-wisconsin.data"
    if not path.exists():
        pytest.skip("no public data")
    data, table = read_data(path, ignore=1, impute=True), np.genfromtxt(path, delimiter=",")
    tuning = svmqp.tune(data.X, data.y, sigma=2, **SETTING)
    model = make_pipeline(SimpleImputer(), StandardScaler(), SVC(C=3, gamma=1 / 8, tol=1e-9))
    X, y, folds = table[:, 1:-1], table[:, -1], StratifiedKFold(5, shuffle=True, random_state=0)
    np.testing.assert_allclose(tuning.fold_scores.ravel(), cross_val_score(model, X, y, cv=folds))
    expected = model.fit(X, y).decision_function(X)
    np.testing.assert_allclose(tuning.solution.decision_function(X), expected, atol=1e-5)


def test_a_declared_category_called_na_is_not_filled(write, tmp_path):
    frame, y = pd.DataFrame({"region": ["EU", "EU", "EU", "NA", "NA", None]}), [0, 0, 0, 1, 1, 0]
    model = svmqp.solve("hard_margin", frame.astype("category"), y, impute=True)
    assert model.predict(frame).tolist() == y
    model.save(tmp_path / "m")
    result = CliRunner().invoke(app, ["predict", str(tmp_path / "m"), str(write("region\nNA\nEU\n?\n"))])
    assert [row.split(",")[1] for row in result.stdout.splitlines()[1:]] == ["1", "0", "0"]


def test_features_from_a_file_in_another_order_are_matched_by_name(write):
    rows = "yes,no,1\nno,yes,0\nyes,yes,1\nno,no,0\n"
    train, swapped, other = (read_data(write(f"{names},label\n{rows}")) for names in ("p,q", "q,p", "p,r"))
    model = svmqp.solve("hard_margin", train.X, train.y)
    assert model.predict(swapped.X).tolist() == [0, 1, 1, 0]
    with pytest.raises(InputError, match="other columns"):
        model.predict(other.X)


@pytest.mark.parametrize("more", [{}, {"ward": ["east", "west", "west", "east"]}])
def test_a_model_from_a_frame_of_booleans_reads_the_frame_as_a_file(more, write, tmp_path):
    frame = pd.DataFrame({"smokes": [True, False, True, False], "age": [3.5, 1.5, 1.5, 3.5]} | more)
    svmqp.solve("hard_margin", frame, [1, 0, 1, 0]).save(tmp_path / "m")
    text, command = frame.to_csv(index=False), ["predict", str(tmp_path / "m")]
    result = CliRunner().invoke(app, [*command, str(write(text))])
    assert [row.split(",")[1] for row in result.stdout.splitlines()[1:]] == ["1", "0", "1", "0"]
    assert (
        "not a number"
        in CliRunner().invoke(app, [*command, str(write(text.replace("False", "maybe")))]).stderr
    )


def test_an_export_says_that_it_holds_no_categories(tmp_path):
    model = svmqp.solve("hard_margin", pd.DataFrame({"ward": ["east", "west"] * 2}), [0, 1] * 2)
    with pytest.warns(svmqp.SvmqpWarning, match="must have the 2 features"):
        model.export_libsvm(tmp_path / "m")


def test_the_positive_label_can_be_given_a_class_weight(write):
    path = str(write("x,label\n0,cat\n1,emu\n2,dog\n3,emu\n"))
    for name in ("emu", "1"):
        flags = f"--positive emu --class-weight {name}=5 --json".split()
        result = CliRunner().invoke(app, ["solve", "soft_margin", path, *flags])
        assert json.loads(result.stdout)["parameters"]["class_weight"] == [1, 5]
        assert "1 stands for emu" in result.stderr
