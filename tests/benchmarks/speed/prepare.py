"""The benchmark's inputs: two sets with real samples, and metrics with random weights."""

import json
import os
import random
import shutil
import sys
from pathlib import Path

from tests.benchmarks.speed import ours
from tests.benchmarks.speed import workload as w


def corpora(tuning):
    root = Path(os.environ["ERRATA_TEST_DATA"], "parallel")

    def table(path, first):
        return [line.split("\t")[first : first + 2] for line in path.read_text().splitlines()[1:]]

    chat = table(root / "bcontrast" / f"{'train' if tuning else 'dev'}.en-de.tsv", 0)
    files = (root / "ntrex" / f"newstest2019-{side}.txt" for side in ("src.eng", "ref.deu"))
    news = list(zip(*(file.read_text().splitlines() for file in files), strict=True))
    return {"chat": chat, "news": news[:600] if tuning else news[600:]}


def write_sets(tuning):
    for name, pairs in corpora(tuning).items():
        pairs = random.Random(0).sample(list(dict(pairs).items()), 500)
        rows = [{"source": source, "reference": reference} for source, reference in pairs]
        first = rows[: w.SIZES["chrf"][w.SETS.index(name)]]
        policy, segments = ours.trainer_for(first, method="dpo_mbr").policy, ours.segments(first)
        all_samples = policy.sample(segments, 32, w.TEMPERATURE)
        for row, segment, samples in zip(first, segments, all_samples, strict=True):
            row["samples"] = [sample.text for sample in samples]
            example = ours.bmw_example(segment, row["samples"][:8], policy.family.target_ids)
            row["pairs"] = [
                [example.candidates[i].hypothesis.text for i in p] for p in example.pairs
            ]
        Path(f"{name}.json").write_text(json.dumps(rows))


def write_metrics():
    """All three have xlm-roberta-base's shape. BLEURT's tokenizer is XLM-R's too."""
    import torch
    from comet.models import RegressionMetric, XCOMETMetric
    from huggingface_hub import hf_hub_download
    from safetensors.torch import save_file
    from transformers import BertConfig, BertForSequenceClassification

    from tests.support.tiny_metrics import save_comet

    shape = "FacebookAI/xlm-roberta-base"
    settings = {"pretrained_model": shape, "load_pretrained_weights": False}
    torch.manual_seed(0)
    save_comet(RegressionMetric(**settings, hidden_sizes=[3072, 1024]), Path("comet"))
    save_comet(XCOMETMetric(**settings, encoder_model="XLM-RoBERTa", word_layer=12), Path("xcomet"))

    pieces = hf_hub_download(shape, "sentencepiece.bpe.model")
    marks = {"cls_token": "<s>", "sep_token": "</s>", "unk_token": "<unk>", "pad_token": "<unk>"}
    Path("bleurt").mkdir()
    shutil.copyfile(pieces, "bleurt/spm.model")
    Path("bleurt/tokenizer_config.json").write_text(json.dumps(marks))
    config = BertConfig(vocab_size=250_010, num_labels=1)
    weights = BertForSequenceClassification(config).state_dict()
    renamed = {key.replace("bert.", "bleurt.", 1): value for key, value in weights.items()}
    save_file(renamed, "bleurt/model.safetensors", {"format": "pt"})
    settings = {"model_type": "bleurt", "embedding_size": None, "tie_word_embeddings": False}
    Path("bleurt/config.json").write_text(json.dumps(config.to_dict() | settings))


if __name__ == "__main__":
    if not Path("bleurt/config.json").exists():
        write_metrics()
    write_sets("--tuning" in sys.argv)
