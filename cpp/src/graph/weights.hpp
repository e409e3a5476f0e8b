// A network's parameters lie in one buffer, which its gradients and moments mirror.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "graph/architecture.hpp"
#include "platform/buffer.hpp"

namespace brisknet::BRISKNET_VARIANT {

/// Draws the starting weights.
Buffer<Real> initial_weights(const Architecture& architecture, Key seed);
std::vector<std::string> initializers();

/// A parameter's values, in the order that users see.
Values read_array(const Parameter& parameter, const Real* buffer);
std::vector<Values> read_arrays(const Architecture& architecture, const Real* buffer);
/// Throws std::invalid_argument unless each array is empty or has its parameter's size.
void check_arrays(const Architecture& architecture, std::span<const ValuesView> arrays);
/// Leaves the parameters whose arrays are empty as they are.
void write_arrays(const Architecture& architecture, std::span<const ValuesView> arrays,
                  Real* buffer);

/// The sum of the squares of one parameter if l2 penalises it, and otherwise 0.
double penalised_squares(const Parameter& parameter, const Real* weights);
/// l2 / 2 * sum(W^2)
double penalty(const Architecture& architecture, const Real* weights, double l2);

}  // namespace brisknet::BRISKNET_VARIANT
