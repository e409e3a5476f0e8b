#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "infer/predictor.hpp"
#include "platform/threads.hpp"

namespace brisknet::BRISKNET_VARIANT {

/// Serves predictions to any number of threads. A caller waits for no other, and finishes with the
/// weights that it began with, whatever is published meanwhile.
class Inference {
 public:
  using Weights = std::shared_ptr<const Buffer<Real>>;

  /// `usual` is the program for the graph's own outputs.
  Inference(const Architecture& architecture, std::shared_ptr<const Program> usual,
            Weights weights);

  /// Makes later predictions use these weights, which only `overwrite` may change.
  void publish(Weights weights) noexcept;
  /// If only their publisher has the weights too, calls `write` while no prediction can begin.
  /// Returns whether it did.
  bool overwrite(const std::function<void()>& write);

  [[nodiscard]] Weights weights();

  /// Returns whether all the inputs that it read were finite.
  bool run(const Request& request, const Prediction& prediction, Threading& threading);

 private:
  /// One program, its plan for the present weights if a caller has made it, and idle workspaces.
  struct Entry {
    std::shared_ptr<const Program> program;
    std::shared_ptr<const Plan> plan{};
    std::vector<std::unique_ptr<Predictor>> idle{};
  };

  std::unique_ptr<Predictor> borrow(const Request& request);
  void give_back(const Request& request, std::unique_ptr<Predictor> predictor);
  void drop_plans() noexcept;
  Entry* find(const Request& request);

  const Architecture& architecture_;
  Weights weights_;
  std::vector<Entry> entries_;
  Mutex mutex_;  // never held while a prediction is computed
};

}  // namespace brisknet::BRISKNET_VARIANT
