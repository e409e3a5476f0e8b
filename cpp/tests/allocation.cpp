// A step allocates nothing, and neither does a prediction.
#include <atomic>
#include <cstddef>
#include <cstdlib>
#include <memory>
#include <new>

#include "platform/memory.hpp"
#include "support.hpp"

namespace {

std::atomic<std::size_t> calls_of_new = 0;

std::size_t allocations() { return calls_of_new + brisknet::Memory::allocations(); }

/// No aligned allocator is common to all systems, so this keeps malloc's pointer before the block.
void* allocate(std::size_t size, std::size_t alignment) {
  ++calls_of_new;
  std::size_t room = size + alignment;
  void** const whole = static_cast<void**>(std::malloc(sizeof(void*) + room));
  if (whole == nullptr) throw std::bad_alloc();
  void* block = static_cast<void*>(whole + 1);
  std::align(alignment, size, block, room);
  static_cast<void**>(block)[-1] = static_cast<void*>(whole);
  return block;
}

void release(void* block) {
  if (block != nullptr) std::free(static_cast<void**>(block)[-1]);
}

}  // namespace

// The standard library's forms for arrays call these.
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
void* operator new(std::size_t size) { return allocate(size, 2 * sizeof(void*)); }
void* operator new(std::size_t size, const std::nothrow_t&) noexcept { return operator new(size); }
void* operator new(std::size_t size, std::align_val_t alignment) {
  return allocate(size, static_cast<std::size_t>(alignment));
}
void operator delete(void* block) noexcept { release(block); }
void operator delete(void* block, std::size_t) noexcept { release(block); }
void operator delete(void* block, std::align_val_t) noexcept { release(block); }
void operator delete(void* block, std::size_t, std::align_val_t) noexcept { release(block); }
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

// NOLINTNEXTLINE(bugprone-exception-escape): an exception fails the test, as it should
int main() {
  using namespace brisknet;
  testing::Checks checks;
  const auto allocations_in = [](auto call) {
    const std::size_t before = allocations();
    call();
    return allocations() - before;
  };
  checks.expect(allocations_in([] { return Memory(1); }) > 0, "the engine's buffers are counted");
  checks.expect(allocations_in([] { return operation_names(); }) > 0, "containers are counted");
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
    std::size_t threaded = 0;
    for (int i = 0; i < 6; ++i) threaded += allocations_in(predict);
    checks.expect(threaded <= 3, test.name + ": a second thread's room is allocated once");
  }
  return checks.exit_code();
}
