"""The names of options, as pages show them."""

_DISPLAY_WORDS = {
    "kl": "KL",
    "gae": "GAE",
    "ppo": "PPO",
    "nll": "NLL",
    "lang": "language",
    "lora": "LoRA",
    "mbr": "MBR",
}


def option_label(name: str) -> str:
    words = " ".join(_DISPLAY_WORDS.get(word, word) for word in name.replace(".", "_").split("_"))
    return words[0].upper() + words[1:]
