#include "train/shuffle.hpp"

#include <algorithm>
#include <utility>

namespace brisknet::BRISKNET_VARIANT {

Selection Shuffler::shuffle(Selection rows, Key key, const Executor& executor) {
  constexpr Index stretch = 65536;  // places between polls; a hundred million take seconds
  const Strategy strategy = executor.strategy;
  order_.reserve(rows.count);
  std::int64_t* const order = order_.data();
  executor.share(ceil_div(rows.count, stretch), [&](Part part, int thread) {
    if (executor.poller.interrupts(thread, stretch * tuning::work_to_move_a_row)) return;
    const auto [first, count] = part.of(rows.count, 1);
    for (Index i = first; i < first + count; ++i) order[i] = rows[i];
  });

  for (Index end = rows.count; end > 1;) {
    // With an eighth of the places at a time, few have a partner among themselves.
    const Index count = std::min(stretch, end < 16 ? end - 1 : end / 8);
    const Index first = end - count;
    if (executor.poller.interrupts(0, static_cast<double>(count * tuning::work_to_move_a_row)))
      break;
    if (executor.forced ? strategy.threads > 1
                        : strategy.threads >= tuning::least_threads_to_shuffle &&
                              end >= tuning::least_rows_to_shuffle_in_parallel) {
      swap_in_parallel({first, count}, key, executor);
    } else {
      for (Index i = end - 1; i >= first; --i) std::swap(order[i], order[key[i].below(i + 1)]);
    }
    end = first;
  }
  executor.poller.rethrow();
  return {order, 0, rows.count};
}

// After its own swap a place is never touched again. So the swaps within `places` may all go first,
// and of the others only those with the same partner have to keep their order.
void Shuffler::swap_in_parallel(Range places, Key key, const Executor& executor) {
  partners_.reserve(places.count);
  Index* const partners = partners_.data();
  std::int64_t* const order = order_.data();
  std::int64_t* const own = order + places.first;
  const int threads = executor.strategy.threads;
  executor.share(threads, [&](Part part, int /*thread*/) {
    const auto [first, count] = part.of(places.count, 1);
    for (Index i = first; i < first + count; ++i)
      partners[i] = key[places.first + i].below(places.first + i + 1);
  });

  const auto swap_with = [&](Range range) {
    // Picking the swaps out first spares a branch that could not be predicted.
    constexpr Index run = 256;
    Index picked[run];
    for (Index end = places.count; end > 0; end -= run) {
      Index count = 0;
      for (Index i = end - 1; i >= std::max<Index>(end - run, 0); --i) {
        picked[count] = i;
        count += static_cast<std::size_t>(partners[i] - range.first) <
                 static_cast<std::size_t>(range.count);
      }
      for (Index k = 0; k < count; ++k) std::swap(own[picked[k]], order[partners[picked[k]]]);
    }
  };
  swap_with(places);
  executor.share(threads, [&](Part part, int /*thread*/) { swap_with(part.of(places.first, 1)); });
}

}  // namespace brisknet::BRISKNET_VARIANT
