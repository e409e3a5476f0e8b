#pragma once

#include <memory>
#include <utility>

#include "graph/program.hpp"
#include "platform/buffer.hpp"

namespace brisknet::BRISKNET_VARIANT {

/// A program for prediction with one version of the weights, and all that its nodes derive from
/// them. It never changes, so any number of callers share it.
struct Plan {
  Plan(const Program& program, std::shared_ptr<const Buffer<Real>> version, Scratch scratch)
      : weights(std::move(version)), constants(program.constants_size) {
    const Batch batch{.weights = weights->data(), .constants = constants.data()};
    for (const BoundTask& task : program.prepare)
      task.run({batch, *task.binding, 0, 0, nullptr, 0, scratch});
  }

  std::shared_ptr<const Buffer<Real>> weights;
  Buffer<Real> constants;
};

}  // namespace brisknet::BRISKNET_VARIANT
