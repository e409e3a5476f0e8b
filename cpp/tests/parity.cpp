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
    const Case test{name, Graph::stack({19}, {{"activation", {}, name}}), 11};
    std::vector<double> expected = test.inputs;
    std::ranges::transform(expected, expected.begin(), formula);
    checks.expect_close(predictions(*test.build(Precision::float64), test.input()), expected, 1e-14,
                        name + " against its formula");
  }
}

/// A dense layer is checked as a convolution of size 1. `padding` is top, bottom, left and right.
void check_against_loops(Checks& checks, const Case& test, Index filters, const Shape& size,
                         const Shape& stride, const Shape& padding) {
  const auto network = test.build(Precision::float64);
  const std::vector<double> weights = weights_of(*network);
  Shape image = test.graph.inputs[0];
  image.insert(image.begin(), 3 - image.size(), 1);
  const Index height = image[0], width = image[1], channels = image[2];
  const auto convolve = [&](Index row, Index top, Index left, Index filter) {
    double total = weights[std::ssize(weights) - filters + filter];  // the bias
    for (Index tap = 0; tap < size[0] * size[1] * channels; ++tap) {
      const Index y = top + tap / channels / size[1];
      const Index x = left + tap / channels % size[1];
      if (y < 0 || y >= height || x < 0 || x >= width) continue;
      total += test.inputs[((row * height + y) * width + x) * channels + tap % channels] *
               weights[tap * filters + filter];
    }
    return total;
  };
  std::vector<double> expected;
  for (Index row = 0; row < test.rows; ++row) {
    for (Index y = -padding[0]; y + size[0] <= height + padding[1]; y += stride[0]) {
      for (Index x = -padding[2]; x + size[1] <= width + padding[3]; x += stride[1]) {
        for (Index f = 0; f < filters; ++f) expected.push_back(convolve(row, y, x, f));
      }
    }
  }
  checks.expect_close(predictions(*network, test.input()), expected, 1e-13,
                      test.name + " against plain loops");
}

void check_gradients(Checks& checks, const Case& test) {
  const Dataset data = test.data();
  const auto exact = test.build(Precision::float64);
  const std::vector<double> gradients = joined(exact->gradients(data, test.objective).parameters);
  checks.expect_close(joined(exact->trace(data, test.objective).parameters), gradients, 1e-12,
                      test.name + ": gradients with nothing fused");

  const auto compare = [&](Precision precision, const std::string& name, double gradient_tolerance,
                           double output_tolerance) {
    const auto narrow = test.build(precision);
    checks.expect_close(joined(narrow->gradients(data, test.objective).parameters), gradients,
                        gradient_tolerance, test.name + name + " gradients");
    checks.expect_close(predictions(*narrow, test.input()), predictions(*exact, test.input()),
                        output_tolerance, test.name + name + " outputs");
  };
  compare(Precision::float32, ": float32", 2e-5, 2e-5);
  // Loosely, since a rounded value may land beyond a kink.
  if (build_info().bfloat16) compare(Precision::bfloat16, ": bfloat16", 0.15, 0.05);

  // The slope along one random direction checks every gradient at once.
  const std::vector<double> start = weights_of(*exact);
  const std::vector<double> direction = random_values(std::ssize(gradients), 2);
  const auto cost_at = [&](double distance) {
    std::vector<double> moved = start;
    for (std::size_t i = 0; i < moved.size(); ++i) moved[i] += distance * direction[i];
    set_weights(*exact, moved);
    const Cost cost = exact->gradients(data, test.objective).cost;
    return cost.loss + cost.penalty;
  };
  constexpr double h = 1e-8;
  checks.expect_close(
      {std::inner_product(gradients.begin(), gradients.end(), direction.begin(), 0.0)},
      {(cost_at(h) - cost_at(-h)) / (2 * h)}, 2e-5, test.name + ": finite differences");
}

void check_trajectory(Checks& checks, const std::string& rule) {
  const Case test{rule, Graph::stack({7}, {dense(21, "tanh"), dense(2)}), 50};
  const auto train = [&](Precision precision) {
    const auto network = test.build(precision);
    for (int i = 0; i < 5; ++i)
      network->train_epoch(test.data(), test.objective, {.rule = rule, .epsilon = 1e-3},
                           {.batch_size = 16});
    return weights_of(*network);
  };
  checks.expect_close(train(Precision::float32), train(Precision::float64), 2e-5,
                      rule + ": twenty float32 steps");
}

/// The same images, stored channels-first with their bytes swapped, and as sparse rows.
void check_layouts(Checks& checks) {
  const Case test{"layouts", Graph::stack({60}, {dense(19, "tanh"), dense(2)}), 9};
  const auto network = test.build(Precision::float64);
  const std::vector<double> expected = predictions(*network, test.input());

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
  sparse.inputs[0] = SparseMatrix{SparseMatrix::Pattern<std::int32_t>{starts, columns},
                                  Matrix::row_major(test.inputs, std::ssize(test.inputs)), 60};
  checks.expect_close(predictions(*network, sparse.inputs[0]), expected, 1e-13, "sparse outputs");
  checks.expect_close(joined(network->gradients(sparse, test.objective).parameters),
                      joined(network->gradients(test.data(), test.objective).parameters), 1e-13,
                      "sparse gradients");
}

}  // namespace

// NOLINTNEXTLINE(bugprone-exception-escape): an exception fails the test, as it should
int main() {
  Checks checks;
  check_activations(checks);
  check_layouts(checks);
  for (const Index units : {1, 2, 3, 5, 8, 10, 17, 33, 47, 70, 100}) {
    for (const Index rows : {1, 2, 7, 13, 30}) {
      const std::string name = "dense " + std::to_string(units) + " on " + std::to_string(rows);
      const Shape input{10 * rows + 1};
      check_against_loops(checks, {name, Graph::stack(input, {dense(units)}), rows}, units, {1, 1},
                          {1, 1}, {0, 0, 0, 0});
      check_gradients(checks,
                      {name, Graph::stack(input, {dense(units, "tanh"), dense(units)}), rows});
    }
  }
  const std::vector<std::vector<Shape>> windows{{{3, 3}, {1, 1}, {1, 1, 1, 1}},
                                                {{2, 5}, {2, 3}, {0, 1, 2, 1}},
                                                {{1, 1}, {3, 2}, {0, 0, 0, 0}}};
  for (const std::vector<Shape>& window : windows) {
    for (const Index filters : {1, 6, 19}) {
      const Layer layer = convolution(filters, window[0], window[1], window[2]);
      const Layer pool{"avg_pool_2d", {{"size", 3}, {"stride", 1}, {"padding", "same"}}};
      const std::string name =
          std::to_string(filters) + " filters of width " + std::to_string(window[0][1]);
      check_against_loops(checks, {name, Graph::stack({7, 8, 9}, {layer}), 3}, filters, window[0],
                          window[1], window[2]);
      check_gradients(
          checks,
          {name,
           Graph::stack({8, 11, 2},
                        {same_convolution(10, 3, "tanh"), layer, pool, {"flatten"}, dense(2)}),
           5});
    }
  }
  for (const std::string& name : activation_names()) {
    check_gradients(checks, {name, Graph::stack({6}, {dense(11, name), dense(2, name)}), 9});
  }
  const std::map<std::string, std::string> last_activations{{"poisson", "exp"},
                                                            {"tweedie", "exp"},
                                                            {"cross_entropy", "softmax"},
                                                            {"binary_cross_entropy", "sigmoid"}};
  for (const std::string& name : loss_names()) {
    const std::string last = last_activations.contains(name) ? last_activations.at(name) : "linear";
    check_gradients(checks,
                    {name, Graph::stack({6}, {dense(11, "tanh"), dense(3, last)}), 21, name});
  }
  for (const Case& test : threaded_cases()) check_gradients(checks, test);
  for (const std::string& rule : optimizer_names()) check_trajectory(checks, rule);
  return checks.exit_code();
}
