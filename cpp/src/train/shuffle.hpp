#pragma once

#include <cstdint>

#include "base/random.hpp"
#include "kernels/gather.hpp"
#include "parallel/executor.hpp"
#include "platform/buffer.hpp"

namespace brisknet::BRISKNET_VARIANT {

/// The shuffle of Fisher and Yates: from the last place down, place i swaps with its partner,
/// `key[i].below(i + 1)`. Threads share the work of a long one, and give the same order.
class Shuffler {
 public:
  /// The result is valid until the next call. Throws what the executor's poll throws.
  Selection shuffle(Selection rows, Key key, const Executor& executor);

 private:
  void swap_in_parallel(Range places, Key key, const Executor& executor);

  Buffer<std::int64_t> order_;
  Buffer<Index> partners_;
};

}  // namespace brisknet::BRISKNET_VARIANT
