"""How large a data file may be. Each limit is checked before the memory is asked for."""

from svmqp.errors import InputError

LIMITS = {
    "bytes": 1_000_000_000,
    "lines": 10_000_000,
    "characters on a line": 20_000_000,
    "columns": 100_000,
    "cells": 200_000_000,
    "cells in a sheet": 20_000_000,
    "times its packed size": 100,
    "features": 10_000_000,
}


def check_limit(unit: str, count: float, subject: str = "the file") -> None:
    if count > LIMITS[unit]:
        raise InputError(f"{subject} has more than {LIMITS[unit]:,} {unit}, which is the limit.")
