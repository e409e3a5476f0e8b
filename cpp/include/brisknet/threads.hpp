#pragma once

namespace brisknet {

/// Limits the threads that later calls use. 0 restores the default, which is the least of the CPU
/// affinity, the cgroup's quota and OMP_NUM_THREADS. Results never depend on it.
void set_num_threads(int count);
int get_num_threads();

}  // namespace brisknet
