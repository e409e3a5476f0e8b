// Threads change nothing but the time taken. Under ThreadSanitizer this also looks for races.
#include <stdexcept>
#include <thread>

#include "support.hpp"

using namespace brisknet;
using namespace brisknet::testing;

namespace {

std::vector<double> train_and_predict(const Case& test, Precision precision, int threads) {
  const auto network = test.build(precision);
  network->max_threads = threads;
  const Epoch epoch{.batch_size = test.rows / 2 - 1};
  std::vector<double> losses;
  losses.reserve(2);
  for (int i = 0; i < 2; ++i) losses.push_back(network->train_epoch(test.data(), epoch).loss);
  std::vector<double> result = predictions(*network, test.data().inputs);
  result.insert(result.end(), losses.begin(), losses.end());
  return result;
}

void check_case(Checks& checks, const Case& test, Precision precision) {
  const std::vector<double> alone = train_and_predict(test, precision, 1);
  const bool thorough = precision == Precision::float32;  // the others differ in their kernels only
  for (const int threads : thorough ? std::vector{2, 3, 5} : std::vector{3}) {
    checks.expect(train_and_predict(test, precision, threads) == alone,
                  test.name + ": the same bits on " + std::to_string(threads) + " threads");
  }
  if (!thorough) return;

  std::vector<double> beside;
  std::thread other([&] { beside = train_and_predict(test, precision, 2); });
  checks.expect(train_and_predict(test, precision, 2) == alone,
                test.name + ": training beside another");
  other.join();
  checks.expect(beside == alone, test.name + ": the other");

  const auto network = test.build(precision);
  std::thread reader([&] { beside = predictions(*network, test.data().inputs); });
  const std::vector<double> own = predictions(*network, test.data().inputs);
  reader.join();
  checks.expect(own == beside, test.name + ": two predictions at once");
}

void check_overlap_is_refused(Checks& checks) {
  const Case test{"overlap", {1, 1, 4}, {{Dense{2}}}, 8};
  const auto network = test.build();
  bool refused = false;
  network->set_objective({.loss = "custom", .custom = [&](auto, auto, auto) {
                            try {
                              predictions(*network, test.data().inputs);
                            } catch (const std::runtime_error&) {
                              refused = true;
                            }
                            return 0.0;
                          }});
  network->train_epoch(test.data(), {});
  checks.expect(refused, "predicting in the middle of an epoch is refused");
}

void check_poll_stops_an_epoch(Checks& checks) {
  const Case test{"poll", {1, 1, 64}, {{Dense{200}, "tanh"}, {Dense{2}}}, 256};
  const std::vector<std::int64_t> rows(Index{1} << 21, 7);  // far more than a poll's interval
  for (const bool shuffle : {false, true}) {
    const auto network = test.build();
    network->max_threads = 3;
    network->poll = [] { throw std::range_error("stop"); };
    Dataset data = test.data();
    data.rows = rows;
    bool stopped = false;
    try {
      network->train_epoch(data, {.batch_size = 256, .shuffle = shuffle});
    } catch (const std::range_error&) {
      stopped = true;
    }
    checks.expect(stopped && network->counters.epochs == 0, "a poll that throws ends the epoch");
    network->poll = {};
    checks.expect(std::isfinite(network->train_epoch(test.data(), {}).loss), "training goes on");
  }
}

}  // namespace

int main() {
  Checks checks;
  for (const Case& test : threaded_cases()) {
    for (const Precision precision : precisions()) check_case(checks, test, precision);
  }
  check_overlap_is_refused(checks);
  check_poll_stops_an_epoch(checks);
  return checks.exit_code();
}
