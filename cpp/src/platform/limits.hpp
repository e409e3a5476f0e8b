// What the operating system allows this process. `root` holds the folders proc and sys.
#pragma once

#include <string>

namespace brisknet {

/// The least of the CPU affinity, the cgroup's quota and OMP_NUM_THREADS.
int usable_cores(const std::string& root = "/");

/// The lesser of the physical memory and the cgroup's limit, in bytes.
double usable_memory(const std::string& root = "/");

}  // namespace brisknet
