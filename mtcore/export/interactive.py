"""Keeps a run's base and tuned models loaded, and translates what it is sent."""

from pydantic import Field

from mtcore.config.base import RunSpec
from mtcore.core.errors import InputError
from mtcore.core.options import Options
from mtcore.core.segments import Segment
from mtcore.reporting.results import Output, SegmentOutputs
from mtcore.run.context import RunContext
from mtcore.runtime.hub import ModelFiles
from mtcore.runtime.imports import large_imports

MAX_CHARACTERS = 5000


class Request(Options):
    source: str = Field(min_length=1, max_length=MAX_CHARACTERS)
    reference: str = Field("", max_length=MAX_CHARACTERS)
    """Lets `reference_spans` mark the errors, where the run has no xCOMET."""


class Translator:
    def __init__(self, run: RunContext[RunSpec]) -> None:
        with large_imports():
            from mtcore.policy.loading import load_policy

        self._run = run
        tuned = load_policy(ModelFiles(run.folder.model), run.spec)
        self._policies = {"tuned": tuned}
        # An earlier run may have been deleted since, with the model that this one started from.
        gone = {name for name, pin in run.pins.models.items() if pin.is_gone}
        if run.spec.model not in gone:
            run.policy.family.show_examples(tuned.family.demonstrations)
            self._policies = {"base": run.policy, "tuned": tuned}
        self._can_mark = not gone - {run.spec.model}

    def translate(self, request: Request) -> SegmentOutputs:
        references = (request.reference,) if request.reference.strip() else ()
        segment = Segment(request.source.strip(), references, self._run.spec.direction)
        outputs = {}
        for system, policy in self._policies.items():
            if not policy.fits(segment):
                raise InputError(
                    f"the model reads {policy.max_prompt_tokens} tokens at most; send less"
                )
            [found] = policy.search([segment], self._run.spec.decode.num_beams)
            annotation = (
                self._run.metrics.annotate([segment], [found.text])[0] if self._can_mark else None
            )
            outputs[system] = Output(
                text=found.text, annotation=annotation, finished=found.finished
            )
        return SegmentOutputs.of(segment, outputs=outputs)
