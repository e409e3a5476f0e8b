// 3 x 3 convolution by Winograd's F(4 x 4, 3 x 3): 36 multiplications for each tile of 16 outputs,
// in place of 144. Tiles are transformed into 36 planes, and each plane is one matrix product.
// The backward pass is the exact transpose of the forward pass.
//
// That saves more than bfloat16 would, and the planes are too sensitive to be rounded. So in that
// variant the operands are rounded before the transforms, and the planes are multiplied in float.
#include <algorithm>

#include "kernels/convolution/convolution.hpp"
#include "kernels/convolution/winograd_transforms.hpp"
#include "kernels/product/product.hpp"
#include "simd/bfloat16.hpp"

namespace brisknet::BRISKNET_VARIANT {
namespace {

constexpr Index tile_side = 4;
constexpr Index plane_side = 6;
constexpr Index plane_count = plane_side * plane_side;

/// 36 matrices of one shape.
template <typename Value>
struct PlanesOf {
  Value* data;
  Index rows;
  Index columns;

  /// An odd number of cache lines, so that one element's 36 places fall in different cache sets.
  [[nodiscard]] Index step() const {
    return (ceil_div(rows * padded(columns), per_cache_line) | 1) * per_cache_line;
  }
  [[nodiscard]] Index size() const { return plane_count * step(); }
  [[nodiscard]] BlockOf<Value> operator[](Index plane) const {
    return {data + plane * step(), rows, columns, padded(columns)};
  }
  [[nodiscard]] auto reader(Index row, Index column) const {
    return [at = (*this)[0].row(row) + column, step = step()](Index y, Index x) {
      return load(at + (y * plane_side + x) * step);
    };
  }
  [[nodiscard]] auto writer(Index row, Index column) const {
    return [at = (*this)[0].row(row) + column, step = step()](Index y, Index x, Vec value) {
      store(at + (y * plane_side + x) * step, value);
    };
  }
};
using Planes = PlanesOf<Real>;

/// One vector of channels in the square of pixels that starts at a tile's corner.
template <typename Value>
struct Patch {
  Value* corner;
  Index row_stride;
  Index pixel_stride;
  Extent inside;  ///< how much of the image is left from the corner on

  [[nodiscard]] Value* at(Index y, Index x) const {
    return corner + y * row_stride + x * pixel_stride;
  }
  [[nodiscard]] bool holds(Index y, Index x) const { return y < inside.height && x < inside.width; }
};

class Winograd final : public ConvolutionKernel {
 public:
  explicit Winograd(const ConvolutionShape& shape)
      : ConvolutionKernel(shape),
        tiles_{ceil_div(shape.output.height, tile_side), ceil_div(shape.output.width, tile_side)},
        tiles_per_image_(tiles_.height * tiles_.width),
        images_(std::clamp<Index>(chunk_target() / tiles_per_image_, 1, 16)),
        chunk_(ceil_div(images_ * tiles_per_image_,
                        ceil_div(images_ * tiles_per_image_, chunk_target() * 3 / 2))) {}

  static bool supports(const ConvolutionShape& shape) {
    const Window& window = shape.window;
    // float64 is for checking against exact results, where ties and zeros must stay exact.
    const bool applies = sizeof(Real) == 4 && shape.groups == 1 && window.size == Extent{3, 3} &&
                         window.stride == Extent{1, 1} && !window.is_dilated();
    const Index tiles =
        ceil_div(shape.output.height, tile_side) * ceil_div(shape.output.width, tile_side);
    // With few channels, or tiles that are mostly outside the image, the transforms cost too much.
    return applies && std::min(shape.input.channels, shape.output.channels) >= 8 &&
           2 * tiles * plane_count <= 9 * shape.output.pixels();
  }

  [[nodiscard]] Index most_images() const override { return images_; }
  [[nodiscard]] Index derived_size() const override {
    const Index transposed = Planes{nullptr, shape_.output.channels, shape_.input.channels}.size();
    return filter_planes<Real>(nullptr).size() + (shape_.needs_input_delta ? transposed : 0);
  }
  [[nodiscard]] Index scratch_size() const override {
    return filter_planes<Real>(nullptr).size() +
           Planes{nullptr, chunk_, shape_.input.channels}.size() +
           Planes{nullptr, chunk_, shape_.output.channels}.size() +
           2 * images_ * padded_images(nullptr).image_stride + 2 * lanes;
  }

  void derive(const Filters& filters, Real* derived, Index index, Index count) const override {
    const ConstBlock weights = filters.weights;
    const Index channels = shape_.input.channels;
    const Planes planes = filter_planes(derived);
    const Index vectors = ceil_div(channels, lanes);
    const Index first = vectors * index / count * lanes;
    const Index end = std::min(vectors * (index + 1) / count * lanes, channels);
    for (Index c = first; c < end; ++c) {
      for (Index f = 0; f < weights.columns; f += lanes) {
        const auto tap = [=](Index y, Index x) {
          return operand(load(weights.row((y * 3 + x) * channels + c) + f));
        };
        winograd::transform(winograd::from_filter, tap, planes.writer(c, f));
      }
    }
    for (Index p = 0; p < plane_count && shape_.needs_input_delta; ++p) {
      const Block to = transposed_planes(derived)[p];
      transpose(planes[p].middle_rows(first, end - first), to.data + first, to.stride);
    }
  }

  [[nodiscard]] Index band_unit() const override { return tile_side; }

  void forward_band(const Band& band, const Filters& filters, bool relu,
                    Scratch scratch) const override {
    const Image output = band.output;
    const Index tile_rows = ceil_div(output.height, tile_side);
    Band whole_tiles = band;
    whole_tiles.output.height = tile_rows * tile_side;
    const Memory memory = divide(scratch.values);
    const auto weights = filter_planes(filters.derived);
    pad_band(whole_tiles, shape_.window, memory.input);
    for_each_chunk(
        band.count * tile_rows * tiles_.width, memory, [&](Index first, Planes in, Planes out) {
          transform_input(memory.input, first, in);
          out.columns = output.channels;
          for (Index p = 0; p < plane_count; ++p) {
            unrounded_product(Strided::rows_of(in[p]),
                              {weights[p].middle_columns(filters.first, out.columns)}, out[p],
                              scratch.packing);
          }
          for_each_patch(output, first, out.rows, [&](Index tile, Index f, Patch<Real> patch) {
            const Vec bias = load(filters.bias + f);
            winograd::transform(winograd::to_output, out.reader(tile, f),
                                [=](Index y, Index x, Vec z) {
                                  if (patch.holds(y, x))
                                    store(patch.at(y, x), relu ? max(z + bias, 0) : z + bias);
                                });
          });
        });
  }

  void backward(ConstImage input, ConstImage delta, Index count, const Filters& filters,
                const GradientSum& sum, Image input_delta, Scratch scratch) const override {
    const Memory memory = divide(scratch.values);
    const auto transposed = transposed_planes(filters.derived);
    const bool learns = sum.weights.data != nullptr;
    const bool propagates = input_delta.data != nullptr;
    if (learns) pad(input, count, memory.input);
    if (propagates) fill(memory.input_delta.pixels(count), 0);

    for_each_chunk(count * tiles_per_image_, memory, [&](Index first, Planes in, Planes out) {
      for_each_patch(delta, first, out.rows, [&](Index tile, Index f, Patch<const Real> patch) {
        const auto read = [=](Index y, Index x) {
          return patch.holds(y, x) ? operand(load(patch.at(y, x))) : Vec(0);
        };
        winograd::transform(winograd::from_output, read, out.writer(tile, f));
      });
      if (learns) transform_input(memory.input, first, in);
      // Both products of a plane run together, while its delta is in the first-level cache.
      for (Index p = 0; p < plane_count; ++p) {
        if (learns) {
          unrounded_product(Strided::columns_of(in[p]), {out[p]}, memory.gradient[p],
                            scratch.packing, {.accumulate = !sum.first || first > 0});
        }
        if (propagates)
          unrounded_product(Strided::rows_of(out[p]), {transposed[p]}, in[p], scratch.packing);
      }
      if (propagates) add_input_delta(in, first, memory.input_delta);
    });

    const Padding& padding = shape_.window.padding;
    if (propagates) crop_images(memory.input_delta, count, padding.top, padding.left, input_delta);
    if (learns && sum.last) finish_gradient(memory.gradient, sum);
  }

 private:
  struct Memory {
    Planes gradient;
    Real* input_planes;
    Real* output_planes;
    Image input;
    Image input_delta;
  };

  /// Tiles per product. Filters that fit the second-level cache leave room there for a small
  /// chunk; larger ones come from further away and need more tiles to pay for the trip.
  [[nodiscard]] Index chunk_target() const {
    return shape_.input.channels * shape_.output.channels <= 2048 ? 36 : 72;
  }

  template <typename Value>
  [[nodiscard]] PlanesOf<Value> filter_planes(Value* data) const {
    return {data, shape_.input.channels, shape_.output.channels};
  }

  template <typename Value>
  [[nodiscard]] PlanesOf<Value> transposed_planes(Value* derived) const {
    return {derived + filter_planes(derived).size(), shape_.output.channels, shape_.input.channels};
  }

  [[nodiscard]] Image padded_images(Real* data) const {
    return Image::dense(data, {tiles_.height * tile_side + 2, tiles_.width * tile_side + 2},
                        shape_.input.channels, shape_.input_pixel_stride);
  }

  [[nodiscard]] Memory divide(Real* scratch) const {
    const Planes gradient = filter_planes(scratch);
    const Planes in{scratch + gradient.size(), chunk_, shape_.input.channels};
    const Planes out{in.data + in.size(), chunk_, shape_.output.channels};
    const Image input = padded_images(out.data + out.size());
    return {gradient, in.data, out.data, input, input[images_]};
  }

  void pad(ConstImage input, Index count, Image to) const {
    pad_images(input, count, shape_.window.padding.top, shape_.window.padding.left, to);
  }

  /// Calls `visit(first tile, input planes, output planes)`.
  template <typename Visit>
  void for_each_chunk(Index tiles, const Memory& memory, Visit visit) const {
    for (Index first = 0; first < tiles; first += chunk_) {
      const Index count = std::min(chunk_, tiles - first);
      visit(first, Planes{memory.input_planes, count, shape_.input.channels},
            Planes{memory.output_planes, count, shape_.output.channels});
    }
  }

  /// Calls `visit(tile - first, channel, patch)` for each vector of channels of `count` tiles.
  template <typename Value, typename Visit>
  void for_each_patch(ImageOf<Value> images, Index first, Index count, Visit visit) const {
    for (Index tile = 0; tile < count; ++tile) {
      const Index place = (first + tile) % tiles_per_image_;
      const Index y = place / tiles_.width * tile_side;
      const Index x = place % tiles_.width * tile_side;
      Patch<Value> patch{images[(first + tile) / tiles_per_image_].pixel(y, x),
                         images.width * images.pixel_stride,
                         images.pixel_stride,
                         {images.height - y, images.width - x}};
      for (Index c = 0; c < images.channels; c += lanes, patch.corner += lanes)
        visit(tile, c, patch);
    }
  }

  void transform_input(Image padded_input, Index first, Planes to) const {
    for_each_patch(padded_input, first, to.rows, [&](Index tile, Index c, Patch<Real> patch) {
      const auto read = [=](Index y, Index x) { return load(patch.at(y, x)); };
      winograd::transform(winograd::from_input, read, to.writer(tile, c));
    });
  }

  void add_input_delta(Planes from, Index first, Image padded_delta) const {
    for_each_patch(padded_delta, first, from.rows, [&](Index tile, Index c, Patch<Real> patch) {
      winograd::transform(winograd::to_input, from.reader(tile, c), [=](Index y, Index x, Vec v) {
        store(patch.at(y, x), load(patch.at(y, x)) + v);
      });
    });
  }

  void finish_gradient(Planes from, const GradientSum& sum) const {
    const Index channels = shape_.input.channels;
    for_each_vector(from[0], [&](Index c, Index f) {
      winograd::transform(winograd::to_filter, from.reader(c, f), [&](Index y, Index x, Vec v) {
        Real* const to = sum.weights.row((y * 3 + x) * channels + c) + f;
        store(to, sum.accumulate ? load(to) + v : v);
      });
    });
  }

  Extent tiles_;
  Index tiles_per_image_;
  Index images_;
  Index chunk_;  // tiles per product
};

}  // namespace

const ConvolutionMethod winograd_convolution{Winograd::supports, make_kernel<Winograd>};

}  // namespace brisknet::BRISKNET_VARIANT
