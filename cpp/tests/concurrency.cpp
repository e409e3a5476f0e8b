// Threads change nothing but the time taken. Under ThreadSanitizer this also looks for races.
// An argument sets the number of random networks.
#include <atomic>
#include <iterator>
#include <stdexcept>
#include <thread>

#include "support.hpp"

using namespace brisknet;
using namespace brisknet::testing;

namespace {

std::vector<double> train_and_predict(const Case& test, Precision precision, int threads,
                                      Division division = Division::automatic) {
  const auto network = test.build(precision);
  network->max_threads = threads;
  network->division = division;
  const Epoch epoch{.batch_size = test.rows / 2 - 1};
  std::vector<double> losses;
  losses.reserve(2);
  for (int i = 0; i < 2; ++i)
    losses.push_back(network->train_epoch(test.data(), test.objective, {}, epoch).loss);
  std::vector<double> result = predictions(*network, test.input());
  const std::span first_row = std::span(test.inputs).first(test.input().columns);
  std::ranges::copy(predictions(*network, Matrix::row_major(first_row, test.input().columns)),
                    std::back_inserter(result));
  result.insert(result.end(), losses.begin(), losses.end());
  return result;
}

void check_case(Checks& checks, const Case& test, Precision precision) {
  const std::vector<double> alone = train_and_predict(test, precision, 1);
  const bool thorough = precision == Precision::float32;  // the others differ in their kernels only
  for (const int threads : thorough ? std::vector{2, 5} : std::vector{3}) {
    for (const Division division : {Division::rows, Division::columns}) {
      checks.expect(train_and_predict(test, precision, threads, division) == alone,
                    test.name + ": the same bits on " + std::to_string(threads) + " threads");
    }
  }
  if (!thorough) return;

  std::vector<double> beside;
  std::thread other([&] { beside = train_and_predict(test, precision, 2); });
  checks.expect(train_and_predict(test, precision, 2) == alone,
                test.name + ": training beside another");
  other.join();
  checks.expect(beside == alone, test.name + ": the other");

  const auto network = test.build(precision);
  std::thread reader([&] { beside = predictions(*network, test.input()); });
  const std::vector<double> own = predictions(*network, test.input());
  reader.join();
  checks.expect(own == beside, test.name + ": two predictions at once");
}

/// Large enough for fine slices, tiles, divided merges and one image's filters.
std::vector<Case> many_core_cases() {
  return {
      {"tiles",
       Graph::stack({40}, {dense(530), {"batch_norm", {}, "relu"}, dense(200, "tanh"), dense(2)}),
       130},
      {"filters",
       Graph::stack({16, 16, 2}, {same_convolution(40, 3, "relu"),
                                  same_convolution(35, 3, "relu"),
                                  {"max_pool_2d"},
                                  same_convolution(33, 1, "tanh"),
                                  {"flatten"},
                                  dense(2)}),
       66}};
}

void check_a_batch_of_64_spreads(Checks& checks, const Case& test, int threads) {
  const auto network = test.build();
  network->max_threads = 64;
  network->division = Division::rows;
  network->train_epoch(test.data(), test.objective, {}, {.batch_size = 64});
  checks.expect(network->parts_used == threads, test.name + ": the threads of a batch of 64");
}

/// Whether a kernel strays into another thread's rows depends on how sizes meet the vector's width.
Case random_case(unsigned seed) {
  std::mt19937 generator(seed);
  const auto up_to = [&](Index most) { return static_cast<Index>(generator() % most) + 1; };
  const auto pool = [&](const char* name) {
    return Layer{name, {{"size", up_to(3)}, {"stride", 2}, {"padding", "same"}}};
  };
  const Shape input{4 * up_to(4), up_to(16), up_to(2) == 1 ? up_to(4) : up_to(20)};
  std::vector<Layer> layers;
  for (Index i = up_to(4); i > 0; --i) {
    const Layer choices[] = {same_convolution(up_to(20), 3),
                             {"conv_2d",
                              {{"filters", up_to(8)},
                               {"kernel_size", up_to(5)},
                               {"stride", up_to(2)},
                               {"padding", "same"}}},
                             pool("max_pool_2d"),
                             pool("avg_pool_2d"),
                             {"random_shift", {{"pixels", Shape{1, 2}}}},
                             {"rescale", {{"scale", 0.5}}},
                             {"scale"},
                             {"dropout", {{"rate", 0.2}}},
                             {"batch_norm"}};
    layers.push_back(choices[generator() % std::size(choices)]);
  }
  layers.insert(layers.end(), {same_convolution(up_to(12), 3, "relu"),
                               {"flatten"},
                               dense(up_to(70), "tanh"),
                               {"batch_norm"},
                               dense(2)});
  return {"random " + std::to_string(seed), Graph::stack(input, layers), 2 * (20 + up_to(20)) - 2};
}

void check_calls_from_a_loss(Checks& checks) {
  const Case test{"overlap", Graph::stack({4}, {dense(2)}), 8};
  const auto network = test.build();
  const std::vector<double> before = predictions(*network, test.input());
  int refused = 0;
  const auto loss = [&](const Matrix&, std::span<const std::int64_t>, Output gradient) {
    std::ranges::fill(std::get<std::span<float>>(gradient), 1.0F);
    checks.expect(predictions(*network, test.input()) == before,
                  "in mid-epoch, predictions use the weights from before it");
    try {
      set_weights(*network, weights_of(*network));
    } catch (const Busy&) {
      ++refused;
    }
    return 0.0;
  };
  network->train_epoch(test.data(), {{{.name = "custom", .custom = loss}}}, {}, {.batch_size = 4});
  checks.expect(refused == 2, "a change in the middle of a step is refused");
  checks.expect(predictions(*network, test.input()) != before, "the epoch's weights are published");
}

void check_readers_see_whole_weights(Checks& checks) {
  const Case test{"whole", Graph::stack({30}, {dense(40), {"batch_norm"}, dense(2)}), 20};
  const auto network = test.build();
  std::vector<std::vector<double>> weights, outputs;
  for (int version = 0; version < 2; ++version) {
    network->train_epoch(test.data(), test.objective, {}, {});
    weights.push_back(weights_of(*network));
    outputs.push_back(predictions(*network, test.input()));
  }
  std::atomic<int> reads = 0, torn = 0;
  constexpr int enough = 400;
  const auto read = [&] {
    for (; reads < enough; ++reads) {
      torn += std::ranges::count(outputs, predictions(*network, test.input())) == 0 ? 1 : 0;
      torn += std::ranges::count(weights, weights_of(*network)) == 0 ? 1 : 0;
    }
  };
  std::thread first(read), second(read);
  for (int i = 0; reads < enough; ++i) set_weights(*network, weights[i % 2]);
  first.join();
  second.join();
  checks.expect(torn == 0, "readers see all old or all new weights");
}

void check_poll_stops_an_epoch(Checks& checks) {
  const Case test{"poll", Graph::stack({64}, {dense(200, "tanh"), dense(2)}), 256};
  const std::vector<std::int64_t> rows(Index{1} << 21, 7);  // far more than a poll's interval
  for (const bool shuffle : {false, true}) {
    const auto network = test.build();
    network->max_threads = 3;
    network->poll = [] { throw std::range_error("stop"); };
    Dataset data = test.data();
    data.rows = rows;
    bool stopped = false;
    try {
      network->train_epoch(data, test.objective, {}, {.batch_size = 256, .shuffle = shuffle});
    } catch (const std::range_error&) {
      stopped = true;
    }
    checks.expect(stopped && network->counters().epochs == 0, "a poll that throws ends the epoch");
    network->poll = {};
    checks.expect(std::isfinite(network->train_epoch(test.data(), test.objective, {}, {}).loss),
                  "training goes on");
  }
}

}  // namespace

// NOLINTNEXTLINE(bugprone-exception-escape): an exception fails the test, as it should
int main(int argc, char** argv) {
  Checks checks;
  for (const Case& test : threaded_cases()) {
    for (const Precision precision : precisions()) check_case(checks, test, precision);
  }
  const std::vector<Case> large = many_core_cases();
  for (const Case& test : large) {
    const std::vector<double> alone = train_and_predict(test, Precision::float32, 1);
    for (const auto& [threads, division] :
         {std::pair{7, Division::columns}, std::pair{64, Division::columns},
          std::pair{64, Division::rows}}) {
      checks.expect(train_and_predict(test, Precision::float32, threads, division) == alone,
                    test.name + ": the same bits on " + std::to_string(threads) + " threads");
    }
  }
  check_a_batch_of_64_spreads(checks, large[0], 8);
  check_a_batch_of_64_spreads(checks, large[1], 16);
  const unsigned random_cases = argc > 1 ? std::stoul(argv[1]) : 12;
  for (unsigned seed = 0; seed < random_cases; ++seed) {
    const Case test = random_case(seed);
    const Precision precision = precisions()[seed % precisions().size()];
    checks.expect(train_and_predict(test, precision, 3, Division::rows) ==
                      train_and_predict(test, precision, 1),
                  test.name + ": the same bits on 3 threads");
  }
  check_calls_from_a_loss(checks);
  check_readers_see_whole_weights(checks);
  check_poll_stops_an_epoch(checks);
  return checks.exit_code();
}
