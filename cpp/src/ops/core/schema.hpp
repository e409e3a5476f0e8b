// An operation's entry in the table: its attributes, its rule for shapes and how to make its node.
//
// The build finds each file ops/NAME.cpp by itself and calls its function `NAME_schemas`.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "base/require.hpp"
#include "brisknet/errors.hpp"
#include "ops/core/node.hpp"

namespace brisknet::BRISKNET_VARIANT {

using Shapes = std::span<const Shape>;

/// The result of a shape rule.
struct Inferred {
  Shape output;
  std::vector<Parameter> parameters{};
  // For a free length:
  std::function<Index(Index)> length{};  ///< the output's for the input's, unless they are equal
  Index longest = INT32_MAX;             ///< that the input may be
};

struct Schema {
  struct Declared {
    std::string name;
    std::optional<Attribute> default_value{};
  };
  static constexpr Index any_number = 0;

  std::string name;
  std::vector<Declared> attributes;
  /// Checks the arguments and the shapes. It may replace an argument that depends on the shapes,
  /// such as the padding "same", by what it comes to.
  Inferred (*infer)(Arguments& arguments, Shapes inputs);
  /// Returns null if the operation has nothing to do at this site.
  NodePointer (*make)(const Site& site);
  Index input_count = 1;
  bool reads_sparse = false;
  bool takes_free_length = false;
  bool reads_tokens = false;  ///< it reads whole numbers, so their only axis may be the free one
};

using Schemas = std::vector<Schema>;

/// Marks an operation whose nodes can take a ragged layout.
inline Schema any_length(Schema schema) {
  schema.takes_free_length = true;
  return schema;
}

const Schemas& schemas();

/// Fills in the defaults, and applies an operation's shape rule.
Inferred apply_shape_rule(const Schema& schema, Arguments& arguments, Shapes inputs);

/// The shape rule of an operation that has nothing to check.
Inferred same_shape(Arguments& arguments, Shapes inputs);

template <typename Kind>
NodePointer make(const Site& site) {
  return std::make_unique<Kind>(site);
}

/// A shape as Python writes it, for messages.
std::string describe(const Shape& shape);
/// Throws ShapeError unless the shape is a signal's (one spatial axis) or an image's (two).
void require_spatial_axes(const Shape& shape, Index axes);
/// Throws ShapeError unless the shape is (steps, channels).
void require_sequence(const Shape& shape);
/// Throws ShapeError unless one example of this shape is small enough to be indexed.
void require_size(const Shape& shape);

}  // namespace brisknet::BRISKNET_VARIANT
