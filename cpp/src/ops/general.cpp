// Operations without weights from which imported models build what has no layer of its own.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <string_view>
#include <vector>

#include "base/named.hpp"
#include "kernels/functions.hpp"
#include "kernels/product/product.hpp"
#include "kernels/reduce.hpp"
#include "ops/core/schema.hpp"

namespace brisknet::BRISKNET_VARIANT {
namespace {

constexpr Index most_taken = Index{1} << 26;  // keeps a node's table of runs in memory

/// Copies chosen values of each example. Their places are the outer sum of some lists of offsets.
class TakeNode final : public Node {
 public:
  explicit TakeNode(const Site& site) : Node(site.given()) {
    output = site.output_layout();
    work_per_row = 8 * output.example_size();
    needs.inputs = false;
    require(input().example_size() <= UINT32_MAX, "its input is too large");
    const std::vector<Run> runs = runs_of(site.arguments);
    for (const Run& run : runs) plan_moves(run);
    if (site.inputs[0].needs_delta) runs_ = runs;
  }

  void forward(const Work& work) const override {
    for (Index i = 0; i < work.rows; ++i) {
      const Real* const x = work.input().row(i * input().lines());
      Real* const z = work.output().row(i * output.lines());
      for (const Move move : vectors_) store(z + move.to, load(x + move.from));
      for (const Move move : singles_) z[move.to] = x[move.from];
    }
  }

  void backward(const Work& work) const override {
    fill(work.input_delta(), 0);
    for (Index i = 0; i < work.rows; ++i) {
      Real* const sums = work.input_delta().row(i * input().lines());
      const Real* const delta = work.delta().row(i * output.lines());
      for (const Run& run : runs_) {
        for (std::uint32_t k = 0; k < run.count; ++k) sums[run.from + k] += delta[run.to + k];
      }
    }
  }

 private:
  /// Offsets within an example of the input, and of the output.
  struct Move {
    std::uint32_t from, to;
  };
  /// Values that are neighbours in the input and in the output.
  struct Run {
    std::uint32_t from, to, count;
  };

  static std::uint32_t offset(const Layout& layout, Index place) {
    return static_cast<std::uint32_t>(place / layout.width() * layout.stride() +
                                      place % layout.width());
  }

  [[nodiscard]] std::vector<Run> runs_of(const Arguments& arguments) const {
    std::vector<Run> runs;
    Index position = 0;
    for (const Index place : places(arguments)) {
      const std::uint32_t from = offset(input(), place), to = offset(output, position++);
      if (!runs.empty() && from == runs.back().from + runs.back().count &&
          to == runs.back().to + runs.back().count) {
        ++runs.back().count;
      } else {
        runs.push_back({from, to, 1});
      }
    }
    return runs;
  }

  /// A vector may go past the end of its run, since later moves overwrite the excess. It must stay
  /// within the example, since the next may be another thread's.
  void plan_moves(Run run) {
    for (std::uint32_t done = 0; done < run.count;) {
      const Move move{run.from + done, run.to + done};
      const bool is_vector = run.count - done > 1 && move.from + lanes <= input().example_size() &&
                             move.to + lanes <= output.example_size();
      (is_vector ? vectors_ : singles_).push_back(move);
      done += is_vector ? lanes : 1;
    }
  }

  static std::vector<Index> places(const Arguments& arguments) {
    const std::vector<Index> offsets = arguments.integers("offsets", 0, 0);
    std::vector<Index> sums{0};
    auto list = offsets.begin();
    for (const Index count : arguments.integers("counts", 0)) {
      std::vector<Index> longer;
      for (const Index earlier : sums) {
        for (Index i = 0; i < count; ++i) longer.push_back(earlier + list[i]);
      }
      sums = std::move(longer);
      list += count;
    }
    return sums;
  }

  std::vector<Move> vectors_, singles_;
  std::vector<Run> runs_;  // for the backward pass
};

Inferred infer_take(Arguments& arguments, Shapes inputs) {
  const Shape output = arguments.integers("shape", 0);
  require_size(output);
  const std::vector<Index> offsets = arguments.integers("offsets", 0, 0);
  const std::vector<Index> counts = arguments.integers("counts", 0);
  require(counts.size() <= 32, "there may be at most 32 lists of offsets");
  Index taken = 1, farthest = 0;
  auto list = offsets.begin();
  for (const Index count : counts) {
    require(count <= offsets.end() - list, "the counts must add up to the number of offsets");
    taken *= count;
    require(taken <= most_taken, "it takes at most 2^26 values");
    farthest += *std::max_element(list, list + count);
    list += count;
  }
  require(taken == as_image(output).size(),
          "the lengths of the lists of offsets must multiply to the size of the shape");
  if (farthest >= as_image(inputs[0]).size()) {
    throw ShapeError("it takes the value at " + std::to_string(farthest) +
                     ", which lies beyond the last. Use smaller offsets.");
  }
  return {output};
}

/// z = a @ b on the last two axes.
class MatMulNode final : public Node {
 public:
  explicit MatMulNode(const Site& site) {
    for (const Site::Operand& operand : site.inputs)
      inputs.push_back(operand.layout.with_channel_columns());
    output = site.output_layout();
    work_per_row = output.example_size() * input().shape.channels;
  }

  void forward(const Work& work) const override {
    for (Index i = 0; i < work.rows * output.shape.height; ++i) {
      unrounded_product(Strided::rows_of(matrix(work.input(0), inputs[0], i)),
                        {matrix(work.input(1), inputs[1], i)}, matrix(work.output(), output, i),
                        work.scratch.packing);
    }
  }

  void backward(const Work& work) const override {
    for (Index i = 0; i < work.rows * output.shape.height; ++i) {
      const ConstBlock delta = matrix(work.delta(), output, i);
      if (const Block to = work.input_delta(0); to.data != nullptr) {
        unrounded_product(Strided::rows_of(delta), {matrix(work.input(1), inputs[1], i), true},
                          matrix(to, inputs[0], i), work.scratch.packing);
      }
      if (const Block to = work.input_delta(1); to.data != nullptr) {
        unrounded_product(Strided::columns_of(matrix(work.input(0), inputs[0], i)), {delta},
                          matrix(to, inputs[1], i), work.scratch.packing);
      }
    }
  }

 private:
  template <typename Value>
  static BlockOf<Value> matrix(BlockOf<Value> stack, const Layout& layout, Index index) {
    return stack.middle_rows(index * layout.shape.width, layout.shape.width);
  }
};

Inferred infer_mat_mul(Arguments& /*arguments*/, Shapes inputs) {
  const Shape &a = inputs[0], &b = inputs[1];
  if (a.size() < 2 || a.size() != b.size() || a.back() != b[b.size() - 2] ||
      (a.size() == 3 && a[0] != b[0])) {
    throw ShapeError("it takes (m, k) and (k, n), or (count, m, k) and (count, k, n).");
  }
  Shape output = a;
  output.back() = b.back();
  return {output};
}

/// z = curve(x) for each value, where `curve` returns a Tangent.
template <typename Curve>
class CurveNode final : public Node {
 public:
  CurveNode(const Site& site, Curve curve) : Node(site.given()), curve_(curve) {}

  void forward(const Work& work) const override {
    for_each_vector(work.input(), [&, x = work.input(), z = work.output()](Index r, Index c) {
      store(z.row(r) + c, curve_(load(x.row(r) + c)).value);
    });
  }

  void backward(const Work& work) const override {
    const ConstBlock x = work.input(), delta = work.delta();
    for_each_vector(x, [&, to = work.input_delta()](Index r, Index c) {
      store(to.row(r) + c, load(delta.row(r) + c) * curve_(load(x.row(r) + c)).slope);
    });
  }

 private:
  Curve curve_;
};

template <typename Curve>
NodePointer curve_node(const Site& site, Curve curve) {
  return std::make_unique<CurveNode<Curve>>(site, curve);
}

Tangent magnitude(Vec x) { return {abs(x), only(x > 0, 1) - only(x < 0, 1)}; }
Tangent logarithm(Vec x) { return {log(x), 1 / x}; }
Tangent inverse_of(Vec x) { return {1 / x, -1 / (x * x)}; }
Tangent square_root(Vec x) { return {sqrt(x), 0.5 / sqrt(x)}; }
Tangent sine_of(Vec x) { return {sin(x), cos(x)}; }
Tangent unit_step(Vec x) { return {only(x > 0, 1), 0}; }
Tangent rounded_down(Vec x) { return {packet::pfloor(x.raw), 0}; }
Tangent rounded(Vec x) { return {packet::print(x.raw), 0}; }

template <Tangent (*Function)(Vec)>
NodePointer make_curve(const Site& site) {
  return curve_node(site, [](Vec x) { return Function(x); });
}

/// z = x - log(sum(exp(x))) over the channels.
class LogSoftmaxNode final : public Node {
 public:
  explicit LogSoftmaxNode(const Site& site) : Node(site.given().with_channel_columns()) {
    needs = {.inputs = false, .output = true};
  }

  void forward(const Work& work) const override {
    const Block z = work.output();
    for (Index r = 0; r < z.rows; ++r) {
      const Real* const x = work.input().row(r);
      const Vec most = *std::max_element(x, x + z.columns);
      const Vec rest =
          log(Vec(sum(sum_vectors(z.columns, [&](Index c) { return exp(load(x + c) - most); }))));
      for (Index c = 0; c < z.columns; c += lanes) store(z.row(r) + c, load(x + c) - most - rest);
    }
  }

  void backward(const Work& work) const override {
    const Block to = work.input_delta();
    for (Index r = 0; r < to.rows; ++r) {
      const Real *const delta = work.delta().row(r), *const z = work.output().row(r);
      const Vec total = sum(sum_vectors(to.columns, [&](Index c) { return load(delta + c); }));
      for (Index c = 0; c < to.columns; c += lanes)
        store(to.row(r) + c, load(delta + c) - exp(load(z + c)) * total);
    }
  }
};

struct NamedFunction {
  std::string_view name;
  NodePointer (*make)(const Site&);
};

const NamedFunction& function_of(const Arguments& arguments) {
  static constexpr NamedFunction table[] = {
      {"abs", make_curve<magnitude>},         {"log", make_curve<logarithm>},
      {"log_softmax", make<LogSoftmaxNode>},  {"normal_cdf", make_curve<normal_distribution>},
      {"reciprocal", make_curve<inverse_of>}, {"sin", make_curve<sine_of>},
      {"sqrt", make_curve<square_root>},      {"step", make_curve<unit_step>},
      {"floor", make_curve<rounded_down>},    {"round", make_curve<rounded>},
  };
  return find_named(table, arguments.text("function"), "function");
}

Inferred infer_function(Arguments& arguments, Shapes inputs) {
  function_of(arguments);
  return {inputs[0]};
}

NodePointer make_function(const Site& site) { return function_of(site.arguments).make(site); }

Inferred infer_clip(Arguments& arguments, Shapes inputs) {
  require(arguments.real("low") <= arguments.real("high"), "low must not be above high");
  return {inputs[0]};
}

NodePointer make_clip(const Site& site) {
  const auto low = static_cast<Real>(site.arguments.real("low"));
  const auto high = static_cast<Real>(site.arguments.real("high"));
  return curve_node(site, [low, high](Vec x) {
    return Tangent{select(x < low, low, select(x > high, high, x)),  // which lets NaN through
                   only(x > low, only(x < high, 1))};
  });
}

}  // namespace

Schemas general_schemas() {
  return {
      {"take", {{"shape"}, {"offsets"}, {"counts"}}, infer_take, make<TakeNode>},
      {"mat_mul", {}, infer_mat_mul, make<MatMulNode>, 2},
      any_length({"function", {{"function"}}, infer_function, make_function}),
      any_length({"clip", {{"low"}, {"high"}}, infer_clip, make_clip}),
  };
}

}  // namespace brisknet::BRISKNET_VARIANT
