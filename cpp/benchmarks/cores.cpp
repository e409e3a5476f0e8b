// Forecasts how training scales to many cores. It is a simulation: docs/scaling.md says what it
// leaves out. The trainer divides a short epoch as it would for so many threads, recorder.hpp times
// the parts, and replay.hpp plays them back. The arguments may name networks.
#include <atomic>
#include <brisknet/brisknet.hpp>
#include <cmath>
#include <cstdio>
#include <map>
#include <numeric>
#include <random>
#include <string>

#include "parallel/probe.hpp"
#include "parallel/team.hpp"
#include "recorder.hpp"
#include "replay.hpp"

namespace brisknet::replay {
namespace {

constexpr double tolerance = 0.15;  // of the forecast for two cores

/// Of as many calls as fit in so many seconds.
template <typename Function>
double least_time(double seconds, Function function) {
  double least = INFINITY;
  for (double start = now(), end = start + seconds; start < end; start = now()) {
    function();
    least = std::min(least, now() - start);
  }
  return least;
}

Costs measure_costs() {
  constexpr int count = 200;
  Team team(2);
  const double meeting = least_time(0.02, [&] {
    for (int i = 0; i < count; ++i) {
      std::atomic<bool> arrived = false;  // or the caller would take the worker's part back
      team.share(2, 2, [&](Part part, int /*thread*/) {
        if (part.index == 1) arrived = true;
        while (!arrived) {
        }
      });
    }
  });
  Queue queue;
  const double claims = least_time(0.002, [&] {
    for (queue.deal({}, count); queue.take(true) != absent;) {
    }
  });
  return {meeting / count / 2, claims / count};
}

/// The networks of this name in benchmarks/workloads.py.
struct Workload {
  std::string name;
  Shape input;
  std::vector<Layer> layers;
  Index batch;
  Index steps;
  std::map<int, int> targets;  ///< the least speed-up on so many cores
};

std::vector<Workload> workloads() {
  const auto dense = [](Index units, const char* activation = "relu") {
    return Layer{"dense", {{"units", units}}, activation};
  };
  const auto convolution = [](Index filters) {
    return Layer{
        "conv_2d", {{"filters", filters}, {"kernel_size", 3}, {"padding", "same"}}, "relu"};
  };
  const Layer pool{"max_pool_2d"};
  return {
      {"table", {64}, {dense(256), dense(256), dense(256), dense(10, "softmax")}, 256, 4, {{8, 6}}},
      {"wide",
       {1024},
       {dense(1024), dense(1024), dense(10, "softmax")},
       512,
       2,
       {{8, 6}, {16, 10}}},
      {"face",
       {48, 48, 1},
       {convolution(32),
        pool,
        convolution(64),
        pool,
        convolution(128),
        pool,
        {"flatten"},
        dense(128),
        dense(7, "softmax")},
       64,
       2,
       {{8, 6}, {16, 10}}}};
}

/// Trains one network with each strategy that the tuner would try on all of its threads.
class Experiment {
 public:
  explicit Experiment(const Workload& workload)
      : batch_(workload.batch),
        network_(Network::create(Graph::stack(workload.input, workload.layers))),
        labels_(workload.batch * workload.steps) {
    const Index columns =
        std::reduce(workload.input.begin(), workload.input.end(), Index{1}, std::multiplies{});
    std::mt19937 generator(0);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
    values_.resize(labels_.size() * columns);
    std::ranges::generate(values_, [&] { return std::normal_distribution<float>()(generator); });
    std::ranges::generate(labels_, [&] { return static_cast<float>(generator() % 7); });
    data_ = {
        {Matrix::row_major(std::span<const float>(values_), columns)},
        {{.values = Matrix::row_major(std::span<const float>(labels_), 1), .class_indices = true}}};
  }

  /// The real time of an epoch.
  double run(int threads) {
    double least = INFINITY;
    for_each_strategy(threads, [&](Probe& /*probe*/) {
      least = std::min(least, least_time(0.25, [this] { epoch(); }));
    });
    return least;
  }

  std::vector<Recording> record(int threads) {
    std::vector<Recording> recordings;
    for_each_strategy(threads, [&](Probe& probe) {
      recordings.push_back(Recorder(probe, [this] { epoch(); }).record());
    });
    return recordings;
  }

 private:
  void epoch() {
    network_->train_epoch(data_, {{{"cross_entropy"}}}, {}, {.batch_size = batch_, .rate = 1e-4});
  }

  template <typename Visit>
  void for_each_strategy(int threads, Visit visit) {
    network_->max_threads = threads;
    for (Index index = 0, count = 1; index < count; ++index) {
      Probe probe;
      probe.choose = [&](std::span<const Strategy> all) {
        const auto is_full = [&](Strategy strategy) { return strategy.threads == all[0].threads; };
        count = std::ranges::count_if(all, is_full);
        auto found = all.begin();
        for (Index i = 0; i < index; ++i) found = std::find_if(found + 1, all.end(), is_full);
        return *found;
      };
      Probe::current = &probe;
      visit(probe);
      Probe::current = nullptr;
    }
  }

  Index batch_;
  std::unique_ptr<Network> network_;
  std::vector<float> labels_;
  std::vector<float> values_;
  Dataset data_;
};

double total_work(const Recording& recording) {
  double total = 0;
  for (const Job& job : recording)
    total += std::reduce(job.parts.begin(), job.parts.end(), job.serial_before);
  return total;
}

/// Prints a row of the table, and returns a line for each target that it misses.
std::string report(const Workload& workload) {
  Experiment experiment(workload);
  // Parts are timed more kindly than whole epochs, so the time on one core is never taken as more
  // than the sum of a recording's parts.
  double alone = experiment.run(1);
  const double real = experiment.run(2);
  std::map<int, double> forecasts;
  double best = INFINITY;  // the tuner also tries fewer threads
  double unequal = INFINITY;
  std::vector<double> messages;
  for (const int cores : {2, 4, 8, 16, 64}) {
    // The system, or the host of a virtual machine, may move the threads nearer or further apart.
    const Costs costs = measure_costs();
    messages.push_back(costs.message);
    for (const Recording& recording : experiment.record(cores)) {
      alone = std::min(alone, total_work(recording));
      best = std::min(best, time(recording, std::vector(cores, 1.0), costs));
      if (cores > 8) continue;
      unequal = std::min(unequal, time(recording, {{1, 1, 1, 1, 0.5, 0.5, 0.5, 0.5}}, costs));
    }
    forecasts[cores] = best;
  }

  const double microseconds = 1e6 / static_cast<double>(workload.steps);
  const double error = forecasts[2] / real - 1;
  const auto [nearest, furthest] = std::ranges::minmax(messages);
  std::printf("| %s | %.0f to %.0f ns |", workload.name.c_str(), nearest * 1e9, furthest * 1e9);
  std::printf(" %.0f | %.0f | %.0f (%+.0f%%) |", alone * microseconds, real * microseconds,
              forecasts[2] * microseconds, 100 * error);
  for (const int cores : {4, 8, 16, 64}) std::printf(" %.1fx |", alone / forecasts[cores]);
  std::printf(" %.1fx |\n", alone / unequal);

  std::string misses;
  if (std::abs(error) > tolerance)
    misses += "\nThe forecast for " + workload.name + " misses the real time on two cores.";
  for (const auto& [cores, target] : workload.targets) {
    if (alone / forecasts[cores] < target) {
      misses += "\nOn " + std::to_string(cores) + " cores, " + workload.name +
                " misses its target of " + std::to_string(target) + "x.";
    }
  }
  return misses;
}

}  // namespace
}  // namespace brisknet::replay

int main(int argc, char** argv) {
  using namespace brisknet::replay;
  const std::vector<std::string> names(argv + 1, argv + argc);
  std::puts("Times are us a step. A message goes from one core to another.\n");
  std::puts(
      "| Network | Message | 1 core | 2 cores | 2, forecast | 4 | 8 | 16 | 64 | 4 fast, 4 slow |");
  std::puts("|---|--:|--:|--:|--:|--:|--:|--:|--:|--:|");
  std::string misses;
  for (const Workload& workload : workloads()) {
    if (names.empty() || std::ranges::count(names, workload.name) > 0) misses += report(workload);
  }
  std::puts(misses.c_str());
  return misses.empty() ? 0 : 1;
}
