"""The ways to make datasets. Each recipe writes their files, and an import returns a report."""

from typing import Annotated, Literal
from uuid import UUID

from pydantic import BaseModel, Field, TypeAdapter

from jobs.models import Dataset
from jobs.services import uploads
from jobs.services.earlier_splits import earlier_splits
from mtcore.core.errors import InputError
from mtcore.data.checks import Flag, clean_corpus
from mtcore.data.corpus import Corpus, ProgressCallback, sub_progress
from mtcore.data.earlier_splits import find_earlier_parts
from mtcore.data.import_options import ImportOptions
from mtcore.data.importer import ImportReport, import_corpus
from mtcore.data.merge import merge_corpora
from mtcore.data.sacrebleu_sets import sacrebleu_files
from mtcore.data.split import SplitName, SplitOptions, split_corpus


class UploadRecipe(BaseModel):
    kind: Literal["upload"] = "upload"
    upload: UUID
    options: ImportOptions = ImportOptions()
    aligned: bool = True  # A task that was stored in format 1 has only aligned files.

    def make(self, datasets: list[Dataset], progress: ProgressCallback) -> ImportReport:
        [dataset] = datasets
        files = uploads.list_files(self.upload)
        return import_corpus(
            files, dataset.path, dataset.direction, self.options, progress, aligned=self.aligned
        )


class SacrebleuRecipe(BaseModel):
    kind: Literal["sacrebleu"] = "sacrebleu"
    name: str

    def make(self, datasets: list[Dataset], progress: ProgressCallback) -> ImportReport:
        [dataset] = datasets
        files = sacrebleu_files(self.name, dataset.direction)
        return import_corpus(
            files, dataset.path, dataset.direction, ImportOptions(format="text"), progress
        )


class CleanRecipe(BaseModel):
    kind: Literal["clean"] = "clean"
    drop: list[Flag]

    def make(self, datasets: list[Dataset], progress: ProgressCallback) -> None:
        clean_corpus(_parent_corpus(datasets[0]), datasets[0].path, self.drop, progress)


class SplitRecipe(BaseModel):
    kind: Literal["split"] = "split"
    options: SplitOptions

    @property
    def parts(self) -> list[SplitName]:
        sizes: dict[SplitName, int | None] = {
            "train": None,
            "dev": self.options.dev,
            "test": self.options.test,
        }
        return [part for part, size in sizes.items() if size != 0]

    def make(self, datasets: list[Dataset], progress: ProgressCallback) -> None:
        paths = {part: dataset.path for part, dataset in zip(self.parts, datasets, strict=True)}
        corpus, parent = _parent_corpus(datasets[0]), datasets[0].parent
        splits = earlier_splits(parent) if parent and self.options.keep_earlier_parts else []
        earlier_parts = find_earlier_parts(corpus, splits, sub_progress(progress, 0, 0.2))
        split_corpus(corpus, paths, self.options, sub_progress(progress, 0.2, 1), earlier_parts)
        for part, dataset in zip(self.parts, datasets, strict=True):
            if part in earlier_parts and (count := earlier_parts[part].sum()):
                dataset.notes = [
                    f"The data has grown since an earlier split. {count:,} of these rows were in "
                    f"the {part} set of that split, and so they stay here."
                ]


class MergeRecipe(BaseModel):
    kind: Literal["merge"] = "merge"
    originals: list[int]

    def make(self, datasets: list[Dataset], progress: ProgressCallback) -> None:
        found = Dataset.objects.in_bulk(self.originals)
        if len(found) < len(self.originals):
            raise InputError("one of the datasets was deleted before they could be merged")
        merge_corpora([found[pk].corpus() for pk in self.originals], datasets[0].path, progress)


def _parent_corpus(dataset: Dataset) -> Corpus:
    if dataset.parent is None:
        raise InputError("the original dataset was deleted before this one could be made from it")
    return dataset.parent.corpus()


Recipe = UploadRecipe | SacrebleuRecipe | CleanRecipe | SplitRecipe | MergeRecipe
RECIPE_ADAPTER: TypeAdapter[Recipe] = TypeAdapter(Annotated[Recipe, Field(discriminator="kind")])
