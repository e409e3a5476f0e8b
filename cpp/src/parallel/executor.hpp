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

  /// Into how many parts to divide `work`, if a part should have at least `least`.
  [[nodiscard]] int parts_for(double work, double least) const {
    return forced ? strategy.threads
                  : static_cast<int>(std::clamp<double>(work / least, 1, strategy.threads));
  }
};

}  // namespace brisknet
