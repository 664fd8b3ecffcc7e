"""The names that the authors' checkpoints give our tensors."""

import re

# Earlier releases' spellings, and the current ones.
OLDER = [
    (r"^encoder\.encoder\.layer\.", "encoder.layers."),
    (r"\.attention\.attention\.(q|k|v)(uery|ey|alue)\.", r".attention.\1_proj."),
    (r"\.attention\.output\.dense\.", ".attention.o_proj."),
    (r"\.intermediate\.dense\.", ".mlp.fc1."),
    (r"\.output\.dense\.", ".mlp.fc2."),
    (r"\.adaLN_modulation\.", ".modulation."),
    (r"^inverse_actor\.", "intent_actor."),
]

PROJECTOR = {"up": "net.0", "norm": "net.1", "down": "net.3"}

# Our module, theirs, and what each of its parts is called. A # stands for a layer's number.
MODULES = [
    (
        "encoder.layers.#",
        "encoder.layers.#",
        {
            "attention_norm": "layernorm_before",
            "query": "attention.q_proj",
            "key": "attention.k_proj",
            "value": "attention.v_proj",
            "merge": "attention.o_proj",
            "mlp_norm": "layernorm_after",
            "up": "mlp.fc1",
            "down": "mlp.fc2",
        },
    ),
    (
        "encoder",
        "encoder",
        {
            "patches": "embeddings.patch_embeddings.projection",
            "class_token": "embeddings.cls_token",
            "positions": "embeddings.position_embeddings",
            "norm": "layernorm",
        },
    ),
    ("projector", "projector", PROJECTOR),
    ("embedder", "action_encoder", {"mix": "patch_embed", "up": "embed.0", "down": "embed.2"}),
    (
        "predictor.layers.#",
        "predictor.transformer.layers.#",
        {
            "steering": "modulation.1",
            "attention_norm": "attn.norm",
            "qkv": "attn.to_qkv",
            "merge": "attn.to_out.0",
            "mlp_norm": "mlp.net.0",
            "up": "mlp.net.1",
            "down": "mlp.net.4",
        },
    ),
    ("predictor.head", "pred_proj", PROJECTOR),
    ("predictor", "predictor", {"positions": "pos_embedding", "norm": "transformer.norm"}),
]


def current(name: str) -> str:
    for pattern, replacement in OLDER:
        name = re.sub(pattern, replacement, name)
    return name


def theirs(ours: str, actor_depth: int) -> str:
    # Their actor is one sequence: linear, norm, GELU and dropout for each hidden layer, less the last dropout.
    if found := re.fullmatch(r"actor\.(hidden|norms)\.(\d+)\.(\w+)", ours):
        return f"intent_actor.net.{4 * int(found[2]) + (found[1] == 'norms')}.{found[3]}"
    if ours.startswith("actor.out."):
        return ours.replace("actor.out", f"intent_actor.net.{4 * actor_depth - 1}")
    for module, their_module, parts in MODULES:
        pattern = re.escape(module).replace(r"\#", r"(?P<layer>\d+)") + r"\.(?P<part>\w+)(?P<rest>.*)"
        if found := re.fullmatch(pattern, ours):
            return (
                f"{their_module.replace('#', found.groupdict().get('layer', ''))}.{parts[found['part']]}{found['rest']}"
            )
    raise KeyError(ours)
