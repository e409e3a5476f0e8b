#include "layers/node.hpp"

#include <stdexcept>

namespace brisknet::BRISKNET_VARIANT {

void require(bool condition, const char* message) {
  if (!condition) throw std::invalid_argument(message);
}

Shape slide_over(const Shape& image, const Window& window, Index channels) {
  const auto [size, stride, padding] = window;
  // The limits keep every product of sizes far from overflow, and the offset tables in memory.
  constexpr Index longest = Index{1} << 26;
  for (const Index length : {size.height, size.width, stride.height, stride.width}) {
    require(length >= 1 && length <= longest, "a window's size and stride must be from 1 to 2^26");
  }
  for (const Index length : {padding.top, padding.left, padding.bottom, padding.right}) {
    require(length >= 0 && length <= longest, "padding must be from 0 to 2^26");
  }
  const Index height = image.height + padding.top + padding.bottom;
  const Index width = image.width + padding.left + padding.right;
  require(height * width <= longest, "an image may have at most 2^26 pixels; scale it down");
  require(size.height <= height && size.width <= width,
          "a window is larger than its input; use a smaller one or add padding");
  return {(height - size.height) / stride.height + 1, (width - size.width) / stride.width + 1,
          channels};
}

}  // namespace brisknet::BRISKNET_VARIANT
