"""The rules for PyTorch's recurrent layers and attention."""

import functools
from typing import Any

import numpy as np

from brisknet._io._import import arithmetic, axes, selection, sequences, weighted
from brisknet._io._import.tensors import Constant, Tensor, Traced, move, reshape
from brisknet._io._import.torch_rules import RULES, listed, require, rule
from brisknet._io._import.weighted import dense, swapped


def _cell(kind: str, W: Tensor, U: Tensor, b: Any = None, c: Any = None) -> sequences.Cell:
    return sequences.Cell(kind, swapped(W), swapped(U), b, c)


def _recurrent(kind: str, input: Tensor, starts: Any, arrays: Any, *settings: Any) -> Any:
    if not isinstance(arrays, (list, tuple)):
        raise ValueError("packed sequences are not supported. Pass None for the length instead")
    has_bias, depth, rate, _, bidirectional, batch_first = settings
    directions, each = 1 + bidirectional, 4 if has_bias else 2
    if len(arrays) != depth * directions * each:
        raise ValueError("proj_size is not supported")
    cells = [_cell(kind, *arrays[first : first + each]) for first in range(0, len(arrays), each)]
    x = move(input, np.swapaxes, 0, 1) if batch_first else input
    finals, memories = [], []
    for level in range(depth):
        own = range(level * directions, (level + 1) * directions)
        h, memory, *_ = [*(move(start, np.take, own, 0) for start in listed(starts)), None]
        x = arithmetic.dropout(x, rate) if level and rate else x
        steps, final, cell = sequences.recurrent(x, [cells[i] for i in own], h, memory)
        x = reshape(steps, (*x.shape[:2], -1))
        finals.append(final)
        memories.append(cell)
    x = move(x, np.swapaxes, 0, 1) if batch_first else x
    final_cell = functools.cache(lambda: axes.concatenate([cell() for cell in memories], 0))
    return [x, axes.concatenate(finals, 0), final_cell][: 3 if kind == "lstm" else 2]


def _one_step(kind: str, input: Tensor, state: Any, *arrays: Any) -> Any:
    h, memory = _cell(kind, *arrays).step(input, *listed(state, 2))
    return (h, memory) if kind == "lstm" else h


for _name in ("lstm", "gru", "rnn_tanh", "rnn_relu"):
    RULES[_name] = functools.partial(_recurrent, _name.removeprefix("rnn_"))
    RULES[f"{_name}_cell"] = functools.partial(_one_step, _name.removeprefix("rnn_"))


@rule("scaled_dot_product_attention")
def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    require("dropout_p", dropout_p, 0)
    if enable_gqa:
        key, value = (move(x, np.repeat, query.shape[-3] // x.shape[-3], -3) for x in (key, value))
    shares = sequences.attention_weights(query, key, attn_mask, is_causal, scale)
    return weighted.matmul(shares, value)


def _bias(mask: Tensor | None) -> Tensor | None:
    """Return what a mask adds to the scores. Here a boolean one is true where it hides."""
    return selection.where(mask, -np.inf, 0.0) if mask and sequences.is_boolean(mask) else mask


@rule("multi_head_attention_forward")
def _multi_head_attention(*arguments: Any, **options: Any) -> Any:
    *sources, _, heads, W_in, b_in, bias_k, _, add_zero_attn, _, W_out, b_out = arguments
    if bias_k is not None or add_zero_attn:
        raise ValueError("add_bias_kv and add_zero_attn are not supported")
    query, mask, padding = (
        sources[0],
        _bias(options["attn_mask"]),
        _bias(options["key_padding_mask"]),
    )
    if mask is not None and len(mask.shape) == 3:
        mask = reshape(mask, (-1, heads, *mask.shape[1:]))
    if padding is not None:
        padding = move(padding, np.expand_dims, (1, 2))
        mask = padding if mask is None else arithmetic.add(mask, padding)

    def projected(i: int) -> Tensor:
        def part(array: Any) -> Any:
            return array and move(array, lambda whole: np.split(whole, 3)[i])

        W = part(W_in) or options[f"{'qkv'[i]}_proj_weight"]
        x = dense(sources[i], swapped(W), part(b_in))
        return move(reshape(x, (*x.shape[:2], heads, -1)), np.transpose, (1, 2, 0, 3))

    @functools.cache
    def shares() -> Tensor:
        return sequences.attention_weights(projected(0), projected(1), mask, False)

    def reported() -> Tensor:
        is_averaged = options["average_attn_weights"]
        return axes.reduce("mean", shares(), [1], False) if is_averaged else shares()

    later = np.triu(np.full((query.shape[0],) * 2, -np.inf), 1)
    causal = isinstance(mask, Constant) and np.array_equal(mask.array, later)
    is_own = all(
        isinstance(x, Traced) and x.node is query.node and np.array_equal(x.array, query.array)
        for x in sources
    )
    if is_own and (causal or mask is None):
        arrays = [swapped(W_in), b_in, swapped(W_out), b_out]
        return sequences.self_attention(query, heads, causal, arrays), reported
    mixed = move(weighted.matmul(shares(), projected(2)), np.transpose, (2, 0, 1, 3))
    return dense(reshape(mixed, query.shape), swapped(W_out), b_out), reported
