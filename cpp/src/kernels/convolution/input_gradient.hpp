#pragma once

#include <vector>

#include "kernels/convolution/convolution.hpp"
#include "kernels/convolution/patches.hpp"

namespace brisknet::BRISKNET_VARIANT {

/// The gradient of a direct convolution's input: a convolution of the padded delta with the
/// transposed filters.
class InputGradient {
 public:
  InputGradient(const ConvolutionShape& shape, Index group);

  [[nodiscard]] Index derived_size() const { return derived_size_; }
  [[nodiscard]] Index scratch_size() const;

  void derive(ConstBlock weights, Real* derived) const;
  void compute(ConstImage delta, Index count, const Real* derived, Image to, Scratch scratch) const;

 private:
  /// Under a stride, each input pixel is met by only some taps. Pixels that share their taps form
  /// a phase, and a phase is one product.
  struct Phase {
    Patches patches;
    Index rows_per_image;
    std::vector<Index> targets;  ///< of each row, in the input delta
    std::vector<Index> cells;    ///< the first row of the weights, for each run of `columns_`
    Index derived_offset;        ///< of those runs, as (cells * filters) x columns
  };

  void add_phase(Index first_y, Index first_x);
  void add_side_by_side();
  void add(std::vector<Index> pixels, std::vector<Index> targets, std::vector<Index> cells,
           const std::vector<Index>& cell_offsets);
  void sum_side_by_side(ConstBlock products, Index count, Image to) const;

  ConvolutionShape shape_;
  Index group_;
  /// Few channels would leave most lanes idle. Then the taps of a kernel's row lie side by side in
  /// the product's columns, and are summed afterwards.
  bool side_by_side_;
  Index columns_;
  Extent reach_;        // how far above and to the left a pixel's taps reach in the delta
  Image padded_delta_;  // a layout only
  std::vector<Phase> phases_;
  Index derived_size_ = 0;
};

}  // namespace brisknet::BRISKNET_VARIANT
