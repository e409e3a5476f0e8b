// Layers that turn some columns of a row into learned vectors, and pass the others on.
#include "kernels/embeddings.hpp"

#include <cmath>
#include <functional>

#include "layers/node.hpp"

namespace brisknet::BRISKNET_VARIANT {
namespace {

constexpr Index largest_embedding = 4096;  // keeps every product of sizes far from overflow

void require_small(Index count) {
  require(count >= 1 && count <= largest_embedding,
          "an embedding's size and number of terms must be from 1 to 4096");
}

class CategoryNode final : public Node {
 public:
  CategoryNode(const CategoryEmbedding& embedding, const Site& site)
      : Node(site, site.given.with_one_line()),
        size_(embedding.size),
        codes_(std::ssize(embedding.levels)),
        kept_(input.width() - codes_) {
    require_small(size_);
    require(codes_ >= 1 && kept_ >= 0, "a category embedding needs from 1 to all of the columns");
    for (const Index levels : embedding.levels) {
      require(levels >= 1 && levels <= Index{1} << 24,
              "a category needs from 1 to 2^24 levels, which float32 can tell apart");
      first_rows_.push_back(first_rows_.back() + levels);
    }
    output = {Shape{1, 1, kept_ + codes_ * size_}};
    parameters = {{.role = Parameter::weights,
                   .rows = first_rows_.back(),
                   .columns = size_,
                   .sliced = false,
                   .spread = 0.1}};
    work_per_row = 8 * output.example_size();
  }

  Block forward(const Work& work) const override {
    const ConstBlock table = parameters[0].in(work.step.weights);
    for (Index r = 0; r < work.rows; ++r) {
      Real* to = std::copy_n(work.input.row(r), kept_, work.output.row(r));
      for (Index c = 0; c < codes_; ++c) {
        const Index row = table_row(work.input.row(r), c);
        to = row < 0 ? std::fill_n(to, size_, Real{0}) : std::copy_n(table.row(row), size_, to);
      }
    }
    return work.output;
  }

  void backward(const Work& work) override {
    for (Index r = 0; work.input_delta.data != nullptr && r < work.rows; ++r) {
      std::fill_n(std::copy_n(work.delta.row(r), kept_, work.input_delta.row(r)), codes_, Real{0});
    }
  }

  void batch_gradient(const Work& work, Index first_row, Block to) const override {
    fill(to, 0);
    for (Index c = 0; c < codes_; ++c) {
      if (first_rows_[c + 1] <= first_row || first_rows_[c] >= first_row + to.rows) continue;
      for (Index r = 0; r < work.rows; ++r) {
        const Index row = table_row(work.input.row(r), c) - first_row;
        if (row < 0 || row >= to.rows) continue;
        const Real* const delta = work.delta.row(r) + kept_ + c * size_;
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

class ExpansionNode final : public Node {
 public:
  ExpansionNode(const NumberEmbedding& embedding, const Site& site)
      : Node(site, site.given.with_one_line()), start_(embedding.start), size_(embedding.size) {
    const Index columns = embedding.columns;
    const Index terms = embedding.terms;
    require_small(size_);
    require_small(terms);
    require(start_ >= 0 && columns >= 1 && columns <= input.width() - start_,
            "an embedding's columns must lie within its input");
    output = {Shape{1, 1, input.width() + columns * size_}};
    parameters = {{.role = Parameter::weights, .rows = terms * size_, .columns = columns}};
    scratch_size = Expansion::scratch_size(terms, size_);
    work_per_row += 2 * terms * padded(columns) * (size_ + 4);
  }

  void make_periodic(double frequency_scale) {
    require(frequency_scale > 0 && std::isfinite(frequency_scale),
            "the frequencies' scale must be above 0");
    const Index terms = parameters[0].rows / size_;
    const Index columns = parameters[0].columns;
    const double whole_turn = 1 / std::sqrt(12.0);  // the deviation of a uniform phase
    parameters[0].spread = 1 / std::sqrt(3.0 * static_cast<double>(terms));
    parameters.push_back(
        {.role = Parameter::bias, .rows = terms, .columns = columns, .spread = whole_turn});
    parameters.push_back(
        {.role = Parameter::gain, .rows = terms, .columns = columns, .spread = frequency_scale});
    work_per_row += 40 * terms * padded(columns);
  }

  Block forward(const Work& work) const override {
    expansion_forward(expansion(work), work.input, work.output, work.scratch);
    return work.output;
  }

  void backward(const Work& work) override {
    if (!learns) {
      return expansion_backward(expansion(work), work.input, work.delta, nullptr, work.input_delta,
                                work.scratch);
    }
    work.for_each_segment([&](const Segment& segment) {
      const ExpansionTensors gradients = tensors([&](const Parameter& parameter) {
        const Block partial = work.partial(parameter, segment.slice);
        if (!segment.accumulate()) fill(partial, 0);
        return partial;
      });
      const bool passes_on = work.input_delta.data != nullptr;
      expansion_backward(expansion(work), segment.lines_of(work.input, input),
                         segment.lines_of(work.delta, output), &gradients,
                         passes_on ? segment.lines_of(work.input_delta, input) : Block{},
                         work.scratch);
    });
  }

 private:
  template <typename Locate>
  [[nodiscard]] ExpansionTensors tensors(Locate locate) const {
    if (parameters.size() == 1) return {locate(parameters[0])};
    return {locate(parameters[0]), locate(parameters[1]), locate(parameters[2])};
  }

  [[nodiscard]] Expansion expansion(const Work& work) const {
    return {tensors([&](const Parameter& parameter) { return parameter.in(work.step.weights); }),
            start_, size_};
  }

  Index start_;
  Index size_;
};

}  // namespace

NodePointer make_node(const CategoryEmbedding& embedding, const Site& site) {
  return std::make_unique<CategoryNode>(embedding, site);
}

NodePointer make_node(const PiecewiseEmbedding& embedding, const Site& site) {
  return std::make_unique<ExpansionNode>(embedding.numbers, site);
}

NodePointer make_node(const PeriodicEmbedding& embedding, const Site& site) {
  auto node = std::make_unique<ExpansionNode>(embedding.numbers, site);
  node->make_periodic(embedding.frequency_scale);
  return node;
}

}  // namespace brisknet::BRISKNET_VARIANT
