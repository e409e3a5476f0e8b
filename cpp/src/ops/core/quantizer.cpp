#include "ops/core/quantizer.hpp"

#include <cstring>

#include "platform/buffer.hpp"

#if defined(BRISKNET_INT8)
namespace brisknet::BRISKNET_VARIANT {

QuantizerNode::QuantizerNode(const Site& site, const std::optional<Padding>& padding)
    : Node(site, padding ? site.given() : site.given().with_channel_columns()), padding_(padding) {
  const ImageShape& shape = input().shape;
  columns_ = reads_image_rows() ? shape.width * shape.channels : shape.channels;
  reserve_constants(2 * padded(columns_));
  output = input().with_channels(ceil_div(shape.channels, 4));
  if (!padding) return;
  const ImageOf<Byte> images = padded_images(nullptr);
  const Index row_bytes = images.width * images.channels;
  Buffer<Byte>::check_fits(images.height * row_bytes);
  // A product reads whole quads, so up to three bytes past the last pixel.
  output = {{1, 1, ceil_div(images.height * row_bytes + 3, 4)}};
  zeros_ = reserve_constants(ceil_div(row_bytes, 4));
}

ImageOf<Byte> QuantizerNode::padded_images(Real* data) const {
  const auto [height, width, channels] = input().shape;
  const auto [top, left, bottom, right] = padding_.value_or(Padding{});
  return {reinterpret_cast<Byte*>(data),
          top + height + bottom,
          left + width + right,
          channels,
          channels,
          4 * output.stride()};
}

Tasks QuantizerNode::tasks() const {
  const auto run_prepare = [this](const Work& work) {
    prepare(work.batch.weights, work.constants());
  };
  return {.prepare = {{run_prepare}}, .forward = {task<&QuantizerNode::forward>(this)}};
}

void QuantizerNode::prepare(const Real* weights, Real* constants) const {
  const Index channels = input().shape.channels;
  const Real* const scales = parameters[input_scale].in(weights).data;
  const Real* const offsets = parameters[input_offset].in(weights).data;
  for (Index c = 0; c < columns_; ++c) {
    constants[c] = scales[c % channels];
    constants[padded(columns_) + c] = offsets[c % channels];
  }
  if (!padding_) return;
  quantize([](Index, Index) { return Vec(0); }, 0, scales_in(constants),
           {reinterpret_cast<Byte*>(constants + zeros_), padded_images(nullptr).width, channels,
            channels});
}

void QuantizerNode::write_padding(const Work& work, const Real* constants) const {
  const auto [top, left, bottom, right] = padding_.value_or(Padding{});
  if (top + left + bottom + right == 0) return;
  const ImageOf<Byte> images = padded_images(work.output().data);
  for (Index i = 0; i < work.rows; ++i) {
    const auto clear = [&](Index y, Index x, Index pixels) {
      std::memcpy(images[i].pixel(y, x), constants + zeros_, pixels * images.channels);
    };
    for (Index y = 0; y < images.height; ++y) {
      const bool is_inside = y >= top && y < images.height - bottom;
      clear(y, 0, is_inside ? left : images.width);
      if (is_inside) clear(y, images.width - right, right);
    }
  }
}

void QuantizerNode::forward(const Work& work) const {
  if (reads_image_rows()) {
    const ConstBlock x = work.input();
    const ImageOf<Byte> images = padded_images(work.output().data);
    const Padding padding = padding_.value_or(Padding{});
    for (Index i = 0; i < work.rows; ++i) {
      quantize(StoredValues{x.row(i), columns_}, 0, scales_in(work.constants()),
               {images[i].pixel(padding.top, padding.left), input().shape.height, columns_,
                images.width * images.channels});
    }
  } else {
    in_place_.read(work, [&](const ConstBlock& x) {
      write(work, work.constants(), {0, x.rows}, {0, x.columns}, StoredValues{x.data, x.stride});
    });
  }
  write_padding(work, work.constants());  // last, since narrow rows spill into it
}

}  // namespace brisknet::BRISKNET_VARIANT
#endif
