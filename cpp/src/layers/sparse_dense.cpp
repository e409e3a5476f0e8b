// A dense first layer that reads compressed sparse rows straight from the caller's data.
#include <numeric>
#include <vector>

#include "kernels/product.hpp"
#include "layers/dense.hpp"
#include "simd/bfloat16.hpp"

namespace brisknet::BRISKNET_VARIANT {
namespace {

class SparseDenseNode final : public DenseNode {
 public:
  SparseDenseNode(const Dense& dense, const Site& site) : DenseNode(dense, site) {
    parameters[0].sliced = false;
    // A gradient that fits the cache is made by scattering the entries into it.
    parameters[0].whole = narrow() || parameters[0].size() * sizeof(Real) <= (1 << 20);
    divisible = fuses_relu = false;
    constexpr Index assumed_entries = 64;  // the true number is not known yet
    work_per_row = std::min(work_per_row, 4 * assumed_entries * output.stride());
  }

  Block forward(const Work& work) const override {
    const ConstBlock weights = parameters[0].in(work.step.weights);
    copy({row_of(1, work.step.weights), work.rows, output.width(), 0}, work.output);
    for_each_entries(work.step, work.position, work.rows,
                     [&](Index r, std::span<const Entry> entries) {
                       Real* const z = work.output.row(r);
                       if (!narrow()) return add_sparse_product(entries, weights, z);
                       for (Index unit = 0; unit < weights.rows; ++unit) {
                         Real total = z[unit];
                         for (const Entry& entry : entries) {
                           total += operand(entry.value) * operand(weights.row(unit)[entry.index]);
                         }
                         z[unit] = total;
                       }
                     });
    return work.output;
  }

  /// Sorts the batch's entries by column, which makes each row of a large gradient a sparse
  /// product.
  void begin_batch_gradient(const Step& step) override {
    if (parameters[0].whole) return;
    // Counted two places on, so that filling moves each column's start into its own place.
    column_starts_.assign(input.width() + 2, 0);
    for_each_entries(step, 0, step.rows.count, [&](Index, std::span<const Entry> entries) {
      for (const Entry& entry : entries) ++column_starts_[entry.index + 2];
    });
    std::partial_sum(column_starts_.begin(), column_starts_.end(), column_starts_.begin());
    by_column_.resize(column_starts_.back());
    for_each_entries(step, 0, step.rows.count, [&](Index r, std::span<const Entry> entries) {
      for (const Entry& entry : entries) {
        by_column_[column_starts_[entry.index + 1]++] = {r, entry.value};
      }
    });
  }

  void batch_gradient(const Work& work, Index first_row, Block to) const override {
    fill(to, 0);
    if (narrow()) {
      for_each_entries(work.step, 0, work.rows, [&](Index r, std::span<const Entry> entries) {
        for (Index unit = 0; unit < to.rows; ++unit) {
          const Real delta = operand(work.delta.row(r)[first_row + unit]);
          for (const Entry& entry : entries)
            to.row(unit)[entry.index] += operand(entry.value) * delta;
        }
      });
      return;
    }
    if (parameters[0].whole) return scatter(work, first_row, to);
    for (Index r = 0; r < to.rows; ++r) {
      const Index begin = column_starts_[first_row + r];
      const Index count = column_starts_[first_row + r + 1] - begin;
      if (count == 0) continue;
      add_sparse_product(std::span(by_column_).subspan(begin, count), work.delta, to.row(r));
    }
  }

 private:
  static void scatter(const Work& work, Index first_row, Block to) {
    for_each_entries(work.step, 0, work.rows, [&](Index r, std::span<const Entry> entries) {
      for (Index c = 0; c < to.columns; c += lanes) {
        const Vec delta = operand(load(work.delta.row(r) + c));
        for (const auto [index, value] : entries) {
          if (index < first_row || index >= first_row + to.rows) continue;
          Real* const sum = to.row(index - first_row) + c;
          store(sum, fma(operand(Vec(value)), delta, load(sum)));
        }
      }
    });
  }

  /// Calls `visit(row - position, some of its entries)`.
  template <typename Visit>
  static void for_each_entries(const Step& step, Index position, Index rows, Visit visit) {
    SparseReader(std::get<SparseMatrix>(*step.inputs), step.rows.middle(position, rows))
        .for_each_run(visit);
  }

  std::vector<Index> column_starts_;
  std::vector<Entry> by_column_;  // each index is a row of the batch
};

}  // namespace

NodePointer make_sparse_dense(const Dense& dense, const Site& site) {
  return std::make_unique<SparseDenseNode>(dense, site);
}

}  // namespace brisknet::BRISKNET_VARIANT
