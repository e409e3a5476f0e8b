#include <numeric>
#include <vector>

#include "kernels/product/product.hpp"
#include "ops/core/dense.hpp"
#include "simd/bfloat16.hpp"

namespace brisknet::BRISKNET_VARIANT {
namespace {

class SparseDenseNode final : public DenseNode {
 public:
  explicit SparseDenseNode(const Site& site) : DenseNode(site), source_(site.inputs[0].source) {
    // A gradient that fits the cache is made by scattering the entries into it.
    const bool small = narrow() || site.parameters[0].size() * sizeof(Real) <= (1 << 20);
    parameters[0].summation = small ? ParameterUse::at_once : ParameterUse::by_blocks;
    constexpr Index assumed_entries = 64;  // the true number is not known yet
    work_per_row = std::min(work_per_row, 4 * assumed_entries * output.stride());
  }

  [[nodiscard]] Tasks tasks() const override {
    Tasks tasks = DenseNode::tasks();
    tasks.forward[0].scope = Task::rows;
    if (learns && parameters[0].summation == ParameterUse::by_blocks) {
      tasks.backward.push_back(task<&SparseDenseNode::sort_by_column>(this, 0, Task::batch));
    }
    return tasks;
  }

  void forward(const Work& work) const override {
    const ConstBlock weights = matrix(work);
    const Block outputs = work.output();
    copy({bias(work), work.rows, output.width(), 0}, outputs);
    for_each_entries(work, [&](Index r, std::span<const Entry> entries) {
      Real* const z = outputs.row(r);
      if (!narrow()) return add_sparse_product(entries, weights, z);
      for (Index unit = 0; unit < weights.rows; ++unit) {
        Real total = z[unit];
        for (const Entry& entry : entries) {
          total += operand(entry.value) * operand(weights.row(unit)[entry.index]);
        }
        z[unit] = total;
      }
    });
    activate(work);
  }

  void batch_gradient(const Work& batch, Index /*parameter*/, Index first_row,
                      Block to) const override {
    fill(to, 0);
    const ConstBlock deltas = batch.delta();
    if (narrow()) {
      for_each_entries(batch, [&](Index r, std::span<const Entry> entries) {
        for (Index unit = 0; unit < to.rows; ++unit) {
          const Real delta = operand(deltas.row(r)[first_row + unit]);
          for (const Entry& entry : entries)
            to.row(unit)[entry.index] += operand(entry.value) * delta;
        }
      });
      return;
    }
    if (parameters[0].summation == ParameterUse::at_once) return scatter(batch, first_row, to);
    for (Index r = 0; r < to.rows; ++r) {
      const Index begin = column_starts_[first_row + r];
      const Index count = column_starts_[first_row + r + 1] - begin;
      if (count > 0)
        add_sparse_product(std::span(by_column_).subspan(begin, count), deltas, to.row(r));
    }
  }

 private:
  /// Sorted by column, the batch's entries make each row of a large gradient a sparse product.
  void sort_by_column(const Work& batch) const {
    // The caller's data is read once, since a second reading might find other indices.
    by_row_.clear();
    // Counted two places on, so that filling moves each column's start into its own place.
    column_starts_.assign(input().width() + 2, 0);
    for_each_entries(batch, [&](Index r, std::span<const Entry> entries) {
      for (const Entry& entry : entries) {
        ++column_starts_[entry.index + 2];
        by_row_.push_back({entry.index, {r, entry.value}});
      }
    });
    std::partial_sum(column_starts_.begin(), column_starts_.end(), column_starts_.begin());
    by_column_.resize(by_row_.size());
    for (const auto& [column, entry] : by_row_) by_column_[column_starts_[column + 1]++] = entry;
  }

  void scatter(const Work& batch, Index first_row, Block to) const {
    const ConstBlock deltas = batch.delta();
    for_each_entries(batch, [&](Index r, std::span<const Entry> entries) {
      for (Index c = 0; c < to.columns; c += lanes) {
        const Vec delta = operand(load(deltas.row(r) + c));
        for (const auto [index, value] : entries) {
          if (index < first_row || index >= first_row + to.rows) continue;
          Real* const sum = to.row(index - first_row) + c;
          store(sum, fma(operand(Vec(value)), delta, load(sum)));
        }
      }
    });
  }

  /// Calls `visit(one of the work's rows, some of its entries)`.
  template <typename Visit>
  void for_each_entries(const Work& work, Visit visit) const {
    SparseReader reader(std::get<SparseMatrix>(work.batch.inputs[source_]), work.selection(),
                        work.scratch.packing);
    reader.for_each_run(visit);
    if (!reader.valid()) work.batch.fault = Fault::bad_sparse_index;
  }

  struct ColumnEntry {
    Index column;
    Entry entry;  // whose index is a row of the batch
  };

  Index source_;
  // Their sizes follow the data, so they cannot be planned. Only training uses them.
  mutable std::vector<ColumnEntry> by_row_;
  mutable std::vector<Entry> by_column_;
  mutable std::vector<Index> column_starts_;
};

}  // namespace

NodePointer make_sparse_dense(const Site& site) { return std::make_unique<SparseDenseNode>(site); }

}  // namespace brisknet::BRISKNET_VARIANT
