"""Reading an answer as people write it: the names of its parts, its numbers and its lists.

A comma between two digits is a decimal mark in a number. In a list it may be a separator instead, and the
length that the list must have tells which. What has two meanings is refused. No message repeats the text,
which may be a right answer, since the whole class may read the message.
"""

import ast
import math
import operator
import re
import unicodedata
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from decimal import Decimal
from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np

from svmqp.data.arrays import dense
from svmqp.data.exact_input import Rounded, exact_value
from svmqp.data.tables import MISSING, UNCALCULATED, tidy
from svmqp.errors import InputError, unknown_name
from svmqp.kernels import Linear
from svmqp.optimality.task import Task

ROOT_ERROR = Fraction(1, 10**40)  # a root is computed to 80 digits, and compared to this
# Each part: its symbol, and its other names as `_plain` leaves them.
_PARTS = {
    "w": ("w", "weights weight weightvector omega ω poids"),
    "b": ("b", "bias offset intercept biais"),
    "rho": ("ρ", "ρ"),
    "epsilon": ("ε", "ε eps"),
    "center": ("the centre", "centre c"),
    "radius": ("the radius", "r rayon"),
    "radius_squared": ("R²", "r2 radius2 rsquared squaredradius rayon2"),
    "margin": ("the margin", "marge width marginwidth"),
    "margin_squared": ("the squared margin", "margin2 squaredmargin"),
    "norm": ("‖w‖", "‖w‖ ||w|| |w| normw normofw"),
    "norm_squared": ("‖w‖²", "‖w‖2 ||w||2 |w|2 squarednorm"),
    "objective": ("the objective", "objectivevalue optimalvalue optimum objectif valeuroptimale"),
    "alpha": ("α", "α alphas multipliers lagrangemultipliers lambda λ multiplicateurs"),
    "alpha_star": ("α*", "αstar"),
    "slack": ("ξ", "ξ xi ksi slacks slackvariables"),
    "slack_star": ("ξ*", "ξstar xistar"),
    "support": ("the set of support vectors", "supportvectors sv svs vecteurssupport vecteursdesupport"),
    "b_interval": ("the interval of b", ""),
    "rho_interval": ("the interval of ρ", ""),
    "radius_squared_interval": ("the interval of R²", ""),
}
SYMBOLS = {name: symbol for name, (symbol, _) in _PARTS.items()}
_NAMES = {each: name for name, (_, rest) in _PARTS.items() for each in (name.replace("_", ""), *rest.split())}
_NUMBERED = ("w", "center", "alpha", "alpha_star", "slack", "slack_star")
_NO_ANSWER = {word for word in MISSING if not word.startswith("#")}
_NO_SUPPORT = re.compile(r"\{ ?\}|∅")

_SIGNS = str.maketrans("−–—‐‑﹣⁄∕÷×·⋅٫⟨⟩", "------///***.()", "$'’\"")
_SPELLINGS = (
    (r"\\begin\{[pb]matrix\}(.*)\\end\{[pb]matrix\}", r"(\1)"),
    (r"\\\\|,? (?:and|et|&) ", "; "),
    (r"\\left|\\right|\\[,;! ]|\\(?=[{}])", ""),
    (r"^<(.*)>$|^(?:np\.array|array|c)\((.*)\)$", r"(\1\2)"),
    (r"(?i)\\?sqrt|racine", "√"),
    (r"√\{([^{}]*)\}", r"√(\1)"),
    (r"\\[dt]?frac\{([^{}]*)\}\{([^{}]*)\}", r"((\1)/(\2))"),
    (r"\\[dt]?frac ?(\d) ?(\d)", r"(\1/\2)"),
    (r"\*\*", "^"),
    (r" ?([/*^]) ?", r"\1"),
    (r"([-+√(\[]) ", r"\1"),
    (r"(\d[.,]\d\d+)\.{2,}", r"\1…"),
    (r"(?<=[)\]])\^?[T⊤]$|[.,;]+$", ""),
)
_MONTH = r"(?!sqrt|racine)[^\W\d]{3,10}\.?"
_DATE = re.compile(
    r"\d{1,4}([-/.]) ?\d\d?\1 ?\d{2,4}\.?(?:[ T]\d.*)?|\d{4}([-/.])\d\d?\2\d|\d+:\d\d.*|.*\d ?[月월].*"
    rf"|0\d/\d\d?|\d\d?/0\d|\d\d?(?:[-/.] ?| ){_MONTH}(?:[-/ ]\d+)?|{_MONTH}[-/ ]\d\d?(?:,? \d{{4}})?"
)
_MONTHS = re.compile(
    r"(?i)\b(?:j[aeu]n|j[au]l|jui|f[eé][bv]|m[aäá]a?[ryig]|mr[zt]|mei|a[pvb]r|a[uog][goû]|se[pt]|o[ckut]t"
    r"|nov|d[eéi][czs]|ene|gen|giu|lug|янв|фев|мар|апр|ма[йя]|ию[нл]|авг|сен|окт|ноя|дек)"
)
_DECIMAL = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,3})?"
_WITH_FACTOR = re.compile(r"([^,;]*?) ?\*?(?<!√)[(\[]([^()]*[,;][^()]*)[)\]](/[^,;]+)?")  # as (2, 1)/5
_OPERATIONS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
}
_LONGEST_CELL = 100_000
_LONGEST = 200  # characters of a formula


@dataclass(frozen=True)
class Entry:
    """One number. `decimals` is how many were written, and None for a fraction or a root."""

    value: Fraction
    decimals: int | None
    error: Fraction = Fraction(0)
    is_cut: bool = False  # as 0.666…, whose last digit is not rounded


Parts: TypeAlias = dict[str, list[Entry | None]]  # None is an entry that was left blank


@dataclass
class Reply:
    """The parts that could be read, and why the others could not. The support is its points' numbers."""

    parts: Parts = field(default_factory=dict)
    faults: dict[str, str] = field(default_factory=dict)
    readings: dict[str, str] = field(default_factory=dict)  # of the lists whose commas were separators
    blank: list[str] = field(default_factory=list)  # the parts that were named, and not given in full


def sizes_of(task: Task) -> dict[str, int]:
    """The parts that an answer to this problem can have, and how many numbers each holds."""
    family, (m, d) = task.family, task.sample.X.shape
    names = [*task.form.fields, "objective", "alpha", "slack", "support"]
    names += ["radius_squared"] * family.is_sphere + ["alpha_star", "slack_star"] * family.has_targets
    names += {"nu_svc": ["rho"], "nu_svr": ["epsilon"], "svdd_negatives": ["rho"]}.get(task.formulation, [])
    names += ["margin_squared", "norm", "norm_squared"]
    absent = ["margin", "margin_squared"] * (family.is_sphere or not family.has_classes)
    absent += ["norm", "norm_squared"] * family.is_sphere
    if not isinstance(task.sample.kernel, Linear):
        absent += ["w", "center", "norm", "norm_squared"]
    lengths = dict.fromkeys((*_NUMBERED, "support"), int(m)) | {
        "w": d,
        "center": d,
        family.interval: 2,
    }
    return {name: lengths.get(name, 1) for name in _PARTS if name in names and name not in absent}


def _plain(label: str) -> str:
    text = unicodedata.normalize("NFKD", label).casefold().replace("*", "star").replace("∗", "star")
    return re.sub(r"[\s\u0300-\u036f\u200b_\-$\\{}()\[\]^=:?.]", "", text).removeprefix("the")


def part_named(label: object) -> tuple[str, int | None] | None:
    """The part that a key or a column's title names, and the number of its entry if it names one."""
    for text in (str(label), re.sub(r"\s\(.*\)\s*$", "", str(label))):  # as in "margin (2 decimals)"
        plain = _plain(text)
        if plain == "w0":
            return "b", None
        for name in (plain, plain.removesuffix("star"), plain.removesuffix("i")):  # w* is the optimal w
            if name in _NAMES:
                return _NAMES[name], None
        if match := re.fullmatch(r"(\D+)(\d{1,6})(star)?", plain):
            stem = match[1] + (match[3] or "")
            if (found := _NAMES.get(stem) or _NAMES.get(stem.removesuffix("star"))) in _NUMBERED:
                return found, int(match[2])
    return None


def is_blank(value: object) -> bool:
    return value is None or (isinstance(value, str) and tidy(value) in _NO_ANSWER)


def read_reply(given: Iterable[tuple[object, object]], task: Task) -> Reply:
    """From pairs of a name and a value. A part that cannot be read does not stop the others."""
    reply, sizes, pairs = Reply(), sizes_of(task), list(given)
    named = [part_named(label) for label, _ in pairs]
    from_zero = ("w", 1) in named and ("w", sizes.get("w")) not in named
    for (label, value), found in zip(pairs, named, strict=True):
        if found is None:
            raise unknown_name("part of a model", label, sizes)
        name, number = found
        if is_blank(value):
            continue
        try:
            if number == 0 or (from_zero and _plain(str(label)) == "w0"):
                raise InputError("entries are numbered from 1, and w0 is the offset b.")
            _read_part(reply, name, number, value, task, sizes)
        except InputError as error:
            reply.faults.setdefault(name, f"{tidy(str(label))}: {error}")
    reply.parts = {name: reply.parts[name] for name in sizes if name in reply.parts.keys() - reply.faults}
    answered = {_stem(name) for name in (*reply.parts, *reply.faults)}
    for name, number in filter(None, named):
        if (number or 1) > sizes.get(name, 0) or name in reply.blank:
            continue
        if _stem(name) not in answered or (
            number and name in reply.parts and not reply.parts[name][number - 1]
        ):
            reply.blank.append(name)
    return reply


def _stem(name: str) -> str:
    """R² answers for R, and an interval for its offset."""
    return name.removesuffix("_interval").removesuffix("_squared")


def _read_part(
    reply: Reply, name: str, number: int | None, value: object, task: Task, sizes: Mapping[str, int]
) -> None:
    if name not in sizes:
        if name == task.family.direction:
            raise InputError(f"{name} is for the linear kernel. Give α with its offset.")
        raise InputError(f"{task.formulation} has no such part. It has {', '.join(sizes)}.")
    if number is not None and number > sizes[name]:
        raise InputError(f"{SYMBOLS[name]} has only {sizes[name]} values.")
    if isinstance(value, str):
        value = _cleaned(value)
        if f"{name}_interval" in sizes and re.fullmatch(r"\[.+[,;].+\]", value):
            name += "_interval"
    entries: list[Entry | None]
    if name == "support":
        entries = [Entry(Fraction(point), 0) for point in _points(value, task)]
    elif number is None:
        entries = [*_vector(value, sizes[name])]
        if len(entries) > 1 and isinstance(value, str) and re.fullmatch(r"[^;. ]*\d,\d[^;. ]*", value):
            reply.readings[name] = f"({'; '.join(str(each.value) for each in entries if each)})"
    else:
        entries = [None] * sizes[name]
        (entries[number - 1],) = _vector(value, 1)
    if name.startswith("radius") and any(each and each.value < 0 for each in entries):
        raise InputError("it cannot be negative.")
    before = reply.parts.get(name, entries)
    if len(before) != len(entries) or any(
        old and new and old.value != new.value for old, new in zip(before, entries, strict=True)
    ):
        raise InputError(f"{SYMBOLS[name]} is given twice, with different values.")
    reply.parts[name] = [old or new for old, new in zip(before, entries, strict=True)]


def _cleaned(cell: str) -> str:
    """The text in ASCII signs, and with one spelling for each operation."""
    text = re.sub(r"(^|[,;])'+", r"\1", tidy(cell))  # these apostrophes only keep a cell as text
    if len(text) > _LONGEST_CELL:
        raise InputError(f"it has more than {_LONGEST_CELL:,} characters.")
    if text == UNCALCULATED:
        raise InputError("its formula was never calculated. Recalculate the workbook, and save it.")
    if _DATE.fullmatch(text) and (_MONTHS.search(text) or not re.search(r"[a-zA-Z]{3}", text)):
        raise InputError(
            "it is a date. A spreadsheet makes one of a fraction such as 1/2, and the fraction is lost. "
            "Type it as =1/2, or in a cell that is formatted as text."
        )
    if re.search(r"\d['’]\d|^\W?\d+·\d+$", text):
        raise InputError("it has two meanings. Write a decimal mark as a point or a comma.")
    text = re.sub(r"[¼-¾⅐-⅞]|[⁰¹²³⁴-⁹]+[⁄/][₀-₉]", r" \g<0>", text)  # or 1½ would become 11/2
    text = re.sub(r"⁻?[⁰¹²³⁴-⁹]++(?![⁄/][₀-₉])", r"^\g<0>", text)
    text = " ".join(unicodedata.normalize("NFKC", text).translate(_SIGNS).split())
    for pattern, replacement in _SPELLINGS:
        text = re.sub(pattern, replacement, text)
    return text


def _sides(text: str) -> list[str]:
    """Of "b = 2/3 ≈ 0.67", the 2/3 and the 0.67."""
    sides = [side.strip() for side in re.split(r"[=≈≃~∈]", text)]
    values = [side for side in sides if side and part_named(side) is None]
    if len(values) > 1 and (re.search(r"[^\W\d]", values[0]) or any(map(part_named, sides[1:]))):
        raise InputError("it is not a number. Give one value, without an equation.")
    return values or [text]


def _vector(value: object, length: int) -> list[Entry]:
    if isinstance(value, str):
        entries = _list_in(value, length)
    else:
        table = np.array(dense(value), dtype=object)
        if sum(size > 1 for size in table.shape) > 1:
            raise InputError(f"it is a table of shape {table.shape}, not a list.")
        entries = [_entry(each) for each in table.flat]
    if len(entries) != length:
        advice = " With decimal commas, put ; between the values." * (isinstance(value, str) and "," in value)
        raise InputError(f"it has {len(entries)} value{'s' * (len(entries) != 1)}, not {length}.{advice}")
    return entries


def _list_in(text: str, length: int) -> list[Entry]:
    names = [part_named(name) for name in re.findall(r"([^\s,;=]+) ?=", text)]
    if [name and name[1] for name in names] == list(range(1, length + 1)):
        text = re.sub(r"[^\s,;=]+ ?= ?", "", text)  # "w1 = 1, w2 = 2"
    if length == 1:
        text = re.sub(r"(?<=[\d)…]) \([≈=~]? ?([^()]+)\)$", r"=\1", text)  # "2/3 (0.67)" is no product
    first, *others = (_side_in(side, length) for side in _sides(text))
    for other in others:
        if len(other) != len(first) or not all(map(_agree, first, other)):
            raise InputError("its sides have different values. Give one value.")
        first = [min(pair, key=_last_digit) for pair in zip(first, other, strict=True)]
    return first


def _last_digit(entry: Entry) -> Fraction:
    return Fraction(1, 10**entry.decimals) if entry.decimals else entry.error


def _agree(first: Entry, second: Entry) -> bool:
    difference = abs(first.value - second.value)
    return not difference or difference < _last_digit(first) + _last_digit(second)


def _side_in(text: str, length: int) -> list[Entry]:
    inner = _unbracketed(text)
    if length == 1:
        return [_number(inner)]
    if inner == text and (match := _WITH_FACTOR.fullmatch(text)):
        factor = _number({"": "1", "-": "-1"}.get(match[1], match[1]) + (match[3] or ""))
        entries = _list_in(match[2], length)
        return [Entry(factor.value * each.value, None, max(factor.error, each.error)) for each in entries]
    entries = []
    for place, piece in enumerate(_pieces(inner, length), 1):
        try:
            entries.append(_number(_unbracketed(piece.strip())))
        except InputError as error:
            raise InputError(f"at value {place}, {error}") from None
    return entries


def _unbracketed(text: str) -> str:
    depths = np.cumsum([(mark in "([{") - (mark in ")]}") for mark in text])
    is_enclosed = len(text) > 1 and depths[:-1].min() > 0 and not depths[-1] and depths.max() < _LONGEST
    return _unbracketed(text[1:-1].strip()) if is_enclosed else text


def _pieces(text: str, length: int) -> list[str]:
    if re.search(r"[;|]", text):
        return re.split(r"[;|]", text.rstrip("; "))
    marked = re.split(r"(?<!\d),|,(?!\d)", text)
    if len(marked) == 1 and len(marked := text.split()) == 1 and length > 1:
        marked = text.split(",")  # commas alone, which must then be separators
    elif "." in text or (" " not in text and text.count(",") == length - 1):
        marked = re.split(r" ?, ?", text) if "," in text else marked
    if any(re.match(r"0\d", piece) for piece in marked):
        raise InputError("it is not clear. With decimal commas, put ; between the values.")
    return marked


def _entry(value: Any) -> Entry:
    if isinstance(value, str):
        return _list_in(_cleaned(value), 1)[0]
    try:
        if math.isnan(value) or abs(value) > 1e70:
            raise InputError("it holds NaN or a value beyond 1e70: the solver has diverged.")
        exact = exact_value(value)
    except (TypeError, OverflowError):
        raise InputError("it is not a number.") from None
    return Entry(
        exact, None if isinstance(value, Fraction | Rounded) else _decimals(Decimal(repr(float(value))))
    )


def _decimals(number: Decimal, zeros: int = 0) -> int:
    """Zeros at the end count only up to that decimal, since a spreadsheet adds them to fill a format."""
    written, needed = (-int(each.as_tuple().exponent) for each in (number, number.normalize()))
    return max(needed, min(written, zeros), 0)


def _number(cell: str) -> Entry:
    text = re.sub(r",(?=\d)", ".", cell.strip())
    if re.fullmatch(r"[-+]?\d+\.\d+…", text):
        return replace(_number(text[:-1]), is_cut=True)
    if re.fullmatch(rf"[-+]?{_DECIMAL}", text, re.ASCII) and len(text) < 4000 and abs(float(text)) <= 1e70:
        return Entry(exact_value(text), _decimals(Decimal(text), 2 if float(text) else len(text)))
    fault = InputError("it is not a number such as 0.5, −2/3 or 2/√5.")
    if re.search(rf"/{_DECIMAL} ?[√(]|/{_DECIMAL}/", text):
        raise InputError("it has two meanings. Put brackets around its denominator.")
    text = re.sub(r"^([-+]?)(\d+) (\d+/\d+)$", r"\1(\2+\3)", text)  # as a spreadsheet shows 3/2
    text = re.sub(r"(?<=[\d)]) ?(?=[√(])", "*", text)
    if len(text) > _LONGEST or not re.fullmatch(r"[-+*/^()√\d. eE]+", text, re.ASCII):
        raise fault
    formula = re.sub(rf"√({_DECIMAL})", r"√(\1)", text).replace("√", "root").replace("^", "**")
    with suppress(SyntaxError, ValueError, ArithmeticError):
        value = _value(ast.parse(re.sub(_DECIMAL, r"number('\g<0>')", formula), mode="eval").body)
        if abs(value) <= 1e70:
            return Entry(value, None, ROOT_ERROR * ("root" in formula))
    raise fault


def _value(node: ast.expr) -> Fraction:
    match node:
        case ast.Call(ast.Name("number"), [ast.Constant(str(digits))]):
            return Fraction(digits)
        case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, operand):
            return -_value(operand) if isinstance(sign, ast.USub) else _value(operand)
        case ast.BinOp(left, ast.Pow(), right) if abs(power := _value(right)) <= 20:
            if len(str(base := _value(left))) < _LONGEST and power.denominator == 1:
                return base**power.numerator
        case ast.BinOp(left, operation, right) if type(operation) in _OPERATIONS:
            return _OPERATIONS[type(operation)](_value(left), _value(right))
        case ast.Call(ast.Name("root"), [square]):
            return root(_value(square))
    raise ValueError(node)


def root(square: Fraction) -> Fraction:
    """Exact if it is a fraction."""
    scale = square.denominator * 10**80
    return Fraction(math.isqrt(int(square * scale**2)), scale)


def _points(value: object, task: Task) -> list[int]:
    """The numbers of the points, from 1, given as numbers or by their coordinates."""
    X = task.sample.X
    listed: Any = value
    if isinstance(value, str):
        text, *others = map(_unbracketed, _sides(value))
        if others:
            raise InputError("give one list of points, without an equation.")
        if len(groups := re.findall(r"[(\[][^()\[\]]+[)\]]", text)) > 1:
            listed = groups
        else:
            text = re.sub(r"(?i)points?|n°|[xp]_?(?=[{\d])|[#&{}]", " ", text)
            text = re.sub(r"(\d{1,4}) ?- ?(\d{1,4})", _spelled_out, text)
            listed = [] if _NO_SUPPORT.fullmatch(value) else re.findall(r"[^\s,;|]+", text) or [value]
    found: set[int] = set()
    for each in listed if hasattr(listed, "__iter__") else [listed]:
        if np.ndim(each) or (isinstance(each, str) and each.startswith(("(", "["))):
            point = [float(entry.value) for entry in _vector(each, X.shape[1])]
            if len(rows := np.flatnonzero((dense(X) == point).all(axis=1))) != 1:
                raise InputError("some coordinates do not name one point. Give the points' numbers.")
            found.add(int(rows[0]) + 1)
        elif re.fullmatch(r"\d{1,9}(\.0)?", str(each), re.ASCII) and float(str(each)) <= X.shape[0]:
            found.add(int(float(str(each))))
        else:
            raise InputError(
                f"a value is not the number of a point, from 1 to {X.shape[0]}. Put ; between the numbers."
            )
    return sorted(found)


def _spelled_out(span: re.Match[str]) -> str:
    return " ".join(map(str, range(int(span[1]), int(span[2]) + 1))) or span[0]
