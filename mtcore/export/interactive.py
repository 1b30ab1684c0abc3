"""Keeps a run's base and tuned models loaded, and translates single texts on request."""

from pydantic import Field

from mtcore.config.base import RunSpec
from mtcore.core.errors import InputError
from mtcore.core.options import Options
from mtcore.core.segments import Segment
from mtcore.reporting.results import Output, SegmentOutputs
from mtcore.run.context import RunContext
from mtcore.runtime.hub import ModelFiles
from mtcore.runtime.imports import gc_paused

MAX_CHARACTERS = 5000


class TranslationRequest(Options):
    source: str = Field(min_length=1, max_length=MAX_CHARACTERS)
    reference: str = Field("", max_length=MAX_CHARACTERS)
    """If the run has no xCOMET, `reference_spans` uses this translation to mark errors."""


class InteractiveTranslator:
    def __init__(self, run: RunContext[RunSpec]) -> None:
        with gc_paused():
            from mtcore.policy.loading import load_policy
            from mtcore.policy.translator import Translator

        self._run = run
        tuned = load_policy(ModelFiles(run.folder.model), run.spec)
        self._translators = {"tuned": Translator(tuned, run.spec)}
        # The base model or a metric's model may be the output of a run that has been deleted.
        deleted_models = {name for name, pin in run.pins.models.items() if pin.is_missing}
        if run.spec.model not in deleted_models:
            run.policy.family.set_demonstrations(tuned.family.demonstrations)
            self._translators = {"base": run.translator} | self._translators
        self._can_annotate = deleted_models <= {run.spec.model}

    def translate(self, request: TranslationRequest) -> SegmentOutputs:
        references = (request.reference,) if request.reference.strip() else ()
        segment = Segment(request.source.strip(), references, self._run.spec.direction)
        outputs = {}
        for system, translator in self._translators.items():
            policy = translator.policy
            if translator.is_bare and not policy.fits(segment):
                raise InputError(
                    f"the model reads {policy.max_prompt_tokens} tokens at most, "
                    "so send a shorter text"
                )
            [translation] = translator.search([segment], self._run.spec.decode.num_beams)
            annotation = None
            if self._can_annotate:
                [annotation] = self._run.metrics.annotate([segment], [translation.text])
            outputs[system] = Output(
                text=translation.text, annotation=annotation, finished=translation.finished
            )
        return SegmentOutputs.from_segment(segment, outputs=outputs)
