// What the operating system allows this process. `root` holds Linux's folders proc and sys.
#pragma once

#include <filesystem>

namespace brisknet {

/// The least of the CPU affinity, the cgroup's quota and OMP_NUM_THREADS.
int usable_cores(const std::filesystem::path& root = "/");

/// The lesser of the physical memory and the cgroup's limit, in bytes.
double usable_memory(const std::filesystem::path& root = "/");

}  // namespace brisknet
