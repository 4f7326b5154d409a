import subprocess
import sys

import pandas as pd
import pytest
from matplotlib import pyplot, rc_context
from typer.testing import CliRunner

import svmqp
from support import blobs
from support.pictures import axes, legend
from svmqp.cli import app
from svmqp.display.plots.canvas import picture_format, rendered, save_picture


@pytest.fixture(scope="module")
def solution():
    return svmqp.solve("soft_margin", *blobs())


@pytest.mark.parametrize(("suffix", "start"), [("PNG", b"\x89PNG"), ("svg", b"<?xml"), ("pdf", b"%PDF")])
def test_each_format_is_written_without_pyplot(solution, tmp_path, suffix, start):
    figures = pyplot.get_fignums()
    save_picture(tmp_path / f"a.{suffix}", lambda ax: solution.plot(ax=ax))
    assert (tmp_path / f"a.{suffix}").read_bytes().startswith(start)
    assert pyplot.get_fignums() == figures


def test_a_failure_leaves_the_old_file(solution, tmp_path):
    (path := tmp_path / "a.png").write_text("old")
    with pytest.raises(svmqp.InputError):
        save_picture(path, lambda ax: solution.plot("nothing", ax=ax))
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
    with pytest.raises(svmqp.InputError, match=r"\.png, \.svg or \.pdf"):
        picture_format("a.jpg")


def test_without_axes_a_figure_is_opened(solution):
    pyplot.switch_backend("agg")
    ax = solution.plot()
    assert ax is pyplot.gca()
    pyplot.close(ax.figure)


@pytest.mark.parametrize("kind", ["geometry", "kkt", "hulls"])
def test_the_legend_is_clear_of_the_data_and_the_axis_label(solution, kind):
    ax = solution.plot(kind, ax=axes())
    ax.figure.draw_without_rendering()
    assert ax.get_legend().get_window_extent().y1 < ax.xaxis.label.get_window_extent().y0 < ax.bbox.y0


def test_labels_and_names_stay_text():
    frame = pd.DataFrame([[0, 0], [1, 1]], columns=["$a$ in $", r"$\bad{$"])
    odd = svmqp.solve("hard_margin", frame, ["_$x^$", "a\x1bb"])
    assert legend(odd.plot(ax=axes()))[:2] == ["class _$x^$ (−1)", r"class a\x1bb (+1)"]
    with rc_context({"svg.fonttype": "none"}):
        svg = rendered(lambda ax: odd.plot(ax=ax), "svg").decode()
    for text in ("$a$ in $", r"$\bad{$", "class _$x^$ (−1)"):
        assert f">{text}</text>" in svg


def test_a_files_column_names_label_the_axes(tmp_path):
    (data := tmp_path / "a.csv").write_text("height,width,kind\n0,0,a\n1,1,b\n")
    CliRunner().invoke(app, ["solve", "hard_margin", str(data), "--plot", str(tmp_path / "a.svg")])
    svg = (tmp_path / "a.svg").read_text("utf-8")
    assert "<!-- height -->" in svg
    assert "<!-- width -->" in svg


def test_a_script_that_the_font_lacks_stays_text_in_svg_and_warns_once_elsewhere():
    def draw(ax):
        ax.set_xlabel("身長")

    assert ">身長</text>" in rendered(draw, "svg").decode()
    with pytest.warns(svmqp.SvmqpWarning, match="font lacks") as caught:
        rendered(draw, "png")
    assert len(caught) == 1


def test_tables_escape_labels_and_need_no_matplotlib():
    program = (
        "import sys, svmqp\n"
        "print(ascii(svmqp.solve('dual', [1, 3], ['<b>', 'c'], solver='engine')._repr_html_()))\n"
        "assert 'matplotlib' not in sys.modules"
    )
    html = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout
    assert "&lt;b&gt;" in html
    assert "<b>" not in html
    assert ">0.5</td>" in html


def test_a_reports_table_has_each_verdict_and_its_figures():
    checks = (
        svmqp.Check("a<", "x < y", "refuted", 0.25, 1e-3, "<i>"),
        svmqp.Check("b", "", "not applicable"),
    )
    html = svmqp.Report(title="<t>", checks=checks, notes=("<n>",))._repr_html_()
    for text in (
        "a&lt;",
        "x &lt; y",
        "✗ refuted",
        "2.5e-01",
        "1.0e-03",
        "&lt;i&gt;",
        "&lt;t&gt;",
        "&lt;n&gt;",
    ):
        assert text in html
    assert "NOT ok: 1 refuted, 1 not applicable" in html
