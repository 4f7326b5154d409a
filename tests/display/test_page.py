import re
from html.parser import HTMLParser

import pytest
from typer.testing import CliRunner

import svmqp
from support import blobs
from support.pictures import axes
from svmqp.checker.claims import CLAIMS
from svmqp.cli import app
from svmqp.display import page


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.addresses, self.text = [], [], ""
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.addresses += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def blank_pictures(monkeypatch):
    """Each picture is drawn, but not rendered."""
    monkeypatch.setattr(page, "rendered", lambda draw, _: repr(draw(axes())).encode())


def verify(*arguments):
    return CliRunner().invoke(app, ["verify", *map(str, arguments)])


def test_the_page_stands_alone_and_keeps_names_as_text(tmp_path):
    X, y = blobs(m=12, d=4)
    lines = [",".join([*map(str, x), "<s>" if sign > 0 else "[red]$"]) for x, sign in zip(X, y, strict=True)]
    (data := tmp_path / "a&amp;b.csv").write_text("\n".join(["<i>,b,c,d,<u>", *lines]))
    assert verify(data, "--C", 3, "--claims", "kkt-w", "--report", tmp_path / "r.html").exit_code == 0
    shown = Page(tmp_path / "r.html")
    for text in (
        "a&amp;b.csv",
        "<i>, b",
        "<u>",
        "<s> (4 points)",
        "[red]$ (8 points)",
        "m = 12 points in dimension 4",
        "✓ confirmed",
    ):
        assert text in shown.text
    assert f"svmqp{svmqp.__version__}" in shown.text
    assert "α<sub>i</sub> y<sub>i</sub> x<sub>i</sub>" in (tmp_path / "r.html").read_text("utf-8")
    assert str(tmp_path) not in shown.text
    assert not {"i", "u", "s", "script", "link"} & set(shown.tags)
    assert [address[:19] for address in shown.addresses] == ["data:image/svg+xml;"] * 4


@pytest.mark.usefixtures("blank_pictures")
def test_every_claim_is_typeset_on_the_built_in_samples(tmp_path):
    assert verify("--report", tmp_path / "r.html").exit_code == 0
    shown = Page(tmp_path / "r.html")
    assert shown.tags.count("math") == shown.tags.count("article") == len(CLAIMS)
    assert not re.search(r"\\[a-zA-Z]", shown.text)
    assert shown.tags.count("img") == 12


@pytest.mark.usefixtures("blank_pictures")
def test_unlabelled_data_and_a_refuted_claim(tmp_path):
    (data := tmp_path / "x.csv").write_text("1\n3\n7\n")
    report = svmqp.Report(title="t", checks=(svmqp.Check("wrong", "a = b", "refuted", 0.5, 1e-6),))
    page.write_page(tmp_path / "r.html", report, svmqp.read_data(data, no_label=True), {})
    shown = Page(tmp_path / "r.html")
    for text in ("NOT ok: 1 refuted", "labelsnone", "measured 5.0e-01"):
        assert text in shown.text
    assert shown.addresses[0] == "#wrong"
    assert shown.tags.count("img") == 3


@pytest.mark.usefixtures("blank_pictures")
def test_memberships_and_zero_weights_reach_the_pictures():
    keywords = {"membership": [1, 0.5, 1], "sample_weight": [0, 1, 1]}
    pictures = page.illustrations([5, 0, 1], [-1, -1, 1], None, keywords)
    captions = " ".join(picture.caption for picture in pictures)
    assert "fuzzy" in captions
    assert "distance between the hulls" in captions


def test_numeric_labels_keep_every_digit(tmp_path, monkeypatch):
    monkeypatch.setattr(page, "illustrations", lambda *_: [])
    (data := tmp_path / "x.csv").write_text("1,1000001.5\n3,1000002\n4,1000002\n")
    assert verify(data, "--claims", "kkt-w", "--report", tmp_path / "r.html").exit_code == 0
    assert "1000001.5 (1 point)" in Page(tmp_path / "r.html").text
    assert "1000002 (2 points)" in Page(tmp_path / "r.html").text


def test_a_solution_that_fails_leaves_its_reason(monkeypatch):
    def fail(*_):
        raise svmqp.NotConvergedError("too slow")

    monkeypatch.setattr(page, "solve_task", fail)
    assert page.illustrations([1, 3], None, None, {})[0].caption == "No picture of svdd: too slow"


def test_the_page_never_replaces_data(tmp_path):
    (data := tmp_path / "x.csv").write_text("1,0\n3,1\n")
    result = verify("--report", data)
    assert (result.exit_code, data.read_text()) == (2, "1,0\n3,1\n")
    assert verify(data, "--report", tmp_path / "missing" / "r.html").exit_code == 2


def test_labels_that_are_signs_are_not_repeated(tmp_path, blank_pictures):
    (data := tmp_path / "signs.csv").write_text("x,y\n0,-1\n1,-1\n3,1\n")
    assert verify(data, "--claims", "kkt-w", "--report", tmp_path / "r.html").exit_code == 0
    assert "class −12 points" in Page(tmp_path / "r.html").text
