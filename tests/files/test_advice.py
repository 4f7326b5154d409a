"""Advice works when it is followed, on the command line."""

import json
import re
import shlex

import pytest
from typer.testing import CliRunner

import svmqp
from support.data_files import read, refusal
from svmqp.cli import app

BODY = "1.5,2,yes\n0.5,7,no\n4,1,yes\n3,9,no\n"
TABLE = "a,b,c\n" + BODY
FLAG = re.compile(
    r'--(?:(?:label|ignore|categorical|skip-lines|decimal|delimiter|encoding) (?:"[^"]*"|[\w-]+)'
    r"|no-\w+|header|impute|keep-ids|drop-\w+)"
)
NUMBERED = "731904,1,a\n62200417,2,b\n7310562,3,a\n805113260,4,b\n"
REFUSED = {
    "large, distinct numbers": NUMBERED,
    "only an identifier": "id,c\n1,a\n2,b\n",
    "codes": "code,x,c\nA7,1,a\n12,2,b\nB3,3,a\n15,4,b\n",
    "a missing cell": TABLE + "1,,no\n",
    "a missing label": TABLE + "1,2,\n",
    "a short row": TABLE + "1,2\n",
    "totals": TABLE + "9,19,Total\n",
    "free text": "town,a,b,c\n" + re.sub("(?m)^(?=.)", lambda row: f"Lyon {row.start()},", BODY),
    "words among columns named by numbers": "3,town,2,c,d\n7,Lyon,1.5,2,yes\n8,Nice,0.5,7,no\n",
    "an empty column with a name": "a,b,remark,c\n" + re.sub(",(?=[yn])", ",,", BODY),
    "an empty last column with a name": "a,b,c,remark\n" + BODY.replace("\n", ",\n"),
    "a late remark": BODY.replace("\n", ",\n") * 80 + "1,2,no,odd\n",
    "a title": "My data\nx y\n1 2\n3 4\n",
    "a header of numbers": "0,1,2\n.5,7,1\n.2,4,0\n",
    "1,234": "1,234;1\n5,678;0\n",
    "commas or spaces": "1,5 a\n2,5 b\n",
    "no features": "1\n2\n",
    "UTF-16": TABLE.encode("utf-16-le"),
    "LIBSVM with commas": "1 1:0,5\n-1 1:2\n",
    "LIBSVM without labels": "1:5\n1:2\n",
}


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run_on(content, *arguments):
        (tmp_path / "data").write_bytes(content.encode() if isinstance(content, str) else content)
        return CliRunner().invoke(app, arguments)

    return run_on


@pytest.mark.parametrize("name", REFUSED)
def test_every_flag_that_a_refusal_names_makes_progress(run, name):
    def follow(flags):
        """Whether the file is read in the end. Every step must get past the fault that it answers."""
        result = run(REFUSED[name], "solve", "svdd", "data", *flags)
        message = " ".join(result.stderr.split())
        assert "every row was dropped" not in message
        if result.exit_code == 0:
            return bool(flags)
        advice = [
            shlex.split(flag)
            for flag in FLAG.findall(re.sub(r"(--label|--delimiter) (if|or)\b", "", message))
        ]
        assert all(step[0] not in flags or step[0] in ("--ignore", "--categorical") for step in advice), (
            message
        )
        assert len(flags) < 6, message
        return bool(advice) and all(follow([*flags, *step]) for step in advice)

    assert follow([])


def test_the_empty_column_that_pandas_saves_is_skipped():
    data = read("a,b,c,Unnamed: 32\n" + BODY.replace("\n", ",\n"))
    assert (data.feature_names, data.label_name, data.notes) == (
        ("a", "b"),
        "c",
        ("Skipped empty columns: 4.",),
    )


@pytest.mark.parametrize(
    "name",
    ["id", "ID number", "patient_id", "PassengerId", "IdClient", "USERID", "uuid", "orderid", "hash_id"],
)
@pytest.mark.parametrize("table", ["{},x,kind\n7,1,a\n9,2,b\n8,3,a\n", "x,kind,{}\n1,a,p7\n2,b,\n3,a,q\n"])
def test_a_column_named_as_an_identifier_is_left_out(name, table):
    data = read(table := table.format(name))
    assert (data.X.tolist(), data.y.tolist()) == ([[1], [2], [3]], ["a", "b", "a"])
    assert f"('{name}') as an identifier; --keep-ids" in data.notes[0]
    for test in (table, table.partition("\n")[2]):
        assert read(test, like=data.layout, header=test == table).X.tolist() == [[1], [2], [3]]


@pytest.mark.parametrize("name", ["has_id", "hasID", "IsValidId", "id_count", "device_id_length"])
def test_a_fact_about_identifiers_is_a_feature(name):
    data = read(f"{name},x,kind\n1,1,a\n0,2,b\n")
    assert (data.feature_names, data.notes) == ((name, "x"), ())


def test_a_model_keeps_the_identifier_that_it_was_trained_on():
    data = read("id,x,kind\n7,1,a\n9,2,b\n", keep_ids=True)
    assert data.X.tolist() == [[7, 1], [9, 2]]
    assert read("x,id\n5,6\n", like=data.layout).X.tolist() == [[6, 5]]


@pytest.mark.parametrize("header", ["id,x,kind\n", ""])
def test_a_problem_file_keeps_its_identifiers(run, tmp_path, header):
    """The ids span 30,000, and nothing else varies, so R = 15,000."""
    (tmp_path / "p.toml").write_text('formulation = "enclosing_sphere"\ndata = "data"\n')
    rows = "10001,1,a\n20001,1,b\n30001,1,a\n40001,1,b\n"
    solved = run(header + rows, "solve", "p.toml", "--json")
    assert json.loads(solved.stdout)["objective"] == pytest.approx(15_000**2)


def test_an_identifier_can_be_the_label_or_a_kernel_column():
    table = "a,b,class_id\n1,2,0\n3,4,1\n5,6,0\n"
    assert read(table).y.tolist() == [0, 1, 0]
    assert read(table, regression=True).y.tolist() == [2, 4, 6]
    assert read("id,x\n1,5\n2,6\n", label="id").y.tolist() == [1, 2]
    assert read("id_1,id_2,y\n1,0,a\n0,1,b\n", precomputed=True).X.tolist() == [[1, 0], [0, 1]]


def test_large_distinct_numbers_without_a_header_are_ambiguous():
    assert "Give --ignore 1 to leave it out, or --keep-ids" in refusal(NUMBERED)
    assert read(NUMBERED, ignore=1).X.tolist() == [[1], [2], [3], [4]]
    kept = read(NUMBERED, keep_ids=True)
    assert kept.X[0].tolist() == read(NUMBERED, like=kept.layout).X[0].tolist() == [731904, 1]
    assert read("income,x,kind\n" + NUMBERED).feature_names == ("income", "x")


@pytest.mark.parametrize("codes", [["A7", "12", "B3"], ["12", "A7", "15", "B3"], ["1", "2", "C4", "3", "D"]])
def test_a_column_of_codes_is_to_be_left_out_whole(codes):
    message = refusal("code,x,kind\n" + "".join(f"{code},1.5,a\n" for code in codes))
    assert "--ignore 1" in message
    assert "--drop-missing" not in message


@pytest.mark.parametrize("ignore", ["2,4,5", "b, d,5", "2,4-5", ["5-4", "b"]])
def test_several_columns_in_one_text(ignore):
    assert read("a,b,c,d,e,k\n1,2,3,4,5,x\n", ignore=ignore).X.tolist() == [[1, 3]]
    assert read("a;2,4;c;k\n1;2;3;x\n", ignore="2,4").X.tolist() == [[1, 3]]


def test_a_range_beyond_the_last_column():
    assert refusal(TABLE, ignore="2-9").endswith("there is no column '9': they are numbered from 1 to 3.")


def test_several_positive_labels_in_one_text():
    data = read("1;a\n2;b\n3;c\n", positive="a,c")
    assert (data.y.tolist(), data.layout.positive) == ([1, -1, 1], ("a", "c"))
    assert read("x;k\n1;a\n2;a,c\n3;c\n", positive="a,c").y.tolist() == [-1, 1, -1]


def test_real_targets_are_sent_to_a_regression(run):
    assert "regression, such as epsilon_svr" in " ".join(
        run("1,2.5\n2,3.1\n3,4.7\n", "solve", "soft_margin", "data").stderr.split()
    )
    assert "regression" not in run("1,a\n2,b\n3,c\n", "solve", "soft_margin", "data").stderr


@pytest.mark.parametrize("twin", ["yes.", "ｙｅｓ"])
def test_labels_that_look_alike_are_pointed_out(twin):
    data = read(TABLE + f"1,2,{twin}\n", positive="yes")
    assert data.y.tolist() == [1, -1, 1, -1, -1]
    assert data.notes == (f"These labels look alike, but count as different classes: 'yes', '{twin}'.",)


def test_a_stray_nul_is_not_blamed_on_the_encoding():
    assert "line 42 holds a NUL" in refusal("a,b,c\n" + BODY * 10 + "1,2,n\0o\n")


def test_what_is_no_identifier_gets_no_note():
    assert read("acid,id,kind\n7,0.5,a\n62,0.25,b\n").notes == ()


def test_the_library_names_keywords(tmp_path):
    (tmp_path / "data").write_text(TABLE + "1,,no\n")
    with pytest.raises(
        svmqp.InputError, match=r"empty\. impute=True fills such cells\. drop_missing=True drops"
    ):
        svmqp.read_data(tmp_path / "data")
    assert "--drop-missing" in refusal(TABLE + "1,,no\n")


def test_a_precomputed_libsvm_file_is_solved_and_scored(run):
    """K = I and C/m = 1: α = (1, 1), and the dual's value is 2 − 1."""
    content = "-1 0:1 1:1 2:0\n1 0:2 1:0 2:1\n"
    solved = run(
        content, "solve", "soft_margin", "data", "--kernel", "precomputed", "--save", "model", "--json"
    )
    assert json.loads(solved.stdout)["objective"] == pytest.approx(1)
    assert json.loads(run(content, "predict", "model", "data", "--json").stdout)["accuracy"] == 1


@pytest.mark.parametrize("positive", ["2", "4"])
def test_an_export_keeps_the_labels_of_the_file(run, positive):
    svmutil = pytest.importorskip("libsvm.svmutil")
    content = "2 1:0\n2 1:1\n4 1:3\n4 1:4\n"
    run(content, "solve", "soft_margin", "data", "--positive", positive, "--export-libsvm", "model")
    y, X = svmutil.svm_read_problem("data")
    assert svmutil.svm_predict(y, X, svmutil.svm_load_model("model"), "-q")[0] == [2, 2, 4, 4]
    assert run(content, "audit", "model", "data", "--C", "1").exit_code == 0
    assert run(content, "audit", "model", "data", "--C", "1", "--positive", positive).exit_code == 0


def test_an_export_that_cannot_keep_the_labels_says_so(run):
    result = run(
        "2 1:0\n3 1:3\n4 1:4\n", "solve", "soft_margin", "data", "--positive", "2", "--export-libsvm", "m"
    )
    assert "'2' is written as 1 and every other label as -1" in " ".join(result.stderr.split())
