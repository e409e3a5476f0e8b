// The three products of a dense layer, beside Eigen's own.
#include <cstdint>

#include "kernels/product/product.hpp"
#include "peak.hpp"
#include "platform/buffer.hpp"
#include "simd/vec.hpp"  // Eigen, with its warnings silenced

namespace brisknet::BRISKNET_VARIANT {
namespace {

enum Direction : std::uint8_t { forward, backward, gradient };

struct Operand {
  Buffer<Real> memory;
  Block block;

  Operand(Index rows, Index columns)
      : memory(rows * stride_for(columns)),
        block{memory.data(), rows, columns, stride_for(columns)} {
    map().setRandom();
  }

  using Map = Eigen::Map<Eigen::Matrix<Real, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>, 0,
                         Eigen::OuterStride<>>;
  [[nodiscard]] Map map() const {
    return {block.data, block.rows, block.columns, Eigen::OuterStride<>(block.stride)};
  }
};

template <Direction Way, bool PlainEigen>
void dense_product(benchmark::State& state) {
  const Index rows = state.range(0);
  const Index inputs = state.range(1);
  const Index units = state.range(2);
  const Operand x(rows, inputs);
  const Operand w(inputs, units);
  const Operand z(rows, units);
  const Buffer<Packing> packing(1);
  for ([[maybe_unused]] auto iteration : state) {
    if constexpr (PlainEigen) {
      if constexpr (Way == forward) z.map().noalias() = x.map() * w.map();
      if constexpr (Way == backward) x.map().noalias() = z.map() * w.map().transpose();
      if constexpr (Way == gradient) w.map().noalias() = x.map().transpose() * z.map();
    } else {
      if constexpr (Way == forward)
        product(Strided::rows_of(x.block), {w.block}, z.block, *packing.data());
      if constexpr (Way == backward)
        product(Strided::rows_of(z.block), {w.block, true}, x.block, *packing.data());
      if constexpr (Way == gradient)
        product(Strided::columns_of(x.block), {z.block}, w.block, *packing.data());
    }
    benchmark::ClobberMemory();
  }
  report_speed(state, static_cast<double>(rows * inputs * units));
}

void layer_shapes(benchmark::internal::Benchmark* benchmark) {
  benchmark->ArgNames({"rows", "in", "out"})->Unit(benchmark::kMicrosecond);
  benchmark->Args({32, 32, 32})->Args({200, 20, 100})->Args({64, 784, 128});
  benchmark->Args({128, 256, 256})->Args({512, 1024, 1024});
}

constexpr bool tiles = false;
constexpr bool eigen = true;
BENCHMARK_TEMPLATE(dense_product, forward, tiles)->Apply(layer_shapes);
BENCHMARK_TEMPLATE(dense_product, forward, eigen)->Apply(layer_shapes);
BENCHMARK_TEMPLATE(dense_product, backward, tiles)->Apply(layer_shapes);
BENCHMARK_TEMPLATE(dense_product, backward, eigen)->Apply(layer_shapes);
BENCHMARK_TEMPLATE(dense_product, gradient, tiles)->Apply(layer_shapes);
BENCHMARK_TEMPLATE(dense_product, gradient, eigen)->Apply(layer_shapes);

}  // namespace
}  // namespace brisknet::BRISKNET_VARIANT
