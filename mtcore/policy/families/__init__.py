"""A family builds the prompt that tells its models what to translate, and into which language."""

from transformers import PreTrainedModel, PreTrainedTokenizerBase

from mtcore.policy.families import decoder_only, encoder_decoder
from mtcore.policy.families.base import Family

_FAMILY_BY_TOKENIZER: dict[str, type[Family]] = {
    "MarianTokenizer": encoder_decoder.Marian,
    "NllbTokenizer": encoder_decoder.Nllb,
    "M2M100Tokenizer": encoder_decoder.M2M100,
    "MBart50Tokenizer": encoder_decoder.MBart50,
    "MBartTokenizer": encoder_decoder.MBart25,
}
_SEED_X_VOCAB_SIZE = 65269  # nothing else distinguishes Seed-X from other Mistral models


def family_of(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase) -> type[Family]:
    config = model.config
    if config.is_encoder_decoder:
        is_madlad = tokenizer.convert_tokens_to_ids("<2en>") not in (None, tokenizer.unk_token_id)
        default_family = encoder_decoder.Madlad if is_madlad else encoder_decoder.T5
        return _FAMILY_BY_TOKENIZER.get(type(tokenizer).__name__, default_family)
    if not tokenizer.chat_template:
        vocab_size = config.get_text_config().vocab_size
        is_seed_x = config.model_type == "mistral" and vocab_size == _SEED_X_VOCAB_SIZE
        return decoder_only.SeedX if is_seed_x else decoder_only.Completion
    if "target_lang_code" in str(tokenizer.chat_template):
        return decoder_only.TranslateGemma
    return decoder_only.Chat
