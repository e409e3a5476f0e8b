#include "runtime/predictor.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <numeric>
#include <utility>

namespace brisknet::BRISKNET_VARIANT {
namespace {

constexpr double least_work_per_thread = 100'000;
constexpr double work_worth_a_wake = 5e6;  // about a hundred microseconds

Index output_width(const Graph& graph) { return graph.layout(graph.size()).width(); }

}  // namespace

Predictor::Predictor(const Architecture& architecture, const GraphOptions& options)
    : graph_(architecture, options),
      piece_rows_(Workspace::piece_rows(graph_)),
      workspace_(graph_, piece_rows_, false,
                 Criterion::scratch_size(piece_rows_, output_width(graph_))) {}

void Predictor::follow(const Parameters& parameters, std::uint64_t version) {
  if (version == version_) return;
  weights_ = parameters.weights();
  if (!graph_.folds.empty()) {
    folded_weights_.reserve(graph_.parameter_count);
    std::copy_n(parameters.weights(), graph_.parameter_count, folded_weights_.data());
    weights_ = folded_weights_.data();
    for (const auto& [node, into] : graph_.folds) node->fold_into(*into, weights_);
  }
  for (const NodePointer& node : graph_.nodes) node->derive(weights_, {});
  version_ = version;
}

Predictor::Result Predictor::run(const Request& request) {
  const Index rows = request.rows.count;
  const bool judged = request.criterion != nullptr;
  Call call{request,
            {.weights = weights_, .inputs = &request.inputs, .rows = request.rows},
            Watch(request.poll),
            judged ? request.criterion->divisor(*request.data, request.rows) : 1};
  if (judged) losses_.assign(ceil_div(rows, judged_rows(rows)), 0);

  // Each thread reads all the weights for its rows, which few rows do not repay.
  Index divided_work = 0;
  if (rows <= std::min(judged ? judged_rows(rows) : piece_rows_, Index{32} * request.max_threads)) {
    for (Index node = 0; node < graph_.size(); ++node) {
      if (workspace_.worth_dividing(node, rows)) divided_work += graph_.nodes[node]->work_per_row;
    }
  }
  const bool by_columns = rows == 1 ? divided_work > 0 : 2 * divided_work > graph_.work_per_row;
  const double work = by_columns ? static_cast<double>(divided_work * rows)
                                 : static_cast<double>(graph_.work_per_row + 256) *
                                       static_cast<double>(rows == 1 ? 0 : rows);
  const int useful =
      static_cast<int>(std::clamp<double>(work / least_work_per_thread, 1, request.max_threads));
  // A brief call gains or loses by threads as the cores' placement and load have it, so time it.
  const bool timed = useful > 1 && work < work_worth_a_wake;
  if (timed && std::exchange(tuned_for_, {rows, useful}) != std::pair(rows, useful)) {
    tuner_ = Tuner(std::array{Strategy{useful}, Strategy{1}});
  }
  Team team(timed ? tuner_.current().threads : useful, timed ? Team::brief : Team::lasting);
  workspace_.reserve(team.size());

  if (timed) call.watch.read();
  if (by_columns || rows == 1) {
    run_piece(call, {call.step, 0, rows, 0}, &team);
  } else {
    run_by_rows(call, team);
  }
  if (timed) tuner_.record(call.watch.read());
  call.watch.rethrow();
  return {call.inputs_finite, judged ? std::accumulate(losses_.begin(), losses_.end(), 0.0) : 0};
}

Index Predictor::judged_rows(Index rows) const {
  return rows <= 32 ? std::min(rows, piece_rows_)
                    : std::min(piece_rows_, ceil_div(rows, rows < 192 ? 2 : 4));
}

void Predictor::run_by_rows(Call& call, Team& team) {
  const Index rows = call.request.rows.count;
  const Index pieces = round_up(ceil_div(rows, piece_rows_), team.size());
  const Index piece_rows =
      call.request.criterion != nullptr ? judged_rows(rows) : ceil_div(rows, pieces);
  // Parts take rows as they become free, in helpings large enough that the taking costs nothing.
  const Index helping =
      piece_rows * std::clamp<Index>(1'000'000 / (piece_rows * (graph_.work_per_row + 256)), 1,
                                     pieces / team.size());
  std::atomic<Index> next = 0;
  team.run(team.size(), [&](int part) {
    for (Index first = 0; (first = next.fetch_add(helping, std::memory_order_relaxed)) < rows;) {
      for (Index at = first; at < std::min(first + helping, rows); at += piece_rows) {
        run_piece(call, {call.step, at, std::min(piece_rows, rows - at), part}, nullptr);
      }
      if (call.watch.stopped() || !call.inputs_finite) return;
    }
  });
}

void Predictor::run_piece(Call& call, const Piece& piece, Team* team) {
  const Request& request = call.request;
  workspace_.read_input(piece);
  if (!graph_.options.sparse && !all_finite(workspace_.values(0, piece))) {
    call.inputs_finite = false;
    return;
  }
  for (Index node = 0; node < graph_.size(); ++node) {
    const Index work = piece.rows * (graph_.nodes[node]->work_per_row + 256);
    if (call.watch.interrupts(piece.part, static_cast<double>(work))) return;
    if (team != nullptr && team->size() > 1 && workspace_.worth_dividing(node, piece.rows)) {
      const int parts = team->size();
      team->run(parts, [&](int part) { workspace_.forward(node, piece, {part, parts}); });
    } else {
      workspace_.forward(node, piece);
    }
  }

  const Block outputs = workspace_.values(graph_.size(), piece);
  Real* const scratch = workspace_.scratch(piece.part);
  if (request.criterion != nullptr) {
    losses_[piece.position / judged_rows(request.rows.count)] =
        request.criterion->apply(*request.data, request.rows.middle(piece.position, piece.rows),
                                 call.divisor, outputs, {}, scratch);
  }
  if (request.absorbed != nullptr) request.absorbed->apply(outputs, nullptr, 0, scratch);
  copy_to_packed(outputs, request.outputs + piece.position * outputs.columns);
}

}  // namespace brisknet::BRISKNET_VARIANT
