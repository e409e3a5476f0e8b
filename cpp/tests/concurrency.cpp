// Threads change nothing but the time taken. Under ThreadSanitizer this also looks for races.
// An argument sets the number of random networks.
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

/// Whether a kernel strays into another thread's rows depends on how sizes meet the vector's width.
Case random_case(unsigned seed) {
  std::mt19937 generator(seed);
  const auto up_to = [&](Index most) { return static_cast<Index>(generator() % most) + 1; };
  const auto window = [&](Index size, Index stride) {
    return Window{{size, size}, {stride, stride}, {size / 2, size / 2, size / 2, size / 2}};
  };
  const Shape input{4 * up_to(4), up_to(16), up_to(2) == 1 ? up_to(4) : up_to(20)};
  std::vector<Layer> layers;
  for (Index i = up_to(4); i > 0; --i) {
    const Operation choices[] = {Convolution{up_to(20), window(3, 1)},
                                 Convolution{up_to(8), window(up_to(5), up_to(2))},
                                 MaxPool{window(up_to(3), 2)},
                                 AveragePool{window(up_to(3), 2)},
                                 RandomShift{{1, 2}},
                                 Rescale{0.5},
                                 Scale{},
                                 Dropout{0.2},
                                 BatchNorm{}};
    layers.push_back({choices[generator() % std::size(choices)]});
  }
  layers.insert(layers.end(), {{Convolution{up_to(12), window(3, 1)}, "relu"},
                               {Flatten{}},
                               {Dense{up_to(70)}, "tanh"},
                               {BatchNorm{}},
                               {Dense{2}}});
  return {"random " + std::to_string(seed), input, layers, 2 * (20 + up_to(20)) - 2};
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

int main(int argc, char** argv) {
  Checks checks;
  for (const Case& test : threaded_cases()) {
    for (const Precision precision : precisions()) check_case(checks, test, precision);
  }
  const unsigned random_cases = argc > 1 ? std::stoul(argv[1]) : 12;
  for (unsigned seed = 0; seed < random_cases; ++seed) {
    const Case test = random_case(seed);
    const Precision precision = precisions()[seed % precisions().size()];
    checks.expect(train_and_predict(test, precision, 3) == train_and_predict(test, precision, 1),
                  test.name + ": the same bits on 3 threads");
  }
  check_overlap_is_refused(checks);
  check_poll_stops_an_epoch(checks);
  return checks.exit_code();
}
