"""Times sampling, DPO and PPO beside `generate` and a plain training step, on random weights.

Random weights never end a translation, so every sample has the same length, and none starts like
another. That takes two of our savings away, so real models should gain more.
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
SAMPLES, TEMPERATURE = 8, 0.7


@dataclass(frozen=True)
class Size:
    models: dict  # by title: the family whose tokenizer it takes, and its configuration
    sources: int  # that are sampled
    batch: int  # sources in a training step
    tokens: int  # in a translation
    repeats: int


def _models(encoder_decoder, decoder, titles):
    configs = (
        hf.M2M100Config(**encoder_decoder),
        hf.LlamaConfig(**decoder, tie_word_embeddings=True),
    )
    return dict(zip(titles, zip(("nllb", "bloom"), configs, strict=True), strict=True))


FULL = Size(_models(NLLB_600M, LLAMA_1B, ("NLLB-600M", "1B decoder")), 64, 16, 40, 3)
_SMALL = {"vocab_size": 1000}
TINY = Size(_models(BART | _SMALL, CAUSAL | _SMALL, ("Tiny NLLB", "Tiny decoder")), 2, 2, 4, 1)


def seconds(work, device, repeats):
    """The median, after one call that warms up."""
    times = []
    for _ in range(repeats + 1):
        started = time.perf_counter()
        work()
        torch.get_device_module(device).synchronize()
        times.append(time.perf_counter() - started)
    return median(times[1:])


class Plain:
    """The same work as a careful user's script does it: padded, in bf16, with a fused AdamW."""

    def __init__(self, model, policy, size):
        self.model, self.policy, self.size = deepcopy(model), policy, size
        self.half = torch.bfloat16 if policy.network.bf16 else torch.float32
        self.reference = deepcopy(model).to(self.half).eval()  # it also samples
        self.optimizer = torch.optim.AdamW(self.model.parameters(), 1e-6, fused=True)
        self.model.eval()

    def _inputs(self, segments):
        rows = [torch.tensor(self.policy.prompt(one).ids) for one in segments]
        side = "right" if self.model.config.is_encoder_decoder else "left"
        pad = torch.nn.utils.rnn.pad_sequence
        mask = pad([torch.ones_like(row) for row in rows], True, padding_side=side)
        return pad(rows, True, 1, side).to(self.model.device), mask.to(self.model.device)

    def generate(self, segments, count):
        ids, mask = self._inputs(segments)
        options = {"do_sample": True, "temperature": TEMPERATURE, "top_k": 0, "pad_token_id": 1}
        options |= {"max_new_tokens": self.size.tokens, "eos_token_id": None}
        with torch.inference_mode():
            drawn = self.reference.generate(
                ids, attention_mask=mask, num_return_sequences=count, **options
            )
        return drawn[:, -self.size.tokens :].tolist()

    def log_probs(self, model, segments, targets):
        (ids, mask), targets = self._inputs(segments), torch.tensor(targets, device=model.device)
        if model.config.is_encoder_decoder:
            inputs = {"input_ids": ids, "decoder_input_ids": targets.roll(1, 1)}
        else:
            mask = functional.pad(mask, (0, targets.shape[1] - 1), value=1)
            ids = torch.cat([ids, targets[:, :-1]], 1)
            inputs = {"input_ids": ids, "logits_to_keep": targets.shape[1]}
        with torch.autocast(model.device.type, torch.bfloat16, self.half == torch.bfloat16):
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
        rows = [(e.segment, e.targets[side]) for e in examples for pair in e.pairs for side in pair]
        totals = self.log_ratios(*zip(*rows, strict=True)).sum(1)
        self.optimizer_step(-functional.logsigmoid(0.7 * (totals[::2] - totals[1::2])).mean())

    def policy_gradient_step(self, segments):
        """Less than PPO does: it has no reward, no value head and no clip."""
        self.optimizer_step(self.log_ratios(segments, self.generate(segments, 1)).mean())


def _save_random_model(runs, device, family, config):
    """Its tokenizer knows few of its tokens, but each step still computes all their logits."""
    folder = runs.root / f"timed-{family}"
    auto = hf.AutoModelForSeq2SeqLM if config.is_encoder_decoder else hf.AutoModelForCausalLM
    hf.AutoTokenizer.from_pretrained(runs.tiny(family)).save_pretrained(folder)
    with device:
        auto.from_config(config, dtype=torch.bfloat16).save_pretrained(folder)
    return folder, auto


def _trainer(runs, device, method, folder, size, **options):
    options |= {"model": str(folder), "train": str(runs.root / "timed.tsv"), "test": []}
    options |= {"max_length": size.tokens, "batch_size": size.batch, "learning_rate": 1e-6}
    run = runs.prepare(device, method, max_steps=size.repeats + 1, **options).run
    family = run.policy.family
    family.end_ids = [run.policy.model.config.vocab_size]  # which it cannot write
    run.loader.policy = Policy(run.policy.network, family, size.tokens)
    data = TrainingData(run, [])
    data.held_out = []
    return Trainer(run, data)


def _time_model(runs, device, size, family, config):
    folder, auto = _save_random_model(runs, device, family, config)
    trainer = _trainer(runs, device, "dpo_mbr", folder, size)
    policy, sources = trainer.policy, trainer.data.next(size.sources)
    model = auto.from_pretrained(folder, dtype=torch.float32).to(device)
    plain = Plain(model, policy, size)
    del model

    def timed(work):
        return seconds(work, device, size.repeats)

    yield (
        f"{SAMPLES} samples of {size.sources} sources; `generate`",
        timed(lambda: policy.sample(sources, SAMPLES, TEMPERATURE)),
        timed(lambda: plain.generate(sources, SAMPLES)),
    )

    batch = sources[: size.batch]
    ranked = (
        [Candidate(one, -place, is_degenerate=False) for place, one in enumerate(drawn)]
        for drawn in policy.sample(batch, 3, 1.5)
    )
    examples = [
        build_pairs(*pair, pair_ranks("bmw", 3)) for pair in zip(batch, ranked, strict=True)
    ]

    def dpo_step():
        reference = sentence_log_probs(policy, examples)
        dpo_update(trainer, list(zip(examples, reference, strict=True)), 0.7)

    title = f"A DPO step on {2 * size.batch} pairs; a padded step"
    yield title, timed(dpo_step), timed(lambda: plain.dpo_step(examples))

    trainer.close()
    reward, ends = {"level": "sentence", "metric": "chrf"}, []
    learner = _trainer(runs, device, "ppo", folder, size, reward=reward)
    learner.report = lambda _: ends.append(time.perf_counter())
    learner.spec.fit(learner)
    yield (
        f"A PPO step on {size.batch} rollouts; `generate` and a padded step",
        (ends[-1] - ends[0]) / size.repeats,
        timed(lambda: plain.policy_gradient_step(batch)),
    )


def rows(runs, device, size):
    """The lines of a Markdown table."""
    draw = random.Random(0)  # sources of 1 to 8 short sentences
    joined = (zip(*draw.sample(PAIRS, draw.randint(1, 8)), strict=True) for _ in range(400))
    (runs.root / "timed.tsv").write_text(tsv([[*map(" ".join, pair)] for pair in joined]))
    yield "| Shape | Work; peer | Ours | Peer | Ratio |\n|---|---|---|---|---|"
    for title, (family, config) in size.models.items():
        for work, ours, peer in _time_model(runs, device, size, family, config):
            yield f"| {title} | {work} | {ours:.3f} s | {peer:.3f} s | {peer / ours:.1f}x |"
        gc.collect()
