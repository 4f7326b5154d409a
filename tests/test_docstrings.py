"""Every public function and class says what it takes and gives, with an example that runs."""

import doctest
import inspect
import re

import matplotlib.pyplot as plt
import numpy as np
import pytest

import svmqp

PUBLIC = {name: getattr(module, name) for module in (svmqp, svmqp.estimators) for name in module.__all__}


def sections(member):
    """Of its own docstring: one that is inherited describes another class."""
    _, *parts = re.split(r"^(\w[\w ]*)\n-{3,}\n", inspect.cleandoc(member.__doc__ or ""), flags=re.MULTILINE)
    return dict(zip(parts[::2], parts[1::2], strict=True))


def entries(section):
    """The names that head its lines, such as `X, y : array-like`."""
    heads = (line.partition(":")[0] for line in section.splitlines() if line[:1].strip())
    return {name for head in heads for name in re.findall(r"\w+", head)}


@pytest.mark.parametrize("name", PUBLIC)
def test_a_docstring_has_its_sections(name):
    member, found = PUBLIC[name], sections(PUBLIC[name])
    assert "Examples" in found
    if inspect.isfunction(member):
        assert "Returns" in found
    if inspect.isfunction(member.__init__ if inspect.isclass(member) else member):
        # A result that users never make describes its fields, and may keep some to itself.
        if "Attributes" in found and "Parameters" not in found and inspect.isclass(member):
            return
        # A ** parameter only catches mistyped keywords.
        parameters = inspect.signature(member).parameters.values()
        named = {each.name for each in parameters if each.kind is not each.VAR_KEYWORD}
        assert named - entries(found.get("Parameters", "")) == set()


@pytest.mark.parametrize("name", PUBLIC)
def test_a_docstrings_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    member = PUBLIC[name]
    runner, output = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS), []
    for test in doctest.DocTestFinder().find(member, name, globs=PUBLIC | {"svmqp": svmqp, "np": np}):
        runner.run(test, out=output.append)
    plt.close("all")
    assert runner.tries
    assert not runner.failures, "".join(output)
