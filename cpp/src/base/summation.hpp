// The constants that decide the order of sums, and so the bits of results. They meet shapes alone,
// never a thread count or a timing. Changing one changes seeded runs, which CHANGELOG.md must say.
// Work is counted in multiplications.
#pragma once

#include "base/index.hpp"

namespace brisknet::summation {

// A batch is cut into slices, whose partial sums are added in order.

/// Each slice adds a partial gradient that has to be stored and summed.
inline constexpr Index most_slices = 16;
/// A smaller slice would not repay handing it to a thread.
inline constexpr double least_work_per_slice = 100'000;
/// Fewer rows waste the register tile. An image or a sequence brings many lines in each row.
inline constexpr Index least_flat_rows_per_slice = 16;
inline constexpr Index least_spatial_rows_per_slice = 8;

// For the sake of many cores, a batch that has much work is cut finer than that.

inline constexpr Index most_fine_slices = 64;
inline constexpr double least_work_per_fine_slice = 750'000;
/// A slice may have half the rows, as far as a small batch needs it to make so many.
inline constexpr Index wanted_flat_slices = 8;
inline constexpr Index wanted_spatial_slices = 16;
/// Filters have a partial gradient in each slice, whose work must dwarf the summing of them.
inline constexpr double least_work_per_partial_value = 512;

// A thread carries a microbatch of rows through the whole graph at a time.

/// Few rows keep a small network's activations in the first-level cache.
inline constexpr Index small_microbatch = 96;
/// A larger network's weights come from further away, and many rows must share each trip.
inline constexpr Index large_microbatch = 288;
/// The most parameters of a small network. Training also holds gradients and moments.
inline constexpr Index small_network_in_training = 8192;
inline constexpr Index small_network_in_prediction = 196'608;
/// A microbatch's activations should stay within a share of the last-level cache.
inline constexpr Index microbatch_bytes = Index{8} << 20;
/// Arrays that hold the whole batch are not reused within a step, so a small one gains less.
inline constexpr Index microbatch_bytes_in_whole_batch = Index{16} << 20;

/// Parameters are updated, and their squares summed, in shards of about this many values.
inline constexpr Index shard_values = 768;

/// A dense layer with this many inputs, and at most so many rows, splits its depth into parts.
inline constexpr Index least_inputs_to_split = 256;
inline constexpr Index most_rows_to_split = 128;

/// Sums down a column take this many rows at a time, which stay in the first-level cache.
inline constexpr Index rows_per_column_sum = 16;

}  // namespace brisknet::summation
