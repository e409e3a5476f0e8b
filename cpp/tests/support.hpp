// The C++ tests use no framework, so that they cross-compile and run under sanitizers as they are.
#pragma once

#include <algorithm>
#include <brisknet/brisknet.hpp>
#include <cmath>
#include <cstdint>
#include <iostream>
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

/// Calls `visit(reference to the value)` for each parameter, in the order that users see.
template <typename Visit>
void for_each_value(Network& network, Store store, Visit visit) {
  for (const Tensor& tensor : network.tensors(store)) {
    const Index rows = tensor.shape.size() == 2 ? tensor.shape[0] : 1;
    for (Index i = 0; i < rows * tensor.shape.back(); ++i) {
      void* const at = static_cast<char*>(tensor.data) +
                       i / tensor.shape.back() * tensor.strides[0] +
                       i % tensor.shape.back() * tensor.strides.back();
      if (tensor.element.bytes == 4) {
        visit(*static_cast<float*>(at));
      } else {
        visit(*static_cast<double*>(at));
      }
    }
  }
}

inline std::vector<double> values_of(Network& network, Store store) {
  std::vector<double> values;
  for_each_value(network, store, [&](auto value) { values.push_back(value); });
  return values;
}

inline std::vector<double> predictions(const Network& network, const Inputs& inputs) {
  const Index size = row_count(inputs) * network.output_size();
  const auto predict_as = [&](auto zero) {
    std::vector<decltype(zero)> values(size);
    network.predict(inputs, std::span(values));
    return std::vector<double>(values.begin(), values.end());
  };
  return network.element().bytes == 4 ? predict_as(0.0F) : predict_as(0.0);
}

/// A network with random data for it: targets are class indices, which every loss accepts.
struct Case {
  std::string name;
  Shape input;
  std::vector<Layer> layers;
  Index rows;
  std::string loss = "mse";
  std::vector<double> inputs = random_values(rows * input.size(), 1);
  std::vector<int> labels = [this] {
    std::vector<int> values(rows);
    for (Index i = 0; i < rows; ++i) values[i] = i % 3 == 0 ? 1 : 0;
    return values;
  }();

  [[nodiscard]] Dataset data() const {
    return {Matrix::row_major(inputs, input.size()), Matrix::row_major(labels, 1), true};
  }
  [[nodiscard]] std::unique_ptr<Network> build(Precision precision = Precision::float32) const {
    auto network = Network::create(input, layers, precision);
    network->set_objective({.loss = loss, .l2 = 0.01});
    // With biases of zero, the zeros that a shift brings in would sit exactly on a ReLU's kink.
    int count = 0;
    for_each_value(*network, Store::weights, [&](auto& value) {
      if (value == 0) value = static_cast<float>(count++ % 8 * 2 - 7) / 64;
    });
    network->weights_changed();
    return network;
  }
};

/// Puts codes in the last two columns, with some that are out of range.
inline Case with_codes(Case test) {
  for (Index row = 1; row <= test.rows; ++row) {
    test.inputs[row * test.input.size() - 2] = static_cast<double>(row % 22 - 1);
    test.inputs[row * test.input.size() - 1] = static_cast<double>(row % 6 - 1);
  }
  return test;
}

inline constexpr Window same_3x3{{3, 3}, {1, 1}, {1, 1, 1, 1}};
inline constexpr Window halving{{2, 2}, {2, 2}};

/// Every precision. Without the instructions, bfloat16 would only repeat float32.
inline std::vector<Precision> precisions() {
  std::vector<Precision> all{Precision::float32, Precision::float64};
  if (build_info().bfloat16) all.push_back(Precision::bfloat16);
  return all;
}

/// Large enough to be threaded, and between them using every way to divide a step.
inline std::vector<Case> threaded_cases() {
  return {
      {"many rows", {1, 1, 5}, {{Dense{33}, "tanh"}, {Dense{2}, "softmax"}}, 1500, "cross_entropy"},
      {"wide", {1, 1, 300}, {{Dense{270}, "relu"}, {Dense{200}, "gelu"}, {Dense{3}}}, 14},
      {"normalised",
       {1, 1, 40},
       {{Dense{90}}, {BatchNorm{}, "relu"}, {Dropout{0.2}}, {Dense{70}}, {LayerNorm{}}, {Dense{2}}},
       200},
      {"images",
       {16, 13, 3},  // whole vectors, so no padding lies between two threads' images
       {{RandomFlip{}},
        {RandomShift{{2, 2}}},
        {Convolution{9, same_3x3}, "relu"},
        {Convolution{18, same_3x3}, "relu"},
        {MaxPool{halving}},
        {BatchNorm{}},
        {Flatten{}},
        {Dense{2}}},
       70},
      {"pooled images",
       {15, 14, 1},
       {{Convolution{6, {{5, 5}, {1, 1}, {2, 2, 2, 2}}}, "tanh"},
        {MaxPool{halving}},
        {Convolution{17, {{3, 2}}}},
        {MaxPool{halving}},
        {Flatten{}},
        {Dense{2}}},
       50},
      with_codes({"table",
                  {1, 1, 22},
                  {{CategoryEmbedding{{20, 4}, 5}},
                   {PiecewiseEmbedding{{0, 18, 3, 2}}},
                   {PeriodicEmbedding{{1, 9, 4, 3}}},
                   {Scale{}},
                   {Dense{45}},
                   {Blend{"mish"}},
                   {Dense{2}}},
                  150}),
  };
}

}  // namespace brisknet::testing
