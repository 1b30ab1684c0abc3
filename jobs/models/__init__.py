"""The database models."""

from jobs.models.correction import Correction
from jobs.models.dataset import Dataset, DataTask
from jobs.models.evaluation import Evaluation, EvaluationItem, Judgement
from jobs.models.export import Export
from jobs.models.run import Event, Run, Translation
from jobs.models.severity_map import SeverityMap
from jobs.models.submission import Submission
from jobs.models.sweep import Sweep
from jobs.models.token_name import TokenName
from jobs.models.worker import Worker

__all__ = [
    "Correction",
    "DataTask",
    "Dataset",
    "Evaluation",
    "EvaluationItem",
    "Event",
    "Export",
    "Judgement",
    "Run",
    "SeverityMap",
    "Submission",
    "Sweep",
    "TokenName",
    "Translation",
    "Worker",
]
