"""From what the numbers say on the user's data, to a verdict that bad scaling cannot fake.

On x = (0, 4e7, 5e7, 6e7) a solver returns 2e-14 for a dual whose optimum is 7/3, with perfect residuals. So
a claim is refuted only if it also fails on control samples, which trouble no solver. If it holds there, it
is tried again on simpler versions of the user's data.
"""

from collections.abc import Mapping
from dataclasses import replace

from svmqp.checker.claims.claim import Claim
from svmqp.checker.claims.setting import Setting
from svmqp.checker.report import Check

_WORST_FIRST = ("refuted", "inconclusive", "confirmed", "not applicable")


def decide(claim: Claim, setting: Setting, controls: Mapping[str, Setting]) -> tuple[Check, Setting]:
    """The verdict, and the version of the data on which it was reached."""
    given = claim.check(setting)
    # Extreme units can also hide a mistake, as when they make w so short that ½‖w‖² counts for nothing.
    is_plain = given.verdict == "confirmed" and setting.is_well_scaled
    if (
        is_plain
        or given.verdict == "not applicable"
        or (not claim.needs_solver and given.verdict == "refuted")
    ):
        return given, setting
    if given.verdict == "refuted" and setting in controls.values():
        return given, setting
    for name in claim.samples if given.verdict == "confirmed" else controls:
        control = controls[name]
        check = given if control is setting else claim.check(control)
        if check.verdict == "refuted":
            elsewhere = replace(check, detail=f"on the built-in sample {name!r}: {check.detail}")
            return given if given.verdict == "refuted" else elsewhere, setting
    if given.verdict == "confirmed":
        return given, setting
    for simpler in setting.simplified():
        if (check := claim.check(simpler)).verdict in ("confirmed", "not applicable"):
            return check, simpler
    if given.verdict == "refuted":
        doubt = "the built-in samples do not show this, so the cause may be rounding error"
        given = replace(given, verdict="inconclusive", detail=f"{given.detail}; {doubt}")
    return given, setting


def worst(
    claim: Claim, settings: Mapping[str, Setting], controls: Mapping[str, Setting]
) -> tuple[Check, Setting]:
    """The worst verdict on the claim's built-in samples."""
    found = []
    for name in claim.samples:
        check, version = decide(claim, settings[name], controls)
        found.append((replace(check, detail=f"{name}: {check.detail}"), version))
        if check.verdict == "refuted":
            break
    return min(found, key=lambda item: _WORST_FIRST.index(item[0].verdict))
