// Learns to tell two interleaved spirals apart, with a skip connection.
#include <brisknet/brisknet.hpp>
#include <cmath>
#include <iostream>
#include <vector>

namespace bk = brisknet;

int main() {  // NOLINT(bugprone-exception-escape)
  constexpr int rows = 1000;
  std::vector<double> points;
  std::vector<int> labels;
  for (int i = 0; i < rows; ++i) {
    const double angle = 1 + 9.0 * i / rows;
    const double radius = (i % 2 == 0 ? angle : -angle) / 5;
    points.insert(points.end(), {radius * std::cos(angle), radius * std::sin(angle)});
    labels.push_back(i % 2);
  }
  const bk::Dataset data{.inputs = {bk::Matrix::row_major(points, 2)},
                         .targets = {{bk::Matrix::row_major(labels, 1), true}}};

  bk::Graph graph{.inputs = {{2}}};  // its one input is value 0
  const bk::ValueId first = graph.add({"dense", {{"units", 32}}, "relu"}, {0});
  const bk::ValueId second = graph.add({"dense", {{"units", 32}}, "relu"}, {first});
  const bk::ValueId sum = graph.add({"add"}, {first, second});
  graph.outputs = {graph.add({"dense", {{"units", 1}}, "sigmoid"}, {sum})};

  const auto network = bk::Network::create(graph);
  const bk::Objective objective{.losses = {{"binary_cross_entropy"}}};
  for (int epoch = 1; epoch <= 100; ++epoch) {
    const bk::Cost cost =
        network->train_epoch(data, objective, {.rule = "adam"}, {.batch_size = 32, .rate = 0.005});
    if (epoch % 20 == 0) std::cout << "epoch " << epoch << ": loss " << cost.loss << '\n';
  }

  std::vector<float> probabilities(rows);
  network->predict(data.inputs[0], std::span(probabilities));
  int right = 0;
  for (int i = 0; i < rows; ++i) right += (probabilities[i] >= 0.5) == (labels[i] == 1) ? 1 : 0;
  std::cout << "accuracy " << 100.0 * right / rows << "%\n";
}
