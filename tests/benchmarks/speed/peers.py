"""The peers' side of each row, as a careful user would write it.

They sort by length, and use bf16 and a fused optimiser wherever we do.
"""

import math
import time
from functools import partial
from itertools import pairwise
from tempfile import mkdtemp

import numpy as np
import torch
import transformers as hf

from tests.benchmarks.speed import workload as w

HALF = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
SAMPLING_DTYPE = torch.bfloat16 if HALF else torch.float32


def load(name, dtype=torch.float32):
    if name == w.T5:
        model = hf.AutoModelForSeq2SeqLM.from_pretrained(name, dtype=dtype)
        return model, hf.AutoTokenizer.from_pretrained(name)
    model = hf.AutoModelForCausalLM.from_pretrained(name, dtype=dtype)
    return model, hf.AutoTokenizer.from_pretrained(name, padding_side="left")


def prompts(rows, tokenizer=None):
    if tokenizer and tokenizer.chat_template:
        chats = [w.turns(row["source"]) for row in rows]
        return tokenizer.apply_chat_template(chats, add_generation_prompt=True, tokenize=False)
    return [w.PREFIX + row["source"] for row in rows]


def sampling(count):
    return {
        "do_sample": True,
        "temperature": w.TEMPERATURE,
        "top_k": 0,
        "num_return_sequences": count,
    }


@torch.inference_mode()
def generate(model, tokenizer, rows, **options):
    """Each row's translations."""
    texts, outputs = prompts(rows, tokenizer), {}
    order = sorted(range(len(rows)), key=lambda index: len(texts[index]))
    if "num_beams" in options:
        size = 16
    else:  # of 16, 32, 64 and 128 rows at once, these were the fastest for short and long sources
        is_short = sum(len(row["source"]) for row in rows) < 80 * len(rows)
        size = max((16 if is_short else 32) // options["num_return_sequences"], 1)
    limit = w.MAX_TOKENS if model.config.is_encoder_decoder else w.LM_TOKENS
    for start in range(0, len(rows), size):
        batch = order[start : start + size]
        inputs = tokenizer([texts[index] for index in batch], padding=True, return_tensors="pt")
        output = model.eval().generate(**inputs, max_new_tokens=limit, **options)
        output_ids = (
            output if model.config.is_encoder_decoder else output[:, inputs.input_ids.shape[1] :]
        )
        decoded = tokenizer.batch_decode(output_ids, skip_special_tokens=True)
        outputs.update(
            zip(batch, np.array(decoded, object).reshape(len(batch), -1).tolist(), strict=True)
        )
    return [outputs[index] for index in range(len(rows))]


def ctranslate2_engine(precision, model=w.T5):
    import ctranslate2

    folder = ctranslate2.converters.TransformersConverter(model).convert(
        mkdtemp(dir="scratch"), force=True
    )
    threads = torch.get_num_threads()
    engine = ctranslate2.Translator(folder, compute_type=precision, intra_threads=threads)
    tokenizer = hf.AutoTokenizer.from_pretrained(w.T5)

    def translate(rows, count=1):
        """Beam 4; or with a count, samples."""
        options = {"beam_size": 4}
        if count > 1:
            options = {"beam_size": 1, "sampling_topk": 0, "sampling_temperature": w.TEMPERATURE}
        results = engine.translate_batch(
            [tokenizer(text).tokens() for text in prompts(rows)],
            max_batch_size=128 // max(count, 4),
            max_decoding_length=w.MAX_TOKENS,
            num_hypotheses=count,
            **options,
        )
        return [
            list(map(tokenizer.convert_tokens_to_string, result.hypotheses)) for result in results
        ]

    return translate


def decoding(row, model, dtype, options, name):
    return partial(generate, *load(model, dtype), w.rows(name, row), **options)


def ctranslate2(row, precision, count, name):
    return partial(ctranslate2_engine(precision), w.rows(name, row), count)


def utilities(samples):
    import fastchrf

    return np.array(fastchrf.pairwise_chrf(samples, samples)).mean(-1)


def chrf(name):
    samples = [row["samples"] for row in w.rows(name, "chrf")]
    return lambda: {"check": utilities(samples).max(-1).mean()}


def score(rows, texts):
    import sacrebleu

    references = [[row["reference"] for row in rows]]
    sacrebleu.corpus_bleu(texts, references)
    return sacrebleu.corpus_chrf(texts, references).score


def mbr(name):
    def work():
        rows = w.rows(name, "mbr")
        samples = generate(*load(w.T5), rows, **sampling(8))
        best = utilities(samples).argmax(-1)
        return {"check": score(rows, [group[i] for group, i in zip(samples, best, strict=True)])}

    return work


def mbrs(metric, name):
    import mbrs.metrics
    from mbrs.decoders import DecoderMBR

    if metric == "comet":
        mbrs.metrics.comet.download_model = lambda _: "comet/checkpoints/model.ckpt"
    else:
        mbrs.metrics.bleurt.BleurtTokenizer = LocalBleurtTokenizer
    metric_class = {"comet": mbrs.metrics.MetricCOMET, "bleurt": mbrs.metrics.MetricBLEURT}[metric]
    decoder, rows = (
        DecoderMBR(DecoderMBR.Config(), metric_class(metric_class.Config(metric))),
        w.rows(name, metric),
    )

    @torch.inference_mode()
    def work():
        outputs = [
            decoder.decode(row["samples"][:8], row["samples"][:8], row["source"]) for row in rows
        ]
        return {"check": np.mean([result.score[0] for result in outputs])}

    return work


class LocalBleurtTokenizer:
    """mbrs knows the length limits of hub checkpoints only."""

    @staticmethod
    def from_pretrained(folder):
        tokenizer = hf.DebertaV2Tokenizer.from_pretrained(folder)
        tokenizer.max_model_input_sizes = {folder: 512}
        return tokenizer


def xcomet(name):
    from comet import load_from_checkpoint

    model = load_from_checkpoint("xcomet/checkpoints/model.ckpt")
    rows = [
        {"src": row["source"], "mt": row["samples"][0], "ref": row["reference"]}
        for row in w.rows(name, "xcomet")
    ]
    options = {"batch_size": 8, "gpus": 0, "progress_bar": False, "num_workers": 0}
    return lambda: [model.predict(rows[i : i + 16], **options) for i in range(0, len(rows), 16)]


def train_dpo(name, rows, steps):
    """Returns the training, which returns the model."""
    from datasets import Dataset
    from trl import DPOConfig, DPOTrainer

    (model, tokenizer), (reference, _) = load(name), load(name)
    pairs = [
        {"prompt": prompt, "chosen": chosen, "rejected": rejected}
        for prompt, row in zip(prompts(rows, tokenizer), rows, strict=True)
        for chosen, rejected in row["pairs"]
    ]
    settings = DPOConfig(
        mkdtemp(dir="scratch"),
        per_device_train_batch_size=math.ceil(len(pairs) / steps),
        num_train_epochs=1,
        beta=0.7,
        learning_rate=6e-5,
        use_cpu=True,
        bf16=HALF,
        gradient_checkpointing=False,
        optim="adamw_torch_fused",
        save_strategy="no",
        report_to=[],
        disable_tqdm=True,
    )
    trainer = DPOTrainer(
        model,
        reference,
        args=settings,
        train_dataset=Dataset.from_list(pairs),
        processing_class=tokenizer,
    )
    return lambda: trainer.train() and model


def dpo(row, model, name):
    rows = [result for result in w.rows(name, row) if result["pairs"]]
    return train_dpo(model, rows, math.ceil(len(rows) / 8))


def ppo(name):
    import sacrebleu
    from trl import AutoModelForSeq2SeqLMWithValueHead, PPOConfig, PPOTrainer

    rows, tokenizer = w.rows(name, "ppo"), hf.AutoTokenizer.from_pretrained(w.T5)
    model, reference = (AutoModelForSeq2SeqLMWithValueHead.from_pretrained(w.T5) for _ in range(2))
    settings = PPOConfig(
        batch_size=16,
        mini_batch_size=16,
        ppo_epochs=1,
        learning_rate=1e-5,
        max_grad_norm=1,
        accelerator_kwargs={"cpu": True, "mixed_precision": "bf16" if HALF else "no"},
    )
    optimizer = torch.optim.AdamW(model.parameters(), 1e-5, fused=True)
    trainer = PPOTrainer(settings, model, reference, tokenizer, optimizer=optimizer)

    def work():
        ends = []
        for start in range(0, len(rows), 16):
            batch = rows[start : start + 16]
            queries = [torch.tensor(ids) for ids in tokenizer(prompts(batch)).input_ids]
            with torch.autocast("cpu", enabled=HALF):
                responses = trainer.generate(
                    queries, batch_size=16, max_new_tokens=w.MAX_TOKENS, **sampling(1)
                )
            texts = tokenizer.batch_decode(responses, skip_special_tokens=True)
            rewards = [
                torch.tensor(sacrebleu.sentence_chrf(text, [row["reference"]]).score / 100)
                for text, row in zip(texts, batch, strict=True)
            ]
            trainer.step(queries, responses, rewards)
            ends.append(time.perf_counter())
        return {"seconds": w.step_seconds(ends)}

    return work


def job(name):
    """Both peers' jobs. They have the same training, so it runs once and counts for each."""

    def work():
        rows, test, spent = w.rows(name, "job"), w.job_test(name), {}

        def timed(stage, function):
            started = time.perf_counter()
            result = function()
            spent[stage] = spent.get(stage, 0) + time.perf_counter() - started
            return result

        def evaluate(model, tokenizer):
            return score(test, [text for [text] in generate(model, tokenizer, test, num_beams=4)])

        def train():
            for row, group, scores in zip(rows, samples, utilities(samples), strict=True):
                ranked = np.argsort(-scores)[[0, 3, 7]]
                row["pairs"] = [
                    (group[a], group[b])
                    for a, b in pairwise(ranked)
                    if scores[a] > scores[b] + 1e-9
                ]
            tuned = train_dpo(w.T5, rows, len(rows) // 8)()
            tuned.save_pretrained(saved)
            tokenizer.save_pretrained(saved)
            return tuned

        def with_ctranslate2():
            ctranslate2_engine("int8")(rows, 8)
            for model in (w.T5, saved):
                score(test, [text for [text] in ctranslate2_engine("int8", model)(test)])

        saved, tokenizer = mkdtemp(dir="scratch"), hf.AutoTokenizer.from_pretrained(w.T5)
        timed("generate", lambda: evaluate(*load(w.T5)))
        samples = timed(
            "generate", lambda: generate(*load(w.T5, SAMPLING_DTYPE), rows, **sampling(8))
        )
        tuned = timed("train", train)
        check = timed("generate", lambda: evaluate(tuned, tokenizer))
        timed("ctranslate2", with_ctranslate2)
        return {
            "check": check,
            "seconds": spent["train"] + spent["generate"],
            "ctranslate2": spent["train"] + spent["ctranslate2"],
        }

    return work


ROWS = {
    "sample8": partial(decoding, "sample8", w.T5, SAMPLING_DTYPE, sampling(8)),
    "sample32": partial(decoding, "sample32", w.T5, SAMPLING_DTYPE, sampling(32)),
    "sample_lm": partial(decoding, "sample_lm", w.LM, SAMPLING_DTYPE, sampling(8)),
    "beam": partial(decoding, "beam", w.T5, torch.float32, {"num_beams": 4}),
    "sample8-ctranslate2": partial(ctranslate2, "sample8", "int8", 8),
    "sample32-ctranslate2": partial(ctranslate2, "sample32", "int8", 32),
    "beam-ctranslate2": partial(ctranslate2, "beam", "float32", 1),
    "chrf": chrf,
    "mbr": mbr,
    "comet": partial(mbrs, "comet"),
    "bleurt": partial(mbrs, "bleurt"),
    "xcomet": xcomet,
    "dpo": partial(dpo, "dpo", w.T5),
    "dpo_lm": partial(dpo, "dpo_lm", w.LM),
    "ppo": ppo,
    "job": job,
}

if __name__ == "__main__":
    w.main(ROWS)
