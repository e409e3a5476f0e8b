// Operations that only move values.
#include <algorithm>

#include "ops/core/copy.hpp"
#include "ops/core/schema.hpp"

namespace brisknet::BRISKNET_VARIANT {
namespace {

/// Copies exactly `count` columns, which need not start on a vector.
void copy_columns(ConstBlock from, Index from_first, Block to, Index to_first, Index count) {
  for (Index r = 0; r < from.rows; ++r)
    std::copy_n(from.row(r) + from_first, count, to.row(r) + to_first);
}

/// As `copy_columns`, but it may overwrite the later columns of `to`. Whole vectors are much faster
/// than a call for each of many short rows.
void spill_columns(ConstBlock from, Index from_first, Block to, Index to_first, Index count) {
  if (from_first + padded(count) > from.stride || to_first + padded(count) > to.stride)
    return copy_columns(from, from_first, to, to_first, count);
  copy({from.data + from_first, from.rows, count, from.stride},
       {to.data + to_first, to.rows, count, to.stride});
}

class ConcatenateNode final : public Node {
 public:
  explicit ConcatenateNode(const Site& site) {
    for (const Site::Operand& operand : site.inputs)
      inputs.push_back(operand.layout.with_channel_columns());
    output = input().with_channels(site.output.channels);
    work_per_row = 8 * output.example_size();
    needs.inputs = false;
  }

  void forward(const Work& work) const override {
    for (Index i = 0, first = 0; i < std::ssize(inputs); first += inputs[i++].width()) {
      spill_columns(work.input(i), 0, work.output(), first, inputs[i].width());
    }
  }

  void backward(const Work& work) const override {
    for (Index i = 0, first = 0; i < std::ssize(inputs); first += inputs[i++].width()) {
      const Block to = work.input_delta(i);
      if (to.data != nullptr) spill_columns(work.delta(), first, to, 0, to.columns);
    }
  }
};

Inferred infer_concatenate(Arguments& /*arguments*/, Shapes inputs) {
  Shape output = inputs[0];
  for (const Shape& shape : inputs.subspan(1)) {
    if (!std::equal(shape.begin(), shape.end() - 1, output.begin(), output.end() - 1)) {
      throw ShapeError(
          "it joins on the last axis, so all other axes must be equal. Pool or flatten the values "
          "first.");
    }
    output.back() += shape.back();
  }
  return {output};
}

class ChannelSliceNode final : public Node {
 public:
  explicit ChannelSliceNode(const Site& site)
      : Node(site.given().with_channel_columns()), start_(site.arguments.integer("start", 0)) {
    output = input().with_channels(site.output.channels);
    needs.inputs = false;
  }

  void forward(const Work& work) const override {
    spill_columns(work.input(), start_, work.output(), 0, output.width());
  }

  void backward(const Work& work) const override {
    fill(work.input_delta(), 0);
    copy_columns(work.delta(), 0, work.input_delta(), start_, output.width());
  }

 private:
  Index start_;
};

Inferred infer_channel_slice(Arguments& arguments, Shapes inputs) {
  const Index start = arguments.integer("start", 0);
  const Index stop = arguments.integer("stop", 0);
  Shape output = inputs[0];
  if (start >= stop || stop > output.back()) {
    throw ShapeError("it takes the channels " + std::to_string(start) + ":" + std::to_string(stop) +
                     ". Take at least one, and none beyond the last.");
  }
  output.back() = stop - start;
  return {output};
}

Inferred infer_flatten(Arguments& /*arguments*/, Shapes inputs) {
  return {{as_image(inputs[0]).size()}};
}

Inferred infer_reshape(Arguments& arguments, Shapes inputs) {
  Shape output = arguments.integers("shape", 0, -1);
  const Index size = as_image(inputs[0]).size();
  const auto inferred = std::ranges::find(output, -1);
  if (inferred != output.end()) *inferred = 1;
  require(std::ranges::min(output) >= 1, "each axis must be at least 1, but for one that is -1");
  require_size(output);
  if (inferred != output.end()) {
    const Index others = as_image(output).size();
    if (size % others != 0) {
      throw ShapeError("no length can stand for the -1, as the other axes' product " +
                       std::to_string(others) + " does not divide " + std::to_string(size) +
                       " values. Change the other axes.");
    }
    *inferred = size / others;
  }
  if (as_image(output).size() != size) {
    throw ShapeError("the shape " + describe(output) + " has " +
                     std::to_string(as_image(output).size()) + " values, not " +
                     std::to_string(size) + ". Give a shape of the same size.");
  }
  return {output};
}

/// In one line, values lie in their order whatever their shape.
NodePointer make_reshape(const Site& site) {
  if (site.given().shape == site.output) return nullptr;
  return std::make_unique<CopyNode>(site.given(), Layout{site.output});
}

}  // namespace

Schemas shapes_schemas() {
  return {
      // A layer's activation is an instruction of its own, so this leaves nothing to do.
      any_length({"activation", {}, same_shape, [](const Site&) { return NodePointer(); }}),
      {"flatten", {}, infer_flatten, make_reshape},
      {"reshape", {{"shape"}}, infer_reshape, make_reshape},
      any_length({"concatenate", {}, infer_concatenate, make<ConcatenateNode>, Schema::any_number}),
      any_length(
          {"channel_slice", {{"start"}, {"stop"}}, infer_channel_slice, make<ChannelSliceNode>}),
  };
}

}  // namespace brisknet::BRISKNET_VARIANT
