"""Models of real families with random weights, small enough to build in milliseconds."""

import transformers
from tokenizers import Tokenizer, models, pre_tokenizers, processors

import torch

WORDS = ["<s>", "<unk>", *(f"w{number}" for number in range(62))]
COMMON = {
    "vocab_size": len(WORDS),
    "hidden_size": 32,
    "intermediate_size": 16,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "bos_token_id": 0,
    "eos_token_id": None,
    "pad_token_id": None,
}
# No number of experts divides by 3. gpt-oss has biases and transposed weights, and DeepSeek a
# dense first layer and a shared expert.
FAMILIES = {
    "granitemoe": {"num_local_experts": 8, "num_experts_per_tok": 3},
    "gpt_oss": {"num_local_experts": 5, "num_experts_per_tok": 2, "head_dim": 16},
    "deepseek_v3": {
        "n_routed_experts": 8,
        "num_experts_per_tok": 2,
        "moe_intermediate_size": 16,
        "num_hidden_layers": 3,
        "first_k_dense_replace": 1,
        "n_group": 2,
        "topk_group": 1,
        "q_lora_rank": 8,
        "kv_lora_rank": 8,
        "qk_nope_head_dim": 8,
        "qk_rope_head_dim": 8,
        "v_head_dim": 8,
    },
}


def tiny_model(family, kind=transformers.AutoModelForCausalLM, **settings):
    """The same on every call, with weights large enough for the experts to matter."""
    settings = {**COMMON, **FAMILIES.get(family, {}), **settings}
    model = kind.from_config(transformers.AutoConfig.for_model(family, **settings))
    generator = torch.Generator().manual_seed(0)
    for weight in model.parameters():
        weight.data.normal_(1 if weight.ndim == 1 else 0, 0.2, generator=generator)
    return model.eval()


def save(model, folder):
    """With a tokenizer that starts a text with id 0 and gives the word wN the id N + 2."""
    tokenizer = Tokenizer(models.WordLevel({word: i for i, word in enumerate(WORDS)}, "<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 0)])
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, bos_token="<s>"
    ).save_pretrained(folder)
    model.save_pretrained(folder)
    return str(folder)
