// The C++ tests use no framework, so that they cross-compile and run under sanitizers as they are.
#pragma once

#include <algorithm>
#include <brisknet/brisknet.hpp>
#include <cmath>
#include <cstdint>
#include <functional>
#include <iostream>
#include <numeric>
#include <random>
#include <string>
#include <vector>

namespace brisknet::testing {

class Checks {
 public:
  void expect(bool holds, const std::string& what) {
    ++(holds ? passed_ : failed_);
    if (!holds) std::cout << "FAILED: " << what << '\n';
  }

  /// The largest difference must be within `tolerance` of the largest expected value.
  void expect_close(const std::vector<double>& actual, const std::vector<double>& expected,
                    double tolerance, const std::string& what) {
    double scale = 0;
    for (const double value : expected) scale = std::max(scale, std::abs(value));
    const auto close = [&](double a, double b) { return std::abs(a - b) <= tolerance * scale; };
    expect(scale > 0 && std::ranges::equal(actual, expected, close), what);
  }

  [[nodiscard]] int exit_code() const {
    std::cout << build_info().isa << ": " << passed_ << " passed, " << failed_ << " failed\n";
    return failed_ == 0 && passed_ > 0 ? 0 : 1;
  }

 private:
  int passed_ = 0;
  int failed_ = 0;
};

/// Normal values that float32 holds exactly.
inline std::vector<double> random_values(Index count, unsigned seed) {
  std::mt19937 generator(seed);
  std::normal_distribution<float> normal;
  std::vector<double> values(count);
  for (double& value : values) value = normal(generator);
  return values;
}

inline Index size_of(const Shape& shape) {
  return std::reduce(shape.begin(), shape.end(), Index{1}, std::multiplies{});
}

/// Arrays one after the other, in the order that users see.
inline std::vector<double> joined(const std::vector<Values>& arrays) {
  std::vector<double> all;
  for (const Values& array : arrays) {
    std::visit([&](const auto& values) { all.insert(all.end(), values.begin(), values.end()); },
               array);
  }
  return all;
}

inline std::vector<double> weights_of(const Network& network) {
  return joined(network.state().weights);
}

inline void set_weights(Network& network, std::span<const double> all) {
  std::vector<ValuesView> arrays;
  for (const ParameterInfo& parameter : network.parameters()) {
    arrays.emplace_back(all.first(size_of(parameter.shape)));
    all = all.subspan(size_of(parameter.shape));
  }
  network.set_weights(arrays);
}

inline Index output_size(const Network& network) {
  return size_of(network.shape(network.graph().outputs[0]));
}

inline std::vector<double> predictions(const Network& network, const Input& input) {
  const auto predict_as = [&](auto zero) {
    std::vector<decltype(zero)> values(row_count(input) * output_size(network));
    network.predict(input, std::span(values));
    return std::vector<double>(values.begin(), values.end());
  };
  return network.element().bytes == 4 ? predict_as(0.0F) : predict_as(0.0);
}

inline Layer dense(Index units, const std::string& activation = "linear") {
  return {"dense", {{"units", units}}, activation};
}

/// `padding` is top, bottom, left and right.
inline Layer convolution(Index filters, const Shape& size, const Shape& stride,
                         const Shape& padding, const std::string& activation = "linear") {
  return {"conv_2d",
          {{"filters", filters}, {"kernel_size", size}, {"stride", stride}, {"padding", padding}},
          activation};
}

inline Layer same_convolution(Index filters, Index size, const std::string& activation = "linear") {
  return {
      "conv_2d", {{"filters", filters}, {"kernel_size", size}, {"padding", "same"}}, activation};
}

/// A network of one input and one output, with random data for it. The targets are class indices,
/// which every loss accepts.
struct Case {
  Case(std::string title, Graph described, Index row_count, const std::string& loss = "mse")
      : name(std::move(title)),
        graph(std::move(described)),
        rows(row_count),
        objective{{{loss}}, 0.01},
        inputs(random_values(rows * size_of(graph.inputs[0]), 1)),
        labels(rows) {
    for (Index i = 0; i < rows; i += 3) labels[i] = 1;
  }

  [[nodiscard]] Matrix input() const { return Matrix::row_major(inputs, size_of(graph.inputs[0])); }
  [[nodiscard]] Dataset data() const { return {{input()}, {{Matrix::row_major(labels, 1), true}}}; }

  [[nodiscard]] std::unique_ptr<Network> build(Precision precision = Precision::float32) const {
    auto network = Network::create(graph, precision);
    // With biases of zero, the zeros that a shift brings in would sit exactly on a ReLU's kink.
    std::vector<double> weights = weights_of(*network);
    int count = 0;
    for (double& value : weights) {
      if (value == 0) value = static_cast<double>(count++ % 8 * 2 - 7) / 64;
    }
    set_weights(*network, weights);
    return network;
  }

  std::string name;
  Graph graph;
  Index rows;
  Objective objective;
  std::vector<double> inputs;
  std::vector<int> labels;
};

/// Puts codes in the last two columns, with some that are out of range.
inline Case with_codes(Case test) {
  const Index columns = test.input().columns;
  for (Index row = 1; row <= test.rows; ++row) {
    test.inputs[row * columns - 2] = static_cast<double>(row % 22 - 1);
    test.inputs[row * columns - 1] = static_cast<double>(row % 6 - 1);
  }
  return test;
}

/// Branches that part and meet, with a layer that is called twice.
inline Graph branching_rows() {
  Graph graph{.inputs = {{150}}};
  const ValueId first = graph.add(dense(140, "relu"), {0});
  const ValueId once = graph.add(dense(140, "tanh"), {graph.add({"layer_norm"}, {first})});
  const Index shared = std::ssize(graph.layers) - 1;
  const ValueId twice = graph.call(shared, {graph.add({"add", {}, "relu"}, {first, once})});
  const ValueId gated = graph.add({"multiply"}, {twice, graph.add(dense(1, "sigmoid"), {first})});
  const ValueId some = graph.add({"channel_slice", {{"start", 3}, {"stop", 40}}},
                                 {graph.add({"subtract"}, {once, first})});
  graph.outputs = {graph.add(dense(2), {graph.add({"concatenate"}, {some, gated, 0})})};
  return graph;
}

inline Graph branching_images() {
  Graph graph{.inputs = {{9, 12, 3}}};
  const ValueId stem = graph.add(same_convolution(10, 3, "relu"), {0});
  const ValueId branch = graph.add({"batch_norm"}, {graph.add(same_convolution(10, 3), {stem})});
  const ValueId sum = graph.add({"add", {}, "relu"}, {stem, branch});
  const ValueId gains = graph.add(dense(10, "sigmoid"), {graph.add({"global_avg_pool_2d"}, {sum})});
  const ValueId joined = graph.add({"concatenate"}, {graph.add({"multiply"}, {sum, gains}), 0});
  graph.outputs = {
      graph.add(dense(2), {graph.add({"flatten"}, {graph.add(dense(4, "softmax"), {joined})})})};
  return graph;
}

/// Every precision. Without the instructions, bfloat16 would only repeat float32.
inline std::vector<Precision> precisions() {
  std::vector<Precision> all{Precision::float32, Precision::float64};
  if (build_info().bfloat16) all.push_back(Precision::bfloat16);
  return all;
}

/// Large enough to be threaded, and between them using every way to divide a step.
inline std::vector<Case> threaded_cases() {
  return {
      {"many rows", Graph::stack({5}, {dense(33, "tanh"), dense(2, "softmax")}), 1500,
       "cross_entropy"},
      {"wide", Graph::stack({300}, {dense(270, "relu"), dense(200, "gelu"), dense(3)}), 14},
      {"normalised",
       Graph::stack({40}, {dense(90),
                           {"batch_norm", {}, "relu"},
                           {"dropout", {{"rate", 0.2}}},
                           dense(70),
                           {"layer_norm"},
                           dense(2)}),
       200},
      {"images",
       Graph::stack({16, 13, 3},  // whole vectors, so no padding lies between two threads' images
                    {{"random_flip"},
                     {"random_shift", {{"pixels", 2}}},
                     same_convolution(9, 3, "relu"),
                     same_convolution(18, 3, "relu"),
                     {"max_pool_2d"},
                     {"batch_norm"},
                     {"flatten"},
                     dense(2)}),
       70},
      {"pooled images",
       Graph::stack({15, 14, 1}, {same_convolution(6, 5, "tanh"),
                                  {"max_pool_2d"},
                                  convolution(17, {3, 2}, {1, 1}, {0, 0, 0, 0}),
                                  {"max_pool_2d"},
                                  {"flatten"},
                                  dense(2)}),
       50},
      with_codes({"table",
                  Graph::stack(
                      {22}, {{"category_embedding", {{"levels", Shape{20, 4}}, {"size", 5}}},
                             {"piecewise_embedding", {{"columns", 18}, {"terms", 3}, {"size", 2}}},
                             {"periodic_embedding",
                              {{"start", 1}, {"columns", 9}, {"terms", 4}, {"size", 3}}},
                             {"scale"},
                             dense(45),
                             {"blend", {{"function", "mish"}}},
                             dense(2)}),
                  150}),
      {"branching rows", branching_rows(), 90},
      {"branching images", branching_images(), 40},
  };
}

}  // namespace brisknet::testing
