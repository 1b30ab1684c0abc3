"""Times sampling, DPO and PPO against `generate` and a padded training step, on random weights.

The models never generate an end token, so all samples have the same length. The samples also share
no prefixes. Errata saves time on both with real models, so their speed-up should be larger.
"""

import gc
import random
import time
from copy import deepcopy
from dataclasses import dataclass
from statistics import median

import torch
import transformers as hf
from torch.nn import functional

from mtcore.policy.policy import Policy
from mtcore.run.mbr import Candidate
from mtcore.training.data import TrainingData
from mtcore.training.preference.log_probs import sentence_log_probs
from mtcore.training.preference.pairs import build_pairs, pair_ranks
from mtcore.training.preference.updates import dpo_update
from mtcore.training.trainer import Trainer
from tests.support.texts import PAIRS, tsv
from tests.support.tiny_models import BART, CAUSAL

NLLB_600M = {"vocab_size": 256_206, "d_model": 1024, "max_position_embeddings": 1024}
for side in ("encoder", "decoder"):
    NLLB_600M |= {f"{side}_layers": 12, f"{side}_attention_heads": 16, f"{side}_ffn_dim": 4096}
LLAMA_1B = {"vocab_size": 128_256, "hidden_size": 2048, "intermediate_size": 8192, "head_dim": 64}
LLAMA_1B |= {"num_hidden_layers": 16, "num_attention_heads": 32, "num_key_value_heads": 8}
SAMPLES = 8
TEMPERATURE = 0.7


@dataclass(frozen=True)
class TimedModel:
    title: str
    tokenizer_family: str  # the tiny model whose tokenizer it uses
    config: hf.PretrainedConfig

    @property
    def auto_class(self):
        is_encoder_decoder = self.config.is_encoder_decoder
        return hf.AutoModelForSeq2SeqLM if is_encoder_decoder else hf.AutoModelForCausalLM


@dataclass(frozen=True)
class Workload:
    models: list[TimedModel]
    sampled_sources: int
    batch_size: int  # sources in a training step
    target_length: int  # tokens in a translation
    repeats: int


FULL = Workload(
    models=[
        TimedModel("NLLB-600M", "nllb", hf.M2M100Config(**NLLB_600M)),
        TimedModel("1B decoder", "bloom", hf.LlamaConfig(**LLAMA_1B, tie_word_embeddings=True)),
    ],
    sampled_sources=64,
    batch_size=16,
    target_length=40,
    repeats=3,
)
_TINY_NLLB = BART | {"vocab_size": 1000}
_TINY_LLAMA = CAUSAL | {"vocab_size": 1000, "tie_word_embeddings": True}
TINY = Workload(
    models=[
        TimedModel("Tiny NLLB", "nllb", hf.M2M100Config(**_TINY_NLLB)),
        TimedModel("Tiny decoder", "bloom", hf.LlamaConfig(**_TINY_LLAMA)),
    ],
    sampled_sources=2,
    batch_size=2,
    target_length=4,
    repeats=1,
)


def median_seconds(work, device, repeats):
    """The first call is a warm-up, and is not counted."""
    times = []
    for _ in range(repeats + 1):
        started = time.perf_counter()
        work()
        torch.get_device_module(device).synchronize()
        times.append(time.perf_counter() - started)
    return median(times[1:])


class Baseline:
    """The same work in a well-written transformers script: padded, in bf16, with fused AdamW."""

    def __init__(self, model, policy, workload):
        self.model = deepcopy(model)
        self.policy = policy
        self.workload = workload
        self.dtype = torch.bfloat16 if policy.network.bf16 else torch.float32
        self.reference = deepcopy(model).to(self.dtype).eval()  # also used for sampling
        self.optimizer = torch.optim.AdamW(self.model.parameters(), 1e-6, fused=True)
        self.model.eval()

    def _inputs(self, segments):
        rows = [torch.tensor(self.policy.prompt(segment).ids) for segment in segments]
        side = "right" if self.model.config.is_encoder_decoder else "left"
        pad = torch.nn.utils.rnn.pad_sequence
        mask = pad([torch.ones_like(row) for row in rows], True, padding_side=side)
        return pad(rows, True, 1, side).to(self.model.device), mask.to(self.model.device)

    def generate(self, segments, count):
        ids, mask = self._inputs(segments)
        options = {"do_sample": True, "temperature": TEMPERATURE, "top_k": 0, "pad_token_id": 1}
        options |= {"max_new_tokens": self.workload.target_length, "eos_token_id": None}
        with torch.inference_mode():
            output_ids = self.reference.generate(
                ids, attention_mask=mask, num_return_sequences=count, **options
            )
        return output_ids[:, -self.workload.target_length :].tolist()

    def log_probs(self, model, segments, targets):
        ids, mask = self._inputs(segments)
        targets = torch.tensor(targets, device=model.device)
        if model.config.is_encoder_decoder:
            inputs = {"input_ids": ids, "decoder_input_ids": targets.roll(1, 1)}
        else:
            mask = functional.pad(mask, (0, targets.shape[1] - 1), value=1)
            ids = torch.cat([ids, targets[:, :-1]], 1)
            inputs = {"input_ids": ids, "logits_to_keep": targets.shape[1]}
        with torch.autocast(model.device.type, torch.bfloat16, self.dtype == torch.bfloat16):
            logits = model(**inputs, attention_mask=mask, use_cache=False).logits
        losses = functional.cross_entropy(
            logits.flatten(0, 1).float(), targets.flatten(), reduction="none"
        )
        return -losses.view_as(targets)

    def log_ratios(self, segments, targets):
        with torch.no_grad():
            reference = self.log_probs(self.reference, segments, targets)
        return self.log_probs(self.model, segments, targets) - reference

    def optimizer_step(self, loss):
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self.model.parameters(), 1)
        self.optimizer.step()
        self.optimizer.zero_grad()

    def dpo_step(self, examples):
        rows = [
            (example.segment, example.targets[side])
            for example in examples
            for pair in example.pairs
            for side in pair
        ]
        totals = self.log_ratios(*zip(*rows, strict=True)).sum(1)
        self.optimizer_step(-functional.logsigmoid(0.7 * (totals[::2] - totals[1::2])).mean())

    def policy_gradient_step(self, segments):
        """This does less work than PPO: it has no reward, no value head and no clipping."""
        self.optimizer_step(self.log_ratios(segments, self.generate(segments, 1)).mean())


def _save_random_model(runs, device, timed_model):
    """The tokenizer has few of the model's tokens, but each step still computes all the logits."""
    family = timed_model.tokenizer_family
    folder = runs.root / f"timed-{family}"
    hf.AutoTokenizer.from_pretrained(runs.tiny(family)).save_pretrained(folder)
    with device:
        model = timed_model.auto_class.from_config(timed_model.config, dtype=torch.bfloat16)
        model.save_pretrained(folder)
    return folder


def _build_trainer(runs, device, method, folder, workload, **options):
    options |= {"model": str(folder), "train": str(runs.root / "timed.tsv"), "test": []}
    options |= {
        "max_length": workload.target_length,
        "batch_size": workload.batch_size,
        "learning_rate": 1e-6,
    }
    run = runs.prepare(device, method, max_steps=workload.repeats + 1, **options).run
    family = run.policy.family
    family.end_ids = [run.policy.model.config.vocab_size]  # an id that it cannot generate
    run.loader.policy = Policy(run.policy.network, family, workload.target_length)
    data = TrainingData(run, [])
    data.held_out = []
    return Trainer(run, data)


def _time_model(runs, device, workload, timed_model):
    """Yields the name of each task, the seconds for Errata, and the seconds for the baseline."""
    folder = _save_random_model(runs, device, timed_model)
    trainer = _build_trainer(runs, device, "dpo_mbr", folder, workload)
    policy = trainer.policy
    sources = trainer.data.next(workload.sampled_sources)
    model = timed_model.auto_class.from_pretrained(folder, dtype=torch.float32).to(device)
    baseline = Baseline(model, policy, workload)
    del model

    def timed(work):
        return median_seconds(work, device, workload.repeats)

    yield (
        f"{SAMPLES} samples of {workload.sampled_sources} sources; `generate`",
        timed(lambda: policy.sample(sources, SAMPLES, TEMPERATURE)),
        timed(lambda: baseline.generate(sources, SAMPLES)),
    )

    batch = sources[: workload.batch_size]
    ranked = (
        [Candidate(sample, -rank, is_degenerate=False) for rank, sample in enumerate(samples)]
        for samples in policy.sample(batch, 3, 1.5)
    )
    examples = [
        build_pairs(source, candidates, pair_ranks("bmw", 3))
        for source, candidates in zip(batch, ranked, strict=True)
    ]

    def dpo_step():
        reference = sentence_log_probs(policy, examples)
        dpo_update(trainer, list(zip(examples, reference, strict=True)), 0.7)

    title = f"A DPO step on {2 * workload.batch_size} pairs; a padded step"
    yield title, timed(dpo_step), timed(lambda: baseline.dpo_step(examples))

    trainer.close()
    reward = {"level": "sentence", "metric": "chrf"}
    step_end_times = []
    ppo_trainer = _build_trainer(runs, device, "ppo", folder, workload, reward=reward)
    ppo_trainer.report = lambda _: step_end_times.append(time.perf_counter())
    ppo_trainer.run.spec.fit(ppo_trainer)
    yield (
        f"A PPO step on {workload.batch_size} rollouts; `generate` and a padded step",
        (step_end_times[-1] - step_end_times[0]) / workload.repeats,
        timed(lambda: baseline.policy_gradient_step(batch)),
    )


def table_lines(runs, device, workload):
    """The lines of a Markdown table."""
    rng = random.Random(0)
    pairs = []
    for _ in range(400):  # each segment has 1 to 8 short sentences
        sources, targets = zip(*rng.sample(PAIRS, rng.randint(1, 8)), strict=True)
        pairs.append((" ".join(sources), " ".join(targets)))
    (runs.root / "timed.tsv").write_text(tsv(pairs))
    yield "| Shape | Work; peer | Ours | Peer | Ratio |\n|---|---|---|---|---|"
    for timed_model in workload.models:
        for task, ours, peer in _time_model(runs, device, workload, timed_model):
            times = f"{ours:.3f} s | {peer:.3f} s | {peer / ours:.1f}x"
            yield f"| {timed_model.title} | {task} | {times} |"
        gc.collect()
