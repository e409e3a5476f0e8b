#include <utility>

#include "graph/program.hpp"
#include "ops/core/fusion.hpp"

namespace brisknet::BRISKNET_VARIANT {
namespace {

/// Returns whether `node` now does the work of `next` too.
bool merge(Node& node, Instruction& next) {
  if (next.is_activation) {
    if (!node.activation->is_linear() || node.needs.output) return false;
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

}  // namespace

void fuse(Program& program) {
  std::vector<Index> readers(program.values.size());
  for (const Instruction& instruction : program.instructions) {
    for (const Index input : instruction.inputs) ++readers[input];
  }
  std::vector<Instruction*> producers(program.values.size());
  for (Instruction& next : program.instructions) {
    if (next.output == absent) continue;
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
