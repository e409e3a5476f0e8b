#include "runtime/backpropagation.hpp"

#include <algorithm>
#include <bit>

namespace brisknet::BRISKNET_VARIANT {
namespace {

constexpr Index most_rows_by_columns = 288;  // more rows repay each thread's reading of all weights

/// Whether anything reads a row's activations after the phase that made them.
bool needs_whole_batch(const Graph& graph, std::size_t phases) {
  const auto unsliced = [](const NodePointer& node) {
    return node->learns && !node->parameters[0].sliced;
  };
  return phases > 1 || graph.options.purpose == Purpose::trace ||
         std::ranges::any_of(graph.nodes, unsliced);
}

}  // namespace

Index Backpropagation::count_slices(const Graph& prediction_graph, Index batch_rows) {
  constexpr Index most = 16;  // each slice adds a partial gradient to be summed
  constexpr double least_work = 100'000;
  // Fewer rows than this waste the register tile. An image brings many rows of pixels.
  const bool images = std::ranges::any_of(
      prediction_graph.nodes, [](const NodePointer& node) { return node->output.lines() > 1; });
  const Index by_rows = std::max(batch_rows / (images ? 8 : 16), std::min<Index>(batch_rows, 2));
  const double by_work = static_cast<double>(prediction_graph.work_per_row) *
                         static_cast<double>(batch_rows) / least_work;
  const double count = std::clamp(by_work, 1.0, static_cast<double>(std::min(by_rows, most)));
  return static_cast<Index>(std::bit_floor(static_cast<std::size_t>(count)));
}

Backpropagation::Backpropagation(Graph& graph, bool custom_loss, Index extra_scratch)
    : graph_(graph),
      phases_(plan_phases(graph, custom_loss)),
      slice_rows_(ceil_div(graph.options.batch_rows, graph.options.slices)),
      piece_rows_(std::min(Workspace::piece_rows(graph), graph.options.batch_rows)),
      workspace_(
          graph, needs_whole_batch(graph, phases_.size()) ? graph.options.batch_rows : piece_rows_,
          needs_whole_batch(graph, phases_.size()),
          std::max(extra_scratch,
                   Criterion::scratch_size(piece_rows_, graph.layout(graph.size()).width()))),
      partials_(graph.partials_per_slice * graph.options.slices),
      slice_losses_(graph.options.slices) {
  if (!custom_loss) return;
  custom_gradient_.reserve(graph.options.batch_rows * graph.layout(graph.size()).width());
  custom_rows_.reserve(graph.options.batch_rows);
}

std::vector<Backpropagation::Phase> Backpropagation::plan_phases(const Graph& graph,
                                                                 bool custom_loss) {
  std::vector<Phase> phases{{{Action::read}}};
  const auto add = [&](Action::Kind survey, Action::Kind kind, Index node) {
    if (graph.nodes[node]->spans_batch) {
      phases.back().push_back({survey, node});
      phases.emplace_back();
    }
    phases.back().push_back({kind, node});
  };
  for (Index node = 0; node < graph.size(); ++node) {
    if (graph.nodes[node]->input_parts > 1) phases.back().push_back({Action::multiply_parts, node});
    add(Action::survey_input, Action::forward, node);
  }
  phases.back().push_back({Action::loss});
  if (custom_loss) phases.emplace_back();
  for (Index node = graph.size() - 1; node >= 0; --node) {
    if (node >= graph.first_delta || graph.nodes[node]->learns) {
      add(Action::survey_delta, Action::backward, node);
    }
  }
  return phases;
}

bool Backpropagation::divides_by_columns() const {
  const Index rows = graph_.options.batch_rows;
  const auto has_large_layer = [&](const Phase& phase) {
    return std::ranges::any_of(phase, [&](Action action) { return divides(action, rows); });
  };
  // Either way, a slice must be summed in one go.
  return rows <= most_rows_by_columns && slice_rows_ <= piece_rows_ &&
         needs_whole_batch(graph_, phases_.size()) && std::ranges::any_of(phases_, has_large_layer);
}

void Backpropagation::slice(Step& step) const {
  step.slice_rows = slice_rows_;
  step.partials = partials_.data();
  step.partials_per_slice = graph_.partials_per_slice;
}

double Backpropagation::run(const Batch& batch, const Crew& crew) {
  if (std::ranges::any_of(graph_.nodes, &Node::derives)) {
    const int parts = crew.strategy.threads;
    crew.team.run(parts, [&](int part) {
      for (const NodePointer& node : graph_.nodes) {
        if (node->derives) node->derive(batch.step.weights, {part, parts});
      }
    });
  }
  for (const Phase& phase : phases_) {
    if (crew.strategy.by_columns) {
      run_by_columns(phase, batch, crew);
    } else {
      run_by_rows(phase, batch, crew);
    }
    crew.watch.rethrow();
    if (&phase != &phases_.back()) join(phase.back(), batch);
  }
  if (batch.criterion.is_custom()) return slice_losses_[0].value;
  double loss = 0;
  for (Index slice = 0; slice < batch.step.slices(); ++slice) loss += slice_losses_[slice].value;
  return loss;
}

void Backpropagation::run_by_rows(Actions actions, const Batch& batch, const Crew& crew) {
  const Index slices = batch.step.slices();
  const int parts = static_cast<int>(std::min<Index>(crew.strategy.threads, slices));
  // A piece is whole slices or a fixed part of one, so a slice is always summed the same way.
  const Index run = std::max<Index>(1, piece_rows_ / slice_rows_) * slice_rows_;
  const Index piece_rows = ceil_div(run, ceil_div(run, piece_rows_));

  crew.team.run(parts, [&](int part) {
    const Share share{part, parts};
    const Index end = std::min(share.end(slices) * slice_rows_, batch.step.rows.count);
    for (Index first = share.begin(slices) * slice_rows_; first < end; first += run) {
      const Index run_end = std::min(first + run, end);
      for (Index position = first; position < run_end; position += piece_rows) {
        const Piece piece{batch.step, position, std::min(piece_rows, run_end - position), part};
        for (const Action action : actions) {
          if (crew.watch.interrupts(part, work_of(action, piece.rows))) return;
          perform(action, batch, piece);
        }
      }
    }
  });
}

void Backpropagation::run_by_columns(Actions actions, const Batch& batch, const Crew& crew) {
  const Piece all{batch.step, 0, batch.step.rows.count, 0};
  const int parts = crew.strategy.threads;
  while (!actions.empty()) {
    const auto divided =
        std::ranges::find_if(actions, [&](Action a) { return divides(a, all.rows); });
    if (divided != actions.begin()) run_by_rows({actions.begin(), divided}, batch, crew);
    if (divided == actions.end() || crew.watch.interrupts(0, work_of(*divided, all.rows))) return;
    crew.team.run(parts, [&](int part) { perform(*divided, batch, all, {part, parts}); });
    actions = {divided + 1, actions.end()};
  }
}

bool Backpropagation::divides(Action action, Index rows) const {
  const bool in_parts = graph_.size() > 0 && graph_.nodes[action.node]->input_parts > 1;
  switch (action.kind) {
    case Action::read:
    case Action::multiply_parts:
      return in_parts;
    case Action::forward:
      return !in_parts && workspace_.worth_dividing(action.node, rows);
    case Action::backward:
      return action.node >= graph_.first_delta && workspace_.worth_dividing(action.node, rows);
    default:
      return false;
  }
}

double Backpropagation::work_of(Action action, Index rows) const {
  const bool at_node = action.kind != Action::read && action.kind != Action::loss;
  return static_cast<double>(rows * (at_node ? graph_.nodes[action.node]->work_per_row : 256));
}

void Backpropagation::perform(Action action, const Batch& batch, const Piece& piece, Share share) {
  switch (action.kind) {
    case Action::read:
      return workspace_.read_input(piece, share);
    case Action::survey_input:
      return graph_.nodes[action.node]->survey_input(workspace_.work(action.node, piece));
    case Action::multiply_parts:
      return graph_.nodes[action.node]->multiply_parts(workspace_.work(action.node, piece, share));
    case Action::forward:
      return workspace_.forward(action.node, piece, share);
    case Action::loss:
      return apply_loss(batch, piece);
    case Action::survey_delta:
      return graph_.nodes[action.node]->survey_delta(workspace_.work(action.node, piece));
    case Action::backward:
      return workspace_.backward(action.node, piece, share);
  }
}

void Backpropagation::join(Action last, const Batch& batch) {
  if (last.kind == Action::survey_input) {
    graph_.nodes[last.node]->sum_input_surveys(batch.step);
  } else if (last.kind == Action::survey_delta) {
    graph_.nodes[last.node]->sum_delta_surveys(batch.step);
  } else {
    apply_custom_loss(batch);
  }
}

void Backpropagation::apply_loss(const Batch& batch, const Piece& piece) {
  if (batch.criterion.is_custom()) return;
  const Index last = graph_.size();
  const Block outputs = workspace_.values(last, piece);
  const Block delta = workspace_.delta(last, piece);
  for_each_segment(batch.step, piece.position, piece.rows, [&](const Segment& segment) {
    const double loss = batch.criterion.apply(
        batch.data, batch.step.rows.middle(piece.position + segment.first, segment.rows),
        batch.divisor, outputs.middle_rows(segment.first, segment.rows),
        delta.middle_rows(segment.first, segment.rows), workspace_.scratch(piece.part));
    double& total = slice_losses_[segment.slice].value;
    total = segment.accumulate() ? total + loss : loss;
  });
  apply_gate(workspace_.gate(last, piece), delta);
}

void Backpropagation::apply_custom_loss(const Batch& batch) {
  const Index last = graph_.size();
  const Piece all{batch.step, 0, batch.step.rows.count, 0};
  const Block outputs = workspace_.values(last, all);
  const std::span rows(custom_rows_.data(), all.rows);
  for (Index i = 0; i < all.rows; ++i) rows[i] = batch.step.rows[i];
  {
    constexpr Index bytes = sizeof(Real);
    const Subnormals mode(Subnormals::keep);
    slice_losses_[0].value = batch.criterion.objective.custom(
        {outputs.data, Element::of<Real>(), all.rows, outputs.columns, outputs.stride * bytes,
         bytes},
        rows, std::span(custom_gradient_.data(), all.rows * outputs.columns));
  }
  copy_from_packed(custom_gradient_.data(), workspace_.delta(last, all));
  apply_gate(workspace_.gate(last, all), workspace_.delta(last, all));
}

}  // namespace brisknet::BRISKNET_VARIANT
