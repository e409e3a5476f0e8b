#include "platform/system.hpp"

#if defined(_WIN32)
#define WIN32_LEAN_AND_MEAN
#include <windows.h>

#include <bit>
#include <limits>

namespace brisknet {

int allowed_cores() {
  // A mask covers one group of at most 64 cores, so it counts only if it leaves some out.
  DWORD_PTR allowed = 0, present = 0;
  if (GetProcessAffinityMask(GetCurrentProcess(), &allowed, &present) != 0 && allowed != present) {
    return std::popcount(allowed);
  }
  return static_cast<int>(GetActiveProcessorCount(ALL_PROCESSOR_GROUPS));
}

// A new thread takes the affinity of its process, not that of the thread that started it.
void use_allowed_cores() {}

void at_fork(void (*)(), void (*)(), void (*)()) {}

double physical_memory() {
  MEMORYSTATUSEX status{};
  status.dwLength = sizeof status;
  if (GlobalMemoryStatusEx(&status) == 0) return std::numeric_limits<double>::infinity();
  return static_cast<double>(status.ullTotalPhys);
}

// Large pages need a privilege that users do not have by default.
void prefer_huge_pages(void*, std::size_t) {}

}  // namespace brisknet
#endif
