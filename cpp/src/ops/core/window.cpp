#include "ops/core/window.hpp"

#include <algorithm>
#include <string>
#include <vector>

namespace brisknet::BRISKNET_VARIANT {
namespace {

// Keeps every product of sizes far from overflow, and the kernels' tables of offsets in memory.
constexpr Index most_pixels = Index{1} << 26;

std::vector<Index> padding_of(const Arguments& arguments, const Shape& input, const Shape& span,
                              const Shape& stride) {
  const Index axes = std::ssize(span);
  const std::string word = arguments.text("padding");
  if (word.empty()) return arguments.integers("padding", 2 * axes, 0, most_pixels);
  if (word == "causal" && axes == 1) return {span[0] - 1, 0};
  require(word == "valid" || word == "same", "padding must be 'valid', 'same' or numbers");
  std::vector<Index> padding;
  for (Index axis = 0; axis < axes; ++axis) {
    // "same" gives ceil(extent / stride) places, with the odd cell at the end.
    const Index covered = (ceil_div(input[axis], stride[axis]) - 1) * stride[axis] + span[axis];
    const Index total = word == "same" ? std::max<Index>(covered - input[axis], 0) : 0;
    padding.insert(padding.end(), {total / 2, total - total / 2});
  }
  return padding;
}

Shape dilation_of(const Arguments& arguments, Index axes) {
  return arguments.values.contains("dilation")
             ? arguments.integers("dilation", axes, 1, most_pixels)
             : Shape(axes, 1);
}

[[noreturn]] void refuse_window(const Shape& size, const Shape& span, const Shape& padded_input,
                                const Shape& input) {
  const bool channels_first = input[0] <= 4 && input.back() > 4 && input[0] < input[1];
  throw ShapeError(
      "its window " + describe(size) +
      (span == size ? "" : ", dilated to " + describe(span) + ",") +
      " is larger than the padded input " + describe(padded_input) +
      ". Use a smaller window, padding=\"same\", or less pooling and stride before it." +
      (channels_first ? " If the data is channels-first, move the channels last, in the "
                        "input's shape and in the data: np.moveaxis(X, 1, -1)."
                      : ""));
}

}  // namespace

Shape slide_window(Arguments& arguments, std::string_view size_name, const Shape& input, Index axes,
                   Index channels) {
  require_spatial_axes(input, axes);
  const Shape size = arguments.integers(size_name, axes, 1, most_pixels);
  const Shape stride = arguments.integers("stride", axes, 1, most_pixels);
  const Shape dilation = dilation_of(arguments, axes);
  Shape span;
  for (Index axis = 0; axis < axes; ++axis) span.push_back((size[axis] - 1) * dilation[axis] + 1);
  if (std::ranges::max(span) > most_pixels)
    throw ShapeError("a dilated window may span at most 2^26 pixels. Use a smaller dilation.");
  const std::vector<Index> padding = padding_of(arguments, input, span, stride);
  Shape padded_input;
  for (Index axis = 0; axis < axes; ++axis) {
    padded_input.push_back(padding[2 * axis] + input[axis] + padding[2 * axis + 1]);
  }
  Shape output;
  for (Index axis = 0; axis < axes; ++axis) {
    if (span[axis] > padded_input[axis]) refuse_window(size, span, padded_input, input);
    output.push_back((padded_input[axis] - span[axis]) / stride[axis] + 1);
  }
  if (as_image(padded_input).size() > most_pixels) {
    throw ShapeError("an image may have at most 2^26 pixels. Scale it down.");
  }
  output.push_back(channels);
  arguments.values[std::string(size_name)] = size;
  arguments.values["stride"] = stride;
  arguments.values["padding"] = padding;
  if (arguments.values.contains("dilation")) arguments.values["dilation"] = dilation;
  return output;
}

Window window_of(const Arguments& arguments, std::string_view size_name) {
  const Shape size = arguments.integers(size_name, 0);
  const Shape stride = arguments.integers("stride", 0);
  const std::vector<Index> padding = arguments.integers("padding", 0, 0);
  Shape dilation = dilation_of(arguments, std::ssize(size));
  // A single cell has no gaps, and kernels tell a dilated window by its span.
  for (std::size_t axis = 0; axis < size.size(); ++axis)
    dilation[axis] = size[axis] == 1 ? 1 : dilation[axis];
  if (size.size() == 1)
    return {{1, size[0]}, {1, stride[0]}, {0, padding[0], 0, padding[1]}, {1, dilation[0]}};
  return {{size[0], size[1]},
          {stride[0], stride[1]},
          {padding[0], padding[2], padding[1], padding[3]},
          {dilation[0], dilation[1]}};
}

}  // namespace brisknet::BRISKNET_VARIANT
