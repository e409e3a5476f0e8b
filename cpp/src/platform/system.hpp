// The calls into the operating system. posix.cpp and windows.cpp each define them all.
#pragma once

#include <cstddef>

namespace brisknet {

/// The number of cores in the CPU affinity. An OpenMP runtime that is told to bind its threads
/// pins the main thread to one core, so then the affinity from when this library was loaded counts.
int allowed_cores();
/// Lets this thread run on those cores, whatever the thread that started it was pinned to.
void use_allowed_cores();

/// Has each later fork call those of these functions that are not null. Windows has no fork.
void at_fork(void (*before)(), void (*in_parent)(), void (*in_child)());

/// In bytes.
double physical_memory();

/// Walking down the columns of a wide matrix visits a new small page at every row.
void prefer_huge_pages(void* start, std::size_t bytes);

}  // namespace brisknet
