#pragma once

#include <functional>

#include "brisknet/network.hpp"

namespace brisknet {

/// What a network's settings say about the threads of one call.
struct Threading {
  int max_threads;
  Division division;
  const std::function<void()>& poll;
  int parts_used = 1;  ///< the call's answer

  [[nodiscard]] bool forced() const { return division != Division::automatic; }
};

}  // namespace brisknet
