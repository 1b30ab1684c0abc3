"""The part of a model card that says how to translate with the model."""

from mtcore.config.base import RunSpec
from mtcore.run.context import RunContext

_DECODING_OPTIONS = {"split_sentences", "protect_text", "decode", "max_length", "precision", "seed"}

_WITH_ERRATA = """\
```python
from mtcore.api import translate

texts = ["Hello <b>world</b>."]
translations = translate(
    texts,
    model=".",  # this folder
{arguments})
```"""

_WITH_TRANSFORMERS = """\
```python
from transformers import AutoTokenizer, {model_class}

tokenizer = AutoTokenizer.from_pretrained(".")
model = {model_class}.from_pretrained(".")
source = "Hello world."
prompt = {before!r} + source + {after!r}
inputs = tokenizer(prompt, add_special_tokens={adds_special_tokens}, return_tensors="pt")
output = model.generate(inputs.input_ids, attention_mask=inputs.attention_mask)[0]
translation = tokenizer.decode(output[{first_new_token}:], skip_special_tokens=True).strip()
```"""
_SOURCE_MARKER = "\ue000"


def usage_blocks(run: RunContext[RunSpec]) -> list[str]:
    """Markdown paragraphs."""
    return [
        _describe_text_handling(run),
        "## Usage",
        "This gives the translations that were scored. It needs the `errata-mt` package.",
        _errata_snippet(run.spec),
        "This translates one plain sentence with the weights alone.",
        _transformers_snippet(run),
    ]


def _describe_text_handling(run: RunContext[RunSpec]) -> str:
    if run.spec.is_bare:
        return "The model was given each segment as it is."
    steps = f"gives it one {run.translator.unit} at a time"
    if run.spec.protect_text:
        steps += ", and carries tags, placeholders and unreadable characters over from the source"
    return (
        f"These scores are for the model inside Errata, which {steps}. The weights alone, in "
        "transformers or CTranslate2, do not do that, and can lose text."
    )


def _errata_snippet(spec: RunSpec) -> str:
    options = {"source_lang": spec.source_lang, "target_lang": spec.target_lang}
    options |= spec.model_dump(mode="json", include=_DECODING_OPTIONS, exclude_defaults=True)
    arguments = "".join(f"    {name}={value!r},\n" for name, value in options.items())
    return _WITH_ERRATA.format(arguments=arguments)


def _transformers_snippet(run: RunContext[RunSpec]) -> str:
    family, direction = run.policy.family, run.spec.direction
    before, _, after = family.prompt_text(_SOURCE_MARKER, direction).rpartition(_SOURCE_MARKER)
    return _WITH_TRANSFORMERS.format(
        model_class=type(run.policy.network.unwrapped_model).__name__,
        before=before,
        after=after,
        adds_special_tokens=not family.prompt_has_special_tokens,
        first_new_token=len(family.decoder_prefix(direction)) or "inputs.input_ids.shape[1]",
    )
