#include "kernels/convolution/pooled_gradient.hpp"

#include <algorithm>
#include <array>
#include <span>
#include <utility>

#include "kernels/convolution/input_gradient.hpp"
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
  Real* image;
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

/// The transpose of `add_patches`: adds the filter, times each winner's delta, to its patch.
template <int Vectors>
void spread_filter(const Winners& given, const Index* vectors, const Real* filter) {
  const Winners of = given;  // or each store would make the compiler read it again
  Vec weights[Vectors];
  Index offsets[Vectors];
  BRISKNET_UNROLL
  for (int v = 0; v < Vectors; ++v) {
    weights[v] = load(filter + v * lanes);
    offsets[v] = vectors[v];
  }
  Index at = 0;
  for (const Index window : of.windows) {
    Real* patch = of.image + window + of.places[static_cast<Index>(of.winners[at])];
    conceal(patch);
    const Vec delta = of.deltas[at];
    BRISKNET_UNROLL
    for (int v = 0; v < Vectors; ++v)
      store(patch + offsets[v], fma(delta, weights[v], load(patch + offsets[v])));
    at += of.stride;
  }
}

constexpr auto spread_functions = []<int... Vector>(std::integer_sequence<int, Vector...>) {
  return std::array{&spread_filter<Vector + 1>...};
}(std::make_integer_sequence<int, max_patch_vectors>{});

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

PooledGradient::Offsets::Offsets(const ConvolutionShape& shape, const Window& pool,
                                 const ImageShape& pooled, Image image) {
  const auto patch = [&](Index y, Index x) {
    return image.offset(0, y * shape.window.stride.height, x * shape.window.stride.width);
  };
  for (Index y = 0; y < pooled.height; ++y) {
    for (Index x = 0; x < pooled.width; ++x) {
      windows.push_back(patch(y * pool.stride.height, x * pool.stride.width));
    }
  }
  for (Index y = 0; y < pool.size.height; ++y) {
    for (Index x = 0; x < pool.size.width; ++x) places.push_back(patch(y, x));
  }
  for (Index y = 0; y < shape.window.size.height; ++y) {
    for (Index i = 0; i < run_of(shape); i += lanes) vectors.push_back(image.offset(0, y, 0) + i);
  }
}

PooledGradient::PooledGradient(const ConvolutionShape& shape, const Window& pool,
                               const ImageShape& pooled)
    : shape_(shape),
      // A winner's store takes the time of two multiply-adds, or of four in bfloat16.
      propagates_(shape.needs_input_delta && shape.window.stride == Extent{1, 1} &&
                  !multiplies_pairs && 3 * pooled.pixels() <= shape.output.pixels()),
      in_input_(shape, pool, pooled, shape.padded_input(nullptr)),
      in_terms_(shape, pool, pooled, terms(nullptr)) {}

Block PooledGradient::by_filter(Real* data) const {
  const Index width = shape_.window.size.height * padded(run_of(shape_));
  return {data, shape_.output.channels, width, width};
}

void PooledGradient::transpose_runs(ConstBlock weights, Block to) const {
  const Index run = run_of(shape_);
  for (Index y = 0; y < shape_.window.size.height; ++y)
    transpose(weights.middle_rows(y * run, run), to.data + y * padded(run), to.stride);
}

Image PooledGradient::terms(Real* data) const {
  return Image::dense(data, {shape_.padded_input(nullptr).height, shape_.output.width},
                      run_of(shape_), padded(run_of(shape_)));
}

Index PooledGradient::scratch_size() const {
  const Index image = std::max(shape_.padded_input(nullptr).image_stride,
                               propagates_ ? terms(nullptr).image_stride : 0);
  return shape_.output.channels * by_filter(nullptr).stride + image + lanes;
}

void PooledGradient::compute(ConstImage input, ConstImage delta, const Real* winners, Index count,
                             Block to, bool accumulate, Real* scratch) const {
  const Index vectors = std::ssize(in_input_.vectors);
  const Block sums = by_filter(scratch);
  const Image image = shape_.padded_input(sums.row(sums.rows));
  const Index run = run_of(shape_);
  const Index runs = shape_.window.size.height;
  accumulate ? transpose_runs(to, sums) : fill(sums, 0);

  const Index step = ceil_div(vectors, ceil_div(vectors, max_patch_vectors));
  for (Index i = 0; i < count; ++i) {
    pad_images(input[i], 1, shape_.window.padding.top, shape_.window.padding.left, image);
    for (Index v = 0; v < vectors; v += step) {
      for (Index f = 0; f < delta.channels; ++f) {
        const Index at = i * delta.image_stride + f;
        patch_functions[std::min(step, vectors - v) - 1](
            {image.data, in_input_.windows, in_input_.places.data(), winners + at, delta.data + at,
             delta.pixel_stride},
            in_input_.vectors.data() + v, sums.row(f) + v * lanes);
      }
    }
  }
  for (Index y = 0; y < runs; ++y) {
    transpose(sums.middle_columns(y * padded(run), run), to.row(y * run), to.stride);
  }
}

void PooledGradient::compute_input_delta(ConstBlock weights, ConstImage delta, const Real* winners,
                                         Index count, Image to, Real* scratch) const {
  const Block filters = by_filter(scratch);
  const Image sums = terms(filters.row(filters.rows));
  transpose_runs(weights, filters);

  const std::span<const Index> windows = in_terms_.windows;
  const Index vectors = std::ssize(in_terms_.vectors);
  const Index step = even_part(vectors, max_patch_vectors, 1);
  // All filters visit a band of windows while its patches are in the first-level cache.
  const Index band = even_part(std::ssize(windows), 32, 1);
  for (Index i = 0; i < count; ++i) {
    fill(sums.pixels(1), 0);
    for (Index first = 0; first < std::ssize(windows); first += band) {
      const auto some = windows.subspan(first, std::min(band, std::ssize(windows) - first));
      for (Index v = 0; v < vectors; v += step) {
        for (Index f = 0; f < delta.channels; ++f) {
          const Index at = i * delta.image_stride + first * delta.pixel_stride + f;
          spread_functions[std::min(step, vectors - v) - 1](
              {sums.data, some, in_terms_.places.data(), winners + at, delta.data + at,
               delta.pixel_stride},
              in_terms_.vectors.data() + v, filters.row(f) + v * lanes);
        }
      }
    }
    sum_side_by_side(shape_, sums.at(sums.pixel(shape_.window.padding.top, 0)).pixels(1), 1, to[i]);
  }
}

}  // namespace brisknet::BRISKNET_VARIANT
