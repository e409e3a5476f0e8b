// Layers that turn some columns of a row into learned vectors, and pass the others on.
#include "kernels/embeddings.hpp"

#include <cmath>
#include <functional>
#include <numeric>

#include "ops/core/schema.hpp"

namespace brisknet::BRISKNET_VARIANT {
namespace {

constexpr Index largest_embedding = 4096;      // keeps every product of sizes far from overflow
constexpr Index most_levels = Index{1} << 24;  // which float32 can tell apart

void require_flat(const Shape& shape, Index columns) {
  if (shape.size() == 1 && shape[0] >= columns) return;
  throw ShapeError("it takes a flat input of at least " + std::to_string(columns) + " columns.");
}

class CategoryNode final : public Node {
 public:
  explicit CategoryNode(const Site& site)
      : Node(site, site.given()), size_(site.arguments.integer("size")) {
    for (const Index levels : site.arguments.integers("levels", 0))
      first_rows_.push_back(first_rows_.back() + levels);
    codes_ = std::ssize(first_rows_) - 1;
    kept_ = input().width() - codes_;
    output = {site.output};
    parameters[0].summation = ParameterUse::by_blocks;
    work_per_row = 8 * output.example_size();
  }

  void forward(const Work& work) const override {
    const ConstBlock table = work.weights(parameters[0]);
    const ConstBlock x = work.input();
    for (Index r = 0; r < work.rows; ++r) {
      Real* to = std::copy_n(x.row(r), kept_, work.output().row(r));
      for (Index c = 0; c < codes_; ++c) {
        const Index row = table_row(x.row(r), c);
        to = row < 0 ? std::fill_n(to, size_, Real{0}) : std::copy_n(table.row(row), size_, to);
      }
    }
  }

  void backward(const Work& work) const override {
    const Block to = work.input_delta();
    for (Index r = 0; to.data != nullptr && r < work.rows; ++r) {
      std::fill_n(std::copy_n(work.delta().row(r), kept_, to.row(r)), codes_, Real{0});
    }
  }

  void batch_gradient(const Work& batch, Index /*parameter*/, Index first_row,
                      Block to) const override {
    const ConstBlock x = batch.input();
    const ConstBlock deltas = batch.delta();
    fill(to, 0);
    for (Index c = 0; c < codes_; ++c) {
      if (first_rows_[c + 1] <= first_row || first_rows_[c] >= first_row + to.rows) continue;
      for (Index r = 0; r < batch.rows; ++r) {
        const Index row = table_row(x.row(r), c) - first_row;
        if (row < 0 || row >= to.rows) continue;
        const Real* const delta = deltas.row(r) + kept_ + c * size_;
        std::transform(delta, delta + size_, to.row(row), to.row(row), std::plus{});
      }
    }
  }

 private:
  /// -1 if the value is not a level's code.
  [[nodiscard]] Index table_row(const Real* example, Index column) const {
    const Real code = example[kept_ + column];
    const auto levels = static_cast<Real>(first_rows_[column + 1] - first_rows_[column]);
    if (!(code >= 0 && code < levels)) return -1;
    const auto level = static_cast<Index>(code);
    return static_cast<Real>(level) == code ? first_rows_[column] + level : -1;
  }

  Index size_;
  Index codes_;
  Index kept_;
  std::vector<Index> first_rows_{0};  // of each column's part of the table, then the end
};

Inferred infer_categories(Arguments& arguments, Shapes inputs) {
  const std::vector<Index> levels = arguments.integers("levels", 0, 1, most_levels);
  const Index size = arguments.integer("size", 1, largest_embedding);
  require_flat(inputs[0], std::ssize(levels));
  const Index rows = std::reduce(levels.begin(), levels.end());
  return {{inputs[0][0] + std::ssize(levels) * (size - 1)},
          {{.name = "W", .shape = {rows, size}, .role = Parameter::weights, .spread = 0.1}}};
}

/// Appends learned functions of some columns. With three parameters, their basis is periodic.
class ExpansionNode final : public Node {
 public:
  explicit ExpansionNode(const Site& site)
      : Node(site, site.given()),
        start_(site.arguments.integer("start", 0)),
        size_(site.arguments.integer("size")) {
    const Index terms = site.arguments.integer("terms");
    const Index cosine = parameters.size() > 1 ? 40 : 0;  // in multiplications
    output = {site.output};
    scratch_size = Expansion::scratch_size(terms, size_);
    work_per_row += terms * padded(parameters[0].columns) * (2 * (size_ + 4) + cosine);
  }

  void forward(const Work& work) const override {
    expansion_forward(expansion(work), work.input(), work.output(), work.scratch.values);
  }

  void backward(const Work& work) const override {
    if (!learns) {
      return expansion_backward(expansion(work), work.input(), work.delta(), nullptr,
                                work.input_delta(), work.scratch.values);
    }
    work.for_each_slice([&](const SliceWork& slice) {
      const ExpansionTensors gradients = tensors([&](const ParameterUse& use) {
        if (!slice.accumulates()) fill(slice.gradient(use), 0);
        return slice.gradient(use);
      });
      expansion_backward(expansion(work), slice.input(), slice.delta(), &gradients,
                         slice.input_delta(), work.scratch.values);
    });
  }

 private:
  template <typename Locate>
  [[nodiscard]] ExpansionTensors tensors(Locate locate) const {
    if (parameters.size() == 1) return {locate(parameters[0])};
    return {locate(parameters[0]), locate(parameters[1]), locate(parameters[2])};
  }

  [[nodiscard]] Expansion expansion(const Work& work) const {
    return {tensors([&](const ParameterUse& use) { return use.in(work.batch.weights); }), start_,
            size_};
  }

  Index start_;
  Index size_;
};

Inferred infer_piecewise(Arguments& arguments, Shapes inputs) {
  const Index columns = arguments.integer("columns");
  const Index size = arguments.integer("size", 1, largest_embedding);
  const Index terms = arguments.integer("terms", 1, largest_embedding);
  require_flat(inputs[0], arguments.integer("start", 0) + columns);
  return {{inputs[0][0] + columns * size}, {{"W", {terms, size, columns}, Parameter::weights}}};
}

Inferred infer_periodic(Arguments& arguments, Shapes inputs) {
  const double frequency_scale = arguments.real("frequency_scale");
  require(frequency_scale > 0, "the frequencies' scale must be above 0");
  Inferred inferred = infer_piecewise(arguments, inputs);
  std::vector<Parameter>& parameters = inferred.parameters;
  const Shape waves{parameters[0].shape[0], parameters[0].shape[2]};
  const double whole_turn = 1 / std::sqrt(12.0);  // the deviation of a uniform phase
  parameters[0].spread = 1 / std::sqrt(3.0 * static_cast<double>(waves[0]));
  parameters.push_back(
      {.name = "phase", .shape = waves, .role = Parameter::bias, .spread = whole_turn});
  parameters.push_back(
      {.name = "frequency", .shape = waves, .role = Parameter::gain, .spread = frequency_scale});
  return inferred;
}

}  // namespace

Schemas embeddings_schemas() {
  const std::vector<Schema::Declared> piecewise{
      {"columns"}, {"size", 4}, {"terms", 16}, {"start", 0}};
  std::vector<Schema::Declared> periodic = piecewise;
  periodic.push_back({"frequency_scale", 0.1});
  return {
      {"category_embedding", {{"levels"}, {"size", 8}}, infer_categories, make<CategoryNode>},
      {"piecewise_embedding", piecewise, infer_piecewise, make<ExpansionNode>},
      {"periodic_embedding", periodic, infer_periodic, make<ExpansionNode>},
  };
}

}  // namespace brisknet::BRISKNET_VARIANT
