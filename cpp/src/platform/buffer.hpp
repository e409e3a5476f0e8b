#pragma once

#include "base/index.hpp"
#include "platform/memory.hpp"

namespace brisknet {

/// An array of zeros that starts on a cache line, with room to read a vector past its end.
template <typename Value>
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(Index size) : memory_(bytes(size)), size_(size) {}

  /// Throws OutOfMemory if such a buffer could not be made.
  static void check_fits(Index size) { Memory::check_fits(bytes(size)); }

  [[nodiscard]] Value* data() const { return static_cast<Value*>(memory_.data()); }
  [[nodiscard]] Index size() const { return size_; }

  /// Makes room for `size` values. Growing forgets the contents.
  void reserve(Index size) {
    if (size <= size_) return;
    *this = Buffer();
    *this = Buffer(size);
  }

 private:
  static double bytes(Index size) { return static_cast<double>(size) * sizeof(Value); }

  Memory memory_;
  Index size_ = 0;
};

}  // namespace brisknet
