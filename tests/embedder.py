"""A sentence-transformers model of a few kilobytes, written without torch. It knows only some topics."""

import json
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

TOPICS = [
    "drink tea coffee beverage 커피 커피를 녹차를",
    "live lives home city seoul busan 서울에 부산에",
    "pet dog cat puppy 강아지 고양이를",
    "invest bonds stocks portfolio 채권 주식",
]


def write_embedder(folder, topics=TOPICS):
    """Words of one topic share a vector, and all other words have none."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    topic_of = {word: number for number, words in enumerate(topics) for word in words.split()}
    vocabulary = {word: number for number, word in enumerate(["[UNK]", *topic_of])}
    tokenizer = Tokenizer(models.WordLevel(vocabulary, "[UNK]"))
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizers.Lowercase(), pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / "tokenizer.json"))
    table = np.vstack([np.zeros(len(topics)), np.eye(len(topics))[list(topic_of.values())]])
    save_file({"embedding.weight": table.astype(np.float32)}, folder / "model.safetensors")
    module = {"idx": 0, "name": "0", "path": "", "type": "sentence_transformers.models.StaticEmbedding"}
    (folder / "modules.json").write_text(json.dumps([module]))
    return str(folder)
