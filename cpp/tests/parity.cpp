// Parity where there is no Python, as on an emulated CPU: float64 outputs against plain loops,
// float64 gradients against finite differences, and the narrower precisions against float64.
#include <functional>
#include <map>
#include <numbers>
#include <numeric>

#include "support.hpp"

using namespace brisknet;
using namespace brisknet::testing;

namespace {

void check_activations(Checks& checks) {
  const std::map<std::string, std::function<double(double)>> formulas{
      {"relu", [](double z) { return std::max(z, 0.0); }},
      {"tanh", [](double z) { return std::tanh(z); }},
      {"sigmoid", [](double z) { return 1 / (1 + std::exp(-z)); }},
      {"elu", [](double z) { return z > 0 ? z : std::expm1(z); }},
      {"gelu", [](double z) { return z * std::erfc(-z / std::numbers::sqrt2) / 2; }},
      {"mish", [](double z) { return z * std::tanh(std::log1p(std::exp(z))); }},
      {"softplus", [](double z) { return std::log1p(std::exp(z)); }},
  };
  for (const auto& [name, formula] : formulas) {
    const Case test{name, {1, 1, 19}, {{Identity{}, name}}, 11};
    std::vector<double> expected = test.inputs;
    std::ranges::transform(expected, expected.begin(), formula);
    checks.expect_close(predictions(*test.build(Precision::float64), test.data().inputs), expected,
                        1e-14, name + " against its formula");
  }
}

/// A dense layer is checked as the convolution whose window is the whole input.
void check_against_loops(Checks& checks, const Case& test, Index filters, const Window& window) {
  const auto network = test.build(Precision::float64);
  const std::vector<double> weights = values_of(*network, Store::weights);
  const auto [height, width, channels] = test.input;
  const auto [size, stride, padding] = window;
  const auto convolve = [&](Index row, Index top, Index left, Index filter) {
    double total = weights[std::ssize(weights) - filters + filter];  // the bias
    for (Index tap = 0; tap < window.size.height * window.size.width * test.input.channels; ++tap) {
      const Index y = top + tap / test.input.channels / window.size.width;
      const Index x = left + tap / test.input.channels % window.size.width;
      if (y < 0 || y >= test.input.height || x < 0 || x >= test.input.width) continue;
      const Index pixel = (row * test.input.height + y) * test.input.width + x;
      total += test.inputs[pixel * test.input.channels + tap % test.input.channels] *
               weights[tap * filters + filter];
    }
    return total;
  };
  std::vector<double> expected;
  for (Index row = 0; row < test.rows; ++row) {
    for (Index y = -padding.top; y + size.height <= height + padding.bottom; y += stride.height) {
      for (Index x = -padding.left; x + size.width <= width + padding.right; x += stride.width) {
        for (Index f = 0; f < filters; ++f) expected.push_back(convolve(row, y, x, f));
      }
    }
  }
  checks.expect_close(predictions(*network, test.data().inputs), expected, 1e-13,
                      test.name + " against plain loops");
}

void check_gradients(Checks& checks, const Case& test) {
  const Dataset data = test.data();
  const auto exact = test.build(Precision::float64);
  exact->compute_gradients(data);
  const std::vector<double> gradients = values_of(*exact, Store::gradients);

  const auto single = test.build();
  single->compute_gradients(data);
  checks.expect_close(values_of(*single, Store::gradients), gradients, 2e-5,
                      test.name + ": float32 gradients");
  checks.expect_close(predictions(*single, data.inputs), predictions(*exact, data.inputs), 2e-5,
                      test.name + ": float32 outputs");

  if (build_info().bfloat16) {  // loosely, since a rounded value may land beyond a kink
    const auto rounding = test.build(Precision::bfloat16);
    rounding->compute_gradients(data);
    checks.expect_close(values_of(*rounding, Store::gradients), gradients, 0.15,
                        test.name + ": bfloat16 gradients");
    checks.expect_close(predictions(*rounding, data.inputs), predictions(*exact, data.inputs), 0.05,
                        test.name + ": bfloat16 outputs");
  }

  // The slope along one random direction checks every gradient at once.
  const std::vector<double> direction = random_values(std::ssize(gradients), 2);
  const auto cost_after_moving = [&](double distance) {
    auto step = direction.begin();
    for_each_value(*exact, Store::weights, [&](auto& value) { value += distance * *step++; });
    const Cost cost = exact->compute_gradients(data);
    return cost.loss + cost.penalty;
  };
  constexpr double h = 1e-8;
  const double above = cost_after_moving(h);
  const double below = cost_after_moving(-2 * h);
  checks.expect_close(
      {std::inner_product(gradients.begin(), gradients.end(), direction.begin(), 0.0)},
      {(above - below) / (2 * h)}, 2e-5, test.name + ": finite differences");
}

void check_trajectory(Checks& checks, const std::string& rule) {
  const Case test{rule, {1, 1, 7}, {{Dense{21}, "tanh"}, {Dense{2}}}, 50};
  const auto train = [&](Precision precision) {
    const auto network = test.build(precision);
    network->set_optimizer({.rule = rule, .epsilon = 1e-3});
    for (int i = 0; i < 5; ++i) network->train_epoch(test.data(), {.batch_size = 16});
    return values_of(*network, Store::weights);
  };
  checks.expect_close(train(Precision::float32), train(Precision::float64), 2e-5,
                      rule + ": twenty float32 steps");
}

/// The same images, stored channels-first with their bytes swapped, and as sparse rows.
void check_layouts(Checks& checks) {
  const Case test{"layouts", {1, 1, 4 * 5 * 3}, {{Dense{19}, "tanh"}, {Dense{2}}}, 9};
  const auto network = test.build(Precision::float64);
  const std::vector<double> expected = predictions(*network, test.data().inputs);

  std::vector<double> moved(test.inputs.size());
  std::vector<std::int32_t> columns(moved.size());
  for (Index i = 0; i < std::ssize(moved); ++i) {
    double& value = moved[i / 60 * 60 + i % 3 * 20 + i % 60 / 3] = test.inputs[i];
    std::ranges::reverse(std::as_writable_bytes(std::span(&value, 1)));
    columns[i] = static_cast<std::int32_t>(i % 60);
  }
  Matrix images = Matrix::row_major(moved, 60);
  images.element.swapped = true;
  images.column_stride = 20 * images.element.bytes;
  images.jumps[0] = {3, images.element.bytes - 3 * images.column_stride};
  network->check_finite(images);
  checks.expect(predictions(*network, images) == expected, "swapped bytes and permuted axes");

  std::vector<std::int32_t> starts(test.rows + 1);
  std::ranges::generate(starts, [start = -60]() mutable { return start += 60; });
  Dataset sparse = test.data();
  sparse.inputs = SparseMatrix{SparseMatrix::Pattern<std::int32_t>{starts, columns},
                               Matrix::row_major(test.inputs, std::ssize(test.inputs)), 60};
  checks.expect_close(predictions(*network, sparse.inputs), expected, 1e-13, "sparse outputs");
  network->compute_gradients(test.data());
  const std::vector<double> gradients = values_of(*network, Store::gradients);
  network->compute_gradients(sparse);
  checks.expect_close(values_of(*network, Store::gradients), gradients, 1e-13, "sparse gradients");
}

}  // namespace

int main() {
  Checks checks;
  check_activations(checks);
  check_layouts(checks);
  for (const Index units : {1, 2, 3, 5, 8, 10, 17, 33, 47, 70, 100}) {
    for (const Index rows : {1, 2, 7, 13, 30}) {
      const Case test{"dense " + std::to_string(units) + " on " + std::to_string(rows),
                      {1, 1, 10 * rows + 1},
                      {{Dense{units}}},
                      rows};
      check_against_loops(checks, test, units, {});
      check_gradients(checks,
                      {test.name, test.input, {{Dense{units}, "tanh"}, {Dense{units}}}, rows});
    }
  }
  for (const Window& window :
       {same_3x3, Window{{2, 5}, {2, 3}, {0, 2, 1, 1}}, Window{{1, 1}, {3, 2}}}) {
    for (const Index filters : {1, 6, 19}) {
      const Layer layer{Convolution{filters, window}, "linear"};
      const std::string name =
          std::to_string(filters) + " filters of width " + std::to_string(window.size.width);
      check_against_loops(checks, {name, {7, 8, 9}, {layer}, 3}, filters, window);
      check_gradients(
          checks,
          {name,
           {8, 11, 2},
           {{Convolution{10, same_3x3}, "tanh"}, layer, {AveragePool{same_3x3}}, {Dense{2}}},
           5});
    }
  }
  for (const std::string& name : activation_names()) {
    check_gradients(checks, {name, {1, 1, 6}, {{Dense{11}, name}, {Dense{2}, name}}, 9});
  }
  const std::map<std::string, std::string> last_activations{
      {"poisson", "exp"}, {"cross_entropy", "softmax"}, {"binary_cross_entropy", "sigmoid"}};
  for (const std::string& name : loss_names()) {
    const std::string last = last_activations.contains(name) ? last_activations.at(name) : "linear";
    check_gradients(checks, {name, {1, 1, 6}, {{Dense{11}, "tanh"}, {Dense{3}, last}}, 21, name});
  }
  for (const Case& test : threaded_cases()) check_gradients(checks, test);
  for (const std::string& rule : optimizer_names()) check_trajectory(checks, rule);
  return checks.exit_code();
}
