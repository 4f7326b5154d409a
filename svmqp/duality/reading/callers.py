"""Who is using a stand-in: the user's code, CVXPY or another library; and on which of the user's lines."""

import site
import sys
import sysconfig
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from types import FrameType
from typing import Any

from svmqp.formulations.user import UserFunction

Namespace = dict[str, Any]
_INSTALLED = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages(), "<frozen ")
_BETWEEN = ("numpy", "scipy", "abc")  # these act for whoever called them


def package_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def is_reader(frame: FrameType) -> bool:
    return frame.f_globals.get("__package__") == __package__


@dataclass
class Callers:
    user: UserFunction
    namespaces: dict[int, Namespace] = field(default_factory=dict)  # of the user's code that has been met
    running: bool = False

    def is_users(self, frame: FrameType) -> bool:
        """svmqp's own formulations count, and so does an installed package that the function is from."""
        own = str(getattr(self.user.function, "__module__", "")).partition(".")[0]
        return package_of(frame) in ("svmqp", own) or not frame.f_code.co_filename.startswith(_INSTALLED)

    def meet(self, frame: FrameType) -> bool:
        """Whether it is the user's code, which is then remembered."""
        if is_reader(frame) or package_of(frame) == "cvxpy" or not self.is_users(frame):
            return False
        self.namespaces.setdefault(id(frame.f_globals), frame.f_globals)
        return True

    def in_cvxpy(self) -> str:
        """The module of CVXPY that is at work, or "". After the call, all that is left is CVXPY's problem."""
        if not self.running:
            return "cvxpy"
        frame = next(frame for frame in _frames() if package_of(frame) not in _BETWEEN)
        module = str(frame.f_globals.get("__name__"))
        # cp.mean and cp.var divide by a size, as a user would.
        return module if package_of(frame) == "cvxpy" and module != "cvxpy.atoms.stats" else ""

    def library(self) -> str:
        """The package that the user's code has called, or "" if that code itself is at work."""
        name = ""
        for frame in _frames():
            if self.meet(frame):
                break
            name = package_of(frame)
        return name

    def place(self) -> str:
        for frame in _frames():
            if frame.f_code is UserFunction.__call__.__code__:
                break
            if package_of(frame) != "svmqp" and self.is_users(frame):
                file = frame.f_code.co_filename
                shown = self.user.file if self.user.file and file.startswith("<") else Path(file).name
                return f"{shown}, line {frame.f_lineno}"
        return ""


def _frames() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if not is_reader(frame):
            yield frame
        frame = frame.f_back
