#include "ops/core/node.hpp"

#include <utility>

#include "platform/buffer.hpp"

namespace brisknet::BRISKNET_VARIANT {

Node::Node(const Layout& layout)
    : inputs{layout}, output(layout), work_per_row(4 * layout.example_size()) {}

Node::Node(const Site& site, const Layout& layout) : Node(layout) {
  for (const Parameter& parameter : site.parameters) {
    parameters.emplace_back(parameter);
    learns |= site.learns && parameter.learns();
  }
}

Tasks Node::tasks() const {
  const auto forward_and_activate = [this](const Work& work) {
    forward(work);
    activate(work);
  };
  return {.forward = {{forward_and_activate, work_per_row}},
          .backward = {task<&Node::backward>(this, work_per_row)}};
}

void Node::activate(const Work& work) const {
  if (!activation->is_linear()) activate(work, work.columns(output.width()));
}

void Node::activate(const Work& work, Range columns) const {
  if (activation->is_linear()) return;
  const auto [first, count] = columns;
  Real* const slopes = work.block(work.binding.slopes).data;
  activation->apply(work.output().middle_columns(first, count),
                    slopes == nullptr ? nullptr : slopes + first, activation_parameter);
}

Index Node::reserve_constants(Index size) {
  Buffer<Real>::check_fits(size);
  return std::exchange(constants_size, constants_size + round_up(size, per_cache_line));
}

}  // namespace brisknet::BRISKNET_VARIANT
