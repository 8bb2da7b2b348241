"""The names of ops, for those who give PyTorch's. Whoever passes one has imported PyTorch."""

import sys

_NAMES = {
    "SUM": "sum",
    "AVG": "avg",
    "PRODUCT": "prod",
    "MIN": "min",
    "MAX": "max",
    "BAND": "band",
    "BOR": "bor",
    "BXOR": "bxor",
}


def op_name(op: object, call: str) -> str:
    """dtpack's name for a `torch.distributed.ReduceOp`. A string is left for the call to check."""
    if isinstance(op, str):
        return op
    ops = getattr(sys.modules.get("torch.distributed"), "ReduceOp", None)
    # `ReduceOp.SUM` is a RedOpType, while a ProcessGroup is given a ReduceOp that equals it.
    if ops is None or type(op) not in (ops.RedOpType, ops):
        raise TypeError(f"{call}: op must be a string or a torch.distributed.ReduceOp, not {op!r}")
    for torch_name, name in _NAMES.items():
        if op == getattr(ops, torch_name):
            return name
    if op == ops.PREMUL_SUM:
        raise ValueError(
            f"{call}: dtpack has no ReduceOp.PREMUL_SUM; multiply by the factor first, and use SUM"
        )
    raise ValueError(f"{call}: op is {op!r}; a ReduceOp must be one of: {' '.join(_NAMES)}")
