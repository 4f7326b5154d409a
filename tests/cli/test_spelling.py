"""Messages name keywords in Python and flags on the command line."""

import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from svmqp.cli.flags import as_flag
from svmqp.errors import keyword, spelling_keywords


@pytest.mark.parametrize(
    ("arguments", "python", "flag"),
    [
        (["skip_lines"], "skip_lines", "--skip-lines"),
        (["skip_lines", 0], "skip_lines=0", "--skip-lines 0"),
        (["no_label", True], "no_label=True", "--no-label"),
        (["header", False], "header=False", "--no-header"),
        (["ignore", ["id", "a b"]], "ignore=['id', 'a b']", '--ignore id --ignore "a b"'),
        (["label", "no_label=True"], "label='no_label=True'", "--label no_label=True"),
        (["params", {"tau": 0.5}], "params={'tau': 0.5}", "--param tau=0.5"),
    ],
)
def test_a_keyword_is_spelled_for_its_reader(arguments, python, flag):
    with spelling_keywords(as_flag):
        assert keyword(*arguments) == flag
    assert keyword(*arguments) == python


@given(st.text("ab '\"$`\\;*é"))
def test_a_shell_reads_an_advised_value_back(column):
    assert shlex.split(as_flag("ignore", column)) == ["--ignore", column]
