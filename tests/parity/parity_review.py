"""Judge every call of an op: agreed, deliberately different, or at fault."""

from collections import Counter
from dataclasses import dataclass, field

from parity_compare import (
    differing_aspects,
    differing_gradients,
    has_reference_gradients,
    has_reference_values,
)
from parity_differences import DIFFERENCES
from parity_jaxops import jaxops_outcome


@dataclass
class Review:
    faults: list = field(default_factory=list)
    occurred: set = field(default_factory=set)  # names of deliberate differences
    counts: Counter = field(default_factory=Counter)


def _faults(case, ours, aspects, explained):
    """A listed difference excuses a call only if the reference sides with jaxops."""
    if unlisted := aspects.difference(*explained.values()):
        yield f"differs from Paddle in {sorted(unlisted)}"
        return
    aspects = aspects.difference(*(difference.undefined.split() for difference in explained))
    if aspects and not has_reference_values(case, ours):
        yield "differs from Paddle and from the reference"
    elif (
        aspects & {"gradient", "error", "shape"}
        and ours.gradients
        and not has_reference_gradients(case, ours)
    ):
        yield "differs from Paddle and from the reference's finite differences"


def review(cases, paddle):
    found = Review()
    for case in cases:
        ours, theirs = jaxops_outcome(case), paddle.outcome(case)
        aspects = differing_aspects(case.op, ours, theirs)
        gradients = differing_gradients(case.op, ours, theirs)
        explained = {d: some for d in DIFFERENCES if (some := d.explains(case, aspects, gradients))}
        found.occurred.update(difference.name for difference in explained)
        for fault in _faults(case, ours, aspects, explained):
            found.faults.append(f"{case} {fault}\n  jaxops: {ours}\n  Paddle: {theirs}")
        kind = "random" if case.is_random else "edge"
        found.counts[kind] += 1
        found.counts[f"{kind} compared"] += not (ours.error or theirs.error)
        found.counts[f"{kind} agreeing"] += not aspects
    return found
