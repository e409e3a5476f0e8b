// What the operating system allows this process.
#pragma once

namespace brisknet {

/// The least of the CPU affinity, the cgroup's quota and OMP_NUM_THREADS.
int usable_cores();

/// The lesser of the physical memory and the cgroup's limit, in bytes.
double usable_memory();

}  // namespace brisknet
