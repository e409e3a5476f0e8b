#pragma once

#include "parallel/part.hpp"
#include "parallel/poller.hpp"
#include "parallel/team.hpp"
#include "parallel/tuner.hpp"

namespace brisknet {

/// The threads that run one step, and how they divide it.
struct Executor {
  Team& team;
  Poller& poller;
  Strategy strategy;
  bool forced = false;  ///< work is divided even where that does not pay

  /// The same on only as many threads as get at least `least` of `work` each.
  [[nodiscard]] Executor for_work(double work, double least) const {
    Executor fewer = *this;
    if (!forced && work < least * strategy.threads)
      fewer.strategy.threads = std::max(1, static_cast<int>(work / least));
    return fewer;
  }

  /// Into how many parts the strategy divides a job that allows it.
  [[nodiscard]] Index parts() const {
    return strategy.threads == 1 ? 1 : Index{strategy.threads} * strategy.parts_per_thread;
  }

  /// As `Team::share`, for a job that asks the poller whether to stop.
  template <typename Job>
  void share(Index count, const Job& job) const {
    team.share(strategy.threads, count, job, &poller);
  }
};

}  // namespace brisknet
