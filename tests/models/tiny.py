"""Tiny random checkpoints, with tokenisers made from the invented news."""

import math
import re
import string
from collections import Counter
from pathlib import Path

from tests.invented import prose

_TEXTS = [prose(topic, 4, language) for topic in range(8) for language in ("en", "es", "ca")]


def tiny_model(folder, kind="t5", seed=0, positions=512):
    """`kind` is t5, mt5 (its output layer untied), bart, mbart, mbart50 or llm."""
    import torch
    import transformers as hf

    hf.utils.logging.disable_progress_bar()
    tokenizer = _tokenizer(kind)
    shared = {
        "vocab_size": len(tokenizer),
        "pad_token_id": tokenizer.pad_token_id,
        "eos_token_id": tokenizer.eos_token_id,
    }
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        if kind in ("t5", "mt5"):
            config = (hf.T5Config if kind == "t5" else hf.MT5Config)(
                d_model=32, d_kv=8, d_ff=64, num_layers=2, num_heads=4,
                decoder_start_token_id=0, **shared,
            )  # fmt: skip
        elif kind == "llm":
            config = hf.LlamaConfig(
                hidden_size=32, intermediate_size=64, num_hidden_layers=2, num_attention_heads=4,
                max_position_embeddings=positions, initializer_range=0.3, **shared,
            )  # fmt: skip
        else:
            config = (hf.BartConfig if kind == "bart" else hf.MBartConfig)(
                d_model=32, encoder_layers=2, decoder_layers=2, encoder_ffn_dim=64,
                decoder_ffn_dim=64, encoder_attention_heads=4, decoder_attention_heads=4,
                max_position_embeddings=positions, init_std=0.2, **shared,
            )  # fmt: skip
        auto = hf.AutoModelForCausalLM if kind == "llm" else hf.AutoModelForSeq2SeqLM
        model = auto.from_config(config)
        if kind == "mt5":
            model.lm_head.weight = torch.nn.Parameter(0.2 * torch.randn_like(model.lm_head.weight))
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return Path(folder)


def _tokenizer(kind):
    import transformers as hf

    if kind in ("bart", "llm"):
        specials = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
        bare = hf.RobertaTokenizer(vocab={t: n for n, t in enumerate(specials)}, merges=[])
        tokenizer = bare.train_new_from_iterator(_TEXTS, 400, show_progress=False)
        if kind == "llm":
            tokenizer.chat_template = (
                "{% for m in messages %}<s>{{ m.role }}\n{{ m.content }}</s>{% endfor %}"
                "{% if add_generation_prompt %}<s>assistant\n{% endif %}"
            )
        return tokenizer
    counts = Counter(re.findall(r"▁\w+", "▁" + "▁".join(" ".join(_TEXTS).split())))
    counts = Counter(dict(counts.most_common(60)))
    counts.update(a + b for a in "bdlmnprst" for b in "aeio")
    counts.update(sorted(set("▁áéíóúñ" + string.ascii_letters + string.digits + ".,:'<>/")))
    pieces = [(piece, math.log(count / counts.total())) for piece, count in counts.items()]
    if kind in ("t5", "mt5"):
        specials = [("<pad>", 0.0), ("</s>", 0.0), ("<unk>", 0.0)]
        return hf.T5Tokenizer(vocab=specials + pieces, extra_ids=0)
    specials = [("<s>", 0.0), ("<pad>", 0.0), ("</s>", 0.0), ("<unk>", 0.0)]
    return (hf.MBartTokenizer if kind == "mbart" else hf.MBart50Tokenizer)(vocab=specials + pieces)


def tiny_classifier(folder, labels=("neutral", "ENTAILMENT", "contradiction"), answer=None):
    """A BERT that classifies pairs of texts. With `answer`, it always gives that label."""
    import torch
    import transformers as hf

    hf.utils.logging.disable_progress_bar()
    letters = string.ascii_lowercase + string.digits
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *(f"##{c}" for c in letters)]
    config = hf.BertConfig(
        vocab_size=len(pieces), hidden_size=16, intermediate_size=16, num_hidden_layers=1,
        num_attention_heads=2, max_position_embeddings=128, initializer_range=0.5,
        id2label=dict(enumerate(labels)),
    )  # fmt: skip
    with torch.random.fork_rng():
        torch.manual_seed(0)
        model = hf.BertForSequenceClassification(config)
    if answer:
        model.classifier.weight.data.zero_()
        model.classifier.bias.data[labels.index(answer)] = 6
    model.save_pretrained(folder)
    hf.BertTokenizer(vocab={piece: n for n, piece in enumerate(pieces)}).save_pretrained(folder)
    return str(folder)
