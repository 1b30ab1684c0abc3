"""Creates datasets and runs in the test's own process, with no server or worker."""

from jobs.models import DataTask, Run
from jobs.services import datasets, runs, uploads
from jobs.worker.registry import execute_job
from mtcore.core.languages import Direction
from mtcore.data.import_options import ImportOptions
from tests.support.texts import TRAIN, tsv


class Stored:
    def __init__(self, user, tiny):
        self.user = user
        self.tiny = tiny

    def dataset(self, text=None, name="pairs.tsv", checked=True):
        upload = uploads.save_content(name, (text or tsv(TRAIN)).encode())
        dataset = datasets.import_upload(
            self.user, "", Direction("en", "de"), upload, ImportOptions()
        )
        if checked:
            self.run_data_tasks()
            dataset.refresh_from_db()
        return dataset

    def run_data_tasks(self):
        for task in DataTask.objects.all():
            execute_job(DataTask.claim(task.pk))

    def spec(self, **options):
        spec = {
            "method": "dpo_mbr",
            "model": self.tiny("t5").name,
            "source_lang": "en",
            "target_lang": "de",
        }
        return spec | {"train": options.get("train") or self.dataset().pk} | options

    def scored(self, test, **systems):
        """Execute a `score` run. Each system is given as a list of translations."""
        dataset_ids = {
            name: self.dataset("\n".join(lines), "out.txt").pk for name, lines in systems.items()
        }
        spec = {"method": "score", "source_lang": "en", "target_lang": "de", "test": [test.pk]}
        run = runs.launch(self.user, "", spec | {"systems": dataset_ids})
        execute_job(Run.claim(run.pk))
        run.refresh_from_db()
        return run

    def run(self, name="", **options):
        """Queue a run, which stays in the queue."""
        return runs.launch(self.user, name, self.spec(**options))
