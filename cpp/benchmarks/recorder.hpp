// Times the parts of an epoch that is divided for any number of threads, with only two cores.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <functional>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include "parallel/probe.hpp"
#include "platform/processor.hpp"
#include "replay.hpp"

namespace brisknet::replay {

inline double now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

/// A thread that spins between calls, so that it keeps its core and that core's caches.
class SecondCore {
 public:
  SecondCore() = default;
  SecondCore(const SecondCore&) = delete;
  SecondCore& operator=(const SecondCore&) = delete;
  ~SecondCore() {
    stopped_ = true;
    thread_.join();
  }

  /// Returns when that core has called `function`.
  void run(const std::function<void()>& function) {
    function_ = &function;
    while (function_ != nullptr) spin_pause();
  }

 private:
  void serve() {
    const Subnormals mode(Subnormals::flush);
    for (; !stopped_; spin_pause()) {
      if (const std::function<void()>* const function = function_) {
        (*function)();
        function_ = nullptr;
      }
    }
  }

  std::atomic<const std::function<void()>*> function_ = nullptr;
  std::atomic<bool> stopped_ = false;
  std::thread thread_{[this] { serve(); }};
};

/// One core first runs every part. Then one thread's parts are set apart on a core of their own,
/// and the other core runs everybody else's. As among many cores, that thread keeps its own data,
/// and must fetch all that the others wrote. What this adds to its time is the traffic of a job.
/// No two parts ever run at once.
class Recorder {
 public:
  Recorder(Probe& probe, std::function<void()> epoch) : probe_(probe), epoch_(std::move(epoch)) {}

  Recording record() {
    Recording jobs = least_times(std::nullopt);
    const int threads = std::ranges::max(jobs, {}, &Job::threads).threads;
    const int samples = std::min(threads, most_samples);
    std::vector<double> together(jobs.size());
    std::vector<double> apart(jobs.size());
    for (int sample = 0; sample < samples; ++sample) {
      const int thread = sample * threads / samples;
      const Recording timed = least_times(thread);
      for (std::size_t i = 0; i < jobs.size(); ++i) {
        const Range own = dealt(jobs[i], thread);
        for (Index part = own.first; part < own.end(); ++part) {
          together[i] += jobs[i].parts[part];
          apart[i] += timed.at(i).parts[part];
        }
      }
    }
    for (std::size_t i = 0; i < jobs.size(); ++i) {
      if (together[i] > 0) jobs[i].traffic = apart[i] / together[i];
    }
    return jobs;
  }

 private:
  static constexpr int repeats = 4;       // of each epoch; a part's least time counts
  static constexpr int most_samples = 4;  // threads that are set apart, one after another

  /// The parts that a thread starts with.
  static Range dealt(const Job& job, int thread) {
    if (thread >= job.threads) return {0, 0};
    return Part{thread, job.threads}.of(std::ssize(job.parts), 1);
  }

  Recording least_times(std::optional<int> apart) {
    time_epoch(apart);  // which moves the data to its cores
    Recording least = time_epoch(apart);
    for (int repeat = 1; repeat < repeats; ++repeat) {
      const Recording other = time_epoch(apart);
      for (std::size_t i = 0; i < least.size(); ++i) {
        least[i].serial_before = std::min(least[i].serial_before, other.at(i).serial_before);
        std::ranges::transform(least[i].parts, other[i].parts, least[i].parts.begin(),
                               [](double a, double b) { return std::min(a, b); });
      }
    }
    return least;
  }

  Recording time_epoch(std::optional<int> apart) {
    Recording recording;
    double resumed = now();
    probe_.share = [&](int threads, Index parts, const Probe::Run& run) {
      Job& job = recording.emplace_back(Job{now() - resumed, threads, std::vector<double>(parts)});
      for (int thread = 0; thread < threads; ++thread) {
        // Thread 0 stays on the caller's core, which runs the serial code.
        const bool moves = apart && (thread == *apart) != (*apart == 0);
        const auto run_parts = [&] {
          const Range own = dealt(job, thread);
          for (Index part = own.first; part < own.end(); ++part) {
            const double start = now();
            run(part, moves ? 1 : 0);
            job.parts[part] = now() - start;
          }
        };
        moves ? second_core_.run(run_parts) : run_parts();
      }
      resumed = now();
    };
    epoch_();
    probe_.share = {};
    recording.push_back({now() - resumed, 1, {0}});
    return recording;
  }

  Probe& probe_;
  std::function<void()> epoch_;
  SecondCore second_core_;
};

}  // namespace brisknet::replay
