from jobs.models.dataset import Dataset, DataTask
from jobs.models.run import Event, Run, Translation
from jobs.models.severity_map import SeverityMap

__all__ = ["DataTask", "Dataset", "Event", "Run", "SeverityMap", "Translation"]
