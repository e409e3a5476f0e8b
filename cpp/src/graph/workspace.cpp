#include "graph/workspace.hpp"

#include <algorithm>

namespace brisknet::BRISKNET_VARIANT {

Workspace::Workspace(const Program& program, Index extra_scratch)
    : program_(program),
      // Kernels may write a vector past their needs, and no two threads may share a cache line.
      scratch_size_(round_up(std::max(program.scratch_size, extra_scratch), per_cache_line) +
                    2 * per_cache_line) {}

void Workspace::reserve(int threads) {
  arrays_.reserve(program_.arrays_size * (program_.holds_batch ? 1 : threads));
  scratch_.reserve(scratch_size_ * threads);
  packing_.reserve(threads);
}

void require_valid_indices(const Batch& batch) {
  if (batch.fault == Fault::bad_token)
    throw BadToken("a token is not a whole number within the vocabulary of its embedding");
  require(
      batch.fault != Fault::bad_sparse_index,
      "the indices of a sparse matrix are out of range. They changed after they were checked, so "
      "leave the data alone while it is in use, or pass a copy");
}

}  // namespace brisknet::BRISKNET_VARIANT
