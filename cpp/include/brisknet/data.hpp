// Views of the caller's data. Nothing here owns or copies memory.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <stdexcept>
#include <type_traits>
#include <variant>
#include <vector>

namespace brisknet {

using Index = std::ptrdiff_t;

/// An element type, described as NumPy describes it.
struct Element {
  enum class Kind : std::uint8_t { floating, signed_integer, unsigned_integer, boolean };
  Kind kind = Kind::floating;
  Index bytes = 4;
  bool swapped = false;  ///< in the other byte order than this CPU's

  template <typename T>
  static constexpr Element of() {
    static_assert(std::is_arithmetic_v<T> && sizeof(T) <= 8);
    if (std::is_floating_point_v<T>) return {Kind::floating, sizeof(T)};
    if (std::is_same_v<T, bool>) return {Kind::boolean, 1};
    return {std::is_signed_v<T> ? Kind::signed_integer : Kind::unsigned_integer, sizeof(T)};
  }
  bool operator==(const Element&) const = default;
};

/// One example a row. Strides are in bytes, of any sign and alignment.
struct Matrix {
  const void* data = nullptr;
  Element element;
  Index rows = 0;
  Index columns = 0;
  Index row_stride = 0;
  Index column_stride = 0;

  /// After each `every` columns, the next lies `bytes` further on than the stride says. That
  /// describes images whose axes are cropped or permuted. The shorter period comes first.
  struct Jump {
    Index every = 0;  ///< 0 for never
    Index bytes = 0;
  };
  std::array<Jump, 2> jumps{};

  /// Views a contiguous range, such as a std::vector, as rows of `columns` values.
  template <typename Range>
  static Matrix row_major(const Range& values, Index columns) {
    if (columns < 1 || std::ssize(values) % columns != 0)
      throw std::invalid_argument("row_major: the values must make whole rows of `columns` each");
    constexpr Element element = Element::of<std::remove_cvref_t<decltype(*std::data(values))>>();
    return {std::data(values),       element,      std::ssize(values) / columns, columns,
            columns * element.bytes, element.bytes};
  }
};

/// Compressed sparse rows. Columns may be unsorted, and repeated entries add up.
struct SparseMatrix {
  template <typename Integer>
  struct Pattern {
    std::span<const Integer> row_starts;  ///< one more than there are rows
    std::span<const Integer> columns;
  };
  std::variant<Pattern<std::int32_t>, Pattern<std::int64_t>> pattern;
  Matrix values;  ///< a single row that holds every stored value
  Index columns = 0;

  [[nodiscard]] Index rows() const;
  /// Throws std::invalid_argument if an index is out of range.
  void validate() const;
};

/// The rows of an input with a free length. Each is a matrix with a row for each of its steps.
struct Sequences {
  Matrix steps;  ///< those of all the rows, end to end, or else those of the first
  /// Where each row's steps start, and then where the last row's end. Without it, there are `count`
  /// rows of one length, `stride` bytes apart.
  std::span<const std::int64_t> starts{};
  Index count = 0;
  Index stride = 0;

  [[nodiscard]] Index rows() const { return starts.empty() ? count : std::ssize(starts) - 1; }
  [[nodiscard]] Index length(Index row) const {
    return starts.empty() ? steps.rows : starts[row + 1] - starts[row];
  }
  [[nodiscard]] Matrix operator[](Index row) const {
    Matrix one = steps;
    one.data = static_cast<const std::byte*>(steps.data) +
               (starts.empty() ? row * stride : starts[row] * steps.row_stride);
    one.rows = length(row);
    return one;
  }
  /// Throws std::invalid_argument if a start is out of range.
  void validate() const;
};

/// The rows of one input. Images are flattened in (height, width, channels) order.
using Input = std::variant<Matrix, SparseMatrix, Sequences>;

Index row_count(const Input& input);
/// The values in one row, or in one step of a sequence.
Index column_count(const Input& input);

/// What one loss compares an output with.
struct Target {
  Input values;  ///< Sequences for an output with a free length, and otherwise a Matrix
  bool class_indices = false;         ///< one class for each softmax, not a value for each output
  std::span<const double> weights{};  ///< one per row; empty means all 1
  /// A further factor on each term of a row's loss: on each softmax of a cross-entropy, and else on
  /// each output. Sequences may also have one for each step. Where it is 0, the target is not used.
  std::optional<Input> term_weights{};
};

struct Dataset {
  std::vector<Input> inputs;                            ///< one for each input of the graph
  std::vector<Target> targets;                          ///< one for each loss
  std::optional<std::span<const std::int64_t>> rows{};  ///< the rows to use, in order

  [[nodiscard]] Index size() const { return rows ? std::ssize(*rows) : row_count(inputs.at(0)); }
};

/// Room for contiguous rows of results, in the network's storage type.
using Output = std::variant<std::span<float>, std::span<double>>;

/// An array's values in row-major order, and a view of such values.
using Values = std::variant<std::vector<float>, std::vector<double>>;
using ValuesView = std::variant<std::span<const float>, std::span<const double>>;

}  // namespace brisknet
