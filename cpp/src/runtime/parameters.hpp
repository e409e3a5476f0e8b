#pragma once

#include <array>
#include <vector>

#include "brisknet/network.hpp"
#include "kernels/buffer.hpp"
#include "runtime/graph.hpp"

namespace brisknet::BRISKNET_VARIANT {

/// Every parameter of a network in one buffer, which gradients and moments mirror.
class Parameters {
 public:
  /// Draws the initial weights.
  Parameters(const Architecture& architecture, Key seed);

  [[nodiscard]] Index size() const { return stores_[0].size(); }
  [[nodiscard]] Real* weights() const { return stores_[0].data(); }
  /// Allocated at first use, so a network that only predicts holds only its weights.
  Real* store(Store which);
  std::vector<Tensor> tensors(Store which);

  void clear_moments();
  /// Over the weight matrices of the frozen layers, or of all.
  [[nodiscard]] double sum_of_squared_weights(bool frozen_only) const;
  [[nodiscard]] bool statistics_finite() const;

 private:
  struct Listed : Parameter {
    bool trainable;
  };
  std::vector<Listed> list_;
  std::array<Buffer<Real>, 4> stores_;
};

std::vector<std::string> initializers();

}  // namespace brisknet::BRISKNET_VARIANT
