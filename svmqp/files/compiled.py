"""The body of a large text table, read by Arrow's compiled reader a block of lines at a time.

A block is taken only if every row in it is plain. Any other is left to the reader of single rows, so
errors, notes and dropped rows do not depend on the size of the file.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from svmqp.files.cells import MISSING_LABELS, Row, tidy
from svmqp.files.delimited import DelimitedRows
from svmqp.files.header import Top


@dataclass(frozen=True, eq=False)
class Block:
    lines: NDArray[np.int64]
    values: list[NDArray[np.float64]]  # in consecutive parts
    labels: list[str]  # each once
    codes: NDArray[np.int32]  # each row's position among them


def block_reader(
    rows: DelimitedRows | list[Row],
    top: Top,
    numeric: list[int],
    label: int | None,
    blank: list[int],
    decimal: str | None,
) -> Callable[[NDArray[np.int64], str], Block | None]:
    """The `read` of `DelimitedRows.in_blocks`."""

    def read(numbers: NDArray[np.int64], text: str) -> Block | None:
        import pyarrow as pa
        from pyarrow import csv

        assert isinstance(rows, DelimitedRows)
        width = max(top.width, len(top.body[0][1]))
        types = dict.fromkeys(numeric, pa.float64()) | dict.fromkeys(
            [*blank, *range(top.width, width)], pa.null()
        )
        if label is not None:
            types[label] = pa.dictionary(pa.int32(), pa.string())
        if rows.delimiter == " ":
            text = "\n".join(" ".join(line.split()) for line in text.split("\n"))
        if '"' in text and rows.delimiter != " " and ' "' in text:
            return None  # Arrow sees no quote after a space
        try:
            table = csv.read_csv(
                pa.py_buffer(text.encode()),
                csv.ReadOptions(
                    column_names=list(map(str, range(width))),
                    block_size=max(1 << 20, 40 * len(text) // len(numbers)),
                ),
                csv.ParseOptions(delimiter=rows.delimiter),
                csv.ConvertOptions(
                    column_types={str(column): kind for column, kind in types.items()},
                    include_columns=list(map(str, types)),
                    null_values=[""],
                    decimal_point=decimal or ".",
                ),
            )
            # Not to_numpy, which imports pandas. An empty cell among the numbers raises here.
            batches = table.select(range(len(numeric))).to_batches()
            values = [np.asarray(batch.to_tensor()) for batch in batches if len(batch)]
        except (pa.ArrowException, ValueError):
            return None
        if len(table) != len(numbers) or not all(np.isfinite(part).all() for part in values):
            return None
        labels, codes = [], np.empty(0, np.int32)
        if label is not None:
            column = table[str(label)].combine_chunks()
            labels, codes = column.dictionary.to_pylist(), np.from_dlpack(column.indices).astype(np.int32)
        if any(tidy(cell) in MISSING_LABELS for cell in labels):
            return None
        return Block(numbers[:-1], [*values[:-1], values[-1][:-1]], labels, codes[:-1])

    return read
