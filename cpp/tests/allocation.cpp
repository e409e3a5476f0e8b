// A step allocates nothing, and neither does a prediction. The linker routes allocations here.
#include <atomic>
#include <cstddef>

#include "support.hpp"

namespace {
std::atomic<long> allocations = 0;
}

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's --wrap fixes these names
extern "C" {
void* __real_malloc(std::size_t);
void* __real_calloc(std::size_t, std::size_t);
void* __real__Znwm(std::size_t);
void* __wrap_malloc(std::size_t size) { return ++allocations, __real_malloc(size); }
void* __wrap_calloc(std::size_t n, std::size_t size) {
  return ++allocations, __real_calloc(n, size);
}
void* __wrap__Znwm(std::size_t size) { return ++allocations, __real__Znwm(size); }  // operator new
}
// NOLINTEND(bugprone-reserved-identifier)

int main() {
  using namespace brisknet;
  testing::Checks checks;
  const auto allocations_in = [](auto call) {
    const long before = allocations;
    call();
    return allocations - before;
  };
  set_num_threads(2);
  for (const testing::Case& test : testing::threaded_cases()) {
    const auto network = test.build();
    const Optimizer optimizer{.clip_norm = test.name == "wide" ? 1.0 : 0.0};
    const Dataset data = test.data();
    std::vector<float> outputs(test.rows * testing::output_size(*network));
    const auto train = [&] {
      network->train_epoch(data, test.objective, optimizer, {.batch_size = test.rows / 2 - 1});
    };
    const auto predict = [&] { network->predict(data.inputs[0], std::span(outputs)); };

    checks.expect(allocations_in(train) > 0, test.name + ": the first epoch's set-up is counted");
    checks.expect(allocations_in(train) == 0, test.name + ": a later epoch allocates nothing");
    network->max_threads = 1;
    checks.expect(allocations_in(predict) > 0, test.name + ": the first prediction is counted");
    checks.expect(allocations_in(predict) == 0, test.name + ": a later one allocates nothing");

    // Timing decides which call first gets a second thread, and makes three buffers grow for it.
    network->max_threads = 2;
    long threaded = 0;
    for (int i = 0; i < 6; ++i) threaded += allocations_in(predict);
    checks.expect(threaded <= 3, test.name + ": a second thread's room is allocated once");
  }
  return checks.exit_code();
}
