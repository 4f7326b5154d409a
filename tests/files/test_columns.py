import json

import pytest

from support.data_files import read, refusal
from svmqp import Layout
from svmqp.errors import InputError

BODY = "p,oui,1.5,2,10\nq,non,3.5,4,20\nr,oui,5.5,6,30\n"
TABLE = "id,Kind,a,b,w\n" + BODY
ASKED = {"label": 2, "ignore": 1, "weight": 5}


@pytest.mark.parametrize(
    "keywords", [ASKED, {"label": "kind", "ignore": "id", "weight": "w"}, ASKED | {"ignore": ["1", "ID"]}]
)
def test_columns_go_by_name_or_number(keywords):
    data = read(TABLE, **keywords)
    assert data.X.tolist() == [[1.5, 2], [3.5, 4], [5.5, 6]]
    assert (data.y.tolist(), data.sample_weight.tolist()) == (["oui", "non", "oui"], [10, 20, 30])


def test_the_default_label_is_the_last_column_left():
    assert read(TABLE, ignore=[1, 2], weight="w").y.tolist() == [2, 4, 6]


def test_a_feature_named_like_a_label_is_pointed_out():
    assert "column 1 ('Class') as a feature" in read("Class,a,b\n1,2,3\n0,4,7\n").notes[0]
    assert read("a,b,Class\n1,2,1\n0,4,0\n").notes == ()


def test_a_name_that_is_a_number_wins_and_says_so():
    data = read("0,1,2\n5,6,7\n8,9,3\n", header=True, label="1")
    assert data.y.tolist() == [6, 9]
    assert "name of column 2" in data.notes[0]


def test_an_unnamed_column_of_late_remarks_can_be_ignored():
    content = "1.5,a,\n" * 400 + "2.5,b,odd\n"
    assert "line 401, column 3" in refusal(content)
    assert read(content, ignore=3).y[-1] == "b"


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"label": "Kinds"}, "Did you mean 'Kind'"),
        ({"label": 0}, "numbered from 1 to 5"),
        ({"label": 2, "ignore": 2}, "cannot be both"),
        ({"no_label": True, "ignore": 1, "categorical": False}, "--label 2 in place of --no-label"),
        ({"no_label": True, "label": 1}, "cannot go with"),
        (ASKED | {"positive": "yes"}, "not among the labels: 'non', 'oui'"),
        ({"sheet": 1}, "--sheet does not apply"),
        ({"first_index": 0}, "--first-index does not apply"),
        ({"delimiter": "semicolumn"}, "Did you mean 'semicolon'"),
    ],
)
def test_a_wrong_request_is_explained(keywords, words):
    assert words in refusal(TABLE, **keywords)


def test_a_negative_weight_is_placed():
    assert "line 3, column 5 ('w')" in refusal(TABLE.replace("20", "-20"), **ASKED)


@pytest.mark.parametrize(
    ("labels", "positive", "expected"),
    [
        (["+1", "-1", "1.0", "'-1'"], (), [1, -1, 1, -1]),
        (["0,5", "2"], (), [0.5, 2.0]),
        (["Oui", "non", " oui", "oui", "NON", "non"], (), ["oui", "non", "oui", "oui", "non", "non"]),
        (["e\u0301", "é", "x"], (), ["é", "é", "x"]),
        (["+", "-", "None"], (), ["+", "-", "None"]),
        (["A", "a"], (), ["A", "a"]),
        (["A", "a"], "a", [-1, 1]),
        (["9007199254740993", "9007199254740992"], (), ["9007199254740993", "9007199254740992"]),
        (["A", "B", "C"], ["a", "C"], [1, -1, 1]),
        (["1.0", "2", "3"], 1, [1, -1, -1]),
    ],
)
def test_labels(labels, positive, expected):
    y = read("".join(f"0.5;{label}\n" for label in labels), positive=positive).y.tolist()
    assert y == expected
    assert type(y[0]) is type(expected[0])


@pytest.fixture(scope="module")
def layout():
    trained = read(TABLE, **ASKED).layout
    saved = Layout.from_dict(json.loads(json.dumps(trained.to_dict())))
    assert saved == trained
    return saved


@pytest.mark.parametrize(
    ("content", "labels"),
    [
        ("id,Kind,a,b,w\ns,NON,7.5,8,1\n", ["non"]),
        ("B;remark;a;kind\n8;fine;7,5;oui\n", ["oui"]),
        ("b,a\n8,7.5\n", None),
        ("a,b,Kind\n7.5,8,\n", None),
        ("s,oui,7.5,8,1\n", ["oui"]),
        ("s,7.5,8,1\n", None),
        ("7.5,8\n", None),
        ("7.500;8\n", None),
        ("oui 1:7.5 2:8\n", ["oui"]),
    ],
)
def test_a_test_file_is_read_like_the_training_file(layout, content, labels):
    data = read(content, like=layout)
    assert (data.X if isinstance(data.X, type(data.lines)) else data.X.toarray()).tolist() == [[7.5, 8]]
    assert (None if data.y is None else data.y.tolist()) == labels
    assert data.sample_weight is None


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("a,c\n1,2\n", "not here: 'b'"),
        ("a,b,a\n1,2,3\n", "'a' is repeated"),
        ("1,2,3,4,5,6,8\n", "7 columns to read, but the model has 2"),
        ("oui,7.5,8\n", "no names to tell which"),
        ("7,500;8\n", "--decimal"),
    ],
)
def test_a_test_file_that_does_not_fit_is_refused(layout, content, words):
    assert words in refusal(content, like=layout)


def test_an_extra_first_column_is_not_taken_for_a_feature():
    layout = read("1.5,2.5,0\n3.5,4.5,1\n").layout
    assert "not the model's labels" in refusal("17,7.5,8.5\n", like=layout)
    assert read("17,7.5,8.5\n", like=layout, ignore=1).X.tolist() == [[7.5, 8.5]]


def test_rows_can_be_traced_and_skipped_columns_are_told(layout):
    data = read("a,b,note\n1,2,x\n\n?,3,y\n4,5,z\n", like=layout, drop_missing=True)
    assert data.lines.tolist() == [2, 5]
    assert "'note'" in data.notes[0]


def test_positive_and_the_kind_of_label_carry_over():
    assert read("3,c\n", like=read("1,a\n2,b\n3,c\n", positive="a").layout).y.tolist() == [-1]
    assert read("3,1\n", like=read("1,1\n2,b\n3,b\n").layout).y.tolist() == ["1"]


def test_a_header_of_numbers_is_known_from_training():
    layout = read("400,415,c\n1.5,2,a\n3.5,4,b\n", header=True).layout
    assert read("415,400\n1,2\n", like=layout).X.tolist() == [[2, 1]]


@pytest.mark.parametrize(
    "saved",
    [
        [],
        {},
        {"feature_count": "2"},
        {"feature_count": 2, "roles": ["feature"]},
        {"feature_count": 2, "x": 1},
    ],
)
def test_a_damaged_layout_is_refused(saved):
    with pytest.raises(InputError, match="layout"):
        Layout.from_dict(saved)


@pytest.mark.parametrize(
    ("training", "test", "flag", "expected"),
    [
        ("a\tb\ty\n1.234,5\t2\tx\n2.000\t3\tz\n", "a\tb\n2.000\t3\n", {"decimal": "comma"}, [[2000, 3]]),
        ("a;y\n1,5;0\n2,5;1\n", "a\n1,5\n2,1\n3,2\n", {"delimiter": "semicolon"}, [[1.5], [2.1], [3.2]]),
        ("1,5;0\n2,5;1\n", "1,1\n2,0\n", {"delimiter": "semicolon"}, [[1.1], [2]]),
        ("1,2,0\n3,4,1\n", "1,,0\n3,,1\n", {"ignore": 2}, [[1, 0], [3, 1]]),
        ("1,2,0\n3,4,1\n", "7,4,0\n8,2,5\n9,3,2\n", {"ignore": 1}, [[4, 0], [2, 5], [3, 2]]),
    ],
)
def test_a_test_file_that_could_be_read_unlike_its_training_file_asks(training, test, flag, expected):
    layout = read(training).layout
    assert f"--{next(iter(flag))}" in refusal(test, like=layout)
    assert read(test, like=layout, **flag).X.tolist() == expected


def test_an_empty_margin_or_label_is_no_empty_feature():
    layout = read("1,2,0\n3,4,1\n").layout
    for content in (",5,6\n,7,8\n", "5,6,\n7,8,\n", ",5,6,1\n,7,8,0\n"):
        assert read(content, like=layout).X.tolist() == [[5, 6], [7, 8]]


def test_names_and_labels_that_the_model_cannot_use_are_pointed_out():
    layout = read("1,2,oui\n3,4,non\n", positive="oui").layout
    assert "by position" in read("b,a\n2,1\n", like=layout).notes[0]
    assert "the rest: 'yes'" in read("1,2,yes\n3,4,non\n", like=layout, label=3).notes[0]


def labelled(*labels):
    return "x,k\n" + "".join(f"{at},{label}\n" for at, label in enumerate(labels))


@pytest.mark.parametrize(
    ("trained", "written"),
    [
        (("<=50K", ">50K"), ("<=50K.", ">50K.")),
        (("no", "yes"), ("no", "yse")),
        (("no", "yes"), ("N", "Y")),
        (("bénin", "malin"), ("benin", "mallin")),
        (("not_spam", "spam"), ("Not spam", "spam")),
        (("class 1", "class 2"), ("class1", "clas 2")),
        (("-", "+"), ("-.", "+.")),
        (("0", "1"), ("-1", "1")),
        (("neg", "pos"), ("neg", "positive")),
        (("setosa", "virginica"), ("setosa", "Iris-virginica")),
    ],
)
def test_misspelled_labels_are_in_doubt_until_they_are_matched(trained, written):
    train = read(labelled(*trained))
    assert set(read(labelled(*written), like=train.layout).doubtful_labels) == set(written) - set(trained)
    matched = read(labelled(*written), like=train.layout, match_labels=True)
    assert (matched.y.tolist(), matched.doubtful_labels) == (train.y.tolist(), ())


@pytest.mark.parametrize(
    "labels",
    [
        ("no", "yes", "maybe"),
        ("A", "B", "C"),
        ("1", "2", "-1"),
        ("class1", "class2", "class3"),
        ("type A", "type B", "type C"),
        ("normal", "odd", "abnormal"),
        ("ok", "bad", "ko"),
    ],
)
def test_a_new_class_is_no_misspelling(labels):
    layout = read(labelled(*labels[:2]), positive=labels[0]).layout
    assert read(labelled(*labels), like=layout).y.tolist() == [1, -1, -1]


@pytest.mark.parametrize("trained", [(0, 1), (-1, 1), (1, 2)])
@pytest.mark.parametrize("written", [(0, 1), (-1, 1), (1, 2)])
@pytest.mark.parametrize("positive", [None, 0, 1])
def test_two_classes_in_another_coding_never_change_sides(trained, written, positive):
    train = read(labelled(*trained), positive=() if positive is None else trained[positive])
    test = read(labelled(*written), like=train.layout)
    assert test.doubtful_labels or test.y.tolist() == train.y.tolist()
    assert read(labelled(*written), like=train.layout, match_labels=True).y.tolist() == train.y.tolist()


def test_labels_that_are_all_new_never_count_as_the_rest_unasked():
    layout = read(labelled("no", "yes"), positive="yes").layout
    assert read(labelled("0", "1"), like=layout, match_labels=True).y is None
    assert read(labelled("0", "1"), like=layout, match_labels=False).y.tolist() == [-1, -1]
