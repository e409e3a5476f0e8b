#include <utility>

#include "graph/program.hpp"
#include "ops/core/fusion.hpp"

namespace brisknet::BRISKNET_VARIANT {
namespace {

/// Returns whether `node` now does the work of `next` too.
bool merge(Node& node, Instruction& next) {
  if (next.is_activation) {
    if (!node.activation->is_linear() || node.needs.output) return false;
    auto* const finishing = dynamic_cast<Finishing*>(&node);
    if (finishing != nullptr && finishing->take_activation(*next.node->activation)) return true;
    node.activation = next.node->activation;
    node.activation_parameter = next.node->activation_parameter;
    node.work_per_row += next.node->work_per_row;
    return true;
  }
  if (node.absorb(next.node)) return true;
  // A ReLU commutes with a max-pool, and has fewer values to visit after it.
  if (node.has_relu() && dynamic_cast<MaxPooling*>(next.node.get()) != nullptr) {
    std::swap(node.activation, next.node->activation);
  }
  return false;
}

/// Whether an instruction adds two values of one layout. Only then are both deltas its own.
bool is_sum(const Instruction& instruction) {
  return instruction.inputs.size() == 2 && instruction.node->needs.passes_delta == 0b11;
}

/// Lets the node that makes one term of a sum add the other, if it can. It then runs in the sum's
/// place, where both terms are ready.
bool take_over_sum(Instruction& term, Instruction& sum, Index other) {
  auto* const finishing = dynamic_cast<Finishing*>(term.node.get());
  if (finishing == nullptr || !term.node->activation->is_linear() || !finishing->take_residual())
    return false;
  sum.node = std::move(term.node);
  sum.inputs = {term.inputs[0], other};
  return true;
}

}  // namespace

void fuse(Program& program) {
  std::vector<Index> readers(program.values.size());
  for (const Instruction& instruction : program.instructions) {
    for (const Index input : instruction.inputs) ++readers[input];
  }
  std::vector<Instruction*> producers(program.values.size());
  for (Instruction& next : program.instructions) {
    if (next.output == absent) continue;
    for (Index side = 0; side < 2 && is_sum(next); ++side) {
      const Index term = next.inputs[side];
      if (readers[term] == 1 && producers[term] != nullptr &&
          take_over_sum(*producers[term], next, next.inputs[1 - side]))
        break;
    }
    const bool is_only_reader = next.inputs.size() == 1 && readers[next.inputs[0]] == 1;
    Instruction* const before = is_only_reader ? producers[next.inputs[0]] : nullptr;
    const bool merged = before != nullptr && merge(*before->node, next);
    producers[next.output] = merged ? before : &next;
    if (!merged) continue;
    before->output = next.output;
    next.node.reset();
  }
  std::erase_if(program.instructions,
                [](const Instruction& instruction) { return !instruction.node; });
}

}  // namespace brisknet::BRISKNET_VARIANT
