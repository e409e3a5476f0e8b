#include "platform/system.hpp"

#if !defined(_WIN32)
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>
#include <thread>

namespace brisknet {

#if defined(__linux__)
namespace {

cpu_set_t affinity() noexcept {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) != 0) CPU_ZERO(&cores);
  return cores;
}

const cpu_set_t affinity_at_load = affinity();

bool openmp_binds_threads() {
  constexpr std::array names{"OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY", "KMP_AFFINITY"};
  return std::ranges::any_of(names, [](const char* name) { return std::getenv(name) != nullptr; });
}

}  // namespace

int allowed_cores() {
  const cpu_set_t cores = openmp_binds_threads() ? affinity_at_load : affinity();
  const int count = CPU_COUNT(&cores);
  return count > 0 ? count : static_cast<int>(std::thread::hardware_concurrency());
}

void use_allowed_cores() {
  if (openmp_binds_threads()) sched_setaffinity(0, sizeof affinity_at_load, &affinity_at_load);
}
#else  // macOS has no affinity
int allowed_cores() { return static_cast<int>(std::thread::hardware_concurrency()); }
void use_allowed_cores() {}
#endif

void at_fork(void (*before)(), void (*in_parent)(), void (*in_child)()) {
  pthread_atfork(before, in_parent, in_child);
}

double physical_memory() {
  return static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGESIZE));
}

void prefer_huge_pages([[maybe_unused]] void* start, [[maybe_unused]] std::size_t bytes) {
#if defined(MADV_HUGEPAGE)
  constexpr std::size_t huge_page = std::size_t{2} << 20;
  if (std::align(huge_page, huge_page, start, bytes) != nullptr) {
    madvise(start, bytes / huge_page * huge_page, MADV_HUGEPAGE);
  }
#endif
}

}  // namespace brisknet
#endif
