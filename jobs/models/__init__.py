from jobs.models.dataset import Dataset, DataTask
from jobs.models.export import Export
from jobs.models.run import Event, Run, Translation
from jobs.models.severity_map import SeverityMap
from jobs.models.sweep import Sweep

__all__ = ["DataTask", "Dataset", "Event", "Export", "Run", "SeverityMap", "Sweep", "Translation"]
