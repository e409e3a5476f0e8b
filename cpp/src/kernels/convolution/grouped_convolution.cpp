// A grouped convolution is several plain ones side by side, each on its own channels. Groups with
// too few filters to fill a vector are joined into bundles, whose weights are zero between groups.
#include <algorithm>

#include "kernels/convolution/convolution.hpp"

namespace brisknet::BRISKNET_VARIANT {
namespace {

/// Copies `channels` channels of each pixel, which need not start on a vector.
void copy_channels(ConstImage from, Index from_first, Image to, Index to_first, Index channels,
                   Index count) {
  for (Index i = 0; i < count; ++i) {
    for (Index pixel = 0; pixel < from.height * from.width; ++pixel)
      std::copy_n(from[i].pixel(0, pixel) + from_first, channels, to[i].pixel(0, pixel) + to_first);
  }
}

Index groups_per_bundle(const ConvolutionShape& shape) {
  Index groups = std::max<Index>(1, lanes / (shape.output.channels / shape.groups));
  while (shape.groups % groups != 0) --groups;
  return groups;
}

ConvolutionShape bundle_of(ConvolutionShape shape, Index bundles) {
  shape.input.channels /= bundles;
  shape.output.channels /= bundles;
  shape.input_pixel_stride = padded(shape.input.channels);
  shape.groups = 1;
  return shape;
}

class Grouped final : public ConvolutionKernel {
 public:
  explicit Grouped(const ConvolutionShape& shape)
      : ConvolutionKernel(shape),
        groups_(groups_per_bundle(shape)),
        bundles_(shape.groups / groups_),
        bundle_(bundle_of(shape, bundles_)),
        kernel_(choose_convolution(bundle_).make(bundle_)),
        pitch_(padded(bundle_.output.channels)),
        weights_size_(bundle_.taps() * pitch_),
        derived_step_(weights_size_ + pitch_ + padded(kernel_->derived_size())) {}

  static bool supports(const ConvolutionShape& /*shape*/) { return true; }

  [[nodiscard]] Index most_images() const override { return kernel_->most_images(); }
  [[nodiscard]] Index derived_size() const override { return bundles_ * derived_step_; }
  [[nodiscard]] Index scratch_size() const override {
    return weights_size_ + kernel_->scratch_size() +
           most_images() * (2 * bundle_.input.pixels() * bundle_.input_pixel_stride +
                            bundle_.output.pixels() * pitch_);
  }

  void derive(const Filters& filters, Real* derived, Index index, Index count) const override {
    const Index columns = bundle_.output.channels;
    for (Index bundle = index; bundle < bundles_; bundle += count) {
      Real* const own = derived + bundle * derived_step_;
      for_each_run(bundle, [&](Index row, Index column, Index place, Index length) {
        std::copy_n(filters.weights.row(row) + column, length, own + place);
      });
      std::copy_n(filters.bias + bundle * columns, columns, own + weights_size_);
      kernel_->derive(filters_of(derived, bundle), own + weights_size_ + pitch_, 0, 1);
    }
  }

  [[nodiscard]] Index band_unit() const override { return 0; }

  void forward_band(const Band& band, const Filters& filters, bool relu,
                    Scratch scratch) const override {
    const auto& [input, top, output, count] = band;
    const Memory own = divide(scratch);
    for (Index bundle = 0; bundle < bundles_; ++bundle) {
      take(input, bundle, count, own.input);
      kernel_->forward(own.input, count, filters_of(filters.derived, bundle), relu, own.output,
                       own.scratch);
      put(own.output, bundle, count, output);
    }
  }

  void backward(ConstImage input, ConstImage delta, Index count, const Filters& filters,
                const GradientSum& sum, Image input_delta, Scratch scratch) const override {
    const Memory own = divide(scratch);
    const bool learns = sum.weights.data != nullptr;
    const bool propagates = input_delta.data != nullptr;
    if (learns && !sum.has_begun()) fill(sum.weights, 0);
    for (Index bundle = 0; bundle < bundles_; ++bundle) {
      if (learns) take(input, bundle, count, own.input);
      take(delta, bundle, count, own.output);
      kernel_->backward(own.input, own.output, count, filters_of(filters.derived, bundle),
                        {learns ? own.gradient : Block{}, false, true, true},
                        propagates ? own.input_delta : Image{}, own.scratch);
      if (propagates) put(own.input_delta, bundle, count, input_delta);
      if (!learns) continue;
      for_each_run(bundle, [&](Index row, Index column, Index place, Index length) {
        for (Index i = 0; i < length; ++i)
          sum.weights.row(row)[column + i] += own.gradient.data[place + i];
      });
    }
  }

 private:
  /// One bundle's copies.
  struct Memory {
    Block gradient;
    Image input;
    Image input_delta;
    Image output;
    Scratch scratch;
  };

  [[nodiscard]] Memory divide(Scratch scratch) const {
    const auto images = [](Real* data, const ImageShape& shape) {
      return Image::dense(data, {shape.height, shape.width}, shape.channels,
                          padded(shape.channels));
    };
    const Index count = most_images();
    const Image input = images(scratch.values + weights_size_, bundle_.input);
    const Image output = images(input[2 * count].data, bundle_.output);
    return {{scratch.values, bundle_.taps(), output.channels, pitch_},
            input,
            input[count],
            output,
            {output[count].data, scratch.packing}};
  }

  [[nodiscard]] Filters filters_of(const Real* derived, Index bundle) const {
    const Real* const own = derived + bundle * derived_step_;
    return {{own, bundle_.taps(), bundle_.output.channels, pitch_},
            own + weights_size_,
            own + weights_size_ + pitch_};
  }

  static void take(ConstImage all, Index bundle, Index count, Image own) {
    copy_channels(all, bundle * own.channels, own, 0, own.channels, count);
  }
  static void put(ConstImage own, Index bundle, Index count, Image all) {
    copy_channels(own, 0, all, bundle * own.channels, own.channels, count);
  }

  /// Calls `visit(row, column, place, length)` for each group's part of each row of the layer's
  /// weights, with its place in the bundle's weights.
  template <typename Visit>
  void for_each_run(Index bundle, Visit visit) const {
    const Index channels = bundle_.input.channels / groups_;
    const Index filters = bundle_.output.channels / groups_;
    for (Index row = 0; row < bundle_.taps() / groups_; ++row) {
      for (Index group = 0; group < groups_; ++group) {
        const Index own_row = (row / channels * groups_ + group) * channels + row % channels;
        visit(row, (bundle * groups_ + group) * filters, own_row * pitch_ + group * filters,
              filters);
      }
    }
  }

  Index groups_;  // in each bundle
  Index bundles_;
  ConvolutionShape bundle_;
  std::unique_ptr<ConvolutionKernel> kernel_;
  Index pitch_;  // of a bundle's filters
  Index weights_size_;
  Index derived_step_;  // each bundle has its weights, its bias and what its kernel derives
};

}  // namespace

const ConvolutionMethod grouped_convolution{Grouped::supports, make_kernel<Grouped>};

}  // namespace brisknet::BRISKNET_VARIANT
