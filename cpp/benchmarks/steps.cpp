// Whole training steps (ReLU, squared error, Adam), beside the same step in plain Eigen.
#include <brisknet/brisknet.hpp>
#include <cmath>
#include <vector>

#include "peak.hpp"
#include "platform/processor.hpp"
#include "simd/vec.hpp"  // Eigen, with its warnings silenced

namespace brisknet::BRISKNET_VARIANT {
namespace {

using Rows = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

struct Workload {
  std::vector<Index> widths;
  Index batch;
  Index steps;  // per epoch

  /// Three products a layer, less the first layer's input gradient.
  [[nodiscard]] double multiplications() const {
    Index total = -widths[0] * widths[1];
    for (std::size_t i = 1; i < widths.size(); ++i) total += 3 * widths[i - 1] * widths[i];
    return static_cast<double>(total * batch);
  }
};

void engine_step(benchmark::State& state, const Workload& workload) {
  const auto& [widths, batch, steps] = workload;
  const Rows x = Rows::Random(batch * steps, widths.front());
  const Rows y = Rows::Random(batch * steps, widths.back());
  const Dataset data{{Matrix::row_major(std::span(x.data(), x.size()), x.cols())},
                     {{Matrix::row_major(std::span(y.data(), y.size()), y.cols())}}};
  std::vector<Layer> layers;
  for (std::size_t i = 1; i < widths.size(); ++i) {
    layers.push_back({"dense", {{"units", widths[i]}}, i + 1 < widths.size() ? "relu" : "linear"});
  }
  const auto network = Network::create(Graph::stack({widths[0]}, layers));
  network->max_threads = static_cast<int>(state.range(0));
  const auto epoch = [&] { network->train_epoch(data, {}, {}, {.batch_size = workload.batch}); };
  epoch();
  while (state.KeepRunningBatch(steps)) epoch();
  report_speed(state, workload.multiplications(), network->max_threads);
}

struct AdamTensor {
  Rows value, gradient, mean, square;

  AdamTensor(Index rows, Index columns)
      : value(Rows::Random(rows, columns) / std::sqrt(static_cast<float>(rows))),
        gradient(Rows::Zero(rows, columns)),
        mean(gradient),
        square(gradient) {}

  void update() {
    mean = 0.9F * mean + 0.1F * gradient;
    square = 0.999F * square + 0.001F * gradient.cwiseAbs2();
    value.array() -= 1e-3F * mean.array() / (square.array().sqrt() + 1e-8F);
  }
};

void eigen_step(benchmark::State& state, const Workload& workload) {
  const auto& [widths, batch, steps] = workload;
  const std::size_t depth = widths.size() - 1;
  std::vector<AdamTensor> weights;
  std::vector<AdamTensor> biases;
  std::vector<Rows> a{Rows::Random(batch, widths[0])};
  for (std::size_t i = 0; i < depth; ++i) {
    weights.emplace_back(widths[i], widths[i + 1]);
    biases.emplace_back(1, widths[i + 1]);
    a.emplace_back(batch, widths[i + 1]);
  }
  std::vector<Rows> delta = a;
  const Rows y = Rows::Random(batch, widths.back());
  const Subnormals mode(Subnormals::flush);

  for ([[maybe_unused]] auto iteration : state) {
    for (std::size_t i = 0; i < depth; ++i) {
      a[i + 1].noalias() = a[i] * weights[i].value;
      a[i + 1].rowwise() += biases[i].value.row(0);
      if (i + 1 < depth) a[i + 1] = a[i + 1].cwiseMax(0);
    }
    delta[depth] = (a[depth] - y) * (2 / static_cast<float>(y.size()));
    for (std::size_t i = depth; i-- > 0;) {
      weights[i].gradient.noalias() = a[i].transpose() * delta[i + 1];
      biases[i].gradient = delta[i + 1].colwise().sum();
      if (i > 0) {
        delta[i].noalias() = delta[i + 1] * weights[i].value.transpose();
        delta[i].array() *= a[i].array().sign();
      }
      weights[i].update();
      biases[i].update();
    }
  }
  report_speed(state, workload.multiplications());
}

const bool registered = [] {
  const std::pair<std::string, Workload> workloads[] = {
      {"tiny", {{8, 32, 32, 1}, 32, 1000}},       {"default", {{20, 100, 2}, 200, 200}},
      {"mnist", {{784, 128, 10}, 64, 100}},       {"table", {{64, 256, 256, 256, 10}, 256, 40}},
      {"wide", {{1024, 1024, 1024, 10}, 512, 8}},
  };
  for (const auto& [name, workload] : workloads) {
    const std::string prefix = "step/" + name;
    auto* const engine = benchmark::RegisterBenchmark(prefix.c_str(), engine_step, workload);
    engine->ArgName("threads")->Arg(1)->UseRealTime()->Unit(benchmark::kMicrosecond);
    if (get_num_threads() > 1) engine->Arg(get_num_threads());
    benchmark::RegisterBenchmark((prefix + "/eigen").c_str(), eigen_step, workload)
        ->Unit(benchmark::kMicrosecond);
  }
  return true;
}();

}  // namespace
}  // namespace brisknet::BRISKNET_VARIANT
