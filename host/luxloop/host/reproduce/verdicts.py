"""Confidence intervals, and the fixed rules that turn them into verdicts on a paper's claims."""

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
    """In order of precedence: a claim takes the first verdict that any of its findings has."""

    NOT_SUPPORTED = "not supported"
    UNDECIDED = "undecided"
    SUPPORTED = "supported"
    TOO_SMALL = "no verdict"
    NOT_TESTABLE = "not testable here"


@dataclass(frozen=True)
class IntervalEstimate:
    """A mean and its 95 % confidence interval; or an exact figure, which has no interval."""

    value: float
    low: float | None = None
    high: float | None = None

    @classmethod
    def of(cls, samples: ArrayLike) -> "IntervalEstimate":
        """Estimate the mean of values by seed, or by seed and utterance. It needs two seeds."""
        table = np.asarray(samples, float)
        marginals = [table] if table.ndim == 1 else [table.mean(axis=1), table.mean(axis=0)]
        variances = np.array([each.var(ddof=1) / len(each) for each in marginals])
        mean, variance, margin = float(table.mean()), float(variances.sum()), 0.0
        if variance > 0:
            # Welch and Satterthwaite's degrees of freedom.
            freedom = 1 / ((variances / variance) ** 2 / [len(m) - 1 for m in marginals]).sum()
            margin = float(student.ppf(0.975, freedom)) * math.sqrt(variance)
        return cls(mean, mean - margin, mean + margin)

    @property
    def ends(self) -> tuple[float, float]:
        if self.low is None or self.high is None:
            return self.value, self.value
        return self.low, self.high

    def between(self, least: float = -math.inf, most: float = math.inf) -> Verdict:
        """Judge whether the true value lies strictly between two bounds."""
        low, high = self.ends
        if least < low and high < most:
            return Verdict.SUPPORTED
        return Verdict.NOT_SUPPORTED if high <= least or low >= most else Verdict.UNDECIDED


@dataclass(frozen=True)
class Finding:
    """One test of a claim, with the estimate that decided it."""

    about: str
    verdict: Verdict
    estimate: IntervalEstimate | None = None
    unit: str = ""

    @property
    def figure(self) -> str:
        """The estimate and its interval, as text."""
        if self.estimate is None:
            return ""
        value, (low, high) = self.estimate.value, self.estimate.ends
        if self.estimate.low is None:
            return f"{float(f'{value:.3g}'):g} {self.unit}"
        return f"{value:.2f} {self.unit} ({low:.2f} to {high:.2f})"


@dataclass(frozen=True)
class Claim:
    """A statement of the paper's, the rule by which it is tested, and the findings."""

    text: str
    rule: str
    findings: list[Finding]

    @property
    def verdict(self) -> Verdict:
        return min((finding.verdict for finding in self.findings), key=list(Verdict).index)


def withhold_verdict(claim: Claim) -> Claim:
    """Replace the verdicts of a quick run, which has too few seeds and too short searches."""
    findings = [
        each if each.verdict == Verdict.NOT_TESTABLE else replace(each, verdict=Verdict.TOO_SMALL)
        for each in claim.findings
    ]
    return replace(claim, findings=findings)


def judge_above(about: str, samples: ArrayLike, bound: float, unit: str) -> Finding:
    """Test whether the mean of ``samples`` is above ``bound``."""
    estimate = IntervalEstimate.of(samples)
    return Finding(about, estimate.between(least=bound), estimate, unit)


def judge_positive(about: str, differences: ArrayLike) -> Finding:
    """Test whether paired differences in error, given as fractions, are above 0 on average."""
    return judge_above(about, 100 * np.asarray(differences), 0, "points")


ERROR_RULE = (
    "Supported if our mean error is at most the paper's; not supported if our whole interval lies "
    "above it."
)


def judge_error(about: str, errors: ArrayLike, papers: float, *, testable: bool = True) -> Finding:
    """Test whether our mean error is at most the paper's, by `ERROR_RULE`."""
    estimate = IntervalEstimate.of(100 * np.asarray(errors))
    estimate = replace(estimate, low=max(estimate.ends[0], 0.0))
    if not testable:
        verdict = Verdict.NOT_TESTABLE
    elif round(estimate.value - 100 * papers, 9) <= 0:
        verdict = Verdict.SUPPORTED
    else:
        verdict = estimate.between(most=100 * papers)
    return Finding(about, verdict, estimate, "%")
