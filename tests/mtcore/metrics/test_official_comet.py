"""Our scores and spans against COMET's, run with the library versions that it asks for."""

import json
import os
import shutil
import subprocess
import sys

import pytest
import torch
import yaml
from transformers import XLMRobertaConfig

from mtcore.metrics import METRICS
from mtcore.metrics.comet_base import inputs_of
from mtcore.runtime import hub
from tests.support import official_comet, tiny_metrics
from tests.support.shorthand import segment
from tests.support.texts import PAIRS, TRAIN, rated

pytestmark = pytest.mark.skipif(
    sys.version_info >= (3, 13), reason="COMET's own NumPy does not run on Python 3.13"
)
TEXTS = [target for _, target in PAIRS[1:11]]
TEXTS += ["Wir  sehen\nheute ﬁnale…  Tische ", "我们 😀 Vogel heute", "Wir sehen " * 300 + "Vogel"]
SEGMENTS = [segment(*pair) for pair in PAIRS[: len(TEXTS)]]
# Name: the metric that loads it, and whether it is given references.
CASES = {
    "comet": ("comet", True),
    "comet-softmax-patch": ("comet", True),
    "cometkiwi": ("cometkiwi", False),
    "xcomet": ("xcomet", True),
    "xcomet-no-reference": ("xcomet", False),
    "xcomet-xl-real-vocabulary": ("xcomet", True),
}
PREDICT = """
import json, sys
from importlib import metadata
from packaging.requirements import Requirement
from comet import load_from_checkpoint

for wanted in map(Requirement, metadata.requires("unbabel-comet")):
    assert metadata.version(wanted.name) in wanted.specifier, wanted
found = {}
for name, (checkpoint, rows) in json.load(sys.stdin).items():
    model = load_from_checkpoint(checkpoint)
    output = model.predict(rows, gpus=0, num_workers=0, progress_bar=False)
    found[name] = {"scores": output.scores, **output.get("metadata", {})}
print(json.dumps(found))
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

    encoder = shutil.copytree(hub.download_tokenizer("FacebookAI/xlm-roberta-base"), folder / "e")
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
    return {name: tiny(metric) for name, (metric, _) in CASES.items()} | {
        "comet-softmax-patch": with_softmax_patch(shutil.copytree(tiny("comet"), root / "patch")),
        "xcomet-xl-real-vocabulary": xl_with_real_vocabulary(root / "xl"),
    }


def predict_officially(cases):
    work = {
        name: [
            str(folder / "checkpoints/model.ckpt"),
            [
                {"src": one.source, "mt": text} | ({"ref": one.reference} if references else {})
                for one, text in zip(SEGMENTS, TEXTS, strict=True)
            ],
        ]
        for name, (folder, references) in cases.items()
    }
    environment = os.environ | {"PYTHONPATH": str(official_comet.packages())}
    command = [sys.executable, "-P", "-c", PREDICT]
    printed = subprocess.check_output(command, input=json.dumps(work).encode(), env=environment)
    return json.loads(printed.splitlines()[-1])


@pytest.fixture(scope="module")
def official(folders):
    return predict_officially({name: (folders[name], case[1]) for name, case in CASES.items()})


def load(name, folder, references):
    kind = METRICS[name]
    options = {"use_reference": references} if "comet" not in name or "xcomet" in name else {}
    return kind(kind.options_class(model="m", **options), hub.pin_model("m", folder))


@pytest.mark.parametrize("case", CASES)
def test_scores_are_comets_own(folders, official, case):
    name, references = CASES[case]
    ours = load(name, folders[case], references).score_corpus(SEGMENTS, TEXTS)
    assert ours.sentences == pytest.approx(official[case]["scores"], abs=1e-6)
    assert len(set(ours.sentences)) > 6
    assert ("ref:yes" if references else "ref:no") in ours.signature


def test_the_softmax_patch_changes_scores(folders, official, monkeypatch, tmp_path):
    monkeypatch.setattr("mtcore.metrics.comet_compat.overrides", lambda _: {})
    folder = shutil.copytree(folders["comet-softmax-patch"], tmp_path / "copy")
    without = load("comet", folder, True).score_sentences(SEGMENTS, TEXTS)
    assert without != pytest.approx(official["comet-softmax-patch"]["scores"], abs=1e-4)


@pytest.mark.parametrize("case", [name for name in CASES if name.startswith("xcomet")])
def test_spans_and_mqm_scores_are_comets_own(folders, official, case):
    metric = load("xcomet_mqm", folders[case], CASES[case][1])
    assert metric.score_sentences(SEGMENTS, TEXTS) == pytest.approx(official[case]["mqm_scores"])
    with torch.inference_mode():
        found = metric.model.predict_step(inputs_of(metric.model, metric.rows(SEGMENTS, TEXTS)))
    ours, theirs = (
        [[(span["start"], span["end"], span["severity"]) for span in row] for row in rows]
        for rows in (found.metadata.error_spans, official[case]["error_spans"])
    )
    assert ours == theirs
    assert sum(map(len, ours)) > 3


def test_our_highlights_are_comets_spans_without_their_leading_space(folders, official):
    annotations = load("xcomet", folders["xcomet"], True).annotate(SEGMENTS[:10], TEXTS[:10])
    for text, ours, theirs in zip(
        TEXTS, annotations, official["xcomet"]["error_spans"], strict=False
    ):
        assert [(text[span.start : span.end], span.severity) for span in ours.spans] == [
            (text[span["start"] : span["end"]].lstrip(), span["severity"]) for span in theirs
        ]


def test_official_comet_loads_an_annotator_that_we_trained(launch, tiny, write):
    data = write("rated.jsonl", rated(TRAIN))
    folder = launch("annotator", model=str(tiny("encoder")), train=data, test=[]).run.folder.model
    theirs = predict_officially({"annotator": (folder, False)})["annotator"]["scores"]
    ours = load("annotator", folder, False).score_sentences(SEGMENTS, TEXTS)
    assert ours == pytest.approx(theirs, abs=1e-6)
