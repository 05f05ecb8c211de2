"""Individual discrimination in text classifiers."""

from fairbench.models.prompted.prompt import Prompted
from fairbench.text.attributes import twins
from fairbench.text.corpus import Corpus, load
from fairbench.text.correspondence_study import correspondence
from fairbench.text.design import names, templates
from fairbench.text.expga import ExpGA
from fairbench.text.explanation import explain
from fairbench.text.mtnlp import MTNLP
from fairbench.text.neighbors import Neighbors
from fairbench.text.sources import Mutant
from fairbench.text.text_search import search
from fairbench.text.training import train

__all__ = [
    "MTNLP",
    "Corpus",
    "ExpGA",
    "Mutant",
    "Neighbors",
    "Prompted",
    "correspondence",
    "explain",
    "load",
    "names",
    "search",
    "templates",
    "train",
    "twins",
]
