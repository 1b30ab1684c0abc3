"""The dry run shows an error in any stage before the long work starts."""

import pytest
import torch
from safetensors.torch import load_file

from mtcore.pipelines import translation_model
from mtcore.pipelines.dry_run import DRY_RUN_STAGE

SPANS = {"reward": {"metric": "reference_spans"}}


def fail(*_, **__):
    raise OSError("injected")


@pytest.mark.parametrize(
    ("method", "options", "part"),
    [
        ("translate", {}, "mtcore.metrics.chrf.Chrf.score_corpus"),
        ("dpo_mbr", {}, "mtcore.metrics.chrf.Chrf.score_pairwise"),
        ("dpo_mbr", {}, "torch.optim.AdamW.step"),
        ("dpo_mbr", {"temperature": 0.001}, "torch.Tensor.backward"),  # no samples differ
        ("ppo", SPANS, "mtcore.training.rl.rewards.span_rewards"),
        ("sft", {"tuning": "lora"}, "transformers.PreTrainedModel.save_pretrained"),
        ("annotator", {}, "torch.save"),
    ],
)
def test_an_error_in_a_late_stage_appears_in_the_dry_run(
    prepare, tiny, monkeypatch, method, options, part
):
    encoder = {"model": str(tiny("encoder"))} if method == "annotator" else {}
    launched = prepare(method, **options, **encoder)
    monkeypatch.setattr(part, fail)
    with pytest.raises(OSError, match="injected"):
        launched.execute()
    assert (launched.events_of("stage")[-1].name, launched.events_of("stage")[-1].state) == (
        DRY_RUN_STAGE,
        "stopped",
    )
    assert not any(
        stage.name.startswith(("Translate", "Sample")) for stage in launched.events_of("stage")
    )
    assert not list(launched.run.folder.root.iterdir())


@pytest.mark.parametrize(
    ("method", "options"),
    [("sft", {"tuning": "lora"}), ("sft", {"weight_decay": 0.1}), ("dpo_mbr", {}), ("ppo", SPANS)],
)
def test_the_dry_run_changes_nothing_in_the_run(launch, monkeypatch, method, options):
    options = options | {"guard": {"enabled": False}, "decode": "greedy"}
    with_dry_run = launch(method, **options)
    monkeypatch.setattr(translation_model, "dry_run", lambda *_: None)
    without_dry_run = launch(method, **options)
    for event_type in ("step", "check", "samples", "note", "finished"):
        assert with_dry_run.events_of(event_type) == without_dry_run.events_of(event_type)
    weights = (
        load_file(done.run.folder.model / "model.safetensors")
        for done in (with_dry_run, without_dry_run)
    )
    torch.testing.assert_close(*weights, atol=0, rtol=0)


def test_a_stride_above_the_dry_runs_number_of_samples_is_allowed(launch):
    options = {"pairs": "cps", "samples": 8, "stride": 4, "batch_unit": "pairs", "max_length": 24}
    assert len(launch("dpo_mbr", **options, decode="greedy").events_of("step")) == 2
