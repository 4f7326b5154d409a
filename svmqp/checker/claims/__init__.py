"""The claims that `verify` checks, in teaching order."""

from svmqp.checker.claims import detectors, every_formulation, kernel_trick, margins, textbook
from svmqp.checker.claims.claim import Claim

CLAIMS = {
    claim.name: claim
    for module in (margins, kernel_trick, detectors, every_formulation, textbook)
    for claim in vars(module).values()
    if isinstance(claim, Claim)
}
