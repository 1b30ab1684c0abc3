"""Named sets of options: `{"preset": "wrl", ...}`. The spec's own options override them."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Preset:
    title: str
    description: str
    spec: dict[str, Any]
    from_paper: bool = False


# The papers give a model each segment as it is.
BARE_MODEL = {"split_sentences": False, "protect_text": False, "extend_vocabulary": False}
_DPO_MBR_PAPER = BARE_MODEL | {
    "model": "bigscience/bloomz-7b1-mt",
    "metrics": ["bleu", "bleurt", "comet"],
    "optimizer": "rmsprop",
    "learning_rate": 5e-7,
    "warmup_steps": 150,
    "schedule": "constant",
    "precision": "tf32",
}
PAPER_DPO = {
    "method": "dpo_mbr",
    "batch_size": 4,
    "batch_unit": "pairs",
    "reference_model": "start",
}
_SEVERITY_PAPER = BARE_MODEL | {
    "model": "facebook/nllb-200-1.3B",
    "metrics": ["bleu", "chrf", "comet", "xcomet", "cometkiwi", "bleurt"],
    "metric_options": {"cometkiwi": {"model": "Unbabel/wmt23-cometkiwi-da-xl"}},
    "optimizer": "adam",
}
_PAPER_RL = _SEVERITY_PAPER | {
    "learning_rate": 1.41e-6,
    "schedule": "constant",
    "warmup_steps": 0,
    "temperature": 1,
    "batch_size": 16,
    "max_steps": 625,  # 10,000 trajectories
}
_PAPER_PPO = _PAPER_RL | {"method": "ppo", "gamma": 0.99, "ppo_epochs": 4}
_BY_TOKEN = {
    "reward": {
        "level": "token",
        "metric": "xcomet",
        "severity_map": "graded",
        "infer_omissions": False,
        "penalize_untranslated": False,
    }
}
_BY_SENTENCE = {"reward": {"level": "sentence", "metric": "xcomet"}}

PRESETS = {
    "adapt": Preset(
        "Learn from references",
        "Supervised fine-tuning. If you have references, start here.",
        {"method": "sft"},
    ),
    "self_improve": Preset(
        "Improve without references",
        "DPO on the model's own samples, ranked by MBR with chrF.",
        {"method": "dpo_mbr"},
    ),
    "fix_errors": Preset(
        "Fix errors word by word",
        "Token-level PPO. Each word's reward comes from comparing it with the reference.",
        {"method": "ppo", "reward": {"metric": "reference_spans"}},
    ),
    "annotator": Preset(
        "Train an error annotator",
        "Your own model for marking errors, from MQM ratings, post-edits or parallel text.",
        {
            "method": "annotator",
            "model": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
        },
    ),
    "dpo_mbr": Preset(
        "DPO-MBR",
        "BLOOMZ-mt, 8 samples ranked by BLEURT, BMW pairs, β 0.7.",
        _DPO_MBR_PAPER | PAPER_DPO | {"utility": "bleurt"},
        from_paper=True,
    ),
    "wrl": Preset(
        "wRL",
        "NLLB, token-level PPO on xCOMET's error spans, the graded map.",
        _PAPER_PPO | _BY_TOKEN,
        from_paper=True,
    ),
    "srl": Preset(
        "sRL",
        "NLLB, sentence-level PPO on xCOMET's score.",
        _PAPER_PPO | _BY_SENTENCE,
        from_paper=True,
    ),
    "wreinforce": Preset(
        "wREINFORCE",
        "The same as wRL, with REINFORCE in place of PPO.",
        _PAPER_RL | _BY_TOKEN | {"method": "reinforce"},
        from_paper=True,
    ),
    "sreinforce": Preset(
        "sREINFORCE",
        "The same as sRL, with REINFORCE in place of PPO.",
        _PAPER_RL | _BY_SENTENCE | {"method": "reinforce"},
        from_paper=True,
    ),
    "cpo": Preset(
        "CPO",
        "NLLB. xCOMET ranks the model's outputs and the reference.",
        _SEVERITY_PAPER | {"method": "cpo", "metric": "xcomet"},
        from_paper=True,
    ),
    "sft_nllb": Preset(
        "SFT of NLLB",
        "The starting model for wRL, sRL and CPO: Adam at 1e-5, with early stopping.",
        _SEVERITY_PAPER | {"method": "sft", "learning_rate": 1e-5, "warmup_steps": 0},
        from_paper=True,
    ),
    "sft_bloomz": Preset(
        "SFT of BLOOMZ",
        "The DPO-MBR paper's third base model: RMSProp, two epochs.",
        _DPO_MBR_PAPER | {"method": "sft", "batch_size": 4, "epochs": 2},
        from_paper=True,
    ),
}


def deep_merge(base: dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
    """Like `base | overrides`, but nested dictionaries are merged too."""
    nested = {
        key: deep_merge(base[key], value)
        for key, value in overrides.items()
        if isinstance(value, dict) and isinstance(base.get(key), dict)
    }
    return base | overrides | nested
