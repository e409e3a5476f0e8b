// Replays a recording of jobs on simulated cores, under the scheduler's own rule for claims.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "parallel/claims.hpp"

namespace brisknet::replay {

/// One job that threads shared, with the seconds that each of its parts took on one core.
struct Job {
  double serial_before;  ///< what the caller did alone since the last job
  int threads;
  std::vector<double> parts;
  double traffic = 1;  ///< how many times as long they take when each thread has its own caches
};
using Recording = std::vector<Job>;

/// In seconds.
struct Costs {
  double message;  ///< to post a job, to learn that it is done, or to touch another's queue
  double claim;    ///< from a thread's own queue
};

/// The time from the posting of a job until its caller goes on. `speeds` has one for each core.
inline double time_job(const Job& job, std::span<const double> speeds, Costs costs) {
  const Index parts = std::ssize(job.parts);
  const int threads = job.threads;
  const bool claims = parts > threads;
  std::vector<Queue> queues(threads);
  std::vector<Claimant> busy;
  std::vector<double> clocks(threads, claims ? (threads - 1) * costs.message : 0);
  for (int thread = 0; thread < threads; ++thread) {
    queues[thread].deal({thread, threads}, parts);
    // The caller posts to one worker after another, and only then starts on its own parts.
    clocks[thread] += (thread == 0 ? threads - 1 : thread) * costs.message;
    if (claims) {
      busy.push_back({thread, threads});
    } else {
      clocks[thread] += job.parts[thread] * job.traffic / speeds[thread];
    }
  }
  while (!busy.empty()) {
    const auto first_free =
        std::ranges::min_element(busy, {}, [&](const Claimant& c) { return clocks[c.thread]; });
    const int thread = first_free->thread;
    const Index part = first_free->next([&](int owner) -> Queue& {
      clocks[thread] += owner == thread ? costs.claim : costs.message;
      return queues[owner];
    });
    if (part == absent) {
      busy.erase(first_free);
    } else {
      clocks[thread] += job.parts[part] * job.traffic / speeds[thread];
    }
  }
  double end = clocks[0];
  for (int thread = 1; thread < threads; ++thread)
    end = std::max(end, clocks[thread]) + costs.message;
  return end;
}

inline double time(const Recording& recording, std::span<const double> speeds, Costs costs) {
  double total = 0;
  for (const Job& job : recording)
    total += job.serial_before / speeds[0] + time_job(job, speeds, costs);
  return total;
}

}  // namespace brisknet::replay
