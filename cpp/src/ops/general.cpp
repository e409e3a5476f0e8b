// Operations without weights from which imported models build what has no layer of its own.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <string_view>
#include <vector>

#include "base/named.hpp"
#include "kernels/functions.hpp"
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
    Index position = 0;
    for (const Index place : places(site.arguments)) {
      const Cell from = cell(input(), place), to = cell(output, position++);
      if (!runs_.empty() && runs_.back().goes_on_to(from, to)) {
        ++runs_.back().count;
      } else {
        runs_.push_back({from, to, 1});
      }
    }
  }

  void forward(const Work& work) const override {
    for_each_run(work.input(), work.output(), work.rows, [](const Real* x, Real* z, Index count) {
      if (count == 1) {
        *z = *x;  // a transposition has only such runs, and a call would cost more than the copy
      } else {
        std::copy_n(x, count, z);
      }
    });
  }

  void backward(const Work& work) const override {
    fill(work.input_delta(), 0);
    for_each_run(work.input_delta(), work.delta(), work.rows,
                 [](Real* sums, const Real* delta, Index count) {
                   for (Index i = 0; i < count; ++i) sums[i] += delta[i];
                 });
  }

 private:
  struct Cell {
    std::int32_t line, column;
    bool operator==(const Cell&) const = default;
  };
  /// Values that are neighbours in the input and in the output.
  struct Run {
    Cell from, to;
    std::int32_t count;

    [[nodiscard]] bool goes_on_to(Cell next_from, Cell next_to) const {
      return next_from == Cell{from.line, from.column + count} && next_to.line == to.line;
    }
  };

  static Cell cell(const Layout& layout, Index place) {
    return {static_cast<std::int32_t>(place / layout.width()),
            static_cast<std::int32_t>(place % layout.width())};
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

  template <typename From, typename To, typename Visit>
  void for_each_run(From from, To to, Index rows, Visit visit) const {
    for (Index i = 0; i < rows; ++i) {
      const Index from_line = i * input().lines(), to_line = i * output.lines();
      for (const Run& run : runs_) {
        visit(from.row(from_line + run.from.line) + run.from.column,
              to.row(to_line + run.to.line) + run.to.column, run.count);
      }
    }
  }

  std::vector<Run> runs_;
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

/// z = a @ b on the last two axes. Each line of z is a weighted sum of b's lines.
class MatMulNode final : public Node {
 public:
  explicit MatMulNode(const Site& site) {
    for (const Site::Operand& operand : site.inputs)
      inputs.push_back(operand.layout.with_channel_columns());
    output = site.output_layout();
    work_per_row = output.example_size() * input().shape.channels;
  }

  void forward(const Work& work) const override {
    const ConstBlock a = work.input(0), b = work.input(1);
    const Block z = work.output();
    for (Index r = 0; r < z.rows; ++r)
      sum_lines(matrix(b, r / height(), a.columns), a.row(r), 1, z.row(r));
  }

  void backward(const Work& work) const override {
    const ConstBlock a = work.input(0), b = work.input(1), delta = work.delta();
    if (const Block to = work.input_delta(0); to.data != nullptr) {
      for (Index r = 0; r < a.rows; ++r) {
        for (Index k = 0; k < a.columns; ++k) {
          const Real* const line = matrix(b, r / height(), a.columns).row(k);
          to.row(r)[k] = sum(sum_vectors(
              b.columns, [&](Index c) { return load(delta.row(r) + c) * load(line + c); }));
        }
      }
    }
    if (const Block to = work.input_delta(1); to.data != nullptr) {
      for (Index r = 0; r < b.rows; ++r) {
        const Index index = r / a.columns;
        const Real* const column = a.row(index * height()) + r % a.columns;
        sum_lines(matrix(delta, index, height()), column, a.stride, to.row(r));
      }
    }
  }

 private:
  [[nodiscard]] Index height() const { return output.shape.width; }

  static ConstBlock matrix(ConstBlock stack, Index index, Index lines) {
    return stack.middle_rows(index * lines, lines);
  }

  static void sum_lines(ConstBlock lines, const Real* factors, Index step, Real* to) {
    for (Index c = 0; c < lines.columns; c += lanes) {
      Vec total = 0;
      for (Index k = 0; k < lines.rows; ++k)
        total = fma(factors[k * step], load(lines.row(k) + c), total);
      store(to + c, total);
    }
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
      {"sqrt", make_curve<square_root>},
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
