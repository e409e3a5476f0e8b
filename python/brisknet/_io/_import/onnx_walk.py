"""Walks an ONNX graph, and translates each operator."""

from collections import ChainMap, defaultdict
from collections.abc import Callable, Mapping, MutableMapping, Sequence
from typing import Any

from brisknet._base._types import Array
from brisknet._io._files.networks import MOST_VALUES, check_count
from brisknet._io._import import onnx_moves, onnx_sequences, onnx_windows  # noqa: F401 (rules)
from brisknet._io._import.onnx_file import damaged, onnx, reads
from brisknet._io._import.onnx_rules import Operator
from brisknet._io._import.source import REFUSALS
from brisknet._io._import.tensors import LARGEST_TENSOR, Constant, Node, Traced

_MOST_LAYERS = 30_000  # one recurrent operator can unroll into thousands


def array_of(tensor: Any) -> Array:
    try:
        return onnx.numpy_helper.to_array(tensor)
    except REFUSALS as error:
        raise damaged(f"the tensor {tensor.name!r} cannot be read ({error})") from None


def _attribute(attribute: Any) -> Any:
    value = onnx.helper.get_attribute_value(attribute)
    if isinstance(value, onnx.TensorProto):
        return array_of(value)
    if isinstance(value, list):
        return [item.decode() if isinstance(item, bytes) else item for item in value]
    return value.decode() if isinstance(value, bytes) else value


def kind_of(node: Any) -> str:
    return str(node.op_type if node.domain in ("", "ai.onnx") else f"{node.domain}.{node.op_type}")


class Walk:
    """One pass through a model. A value of None is a result of something in `problems`."""

    def __init__(self, rules: Mapping[str, Callable[..., Any]], opset: int, weights: int) -> None:
        self.problems: dict[str, list[str]] = defaultdict(list)
        self._rules, self._opset = rules, opset
        self._nodes: set[Node] = set()
        # A few bytes can describe any amount of work, so count all that the operators make, and
        # every use of a constant, since a layer copies it.
        self._room = {Traced: MOST_VALUES, Constant: 2 * LARGEST_TENSOR + 8 * weights}

    def run(
        self, nodes: Sequence[Any], values: MutableMapping[str, Any], outputs: Sequence[str]
    ) -> list[Any]:
        """Return the outputs. A value leaves `values` after its last reader."""
        last_readers = {name: i for i, node in enumerate(nodes) for name in reads(node)}
        last_readers |= dict.fromkeys(outputs, -1)
        for index, node in enumerate(nodes):
            if missing := [name for name in node.input if name and name not in values]:
                raise damaged(f"{missing[0]!r} is read before it is computed")
            if kind_of(node) == "If" and isinstance(
                condition := values.get("".join(node.input)), Constant
            ):
                results = self._branch(node, condition, values)
            else:
                results = self._results(node, values, f"node {node.name or index!r}")
            values.update(
                dict.fromkeys(node.output) | dict(zip(node.output, results, strict=False))
            )
            for name in node.input:
                if last_readers[name] == index:
                    values.pop(name, None)
        if missing := [name for name in outputs if name not in values]:
            raise damaged(f"nothing computes the output {missing[0]!r}")
        return [values[name] for name in outputs]

    def _branch(
        self, node: Any, condition: Constant, values: MutableMapping[str, Any]
    ) -> Sequence[Any]:
        """Follow a branch on shapes or settings, as exporters write around a squeeze."""
        taken = "then_branch" if condition.array.any() else "else_branch"
        graph = next((each.g for each in node.attribute if each.name == taken), None)
        if graph is None:
            raise damaged(f"the node {node.name!r} has no {taken}")
        own = {each.name: Constant(array_of(each)) for each in graph.initializer}
        return self.run(graph.node, ChainMap(own, values), [each.name for each in graph.output])

    def _results(self, node: Any, values: Mapping[str, Any], place: str) -> Sequence[Any]:
        results: Sequence[Any] = []
        try:
            results = self._apply(node, values)
        except REFUSALS as error:
            self.problems[f"{kind_of(node)}: {error}"].append(place)
        used = [values[name] for name in node.input if isinstance(values.get(name), Constant)]
        for x in (*used, *results):
            if not callable(x):
                self._room[type(x)] -= x.array.size * (-8 if node.op_type == "Constant" else 1)
        pending = [x.node for x in results if isinstance(x, Traced)]
        while pending:
            if (made := pending.pop()) not in self._nodes:
                self._nodes.add(made)
                pending += made.inputs
        check_count("layers in its translation, or more", len(self._nodes), _MOST_LAYERS)
        if min(self._room.values()) < 0:
            raise ValueError("its tensors are too large, all together, to be translated.")
        return results

    def _apply(self, node: Any, values: Mapping[str, Any]) -> Sequence[Any]:
        if kind_of(node) not in self._rules:
            is_control = node.op_type in ("If", "Loop", "Scan")
            raise ValueError("control flow" if is_control else "no such operator")
        if any(name and values[name] is None for name in node.input):
            return []
        operands = [values[name] if name else None for name in node.input]
        attributes = {each.name: _attribute(each) for each in node.attribute}
        operator = Operator(attributes, self._opset, len(node.output))
        result = self._rules[node.op_type](operator, *(x() if callable(x) else x for x in operands))
        results = result if isinstance(result, (list, tuple)) else [result]
        if any(node.output[len(results) :]):
            raise ValueError(f"only its first {len(results)} output(s) are supported")
        return results
