// The first half of a step: forward, loss and backward, with threads dividing the batch's rows.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "runtime/criterion.hpp"
#include "runtime/workspace.hpp"
#include "system/team.hpp"
#include "system/tuner.hpp"
#include "system/watch.hpp"

namespace brisknet::BRISKNET_VARIANT {

/// Who runs a step, and how.
struct Crew {
  Team& team;
  Strategy strategy;
  Watch& watch;
};

/// One batch, with what its loss needs.
struct Batch {
  Step step;
  const Dataset& data;
  const Criterion& criterion;
  double divisor;
};

class Backpropagation {
 public:
  Backpropagation(Graph& graph, bool custom_loss, Index extra_scratch);

  /// How many slices a batch is cut into. It depends on shapes alone, as the bits depend on it.
  static Index count_slices(const Graph& prediction_graph, Index batch_rows);

  [[nodiscard]] Workspace& workspace() { return workspace_; }
  /// Whether threads could share each large layer instead of the rows.
  [[nodiscard]] bool divides_by_columns() const;

  /// Completes a step's description with where its slices' sums go.
  void slice(Step& step) const;
  /// Returns the loss, and leaves deltas and partial gradients for the update.
  double run(const Batch& batch, const Crew& crew);

 private:
  /// Work on some rows that needs no other rows.
  struct Action {
    enum Kind : std::uint8_t {
      read,
      survey_input,
      multiply_parts,
      forward,
      loss,
      survey_delta,
      backward
    };
    Kind kind;
    Index node = 0;
  };
  /// The actions that all rows finish before one thread looks at the whole batch.
  using Phase = std::vector<Action>;
  using Actions = std::span<const Action>;

  static std::vector<Phase> plan_phases(const Graph& graph, bool custom_loss);

  void run_by_rows(Actions actions, const Batch& batch, const Crew& crew);
  /// Threads share the columns of each large layer, and the rows of all else.
  void run_by_columns(Actions actions, const Batch& batch, const Crew& crew);
  [[nodiscard]] bool divides(Action action, Index rows) const;
  void perform(Action action, const Batch& batch, const Piece& piece, Share share = {});
  void join(Action last, const Batch& batch);
  void apply_loss(const Batch& batch, const Piece& piece);
  void apply_custom_loss(const Batch& batch);
  [[nodiscard]] double work_of(Action action, Index rows) const;

  struct alignas(target::cache_line_bytes) SliceLoss {
    double value;
  };

  Graph& graph_;
  std::vector<Phase> phases_;
  Index slice_rows_;
  Index piece_rows_;  // the most that a thread takes through the nodes at once
  Workspace workspace_;
  Buffer<Real> partials_;
  std::vector<SliceLoss> slice_losses_;
  Buffer<Real> custom_gradient_;
  Buffer<std::int64_t> custom_rows_;
};

}  // namespace brisknet::BRISKNET_VARIANT
