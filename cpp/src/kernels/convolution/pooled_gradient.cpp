#include "kernels/convolution/pooled_gradient.hpp"

#include <algorithm>
#include <array>
#include <span>
#include <utility>

#include "simd/bfloat16.hpp"

namespace brisknet::BRISKNET_VARIANT {
namespace {

constexpr int max_patch_vectors = 12;

/// The values that one row of a kernel meets, which are adjacent.
Index run_of(const ConvolutionShape& shape) {
  return shape.window.size.width * shape.input.channels;
}

/// The winners of one filter in one image.
struct Winners {
  const Real* image;
  std::span<const Index> windows;
  const Index* places;
  const Real* winners;
  const Real* deltas;
  Index stride;
};

template <int Vectors>
void add_patches(const Winners& of, const Index* vectors, Real* result) {
  Vec sums[Vectors];
  BRISKNET_UNROLL
  for (int v = 0; v < Vectors; ++v) sums[v] = load(result + v * lanes);
  Index at = 0;
  for (const Index window : of.windows) {
    const Real* patch = of.image + window + of.places[static_cast<Index>(of.winners[at])];
    conceal(patch);
    const Vec delta = operand(Vec(of.deltas[at]));
    BRISKNET_UNROLL
    for (int v = 0; v < Vectors; ++v) sums[v] = fma(delta, load(patch + vectors[v]), sums[v]);
    at += of.stride;
  }
  BRISKNET_UNROLL
  for (int v = 0; v < Vectors; ++v) store(result + v * lanes, sums[v]);
}

constexpr auto patch_functions = []<int... Vector>(std::integer_sequence<int, Vector...>) {
  return std::array{&add_patches<Vector + 1>...};
}(std::make_integer_sequence<int, max_patch_vectors>{});

}  // namespace

bool PooledGradient::pays(const ConvolutionShape& shape, const Window& pool,
                          const ImageShape& pooled) {
  // In multiply-adds. A vector read across two cache lines takes the time of two.
  const Index vectors = shape.window.size.height * ceil_div(run_of(shape), lanes);
  const Index per_winner =
      4 + std::max<Index>(4, vectors * (shape.input.channels % lanes == 0 ? 1 : 2));
  const Index per_pixel =
      (shape.taps() / (multiplies_pairs ? 2 : 1) + 4) * ceil_div(pooled.channels, lanes);
  return pool.padding == Padding{} && !shape.window.is_dilated() &&
         pooled.size() * per_winner < shape.output.pixels() * per_pixel;
}

PooledGradient::PooledGradient(const ConvolutionShape& shape, const Window& pool,
                               const ImageShape& pooled)
    : shape_(shape) {
  const Image input = shape.padded_input(nullptr);
  const auto patch = [&](Index y, Index x) {
    return input.offset(0, y * shape.window.stride.height, x * shape.window.stride.width);
  };
  for (Index y = 0; y < pooled.height; ++y) {
    for (Index x = 0; x < pooled.width; ++x) {
      windows_.push_back(patch(y * pool.stride.height, x * pool.stride.width));
    }
  }
  for (Index y = 0; y < pool.size.height; ++y) {
    for (Index x = 0; x < pool.size.width; ++x) places_.push_back(patch(y, x));
  }
  for (Index y = 0; y < shape.window.size.height; ++y) {
    for (Index i = 0; i < run_of(shape); i += lanes) vectors_.push_back(input.offset(0, y, 0) + i);
  }
}

Index PooledGradient::scratch_size() const {
  return shape_.output.channels * std::ssize(vectors_) * lanes +
         shape_.padded_input(nullptr).image_stride + lanes;
}

void PooledGradient::compute(ConstImage input, ConstImage delta, const Real* winners, Index count,
                             Block to, bool accumulate, Real* scratch) const {
  // The sums are kept transposed: a row per filter, with each run padded to whole vectors.
  const Index vectors = std::ssize(vectors_);
  const Block sums{scratch, delta.channels, vectors * lanes, vectors * lanes};
  const Image image = shape_.padded_input(sums.row(sums.rows));
  const Index run = run_of(shape_);
  const Index runs = shape_.window.size.height;
  if (!accumulate) fill(sums, 0);
  for (Index y = 0; y < runs && accumulate; ++y) {
    transpose(to.middle_rows(y * run, run), sums.data + y * padded(run), sums.stride);
  }

  const Index step = ceil_div(vectors, ceil_div(vectors, max_patch_vectors));
  for (Index i = 0; i < count; ++i) {
    pad_images(input[i], 1, shape_.window.padding.top, shape_.window.padding.left, image);
    for (Index v = 0; v < vectors; v += step) {
      for (Index f = 0; f < delta.channels; ++f) {
        const Index at = i * delta.image_stride + f;
        patch_functions[std::min(step, vectors - v) - 1](
            {image.data, windows_, places_.data(), winners + at, delta.data + at,
             delta.pixel_stride},
            vectors_.data() + v, sums.row(f) + v * lanes);
      }
    }
  }
  for (Index y = 0; y < runs; ++y) {
    transpose(sums.middle_columns(y * padded(run), run), to.row(y * run), to.stride);
  }
}

}  // namespace brisknet::BRISKNET_VARIANT
