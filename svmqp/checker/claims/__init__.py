"""The claims that `verify` checks, in teaching order."""

from svmqp.checker.claims import (
    bounds,
    derived,
    hard,
    kernel,
    one_class,
    order,
    output,
    soft,
    sphere,
    variants,
)
from svmqp.checker.claims.claim import Claim

CLAIMS = {
    claim.name: claim
    for module in (hard, soft, kernel, sphere, one_class, derived, order, bounds, output, variants)
    for claim in vars(module).values()
    if isinstance(claim, Claim)
}
