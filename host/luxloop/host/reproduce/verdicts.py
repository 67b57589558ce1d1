"""From measurements to verdicts, by rules that know nothing of what a paper hoped for."""

import math
from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import t as student

RULES = (
    "A range is a 95 % confidence interval, by Student's t. It covers the variation over seeds "
    "and, for test errors, over test utterances. Differences are paired by seed and by utterance. "
    "Nothing is corrected for the number of comparisons.",
    "A finding is supported if its whole interval agrees with the paper, not supported if none "
    "of it does, and otherwise undecided; an error rate has the rule that stands beside it. "
    "It is not testable here if the run lacks the data, the size or the hardware.",
    "A claim is not supported if any of its findings is not; else undecided if any is; else "
    "supported, if any could be tested.",
)


class Verdict(StrEnum):
    """In the order in which findings outweigh one another."""

    NOT_SUPPORTED = "not supported"
    UNDECIDED = "undecided"
    SUPPORTED = "supported"
    TOO_SMALL = "no verdict"
    NOT_TESTABLE = "not testable here"


@dataclass(frozen=True)
class Estimate:
    """A mean and its 95 % confidence interval; or, with none, a figure that was counted."""

    value: float
    low: float | None = None
    high: float | None = None

    @classmethod
    def of(cls, samples: ArrayLike) -> "Estimate":
        """From a value for each of two seeds or more, or for each seed and utterance."""
        table = np.asarray(samples, float)
        ways = [table] if table.ndim == 1 else [table.mean(axis=1), table.mean(axis=0)]
        variances = np.array([way.var(ddof=1) / len(way) for way in ways])
        mean, variance, reach = float(table.mean()), float(variances.sum()), 0.0
        if variance > 0:
            # Welch and Satterthwaite's degrees of freedom.
            freedom = 1 / ((variances / variance) ** 2 / [len(way) - 1 for way in ways]).sum()
            reach = float(student.ppf(0.975, freedom)) * math.sqrt(variance)
        return cls(mean, mean - reach, mean + reach)

    @property
    def ends(self) -> tuple[float, float]:
        if self.low is None or self.high is None:
            return self.value, self.value
        return self.low, self.high

    def between(self, least: float = -math.inf, most: float = math.inf) -> Verdict:
        """Whether the true value lies strictly between two bounds."""
        low, high = self.ends
        if least < low and high < most:
            return Verdict.SUPPORTED
        return Verdict.NOT_SUPPORTED if high <= least or low >= most else Verdict.UNDECIDED


@dataclass(frozen=True)
class Finding:
    about: str
    verdict: Verdict
    estimate: Estimate | None = None
    unit: str = ""

    @property
    def figure(self) -> str:
        if self.estimate is None:
            return ""
        value, (low, high) = self.estimate.value, self.estimate.ends
        if self.estimate.low is None:
            return f"{float(f'{value:.3g}'):g} {self.unit}"
        return f"{value:.2f} {self.unit} ({low:.2f} to {high:.2f})"


@dataclass(frozen=True)
class Claim:
    text: str
    rule: str
    findings: list[Finding]

    @property
    def verdict(self) -> Verdict:
        return min((finding.verdict for finding in self.findings), key=list(Verdict).index)


def judged(claims: list[Claim], *, too_small: bool) -> list[Claim]:
    """A run with few seeds and short searches cannot speak for a full one, and gives no verdict."""

    def withheld(finding: Finding) -> Finding:
        testable = finding.verdict != Verdict.NOT_TESTABLE
        return replace(finding, verdict=Verdict.TOO_SMALL) if testable and too_small else finding

    return [replace(claim, findings=list(map(withheld, claim.findings))) for claim in claims]


def excess(about: str, differences: ArrayLike) -> Finding:
    """The paper holds that these differences, which are fractions, are above 0."""
    estimate = Estimate.of(100 * np.asarray(differences))
    return Finding(about, estimate.between(least=0), estimate, "points")


REACHED = (
    "Supported if our mean error is at most the paper's; not supported if our whole interval lies "
    "above it."
)


def reached(about: str, errors: ArrayLike, papers: float, *, testable: bool = True) -> Finding:
    estimate = Estimate.of(100 * np.asarray(errors))
    estimate = replace(estimate, low=max(estimate.ends[0], 0.0))
    if not testable:
        verdict = Verdict.NOT_TESTABLE
    elif round(estimate.value - 100 * papers, 9) <= 0:
        verdict = Verdict.SUPPORTED
    else:
        verdict = estimate.between(most=100 * papers)
    return Finding(about, verdict, estimate, "%")
