import json
import subprocess
import sys
import tomllib

import pytest
from typer.testing import CliRunner

import svmqp
from support import ROOT
from svmqp.cli import app

PROBLEMS = sorted((ROOT / "problems").glob("*.toml"))


def run(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)))
    assert result.exception is None or isinstance(result.exception, SystemExit)
    return result


@pytest.fixture
def file(tmp_path):
    def write(text, name="data.csv"):
        (tmp_path / name).write_text(text, "utf-8")
        return tmp_path / name

    return write


def test_list_show_and_version():
    names = [line.split()[0] for line in run("list").stdout.splitlines()[1:] if line.strip()]
    assert names == [*svmqp.catalogue(), "Variants", *svmqp.catalogue(variants=True)[16:]]
    assert all(part in run("show", "dual").stdout for part in ("0 ≤ α ≤ u", "cp.Maximize", "penalties u_i"))
    assert run("--version").stdout == f"svmqp {svmqp.__version__}\n"


def test_help_and_import_load_nothing_heavy():
    code = (
        "import sys, svmqp.cli\n"
        "for words in (['--help'], ['solve', '--help']): svmqp.cli.app(words, standalone_mode=False)\n"
        "assert not {'cvxpy', 'numpy', 'sklearn', 'matplotlib', 'numba', 'dask'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0


def test_json_has_the_librarys_fields(file):
    data = file("kind,x\nno,0\nyes,4\nno,5\nyes,6\n")
    answer = json.loads(run("solve", "dual", data, "--label", "kind", "--C", 4, "--json").stdout)
    assert [answer["objective"], *answer["w"], answer["b"]] == pytest.approx([43 / 18, 1 / 3, -1])
    assert (answer["classes"], answer["feature_names"]) == (["no", "yes"], ["x"])
    assert answer["certificate"]["gap"] < 1e-8


def test_kernel_flags(file):
    xor = file("1,1,1\n1,-1,-1\n-1,1,-1\n-1,-1,1\n")
    result = run("solve", "hard_margin", xor, "--kernel", "polynomial", "--degree", 2, "--c", 1, "--json")
    assert json.loads(result.stdout)["objective"] == pytest.approx(1 / 4)


def test_a_column_of_memberships(file):
    result = run("solve", "fuzzy", file("x,mu,y\n0,0.5,-1\n1,1,1\n"), "--membership", "mu", "--json")
    assert json.loads(result.stdout)["objective"] == pytest.approx(7 / 8)


def test_unlabelled_data(file):
    data = file("0,0\n4,0\n1,3\n")
    assert json.loads(run("solve", "sphere_dual", data, "--no-label", "--json").stdout)[
        "center"
    ] == pytest.approx([2, 1])
    assert "set aside" in run("solve", "sphere_dual", data).stderr


def test_verify(file):
    result = run("verify", file("0,-1\n4,1\n5,-1\n6,1\n"), "--claims", "kkt-w,kkt-b", "--json")
    assert [(check["name"], check["verdict"]) for check in json.loads(result.stdout)["checks"]] == [
        ("kkt-w", "confirmed"),
        ("kkt-b", "confirmed"),
    ]
    assert "ok: 1 confirmed" in run("verify", "--claims", "kkt-w").stdout
    assert run("verify", file("0,-1\n4,1\n5,-1\n6,1\n"), "--claims", "hard-duality").exit_code == 1


def test_inseparable_data_exit_1_with_the_witness(file):
    result = run("solve", "hard_margin", file("0,1\n1,-1\n2,1\n"), "--json")
    assert result.exit_code == 1
    assert json.loads(result.stdout)["witness"]["point"] == pytest.approx([1])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["show", "svd"], "Did you mean 'svdd'"),
        (["solve", "dual"], "data file"),
        (["solve", "dual", "absent.csv"], "absent.csv"),
        (["solve", "absent.toml"], "absent.toml"),
        (["solve", "dual", "DATA", "--sigma", "2"], "belongs to the gaussian kernel"),
        (["solve", "dual", "DATA", "--c", "2"], "in capitals"),
        (["solve", "dual", "DATA", "--nu", "0.5"], "does not use nu"),
        (["solve", "dual", "DATA", "--save", "DATA"], "would replace the input"),
        (["solve", "dual", "DATA", "--save", "nowhere/model"], "no folder"),
        (["solve", "dual", "DATA", "--save", "m", "--export-libsvm", "./m"], "file of their own"),
        (["solve", PROBLEMS[0], "--C", "2"], "its own data and parameters"),
    ],
)
def test_bad_input_exits_2(file, arguments, message):
    result = run(*(file("0,-1\n1,1\n") if word == "DATA" else word for word in arguments))
    assert result.exit_code == 2
    assert message in result.stderr


def test_labels_stay_text(file):
    assert "'[/bold]' is −1" in run("solve", "dual", file("x,y\n0,[/bold]\n1,z\n")).stdout


@pytest.mark.parametrize("problem", PROBLEMS, ids=lambda path: path.stem)
def test_worked_problem(problem):
    result = run("solve", problem, "--json")
    assert result.exit_code == 0
    assert json.loads(result.stdout)["known_answer"]["ok"]


def test_every_formulation_has_a_worked_problem():
    assert {tomllib.loads(path.read_text("utf-8"))["formulation"] for path in PROBLEMS} == set(
        svmqp.catalogue()
    )


HEAD = 'formulation = "hard_margin"\nX = [1, 3]\ny = [-1, 1]\n'
FLAT = 'formulation = "dual"\nX = [0, 1]\ny = [-1, 1]\nparams = { C = 1 }\n[expect]\n'  # b in [−1, 1/2]
SQUARE = 'formulation = "dual"\nX = [[0, 0], [0, 1], [2, 0], [2, 1]]\ny = [-1, -1, 1, 1]\n[expect]\n'


@pytest.mark.parametrize(
    ("text", "status", "message"),
    [
        (HEAD + '[expect]\nobjective = "1/2"\nw = [1]', 0, "2 confirmed"),
        (HEAD + '[expect]\nobjective = "1/3"', 1, "expected 1/3, found 0.5"),
        (HEAD + "[expect]\nw = [1.04]", 1, "refuted"),
        (HEAD + "[expect]\nb = -2.0001", 1, "refuted"),
        (FLAT + "b = 0", 0, "1 confirmed"),
        (FLAT + "b = 0.6", 1, "refuted"),
        (SQUARE + 'alpha = ["1/2", 0, "1/2", 0]', 0, "1 confirmed"),
        (SQUARE + 'alpha = ["1/2", 0, 0, "1/2"]', 1, "refuted"),
        (HEAD.replace("1, 3", "0, 2e7") + "[expect]\nobjective = 0\nw = [0]", 1, "2 refuted"),
        (HEAD + "[expect]\nradius = 1", 1, "has no radius"),
        (HEAD + "[expect]\nobjectve = 1", 2, "Did you mean 'objective'"),
        (HEAD + "[expect]\nb = 'two'", 2, "not a number"),
        (HEAD + "[param]\nC = 1", 2, "Did you mean 'params'"),
        (HEAD + "C =", 2, "problem.toml"),
        ("X = [1]", 2, "no formulation"),
    ],
)
def test_a_problem_file_is_compared_or_refused(file, text, status, message):
    result = run("solve", file(text, "problem.toml"))
    assert result.exit_code == status
    assert message in result.output
