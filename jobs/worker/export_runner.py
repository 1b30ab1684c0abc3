"""The background job that converts a run's model to CTranslate2."""

import shutil
import time

from jobs.models import Export
from jobs.models.deletion import is_deleted
from jobs.scheduling.job_runner import JobFailed, JobRunner
from mtcore.reporting.child_process import ChildProcess


class ExportRunner(JobRunner[Export]):
    model = Export
    max_retries = 0  # the user can start a failed export again

    def run(self) -> None:
        export = self.job
        arguments = ["export", export.run.folder.root, "--out", export.folder, "--json"]
        child = ChildProcess(arguments, export.run.log_file)
        try:
            while child.has_more_events:
                self.heartbeat()
                child.read_events(seconds=1)
            while child.is_running:  # Python may close its output some time before it exits
                self.heartbeat()
                time.sleep(0.05)
        finally:
            child.stop()
            if is_deleted(export.run):  # the child may have made the run's folder again
                shutil.rmtree(export.run.root, ignore_errors=True)
        if child.wait() != 0:
            raise JobFailed(child.explain_failure())
