#include "platform/memory.hpp"

#include <atomic>
#include <cmath>
#include <cstdlib>

#include "platform/limits.hpp"
#include "platform/system.hpp"

namespace brisknet {
namespace {

std::atomic<std::size_t> bytes_in_use = 0;
std::atomic<std::size_t> allocations_made = 0;

}  // namespace

OutOfMemory::OutOfMemory(double bytes)
    : message_(std::make_shared<const std::string>(
          "the network needs another " +
          std::to_string(std::llround(std::fmin(bytes / 1e6, 1e18))) +
          " MB, which is more than this process can have; use smaller layers or batches")) {}

void Memory::check_fits(double bytes) {
  static const double limit = usable_memory();
  if (bytes < 0 || static_cast<double>(bytes_in_use) + bytes > limit) throw OutOfMemory(bytes);
}

std::size_t Memory::allocations() { return allocations_made; }

Memory::Memory(double bytes) {
  if (bytes == 0) return;
  check_fits(bytes);
  const std::size_t size = static_cast<std::size_t>(bytes) + 2 * std::size_t{cache_line_bytes};
  // calloc leaves large allocations untouched, so what is never used costs nothing.
  allocation_ = {std::calloc(size, 1), Release{size}};
  if (!allocation_) throw OutOfMemory(bytes);
  bytes_in_use += size;
  ++allocations_made;
  prefer_huge_pages(allocation_.get(), size);
}

void Memory::Release::operator()(void* allocation) const {
  std::free(allocation);
  bytes_in_use -= bytes;
}

}  // namespace brisknet
