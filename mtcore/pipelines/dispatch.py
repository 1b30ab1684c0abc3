"""Chooses the pipeline for a run by the class of its spec."""

from typing import Any

from mtcore.methods.annotator import AnnotatorSpec
from mtcore.methods.score import ScoreSpec
from mtcore.pipelines import score
from mtcore.reporting.events import Finished
from mtcore.run.context import RunContext
from mtcore.runtime import comet_install
from mtcore.runtime.imports import gc_paused


def execute(run: RunContext[Any]) -> Finished | None:
    """Do the whole run. Returns None in every process except the main one."""
    if isinstance(run.spec, ScoreSpec):
        return score.execute(run)
    # The other pipelines import torch, which takes seconds, so the import is shown as a stage.
    if isinstance(run.spec, AnnotatorSpec):
        comet_install.require()
        with run.reporter.stage("Start"), gc_paused():
            from mtcore.pipelines import annotator
        return annotator.execute(run)
    with run.reporter.stage("Start"), gc_paused():
        from mtcore.pipelines import translation_model
    return translation_model.execute(run)
