"""The architectures that the packed backend can run."""

from mtcore.policy.backends.packed.architectures.bart import Bart
from mtcore.policy.backends.packed.architectures.base import PackedArchitecture
from mtcore.policy.backends.packed.architectures.bloom import Bloom
from mtcore.policy.backends.packed.architectures.generic_decoder import GenericDecoder
from mtcore.policy.backends.packed.architectures.t5 import T5

# The keys are model types. A test compares each entry with the model's own forward pass.
PACKED_ARCHITECTURES: dict[str, type[PackedArchitecture]] = {
    **dict.fromkeys(["t5", "mt5"], T5),
    **dict.fromkeys(["marian", "m2m_100", "mbart"], Bart),
    "bloom": Bloom,
    **dict.fromkeys(["llama", "mistral", "qwen2", "qwen3", "gemma", "gemma2"], GenericDecoder),
    **dict.fromkeys(["gemma3", "gemma3_text", "gemma4", "gemma4_text"], GenericDecoder),
}
