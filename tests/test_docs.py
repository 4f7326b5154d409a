"""The README and the docs say what the product does."""

import doctest
import inspect
import re
import shlex
import shutil

import matplotlib.pyplot as plt
import numpy as np
import pytest
import typer
from typer.testing import CliRunner

import svmqp
from support import ROOT, blobs
from svmqp.checker.claims import CLAIMS
from svmqp.cli import COMMANDS, app

README = (ROOT / "README.md").read_text("utf-8")
PAGES = {path.name: path.read_text("utf-8") for path in sorted((ROOT / "docs").glob("*.md"))}


def blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def anchors(text):
    """The anchors that GitHub gives to a page's headings."""
    prose = re.sub(r"^```.*?^```", "", text, flags=re.DOTALL | re.MULTILINE)
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", ["README.md", "docs/tutorial.md"])
def test_a_session_prints_what_it_shows(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    result = doctest.testfile(str(ROOT / page), False, optionflags=doctest.ELLIPSIS, encoding="utf-8")
    plt.close("all")
    assert result.attempted
    assert not result.failed


def test_the_readme_commands_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "problems", "problems")
    (tmp_path / "docs" / "images").mkdir(parents=True)
    for seed, name in enumerate(["train.csv", "test.csv"]):
        np.savetxt(name, np.column_stack(blobs(seed, m=60)), delimiter=",", fmt="%.4g")
    lines = [
        line for block in blocks(README, "sh") for line in block.splitlines() if line.startswith("svmqp")
    ]
    assert lines
    for line in lines:
        result = CliRunner().invoke(app, shlex.split(line, comments=True)[1:])
        assert result.exit_code == 0, (line, result.output)


@pytest.mark.parametrize("page", [name for name, text in PAGES.items() if blocks(text, "python")])
def test_a_pages_python_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    namespace = {"__name__": "__main__"}
    for block in blocks(PAGES[page], "python"):
        exec(compile(block, page, "exec"), namespace)
    plt.close("all")


def test_every_link_leads_somewhere_and_every_page_is_listed():
    for folder, text in [(ROOT, README), *((ROOT / "docs", text) for text in PAGES.values())]:
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", text):
            assert (folder / target).exists(), target
    assert all(f"docs/{page}" in README for page in PAGES)


@pytest.mark.parametrize("page", ["README.md", *(f"docs/{name}" for name in PAGES)])
def test_every_anchor_names_a_heading(page):
    path = ROOT / page
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#([^)]+)\)", path.read_text("utf-8")):
        linked = path.parent / target if target else path
        assert anchor in anchors(linked.read_text("utf-8")), f"{target}#{anchor}"


@pytest.mark.parametrize(
    ("page", "names"),
    [
        (
            "reference.md",
            [*svmqp.__all__, *svmqp.estimators.__all__, *(f"svmqp {name}" for name in COMMANDS)],
        ),
        ("formulations.md", svmqp.catalogue(variants=True)),
        ("claims.md", list(CLAIMS)),
    ],
)
def test_every_name_is_documented(page, names):
    assert [name for name in names if not re.search(rf"`{name}\b", PAGES[page])] == []


@pytest.mark.parametrize("name", COMMANDS)
def test_every_flag_is_in_the_reference(name):
    group = typer.main.get_command(app)
    options = group.get_command(typer.Context(group), name).params
    flags = [flag for option in options for flag in (*option.opts, *option.secondary_opts)]
    long_flags = [flag for flag in flags if flag.startswith("--")]
    assert [flag for flag in long_flags if not re.search(rf"{flag}[` ]", PAGES["reference.md"])] == []


@pytest.mark.parametrize("name", [name for name in svmqp.__all__ if inspect.isfunction(getattr(svmqp, name))])
def test_every_keyword_is_in_the_reference(name):
    parameters = inspect.signature(getattr(svmqp, name)).parameters.values()
    keywords = [parameter.name for parameter in parameters if parameter.kind is parameter.KEYWORD_ONLY]
    rows = re.findall(rf"^\| `{name}\(.*", PAGES["reference.md"], re.MULTILINE)
    shared = PAGES["reference.md"].split("## Keywords")[1].split("\n## ")[0]
    text = " ".join(rows) + shared * any("**" in row for row in rows)
    assert rows
    assert [keyword for keyword in keywords if not re.search(rf"\b{keyword}[=`]", text)] == []
