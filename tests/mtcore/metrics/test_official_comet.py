"""Compares our scores and spans with COMET's, run with the library versions that it requires."""

import json
import os
import shutil
import subprocess
import sys
from typing import NamedTuple

import pytest
import torch
import yaml
from transformers import XLMRobertaConfig

from mtcore.metrics import METRICS
from mtcore.metrics.comet_base import encode_batch
from mtcore.runtime import hub
from tests.support import official_comet, tiny_metrics
from tests.support.shorthand import segment
from tests.support.texts import PAIRS, TRAIN, rated_jsonl
from tests.support.tiny_metrics import create_metric

pytestmark = pytest.mark.skipif(
    sys.version_info >= (3, 13), reason="COMET's NumPy version does not run on Python 3.13"
)
TEXTS = [target for _, target in PAIRS[1:11]]
TEXTS += ["Wir  sehen\nheute ﬁnale…  Tische ", "我们 😀 Vogel heute", "Wir sehen " * 300 + "Vogel"]
SEGMENTS = [segment(*pair) for pair in PAIRS[: len(TEXTS)]]


class Case(NamedTuple):
    metric: str
    use_reference: bool


CASES = {
    "comet": Case("comet", True),
    "comet-softmax-patch": Case("comet", True),
    "cometkiwi": Case("cometkiwi", False),
    "xcomet": Case("xcomet", True),
    "xcomet-no-reference": Case("xcomet", False),
    "xcomet-xl-real-vocabulary": Case("xcomet", True),
}
PREDICT_SCRIPT = """
import json, sys
from importlib import metadata
from packaging.requirements import Requirement
from comet import load_from_checkpoint

for requirement in map(Requirement, metadata.requires("unbabel-comet")):
    assert metadata.version(requirement.name) in requirement.specifier, requirement
outputs = {}
for name, (checkpoint, samples) in json.load(sys.stdin).items():
    model = load_from_checkpoint(checkpoint)
    output = model.predict(samples, gpus=0, num_workers=0, progress_bar=False)
    outputs[name] = {"scores": output.scores, **output.get("metadata", {})}
print(json.dumps(outputs))
"""


def with_softmax_patch(folder):
    """A model that was trained with softmax, though its checkpoint says sparsemax."""
    checkpoint = torch.load(folder / "checkpoints/model.ckpt")
    checkpoint["hyper_parameters"]["layer_transformation"] = "sparsemax"
    for layer, weight in enumerate([2.0, 0.0, -1.0]):
        checkpoint["state_dict"][f"layerwise_attention.scalar_parameters.{layer}"][0] = weight
    torch.save(checkpoint, folder / "checkpoints/model.ckpt")
    hparams = checkpoint["hyper_parameters"] | {"layer_transformation": "sparsemax_patch"}
    (folder / "hparams.yaml").write_text(yaml.safe_dump(hparams))
    return folder


def xl_with_real_vocabulary(folder):
    from comet.models import XCOMETMetric

    tokenizer_folder = hub.download_tokenizer("FacebookAI/xlm-roberta-base")
    encoder = shutil.copytree(tokenizer_folder, folder / "encoder")
    shape = {"hidden_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = XLMRobertaConfig.from_pretrained(encoder, intermediate_size=8, **shape).to_dict()
    (encoder / "config.json").write_text(json.dumps(config | {"model_type": "xlm-roberta-xl"}))
    torch.manual_seed(0)
    options = {"load_pretrained_weights": False, "hidden_sizes": [8], "word_layer": 2}
    model = XCOMETMetric(encoder_model="XLM-RoBERTa-XL", pretrained_model=str(encoder), **options)
    model.hidden2tag.bias.data[0] = 1  # so that some tokens are marked, and some are not
    tiny_metrics.save_comet(model, folder)
    return folder


@pytest.fixture(scope="module")
def folders(tiny, tmp_path_factory):
    root = tmp_path_factory.mktemp("comet")
    return {name: tiny(case.metric) for name, case in CASES.items()} | {
        "comet-softmax-patch": with_softmax_patch(shutil.copytree(tiny("comet"), root / "patch")),
        "xcomet-xl-real-vocabulary": xl_with_real_vocabulary(root / "xl"),
    }


def predict_with_official_comet(checkpoints):
    """`checkpoints` maps each name to a model folder and to whether it is given references."""
    requests = {
        name: [
            str(folder / "checkpoints/model.ckpt"),
            [
                {"src": test_segment.source, "mt": text}
                | ({"ref": test_segment.reference} if use_reference else {})
                for test_segment, text in zip(SEGMENTS, TEXTS, strict=True)
            ],
        ]
        for name, (folder, use_reference) in checkpoints.items()
    }
    environment = os.environ | {"PYTHONPATH": str(official_comet.packages())}
    command = [sys.executable, "-P", "-c", PREDICT_SCRIPT]
    stdout = subprocess.check_output(command, input=json.dumps(requests).encode(), env=environment)
    return json.loads(stdout.splitlines()[-1])


@pytest.fixture(scope="module")
def official(folders):
    return predict_with_official_comet(
        {name: (folders[name], case.use_reference) for name, case in CASES.items()}
    )


def load_metric(name, folder, use_reference):
    has_option = "use_reference" in METRICS[name].options_class.model_fields
    return create_metric(name, folder, **({"use_reference": use_reference} if has_option else {}))


@pytest.mark.parametrize("case", CASES)
def test_scores_equal_those_of_official_comet(folders, official, case):
    name, use_reference = CASES[case]
    score = load_metric(name, folders[case], use_reference).score_corpus(SEGMENTS, TEXTS)
    assert score.sentences == pytest.approx(official[case]["scores"], abs=1e-6)
    assert len(set(score.sentences)) > 6
    assert ("ref:yes" if use_reference else "ref:no") in score.signature


def test_the_softmax_patch_changes_scores(folders, official, monkeypatch, tmp_path):
    monkeypatch.setattr("mtcore.metrics.comet_compat.hparam_overrides", lambda _: {})
    folder = shutil.copytree(folders["comet-softmax-patch"], tmp_path / "copy")
    unpatched = create_metric("comet", folder).score_sentences(SEGMENTS, TEXTS)
    assert unpatched != pytest.approx(official["comet-softmax-patch"]["scores"], abs=1e-4)


@pytest.mark.parametrize("case", [name for name in CASES if name.startswith("xcomet")])
def test_spans_and_mqm_scores_equal_those_of_official_comet(folders, official, case):
    metric = load_metric("xcomet_mqm", folders[case], CASES[case].use_reference)
    assert metric.score_sentences(SEGMENTS, TEXTS) == pytest.approx(official[case]["mqm_scores"])
    with torch.inference_mode():
        encoded = encode_batch(metric.model, metric.build_inputs(SEGMENTS, TEXTS))
        prediction = metric.model.predict_step(encoded)
    actual, expected = (
        [[(span["start"], span["end"], span["severity"]) for span in spans] for spans in by_segment]
        for by_segment in (prediction.metadata.error_spans, official[case]["error_spans"])
    )
    assert actual == expected
    assert sum(map(len, actual)) > 3


def test_annotations_are_the_official_spans_without_their_leading_space(folders, official):
    annotations = load_metric("xcomet", folders["xcomet"], True).annotate(SEGMENTS[:10], TEXTS[:10])
    for text, annotation, official_spans in zip(
        TEXTS, annotations, official["xcomet"]["error_spans"], strict=False
    ):
        assert [(text[span.start : span.end], span.severity) for span in annotation.spans] == [
            (text[span["start"] : span["end"]].lstrip(), span["severity"])
            for span in official_spans
        ]


def test_official_comet_loads_an_annotator_that_we_trained(launch, tiny, write):
    data = write("rated.jsonl", rated_jsonl(TRAIN))
    folder = launch("annotator", model=str(tiny("encoder")), train=data, test=[]).run.folder.model
    expected = predict_with_official_comet({"annotator": (folder, False)})["annotator"]["scores"]
    scores = load_metric("annotator", folder, False).score_sentences(SEGMENTS, TEXTS)
    assert scores == pytest.approx(expected, abs=1e-6)
