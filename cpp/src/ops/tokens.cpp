// Learned vectors for the tokens of a sequence, and for their positions.
#include <algorithm>
#include <numeric>

#include "ops/core/schema.hpp"
#include "platform/buffer.hpp"
#include "simd/vec.hpp"

namespace brisknet::BRISKNET_VARIANT {
namespace {

constexpr double embedding_spread = 0.05;  // small, so that what is learned soon outweighs it

/// Looks tokens up as it reads them from the caller's data, so they never pass through floats.
class EmbeddingNode final : public Node {
 public:
  explicit EmbeddingNode(const Site& site)
      : Node(site, site.output_layout()),
        source_(site.inputs[0].source),
        uses_(learns ? (output.ragged() ? site.full_rows : site.batch_rows) * output.lines() : 0),
        sorted_uses_(uses_.size()),
        bucket_starts_(learns ? parameters[0].rows / bucket_rows + 3 : 0) {
    inputs.clear();
    parameters[0].summation = ParameterUse::by_blocks;
  }

  [[nodiscard]] Tasks tasks() const override {
    Tasks tasks = Node::tasks();
    tasks.backward = {task<&EmbeddingNode::backward>(this, 0, Task::batch)};
    return tasks;
  }

  void forward(const Work& work) const override {
    const ConstBlock table = work.weights(parameters[0]);
    const Block vectors = work.output();
    for_each_token(work, [=](Index line, Index token) {
      for (Index c = 0; c < table.columns; c += lanes)
        store(vectors.row(line) + c, load(table.row(token) + c));
    });
  }

  /// Sorts the batch's tokens into buckets of the table's rows, and keeps their order within each.
  void backward(const Work& batch) const override {
    Index* const starts = bucket_starts_.data();
    std::fill_n(starts, bucket_starts_.size(), 0);
    // Counted two places on, so that filling moves each bucket's start into its own place.
    for_each_token(batch, [&](Index line, Index token) {
      uses_.data()[line] = {token, line};
      ++starts[token / bucket_rows + 2];
    });
    std::partial_sum(starts, starts + bucket_starts_.size(), starts);
    for (const Use& use : std::span(uses_.data(), batch.delta().rows))
      sorted_uses_.data()[starts[use.token / bucket_rows + 1]++] = use;
  }

  void batch_gradient(const Work& batch, Index /*parameter*/, Index first_row,
                      Block to) const override {
    const ConstBlock deltas = batch.delta();
    const Index end = first_row + to.rows;
    fill(to, 0);
    for (Index i = bucket_starts_.data()[first_row / bucket_rows];
         i < bucket_starts_.data()[ceil_div(end, bucket_rows)]; ++i) {
      const auto [token, line] = sorted_uses_.data()[i];
      if (token < first_row || token >= end) continue;
      Real* const sum = to.row(token - first_row);
      for (Index c = 0; c < to.columns; c += lanes)
        store(sum + c, load(sum + c) + load(deltas.row(line) + c));
    }
  }

 private:
  static constexpr Index bucket_rows = 32;

  struct Use {
    Index token;
    Index line;
  };

  /// Calls `visit(line, token)`. A value that is no token is reported, and read as 0.
  template <typename Visit>
  void for_each_token(const Work& work, Visit visit) const {
    const Input& data = work.batch.inputs[source_];
    const Selection rows = work.selection();
    Entry* const tokens = work.scratch.packing.entries;
    for (Index row = 0, line = 0; row < rows.count; ++row) {
      const Matrix steps = steps_of(data, rows[row]);
      for (Index first = 0; first < steps.rows; first += Packing::most_entries) {
        const std::span some(tokens, std::min(Packing::most_entries, steps.rows - first));
        if (!gather_indices(steps, first, parameters[0].rows, some))
          work.batch.fault = Fault::bad_token;
        for (const Entry& token : some) visit(line++, token.index);
      }
    }
  }

  /// One row's tokens as a column.
  static Matrix steps_of(const Input& data, Index row) {
    if (const auto* sequences = std::get_if<Sequences>(&data)) return (*sequences)[row];
    const auto& all = std::get<Matrix>(data);
    return {static_cast<const std::byte*>(all.data) + row * all.row_stride,
            all.element,
            all.columns,
            1,
            all.column_stride,
            0};
  }

  Index source_;
  // Only training uses them.
  Buffer<Use> uses_;
  Buffer<Use> sorted_uses_;
  Buffer<Index> bucket_starts_;
};

Inferred infer_embedding(Arguments& arguments, Shapes inputs) {
  const Shape& shape = inputs[0];
  if (shape.size() > 2 || (shape.size() == 2 && shape[1] != 1)) {
    throw ShapeError(
        "it takes one whole number at each step, as (steps,). Give each kind of token an Input of "
        "its own.");
  }
  const Index size = arguments.integer("size");
  return {{shape[0], size},
          {{.name = "W",
            .shape = {arguments.integer("tokens"), size},
            .role = Parameter::weights,
            .spread = embedding_spread}}};
}

/// z[t] = x[t] + W[t]
class PositionNode final : public Node {
 public:
  explicit PositionNode(const Site& site) : Node(site, site.given().with_channel_columns()) {
    require(!site.streams, "a position embedding is for attention, which cannot stream");
    needs = {.inputs = false, .passes_delta = 1};
  }

  void forward(const Work& work) const override {
    for (Index row = 0; row < work.rows; ++row) {
      const Work one = work.middle_rows(row, 1);
      add(one.input(), work.weights(parameters[0]), one.output());
    }
  }

  void backward(const Work& work) const override {
    if (!learns) return;
    work.for_each_slice([&](const SliceWork& slice) {
      const Block sums = slice.gradient(parameters[0]);
      if (!slice.accumulates()) fill(sums, 0);
      for (Index row = 0; row < slice.rows; ++row)
        add(slice.middle_rows(row, 1).delta(), sums, sums);
    });
  }
};

Inferred infer_positions(Arguments& arguments, Shapes inputs) {
  require_sequence(inputs[0]);
  const Index longest = arguments.integer("longest");
  if (inputs[0][0] > longest) {
    throw ShapeError(std::string("it takes at most ").append(std::to_string(longest)) +
                     " steps. Raise `longest`, or cut the sequences short.");
  }
  return {.output = inputs[0],
          .parameters = {{.name = "W",
                          .shape = {longest, inputs[0][1]},
                          .role = Parameter::weights,
                          .spread = embedding_spread}},
          .longest = longest};
}

}  // namespace

Schemas tokens_schemas() {
  Schema embedding =
      any_length({"embedding", {{"tokens"}, {"size"}}, infer_embedding, make<EmbeddingNode>});
  embedding.reads_tokens = true;
  return {embedding,
          any_length({"position_embedding", {{"longest"}}, infer_positions, make<PositionNode>})};
}

}  // namespace brisknet::BRISKNET_VARIANT
