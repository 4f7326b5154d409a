"""Problem files: a formulation, its data and parameters, and perhaps the known answer, in TOML.

A file states one problem, with one answer, so no default in it depends on the data.
"""

import inspect
import json
import tomllib
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from svmqp.data.arrays import LabelsLike, MatrixLike, as_matrix
from svmqp.data.exact_input import Rounded, read_number
from svmqp.errors import InputError, unknown_name
from svmqp.files.data_file import read_data
from svmqp.files.source import decode, named_file, read_bytes
from svmqp.formulations.keywords import with_fixed_defaults
from svmqp.formulations.table import formulation_named
from svmqp.kernels import Precomputed, named_kernel

Toml: TypeAlias = dict[str, Any]  # as tomllib gives it
_KEYS = ("formulation", "X", "y", "data", "params", "expect")
_READING = [
    name
    for name in inspect.signature(read_data).parameters
    if name not in ("path", "like", "match_labels", "regression")
]


@dataclass(frozen=True)
class ProblemFile:
    formulation: str
    X: MatrixLike
    y: LabelsLike | None
    params: Toml
    expect: Toml
    notes: tuple[str, ...] = ()


def read_problem(path: str | Path) -> ProblemFile:
    with named_file(Path(path)) as name:
        try:
            text = decode(read_bytes(name)).removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
            return _problem(tomllib.loads(text, parse_float=read_number), Path(path).parent)
        except RecursionError:
            raise InputError("its lists are nested too deeply.") from None
        except tomllib.TOMLDecodeError as error:
            raise InputError(str(error)) from None


def problem_text(formulation: str, X: ArrayLike, y: ArrayLike | None, params: Toml) -> str:
    """The file of a problem whose numbers are whole or Fractions. JSON writes those as TOML does."""

    def lines(table: Toml) -> list[str]:
        given = {key: np.asarray(value).tolist() for key, value in table.items() if value is not None}
        return [f"{key} = {json.dumps(value, default=str)}" for key, value in given.items()]

    data = lines({"formulation": formulation, "X": X, "y": y})
    return "\n".join([*data, *["", "[params]"] * bool(params), *lines(params), ""])


def _problem(content: Toml, folder: Path) -> ProblemFile:
    for key in content:
        if key not in _KEYS:
            raise unknown_name("key", key, _KEYS)
    if "formulation" not in content:
        raise InputError('it names no formulation. Add a line such as formulation = "soft_margin".')
    formulation = formulation_named(content["formulation"])
    params = {key: _parameter(key, value) for key, value in _table(content, "params").items()}
    expect = _table(content, "expect")
    if ("data" in content) == ("X" in content) or ("data" in content and "y" in content):
        raise InputError("give the data either inline, as X and y, or as data = a file's path.")
    if "X" in content:
        X = _fractions(content["X"])
        params = (
            with_fixed_defaults(formulation, params, as_matrix(X).shape[0])
            if formulation.family.has_targets
            else params
        )
        return ProblemFile(formulation.name, X, content.get("y"), params, expect)
    reading = {"path": content["data"]} if isinstance(content["data"], str) else _table(content, "data")
    if not isinstance(reading.get("path"), str):
        raise InputError("data needs a path.")
    path = folder / reading.pop("path")
    for key in reading:
        if key not in _READING:
            raise unknown_name("data key", key, _READING)
        if key in ("delimiter", "decimal", "encoding", "format") and not isinstance(reading[key], str):
            raise InputError(f"data's {key} must be text, in quotes.")
    precomputed = params.get("kernel") == Precomputed()
    reading = {"precomputed": precomputed, "regression": formulation.family.has_targets} | reading
    reading.setdefault("keep_ids", True)  # no guess about a column may change the problem
    reading.setdefault("categorical", False)
    dataset = read_data(path, **reading)
    if dataset.sample_weight is not None:
        params = {"sample_weight": dataset.sample_weight} | params
    params = with_fixed_defaults(formulation, params, dataset.X.shape[0])
    y = None if formulation.family.is_detector else dataset.y
    unused = ("In a problem file, positive drops no rows.",) if y is None and dataset.layout.positive else ()
    return ProblemFile(formulation.name, dataset.X, y, params, expect, dataset.notes + unused)


def _table(content: Toml, key: str) -> Toml:
    table = content.get(key, {})
    if not isinstance(table, dict):
        raise InputError(f"{key} must be a table, written [{key}].")
    return dict(table)


def _parameter(key: str, value: object) -> object:
    if key in ("name", "X", "y"):
        raise InputError(f"{key} does not belong under [params]. Lines after that heading are part of it.")
    if key == "kernel" and isinstance(value, str):
        return named_kernel(value)  # "gaussian" has σ = 1
    if key != "kernel" or not isinstance(value, dict):
        return _fractions(value)
    if len(value) != 1 or not isinstance(next(iter(value.values())), dict):
        raise InputError("write a kernel as its name, or as kernel = { Gaussian = { sigma = 2 } }.")
    ((kind, parameters),) = value.items()
    return named_kernel(kind, **{name: _fractions(number) for name, number in parameters.items()})


def _fractions(value: object) -> Any:
    """Text such as "1/3" is a number, and so is a decimal that is too long for a float."""
    if isinstance(value, list):
        return [_fractions(item) for item in value]
    if isinstance(value, Rounded):
        return value.exact
    try:
        return Fraction(value) if isinstance(value, str) and "/" in value else value
    except (ValueError, ZeroDivisionError):
        return value
