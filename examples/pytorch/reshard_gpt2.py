"""Sends GPT-2's weights from an FSDP2 trainer on three ranks to a tensor-parallel server on two.

    torchrun --nproc-per-node 5 examples/pytorch/reshard_gpt2.py

That makes a tiny random model. Name a real one, such as distilbert/distilgpt2, to load it with
`transformers`. The server runs in bfloat16, and must get the logits of the unsharded model.
"""

import os
import sys
import time

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, Replicate, Shard

import dtpack.torch

# The dimension along which the server cuts each weight. It has the whole of any other.
SERVER_DIMS = {
    "wte.weight": 0,
    "lm_head.weight": 0,
    "attn.c_attn.weight": 1,
    "attn.c_attn.bias": 0,
    "attn.c_proj.weight": 0,
    "mlp.c_fc.weight": 1,
    "mlp.c_fc.bias": 0,
    "mlp.c_proj.weight": 0,
}


def tiny_model(layers=2, width=32, vocabulary=101):
    """Parameters with the names and layouts that `transformers` gives GPT-2's."""

    def layer(*shape, bias=True):
        parameters = {"weight": torch.randn(shape) * shape[0] ** -0.5}
        return nn.ParameterDict(parameters | ({"bias": torch.randn(shape[-1]) / 8} if bias else {}))

    def block():
        attn = {"c_attn": layer(width, 3 * width), "c_proj": layer(width, width)}
        mlp = {"c_fc": layer(width, 4 * width), "c_proj": layer(4 * width, width)}
        norms = {"ln_1": nn.LayerNorm(width), "ln_2": nn.LayerNorm(width)}
        return tree(**norms, attn=tree(**attn), mlp=tree(**mlp))

    def tree(**children):
        module = nn.Module()
        for name, child in children.items():
            module.add_module(name, child)
        return module

    torch.manual_seed(0)
    wte, wpe = layer(vocabulary, width, bias=False), layer(16, width, bias=False)
    blocks = nn.ModuleList(block() for _ in range(layers))
    transformer = tree(wte=wte, wpe=wpe, h=blocks, ln_f=nn.LayerNorm(width))
    return tree(transformer=transformer, lm_head=nn.ParameterDict({"weight": wte["weight"]}))


def gpt2_logits(weights, tokens, head_width, first_token=0, sum_over_ranks=lambda x: x):
    """With one rank's shards, whose vocabulary starts at `first_token`, it gives their logits."""
    w = {key.removeprefix("transformer."): weight for key, weight in weights.items()}

    def norm(x, name):
        return F.layer_norm(x, x.shape[-1:], w[f"{name}.weight"], w[f"{name}.bias"])

    def to_own_columns(x, name):
        return torch.addmm(w[f"{name}.bias"], x, w[f"{name}.weight"])

    def from_own_rows(x, name):
        return sum_over_ranks(x @ w[f"{name}.weight"]) + w[f"{name}.bias"]

    rows = tokens - first_token
    own_rows = rows.clamp(0, len(w["wte.weight"]) - 1)
    x = sum_over_ranks(w["wte.weight"][own_rows] * (rows == own_rows).unsqueeze(1))
    x = x + w["wpe.weight"][: len(tokens)]
    for h in (key.removesuffix(".ln_1.bias") for key in w if key.endswith(".ln_1.bias")):
        qkv = to_own_columns(norm(x, f"{h}.ln_1"), f"{h}.attn.c_attn")
        q, k, v = qkv.view(len(tokens), 3, -1, head_width).permute(1, 2, 0, 3)
        heads = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + from_own_rows(heads.transpose(0, 1).flatten(1), f"{h}.attn.c_proj")
        hidden = F.gelu(to_own_columns(norm(x, f"{h}.ln_2"), f"{h}.mlp.c_fc"), approximate="tanh")
        x = x + from_own_rows(hidden, f"{h}.mlp.c_proj")
    return F.linear(norm(x, "ln_f"), w["lm_head.weight"])


def make_server(shapes, mesh):
    """This rank's empty shards, and the dict that tells `reshard` which parts they are."""
    shards, state = {}, {}
    for key, shape in shapes.items():
        dim = next((dim for name, dim in SERVER_DIMS.items() if key.endswith(name)), None)
        placements = [Replicate() if dim is None else Shard(dim)]
        state[key] = torch.distributed.tensor.zeros(
            shape, dtype=torch.bfloat16, device_mesh=mesh, placements=placements
        )
        if key == "lm_head.weight":  # It is tied to the embedding.
            state[key] = state["transformer.wte.weight"]
        shards[key] = state[key].to_local()
        if "c_attn" in key:  # The fused qkv is cut by head, so a rank has a box in each third.
            state[key] = []
            for third, box in enumerate(shards[key].chunk(3, dim)):
                start = third * shape[dim] // 3 + mesh.get_local_rank() * box.size(dim)
                state[key].append((box, [0] * dim + [start]))
    return shards, state


def check_server(shards, mesh, model, tokens, head_width):
    def sum_over_ranks(x):
        dist.all_reduce(x, group=mesh.get_group())
        return x

    exact = gpt2_logits(model.state_dict(), tokens, head_width)
    is_real = hasattr(model, "config")
    if is_real:
        torch.testing.assert_close(exact, model(tokens[None]).logits[0], rtol=0, atol=1e-3)
    weights = model.bfloat16().state_dict()
    unsharded = (
        model(tokens[None]).logits[0] if is_real else gpt2_logits(weights, tokens, head_width)
    )

    first_token = mesh.get_local_rank() * -(-exact.size(1) // mesh.size())
    own = gpt2_logits(shards, tokens, head_width, first_token, sum_over_ranks)
    logits = DTensor.from_local(own, mesh, [Shard(1)], shape=exact.shape, stride=exact.stride())
    logits = dtpack.torch.redistribute(logits, [Replicate()]).to_local()

    difference = (logits.float() - unsharded).abs().max()
    rounding = (unsharded - exact).abs().max()
    assert difference <= 2 * rounding, (difference, rounding)
    if mesh.get_local_rank() == 0:
        print(
            f"Logits of up to {exact.abs().max():.3g} differ from the unsharded model's by "
            f"{difference:.3g} at most, and those from float32's by {rounding:.3g}."
        )


def main(name=None):
    if int(os.environ["WORLD_SIZE"]) != 5:
        sys.exit(__doc__)
    device = "cuda" if torch.cuda.device_count() >= 5 else "cpu"
    if device == "cuda":
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group("nccl" if device == "cuda" else "gloo")
    trainers, servers = DeviceMesh(device, [0, 1, 2]), DeviceMesh(device, [3, 4])
    is_trainer = trainers.get_coordinate() is not None

    if name is None:
        model, head_width, tokens = tiny_model(), 8, list(range(3, 101, 9))
    else:
        from transformers import AutoTokenizer, GPT2LMHeadModel

        model = GPT2LMHeadModel.from_pretrained(name, dtype=torch.float32)
        head_width = model.config.n_embd // model.config.n_head
        if model.config.n_head % servers.size() != 0:
            sys.exit(f"{name} has {model.config.n_head} heads, which two ranks cannot share evenly")
        text = "Three ranks train the model, and after each step two other ranks get its new"
        tokens = AutoTokenizer.from_pretrained(name)(text).input_ids
    model.to(device)

    trainer_state = server_state = None
    if is_trainer:
        for module in [*model.transformer.h, model]:
            fully_shard(module, mesh=trainers)
        trainer_state = model.state_dict()
    else:  # A server has the model only to check its own results.
        shapes = {key: weight.shape for key, weight in model.state_dict().items()}
        shards, server_state = make_server(shapes, servers)

    plan = dtpack.torch.reshard(trainer_state, server_state)
    start = time.perf_counter()
    plan.run()  # A trainer would call this after each step.
    if dist.get_rank() == 3:
        print(f"Received {len(shards)} weights in {1000 * (time.perf_counter() - start):.0f} ms.")
    if not is_trainer:
        with torch.no_grad():
            check_server(shards, servers, model, torch.tensor(tokens, device=device), head_width)
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main(*sys.argv[1:])
