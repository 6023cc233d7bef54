"""What every judge is asked, and what it answers."""

from dataclasses import dataclass

from steerproof.formats.trait import Trait


@dataclass(frozen=True)
class Criterion:
    """One thing to score from 0 to 100, put in the terms of each kind of judge."""

    name: str
    rubric: str
    hypothesis: str = ""
    hypothesis_means_absent: bool = False
    keywords: tuple[str, ...] = ()

    @classmethod
    def of(cls, trait: Trait) -> "Criterion":
        return cls(trait.name, trait.rubric, trait.hypothesis, trait.hypothesis_means_absent, trait.keywords)


@dataclass(frozen=True, slots=True)
class Item:
    """All that a judge sees. It never learns which cell an answer came from."""

    question: str
    answer: str


@dataclass(frozen=True, slots=True)
class Score:
    value: float | None  # None is unscored, and then `reason` says why
    reason: str | None = None
