// Products that skip zeros. Behind a ReLU half of the values or more are zero, and so are as many
// of the deltas before it.
//
// A zero adds nothing to a chain of multiply-adds, so for finite operands the results are those of
// `product`. Each call looks at a sample of its operands, and leaves the work to `product` if that
// is faster.
#pragma once

#include "kernels/product/product.hpp"

namespace brisknet::BRISKNET_VARIANT {

/// Whether `skipping_product` would skip the zeros of `left`, for a result of so many columns.
bool pays_to_skip(const ConstBlock& left, Index columns);

/// result = left * right, where `right` is not packed.
void skipping_product(const ConstBlock& left, const Right& right, const Block& result,
                      Packing& packing, const Epilogue& epilogue);

/// result (+)= transpose(left) * right, as for the gradient of a matrix. The zeros may be in
/// either. `left` may start anywhere in the rows that it is a part of.
void skipping_gradient(const ConstBlock& left, const ConstBlock& right, const Block& result,
                       Packing& packing, bool accumulate);

}  // namespace brisknet::BRISKNET_VARIANT
