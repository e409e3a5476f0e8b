// Sums, differences, products and masks of two values, whose shapes are broadcast as in NumPy.
#include <algorithm>
#include <cstdint>

#include "kernels/reduce.hpp"
#include "ops/core/schema.hpp"

namespace brisknet::BRISKNET_VARIANT {
namespace {

enum class Arithmetic : std::uint8_t { add, subtract, multiply, mask };

constexpr bool is_linear(Arithmetic kind) {
  return kind == Arithmetic::add || kind == Arithmetic::subtract;
}

template <Arithmetic Kind>
BRISKNET_INLINE Vec combine(Vec a, Vec b) {
  if constexpr (Kind == Arithmetic::add) return a + b;
  if constexpr (Kind == Arithmetic::subtract) return a - b;
  if constexpr (Kind == Arithmetic::mask) return only(b > 0, a);
  return a * b;
}

/// The delta of the operand `side`. `other` returns the other operand, which a sum does not read.
template <Arithmetic Kind, typename Other>
BRISKNET_INLINE Vec operand_delta(Index side, Vec delta, Other other) {
  if constexpr (Kind == Arithmetic::multiply) return delta * other();
  if constexpr (Kind == Arithmetic::mask) return side == 0 ? only(other() > 0, delta) : Vec(0);
  return Kind == Arithmetic::subtract && side == 1 ? -delta : delta;
}

/// For operands of one shape.
template <Arithmetic Kind>
class ElementWiseNode final : public Node {
 public:
  explicit ElementWiseNode(const Site& site)
      : Node(site.inputs[site.given().per_pixel ? 0 : 1].layout) {
    inputs.push_back(output);
    has_tangent = true;
    needs.inputs = !is_linear(Kind);
    if (is_linear(Kind)) needs.passes_delta = Kind == Arithmetic::add ? 0b11 : 0b01;
  }

  void forward(const Work& work) const override {
    for_each_vector(work.output(),
                    [a = work.input(0), b = work.input(1), z = work.output()](Index r, Index c) {
                      store(z.row(r) + c, combine<Kind>(load(a.row(r) + c), load(b.row(r) + c)));
                    });
  }

  void backward(const Work& work) const override {
    for (const Index side : {0, 1}) {
      const Block to = work.input_delta(side);
      if (to.data == nullptr) continue;
      for_each_vector(
          to, [=, delta = work.delta(), other = work.input(1 - side)](Index r, Index c) {
            store(to.row(r) + c, operand_delta<Kind>(side, load(delta.row(r) + c),
                                                     [=] { return load(other.row(r) + c); }));
          });
    }
  }
};

/// For operands of which one or both are repeated along some axes.
template <Arithmetic Kind>
class BroadcastNode final : public Node {
 public:
  explicit BroadcastNode(const Site& site) {
    for (const Site::Operand& operand : site.inputs)
      inputs.push_back(operand.layout.with_channel_columns());
    output = site.output_layout();
    work_per_row = 8 * output.example_size();
    needs.inputs = !is_linear(Kind);
  }

  void forward(const Work& work) const override {
    const ConstBlock a = work.input(0), b = work.input(1);
    const Block z = work.output();
    for_each_line(work, [&](Index line, const Index(&lines)[2]) {
      for (Index c = 0; c < z.columns; c += lanes) {
        store(z.row(line) + c, combine<Kind>(read(a, lines[0], c), read(b, lines[1], c)));
      }
    });
  }

  void backward(const Work& work) const override {
    const ConstBlock delta = work.delta();
    for (const Index side : {0, 1}) {
      const Block to = work.input_delta(side);
      if (to.data == nullptr) continue;
      const ConstBlock other = work.input(1 - side);
      fill(to, 0);
      for_each_line(work, [&](Index line, const Index(&lines)[2]) {
        const auto term = [&](Index c) {
          return operand_delta<Kind>(side, load(delta.row(line) + c),
                                     [&] { return read(other, lines[1 - side], c); });
        };
        Real* const sums = to.row(lines[side]);
        if (to.columns < delta.columns) {
          *sums += sum(sum_vectors(delta.columns, term));
        } else {
          for (Index c = 0; c < delta.columns; c += lanes)
            store(sums + c, load(sums + c) + term(c));
        }
      });
    }
  }

 private:
  static Vec read(const ConstBlock& operand, Index line, Index column) {
    return operand.columns == 1 ? Vec(*operand.row(line)) : load(operand.row(line) + column);
  }

  /// Calls `visit(line of the output, the line of each operand)`.
  template <typename Visit>
  void for_each_line(const Work& work, Visit visit) const {
    for (Index i = 0, line = 0; i < work.rows; ++i) {
      const Index width = work.lines(output, i).count / output.shape.height;
      const Index first[] = {work.lines(inputs[0], i).first, work.lines(inputs[1], i).first};
      for (Index y = 0; y < output.shape.height; ++y) {
        for (Index x = 0; x < width; ++x) {
          const auto line_of = [&](Index side) {
            const ImageShape& shape = inputs[side].shape;
            return first[side] + std::min(y, shape.height - 1) * shape.width +
                   std::min(x, shape.width - 1);
          };
          visit(line++, {line_of(0), line_of(1)});
        }
      }
    }
  }
};

Inferred infer_broadcast(Arguments& arguments, Shapes inputs) {
  if (arguments.values.contains("residual") && arguments.flag("residual") &&
      inputs[0] != inputs[1]) {
    throw ShapeError(
        "a residual block's layers and its shortcut must give one shape. Pass a shortcut "
        "that does, such as [Dense(units)] or [Conv2D(filters, 1, stride)].");
  }
  const bool first_longer = inputs[0].size() >= inputs[1].size();
  Shape output = inputs[first_longer ? 0 : 1];
  const Shape& shorter = inputs[first_longer ? 1 : 0];
  auto extent = output.end() - std::ssize(shorter);
  for (const Index other : shorter) {
    if (other != *extent && other != 1 && *extent != 1) {
      throw ShapeError(
          "the shapes must be equal, or 1, on each axis, counted from the last. Bring them to "
          "one shape first, as with Dense or a convolution of size 1.");
    }
    if (*extent == 1) *extent = other;
    ++extent;
  }
  return {output};
}

template <Arithmetic Kind>
NodePointer make_arithmetic(const Site& site) {
  if (site.inputs[0].layout.shape == site.inputs[1].layout.shape)
    return make<ElementWiseNode<Kind>>(site);
  return make<BroadcastNode<Kind>>(site);
}

}  // namespace

Schemas arithmetic_schemas() {
  return {
      any_length(
          {"add", {{"residual", false}}, infer_broadcast, make_arithmetic<Arithmetic::add>, 2}),
      any_length({"subtract", {}, infer_broadcast, make_arithmetic<Arithmetic::subtract>, 2}),
      any_length({"multiply", {}, infer_broadcast, make_arithmetic<Arithmetic::multiply>, 2}),
      any_length({"mask", {}, infer_broadcast, make_arithmetic<Arithmetic::mask>, 2}),
  };
}

}  // namespace brisknet::BRISKNET_VARIANT
