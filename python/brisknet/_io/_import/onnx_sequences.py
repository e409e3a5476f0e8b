"""The rules for ONNX's recurrent operators and attention."""

import functools
from typing import Any

import numpy as np

from brisknet._base._types import Array
from brisknet._io._import import sequences, weighted
from brisknet._io._import.onnx_rules import RULES, Operator, rule
from brisknet._io._import.tensors import Tensor, fixed, move, reshape, transpose

# Where each of brisknet's gates stands among ONNX's, and the activations that brisknet's cell has.
_CELLS = {
    "lstm": ([0, 2, 3, 1], ["sigmoid", "tanh", "tanh"]),
    "gru": ([1, 0, 2], ["sigmoid", "tanh"]),
    "tanh": ([0], ["tanh"]),
    "relu": ([0], ["relu"]),
}


def _recurrent(kind: str, op: Operator, x: Tensor, W: Tensor, U: Tensor, *optional: Any) -> Any:
    B, lengths, h, memory, peepholes = [*optional, *[None] * 5][:5]
    op.require(clip=None, input_forget=0, layout=0)
    activations = [name.lower() for name in op.get("activations", [])]
    kind = "relu" if kind == "tanh" and "relu" in activations else kind
    gates, usual = _CELLS[kind]
    if activations not in ([], usual, usual * 2):
        raise ValueError(f"the activations {activations} are not supported")
    if peepholes is not None and fixed(peepholes).any():
        raise ValueError("peepholes are not supported")
    if lengths is not None and (fixed(lengths, "lengths") != x.shape[0]).any():
        raise ValueError("its sequences must have all their steps")

    def ours(array: Array, direction: int, half: int | None = None) -> Array:
        own = array[direction] if half is None else np.split(array[direction], 2)[half]
        return np.concatenate([np.split(own, len(gates))[gate] for gate in gates]).T

    resets_first = kind == "gru" and not op.get("linear_before_reset")
    cells = []
    for direction in range(len(fixed(W))):
        b, c = (B and move(B, ours, direction, half) for half in (0, 1))
        matrices = move(W, ours, direction), move(U, ours, direction)
        cells.append(sequences.Cell(kind, *matrices, b, c, resets_first))
    order = slice(None, None, -1 if op.get("direction") == "reverse" else 1)
    steps, *finals = sequences.recurrent(move(x, lambda array: array[order]), cells, h, memory)
    return move(steps, lambda array: array[order].swapaxes(1, 2)), *finals


RULES |= {
    name: functools.partial(_recurrent, kind)
    for name, kind in [("LSTM", "lstm"), ("GRU", "gru"), ("RNN", "tanh")]
}


@rule("Attention")
def _attention(
    op: Operator, Q: Tensor, K: Tensor, V: Tensor, mask: Any = None, *past: Any
) -> Tensor:
    op.require(softcap=0)
    if any(past):
        raise ValueError("past keys and values are not supported")
    if mask is not None:
        fixed(mask, "mask")

    def by_head(x: Tensor, count: str) -> Tensor:
        if len(x.shape) == 4:
            return x
        return transpose(reshape(x, (*x.shape[:2], op.attributes[count], -1)), (0, 2, 1, 3))

    queries, shared = by_head(Q, "q_num_heads"), [by_head(x, "kv_num_heads") for x in (K, V)]
    keys, values = (move(x, np.repeat, queries.shape[1] // x.shape[1], 1) for x in shared)
    shares = sequences.attention_weights(queries, keys, mask, op.get("is_causal"), op.get("scale"))
    mixed = weighted.matmul(shares, values)
    return mixed if Q is queries else reshape(transpose(mixed, (0, 2, 1, 3)), (*Q.shape[:2], -1))
