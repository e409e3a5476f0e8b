#pragma once

#include <cstddef>
#include <memory>
#include <new>
#include <string>

#include "platform/cache.hpp"

namespace brisknet {

/// std::bad_alloc, with a message.
class OutOfMemory : public std::bad_alloc {
 public:
  explicit OutOfMemory(double bytes);
  [[nodiscard]] const char* what() const noexcept override { return message_->c_str(); }

 private:
  std::shared_ptr<const std::string> message_;  // shared, so that copying cannot throw
};

/// Zeroed bytes that start on a cache line, with one spare line after them.
///
/// The system promises memory that it may not have, and kills the process that touches too much.
/// So these allocations are counted, and refused once together they could not fit.
class Memory {
 public:
  Memory() = default;
  /// The size is a double so that absurd requests cannot overflow on their way here.
  explicit Memory(double bytes);

  static void check_fits(double bytes);
  /// How many have ever been made. They do not pass through `operator new`.
  static std::size_t allocations();
  [[nodiscard]] void* data() const;

 private:
  struct Release {
    std::size_t bytes;
    void operator()(void* allocation) const;
  };
  std::unique_ptr<void, Release> allocation_{nullptr, Release{0}};
};

inline void* Memory::data() const {
  void* start = allocation_.get();
  std::size_t room = cache_line_bytes;
  return std::align(cache_line_bytes, 1, start, room);
}

}  // namespace brisknet
