"""A file that is not a whole model is refused with the reason."""

import io
import json
import pickle
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import svmqp

SAVED = Path(__file__).with_name("saved_models")
CLASSIFIER, SPARSE = (SAVED / f"{name}.v1.svmqp" for name in ("classifier", "sparse_classifier"))


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    path = tmp_path_factory.mktemp("damaged") / "model"

    def write_and_load(content):
        path.write_bytes(content)
        return svmqp.load(path)

    return write_and_load


def header_of(model):
    return json.loads(zipfile.Path(model, "model.json").read_bytes())


def npy(values):
    stream = io.BytesIO()
    np.save(stream, values)
    return stream.getvalue()


def edited(model, members, compression=zipfile.ZIP_STORED):
    """The model's bytes, with members replaced, or removed where None."""
    stream = io.BytesIO()
    with zipfile.ZipFile(model) as old, zipfile.ZipFile(stream, "w", compression) as new:
        for name, content in ({name: old.read(name) for name in old.namelist()} | members).items():
            if content is not None:
                new.writestr(name, content)
    return stream.getvalue()


def with_header(model, **changes):
    return edited(model, {"model.json": json.dumps(header_of(model) | changes)})


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"", "empty"),
        (b"x,y\n1,2\n", "not an svmqp model"),
        (pickle.dumps({"w": 1}), "not an svmqp model"),
        (b"svm_type c_svc\n", "LIBSVM model"),
        (edited(CLASSIFIER, {"model.json": None}), "not an svmqp model"),
        (edited(CLASSIFIER, {"model.json": "[" * 100_000}), "not JSON"),
        (edited(CLASSIFIER, {}, zipfile.ZIP_DEFLATED), "compressed"),
        (with_header(CLASSIFIER, format="other"), "not an svmqp model"),
        (with_header(CLASSIFIER, version=4), "version 4.*upgrade"),
        (with_header(CLASSIFIER, formulation="later"), "formulation, 'later': upgrade"),
        (with_header(SPARSE, kernel={"name": "later"}), "'later': upgrade"),
        (with_header(CLASSIFIER, version="1"), "version is not valid"),
        (with_header(CLASSIFIER, objective=float("nan")), "objective is not valid"),
        (with_header(CLASSIFIER, objective=10**400), "objective is not valid"),
        (with_header(CLASSIFIER, classes=["yes", "no"]), "classes is not valid"),
        (with_header(CLASSIFIER, classes=[1, "no"]), "classes is not valid"),
        (with_header(CLASSIFIER, solver="\x1b[2J"), "solver is not valid"),
        (with_header(CLASSIFIER, n_features=10**15, feature_names=None), "shape"),
        (with_header(CLASSIFIER, layout={"feature_count": 5}), "feature_count"),
        (with_header(SPARSE, kernel={"name": "gaussian", "gamma": -1}), "gamma"),
        (edited(CLASSIFIER, {"direction.npy": None}), "no direction"),
        (edited(CLASSIFIER, {"direction.npy": npy([np.nan])}), "NaN"),
        (edited(CLASSIFIER, {"direction.npy": npy([1.0, 2.0])}), "shape"),
        (edited(CLASSIFIER, {"direction.npy": npy([{}])}), "float64"),
        (edited(CLASSIFIER, {"direction.npy": b"text"}), "not an .npy"),
        (edited(CLASSIFIER, {"scale.npy": npy([0.0])}), "scale"),
        (edited(CLASSIFIER, {"alpha.npy": npy([-1.0, 1.0])}), "negative"),
        (
            edited(
                CLASSIFIER, {"alpha.npy": npy([1.0]).replace(b"1,), }" + b" " * 12, b"9" * 13 + b",), }")}
            ),
            "size",
        ),
        (edited(SPARSE, {"vectors_indices.npy": npy([0, 7])}), "outside"),
        (edited(SPARSE, {"vectors_indptr.npy": npy([0, 9, 2])}), "outside"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_reason_is_named(load, content, reason):
    with pytest.raises(svmqp.InputError, match=reason):
        load(content)


@pytest.mark.parametrize("path", [SAVED, SAVED / "absent", "a\0b", 3])
def test_what_is_no_file_is_refused(path):
    with pytest.raises(svmqp.InputError, match=r"cannot read|name"):
        svmqp.load(path)


def test_keys_of_a_later_release_are_ignored(load):
    header = header_of(CLASSIFIER) | {"layout": {"feature_count": 1, "label_name": "kind"}}
    later = {key: value | {"later": 1} for key, value in header.items() if isinstance(value, dict)}
    loaded = load(with_header(CLASSIFIER, later=1, **later))
    assert loaded.to_dict() == svmqp.load(CLASSIFIER).to_dict()
    assert loaded.layout.label_name == "kind"


def test_a_truncated_file_is_refused(load):
    whole = CLASSIFIER.read_bytes()
    for size in [*range(2, len(whole), 23), len(whole) - 1]:
        with pytest.raises(svmqp.InputError, match="cut short"):
            load(whole[:size])


@settings(max_examples=300)
@given(st.data())
def test_a_changed_byte_is_refused_or_harmless(load, data):
    content, original = bytearray(SPARSE.read_bytes()), svmqp.load(SPARSE)
    content[data.draw(st.integers(0, len(content) - 1))] ^= data.draw(st.integers(1, 255))
    with suppress(svmqp.InputError):
        loaded = load(content)
        assert loaded.to_dict() == original.to_dict()
        assert loaded.decision_function([[5.0]]) == original.decision_function([[5.0]])


def wrong_values(content):
    """Copies of a JSON object, in each of which one value at some depth has the wrong type."""
    for key, value in content.items():
        yield content | {key: [[]]}
        if isinstance(value, dict):
            yield from (content | {key: inner} for inner in wrong_values(value))


@pytest.mark.parametrize("model", sorted(SAVED.iterdir()), ids=lambda path: path.stem)
def test_every_value_of_the_header_is_checked(load, model):
    unchecked = []
    for header in wrong_values(header_of(model)):
        with suppress(svmqp.InputError):
            load(with_header(model, **header))
            unchecked.append(header)
    assert unchecked == [header_of(model) | {"written_by": [[]]}]
