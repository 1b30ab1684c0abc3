"""How each family of models is told what to translate, and into which language."""

from typing import Any

from mtcore.policy.families import decoder_only, encoder_decoder
from mtcore.policy.families.base import Family

_BY_TOKENIZER: dict[str, type[Family]] = {
    "MarianTokenizer": encoder_decoder.Marian,
    "NllbTokenizer": encoder_decoder.Nllb,
    "M2M100Tokenizer": encoder_decoder.M2M100,
    "MBart50Tokenizer": encoder_decoder.MBart50,
    "MBartTokenizer": encoder_decoder.MBart25,
}
_SEED_X = "mistral", 65269  # only the size of its vocabulary tells it from other Mistral models


def family_of(model: Any, tokenizer: Any) -> type[Family]:
    config = model.config
    if config.is_encoder_decoder:
        is_madlad = tokenizer.convert_tokens_to_ids("<2en>") not in (None, tokenizer.unk_token_id)
        plain = encoder_decoder.Madlad if is_madlad else encoder_decoder.T5
        return _BY_TOKENIZER.get(type(tokenizer).__name__, plain)
    if not tokenizer.chat_template:
        is_seed_x = (config.model_type, config.get_text_config().vocab_size) == _SEED_X
        return decoder_only.SeedX if is_seed_x else decoder_only.Completion
    if "target_lang_code" in str(tokenizer.chat_template):
        return decoder_only.TranslateGemma
    return decoder_only.Chat
