// The parts of the public API that do not depend on the precision.
#include <Eigen/Version>
#include <algorithm>
#include <string>
#include <utility>

#include "api/variant.hpp"
#include "brisknet/brisknet.hpp"
#include "platform/instruction_sets.hpp"
#include "simd/target.hpp"

namespace brisknet {

namespace {

/// Null unless both this build and this CPU have the instructions.
const Variant* bfloat16_variant() {
#if defined(BRISKNET_HAS_BFLOAT16)
  if (supports_bfloat16()) return &variant<Precision::bfloat16>();
#endif
  return nullptr;
}

const Variant& variant_for(Precision precision) {
  if (precision == Precision::float64) return variant<Precision::float64>();
  const Variant* const rounding = precision == Precision::bfloat16 ? bfloat16_variant() : nullptr;
  return rounding != nullptr ? *rounding : variant<Precision::float32>();
}

}  // namespace

Graph Graph::stack(Shape input, std::vector<Layer> stacked) {
  Graph graph{{std::move(input)}};
  ValueId value = 0;
  for (Layer& layer : stacked) value = graph.add(std::move(layer), {value});
  graph.outputs = {value};
  return graph;
}

ValueId Graph::add(Layer layer, std::vector<ValueId> values) {
  layers.push_back(std::move(layer));
  return call(std::ssize(layers) - 1, std::move(values));
}

ValueId Graph::call(Index layer, std::vector<ValueId> values) {
  calls.push_back({layer, std::move(values)});
  return std::ssize(inputs) + std::ssize(calls) - 1;
}

std::unique_ptr<Network> Network::create(Graph graph, Precision precision, std::uint64_t seed) {
  return variant_for(precision).create(std::move(graph), seed);
}

Signature infer(const std::string& operation, const Attributes& attributes,
                std::span<const Shape> inputs) {
  return variant<Precision::float32>().infer(operation, attributes, inputs);
}

std::vector<std::string> operation_names() { return variant<Precision::float32>().operations; }
std::vector<std::string> activation_names() { return variant<Precision::float32>().activations; }
std::vector<std::string> loss_names() { return variant<Precision::float32>().losses; }
std::vector<std::string> optimizer_names() { return variant<Precision::float32>().optimizers; }
std::vector<std::string> initializer_names() { return variant<Precision::float32>().initializers; }

BuildInfo build_info() {
  return {target::isa, BRISKNET_COMPILER, EIGEN_VERSION_STRING,
          target::vector_bytes / sizeof(float), bfloat16_variant() != nullptr};
}

NonFiniteInput::NonFiniteInput(Index bad_input, Index bad_row, Index bad_column)
    : std::invalid_argument("the value in row " + std::to_string(bad_row) + ", column " +
                            std::to_string(bad_column) + " of input " + std::to_string(bad_input) +
                            " is not finite"),
      input(bad_input),
      row(bad_row),
      column(bad_column) {}

Index SparseMatrix::rows() const {
  return std::visit([](const auto& indices) { return std::ssize(indices.row_starts) - 1; },
                    pattern);
}

void SparseMatrix::validate() const {
  const auto valid = [this](const auto& indices) {
    const auto starts = indices.row_starts;
    if (starts.empty() || starts.front() != 0 ||
        starts.back() > std::min(std::ssize(indices.columns), values.columns)) {
      return false;
    }
    // With no early exit, these loops are vectorised.
    unsigned faults = 0;
    for (std::size_t i = 1; i < starts.size(); ++i) faults |= unsigned{starts[i] < starts[i - 1]};
    if (faults != 0) return false;
    for (const Index column : indices.columns.first(starts.back())) {
      faults |= unsigned{column < 0} | unsigned{column >= columns};
    }
    return faults == 0;
  };
  if (!std::visit(valid, pattern)) {
    throw std::invalid_argument("the sparse matrix's indices are out of range or out of order");
  }
}

void Sequences::validate() const {
  if (starts.empty()) return;
  if (starts.front() != 0 || starts.back() != steps.rows || !std::ranges::is_sorted(starts)) {
    throw std::invalid_argument("the starts of sequences must rise from 0 to the number of steps");
  }
}

Index row_count(const Input& input) {
  if (const auto* matrix = std::get_if<Matrix>(&input)) return matrix->rows;
  if (const auto* sparse = std::get_if<SparseMatrix>(&input)) return sparse->rows();
  return std::get<Sequences>(input).rows();
}

Index column_count(const Input& input) {
  if (const auto* matrix = std::get_if<Matrix>(&input)) return matrix->columns;
  if (const auto* sparse = std::get_if<SparseMatrix>(&input)) return sparse->columns;
  return std::get<Sequences>(input).steps.columns;
}

}  // namespace brisknet
