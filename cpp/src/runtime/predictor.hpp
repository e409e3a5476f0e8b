#pragma once

#include <cstdint>
#include <functional>
#include <utility>
#include <vector>

#include "runtime/criterion.hpp"
#include "runtime/parameters.hpp"
#include "runtime/workspace.hpp"
#include "system/team.hpp"
#include "system/tuner.hpp"
#include "system/watch.hpp"

namespace brisknet::BRISKNET_VARIANT {

/// Takes any number of rows forward, a piece at a time. One caller uses it at a time.
class Predictor {
 public:
  Predictor(const Architecture& architecture, const GraphOptions& options);

  [[nodiscard]] const Graph& graph() const { return graph_; }

  /// Brings whatever is derived from the weights up to their `version`.
  void follow(const Parameters& parameters, std::uint64_t version);

  struct Request {
    const Inputs& inputs;
    Selection rows;
    Real* outputs;
    int max_threads;
    const std::function<void()>& poll;
    // To evaluate as well:
    const Dataset* data = nullptr;
    const Criterion* criterion = nullptr;
    const Activation* absorbed = nullptr;  ///< applied after the loss has read z
  };
  struct Result {
    bool inputs_finite;
    double loss;
  };
  Result run(const Request& request);

 private:
  /// What the parts of one call share.
  struct Call {
    const Request& request;
    Step step;
    Watch watch;
    double divisor;
    std::atomic<bool> inputs_finite = true;
  };

  /// A loss is summed piece by piece, so the size of its pieces must not depend on the team.
  [[nodiscard]] Index judged_rows(Index rows) const;
  void run_by_rows(Call& call, Team& team);
  /// `team`, if any, shares the columns of each large layer.
  void run_piece(Call& call, const Piece& piece, Team* team);

  Graph graph_;
  Index piece_rows_;
  Workspace workspace_;
  Real* weights_ = nullptr;
  Buffer<Real> folded_weights_;
  std::uint64_t version_ = 0;
  Tuner tuner_;
  std::pair<Index, int> tuned_for_;  // rows and threads
  std::vector<double> losses_;       // of each piece, to be added in order
};

}  // namespace brisknet::BRISKNET_VARIANT
