"""A workbench for the fairness of models.

>>> import fairbench as fb
>>> train, test = fb.load("german").split()
>>> model = fb.train(train, "lr")
>>> fb.flips(model, test).tests
300
"""

from fairbench import ssat, text
from fairbench.core.errors import InputError
from fairbench.experiments.compare import compare
from fairbench.experiments.expga_interface.data import DiscriminationData
from fairbench.experiments.expga_interface.run_expga import run_expga
from fairbench.experiments.leaderboard import leaderboard
from fairbench.experiments.store import Store
from fairbench.experiments.sweep import sweep
from fairbench.group.fairsquare import FairSquare
from fairbench.group.gap import explain_gap
from fairbench.group.justicia import Enumeration, Learning
from fairbench.group.stated import Population
from fairbench.group.verifair import VeriFair
from fairbench.group.verify import verify
from fairbench.individual.certify import certify
from fairbench.individual.flips import flips
from fairbench.individual.lockstep import search_lockstep
from fairbench.individual.methods.adf import ADF
from fairbench.individual.methods.aequitas import Aequitas
from fairbench.individual.methods.aft import AFT
from fairbench.individual.methods.dqn import DQN
from fairbench.individual.methods.eidig import EIDIG
from fairbench.individual.methods.expga import ExpGA
from fairbench.individual.methods.fairsift import FairSIFT
from fairbench.individual.methods.frontier import Frontier
from fairbench.individual.methods.limi import LIMI
from fairbench.individual.methods.maft import MAFT
from fairbench.individual.methods.sg import SG
from fairbench.individual.methods.themis import THEMIS
from fairbench.individual.search import search
from fairbench.mitigation.auto import AutoRepair
from fairbench.mitigation.group_thresholds import GroupThresholds
from fairbench.mitigation.offset import Offset
from fairbench.mitigation.optimized import Optimized
from fairbench.mitigation.reductions import Reductions
from fairbench.mitigation.repair import repair
from fairbench.mitigation.retrain import Retrain
from fairbench.models.adapter import Model
from fairbench.models.files import load_model
from fairbench.models.structure import Rules
from fairbench.models.training import train
from fairbench.reporting.audit import audit
from fairbench.reporting.explain import explain
from fairbench.tables.bundled import load
from fairbench.tables.dataset import Dataset
from fairbench.tables.reading import read_table

__all__ = [
    "ADF",
    "AFT",
    "DQN",
    "EIDIG",
    "LIMI",
    "MAFT",
    "SG",
    "THEMIS",
    "Aequitas",
    "AutoRepair",
    "Dataset",
    "DiscriminationData",
    "Enumeration",
    "ExpGA",
    "FairSIFT",
    "FairSquare",
    "Frontier",
    "GroupThresholds",
    "InputError",
    "Learning",
    "Model",
    "Offset",
    "Optimized",
    "Population",
    "Reductions",
    "Retrain",
    "Rules",
    "Store",
    "VeriFair",
    "audit",
    "certify",
    "compare",
    "explain",
    "explain_gap",
    "flips",
    "leaderboard",
    "load",
    "load_model",
    "read_table",
    "repair",
    "run_expga",
    "search",
    "search_lockstep",
    "ssat",
    "sweep",
    "text",
    "train",
    "verify",
]
