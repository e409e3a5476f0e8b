#include "graph/workspace.hpp"

#include <algorithm>

namespace brisknet::BRISKNET_VARIANT {

namespace {

/// The distance from one thread's memory to the next. A processor fetches well beyond what a thread
/// reads, and would take those cache lines away from the thread that writes them.
Index with_gap(Index size) {
  constexpr Index page = 4096 / sizeof(Real);
  return round_up(size, page) + 2 * page;
}

}  // namespace

Workspace::Workspace(const Program& program, Index extra_scratch)
    : program_(program),
      arrays_size_(with_gap(program.arrays_size)),
      // The gap also lets kernels write a vector past their needs.
      scratch_size_(with_gap(std::max(program.scratch_size, extra_scratch))) {}

void Workspace::reserve(int threads) {
  arrays_.reserve(arrays_size_ * (program_.holds_batch ? 1 : threads));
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
