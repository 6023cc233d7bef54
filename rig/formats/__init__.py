"""Other tools' files, in and out."""

from steerproof.formats.questions import read_questions
from steerproof.formats.trait import Anchor, Trait
from steerproof.formats.trait_files import read_trait, read_trait_pair

__all__ = ["Anchor", "Trait", "read_questions", "read_trait", "read_trait_pair"]
