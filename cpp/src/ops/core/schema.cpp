#include "ops/core/schema.hpp"

#include <algorithm>
#include <iterator>
#include <stdexcept>

namespace brisknet::BRISKNET_VARIANT {

// The generated file has a line BRISKNET_OPERATIONS(NAME) for each file ops/NAME.cpp.
#define BRISKNET_OPERATIONS(file) Schemas file##_schemas();
#include "operation_files.inc"
#undef BRISKNET_OPERATIONS

const Schemas& schemas() {
  static const Schemas* const table = [] {  // never destroyed, since threads may outlive `main`
    auto* const all = new Schemas;
#define BRISKNET_OPERATIONS(file) std::ranges::move(file##_schemas(), std::back_inserter(*all));
#include "operation_files.inc"  // NOLINT(readability-duplicate-include)
#undef BRISKNET_OPERATIONS
    return all;
  }();
  return *table;
}

Inferred apply_shape_rule(const Schema& schema, Arguments& arguments, Shapes inputs) {
  for (const auto& given : arguments.values) {
    if (std::ranges::count(schema.attributes, given.first, &Schema::Declared::name) == 0) {
      throw std::invalid_argument("'" + schema.name + "' has no attribute '" + given.first + "'");
    }
  }
  for (const auto& [name, default_value] : schema.attributes) {
    if (default_value) arguments.values.emplace(name, *default_value);
  }
  if (inputs.empty() ||
      (schema.input_count != Schema::any_number && std::ssize(inputs) != schema.input_count)) {
    throw ShapeError("it takes " + std::to_string(std::max<Index>(schema.input_count, 1)) +
                     " value(s). Join several with concatenate, or add them.");
  }
  std::ranges::for_each(inputs, require_size);
  for (const Shape& shape : inputs) {
    if (!has_free_length(shape)) continue;
    if (!schema.takes_free_length) {
      throw ShapeError(
          "it needs a fixed length. Give the input one, or first sum the sequence up with a "
          "recurrent layer, GlobalAvgPool1D or GlobalMaxPool1D.");
    }
    if (shape.size() == 1 && !schema.reads_tokens) {
      throw ShapeError(
          "only an Embedding takes steps that have no channels. For one number at each step, give "
          "the input the shape (None, 1).");
    }
  }
  Inferred inferred = schema.infer(arguments, inputs);
  require_size(inferred.output);
  return inferred;
}

Inferred same_shape(Arguments& /*arguments*/, Shapes inputs) { return {inputs[0]}; }

std::string describe(const Shape& shape) {
  std::string text = "(";
  for (const Index extent : shape) {
    text.append(text.size() > 1 ? ", " : "")
        .append(extent == free_length ? "None" : std::to_string(extent));
  }
  return text + (shape.size() == 1 ? ",)" : ")");
}

void require_spatial_axes(const Shape& shape, Index axes) {
  if (std::ssize(shape) == axes + 1) return;
  std::string message =
      axes == 1 ? "it takes (length, channels). " : "it takes (height, width, channels). ";
  if (shape.size() == 1) {
    message += "Put it before Flatten and Dense, or give the input's shape those axes.";
  } else {
    message += "Use the 2D layers for images and the 1D layers for signals.";
    if (axes == 2) message += " A grey image has one channel.";
  }
  throw ShapeError(message);
}

void require_sequence(const Shape& shape) {
  if (shape.size() == 2) return;
  throw ShapeError(
      shape.size() == 1
          ? "it takes (steps, channels). Give the input's shape both axes, put an Embedding after "
            "whole numbers, or give a recurrent layer before it return_sequences=True."
          : "it takes (steps, channels). Reshape an image so that its rows are the steps.");
}

void require_size(const Shape& shape) {
  const auto fixed = std::span(shape).subspan(has_free_length(shape) && shape.size() < 3 ? 1 : 0);
  require(!shape.empty() && shape.size() <= 3 &&
              std::ranges::all_of(fixed, [](Index extent) { return extent >= 1; }),
          "an example has from one to three axes, each of at least one value, and only the length "
          "of a sequence may be free");
  double size = 1;
  for (const Index extent : fixed) size *= static_cast<double>(extent);
  if (size > INT32_MAX) {
    throw ShapeError(
        "one example would take the shape " + describe(shape) +
        ", and the limit is 2,147,483,647 values. Use smaller inputs or fewer filters.");
  }
}

}  // namespace brisknet::BRISKNET_VARIANT
