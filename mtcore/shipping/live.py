"""Keeps a run's base and tuned models loaded, and translates what it is sent."""

from pydantic import Field

from mtcore.errors import InputError
from mtcore.hub import ModelFiles
from mtcore.imports import large_imports
from mtcore.options import Options
from mtcore.results import Comparison, Output
from mtcore.run import Run
from mtcore.segments import Segment

MAX_CHARACTERS = 5000


class Request(Options):
    source: str = Field(min_length=1, max_length=MAX_CHARACTERS)
    reference: str = Field("", max_length=MAX_CHARACTERS)
    """Lets `reference_spans` mark the errors, where the run has no xCOMET."""


class Translator:
    def __init__(self, run: Run) -> None:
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

    def translate(self, request: Request) -> Comparison:
        references = (request.reference,) if request.reference.strip() else ()
        segment = Segment(request.source.strip(), references, self._run.spec.direction)
        outputs = {}
        for system, policy in self._policies.items():
            if not policy.fits(segment):
                raise InputError(
                    f"the model reads {policy.max_prompt_tokens} tokens at most; send less"
                )
            [found] = policy.search([segment], self._run.spec.decode.width)
            annotation = self._run.annotate([segment], [found.text])[0] if self._can_mark else None
            outputs[system] = Output(
                text=found.text, annotation=annotation, finished=found.finished
            )
        return Comparison.of(segment, outputs=outputs)
