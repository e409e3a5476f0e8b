#include <array>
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
    while ((bucket_count << bucket_bits_) < input().width()) ++bucket_bits_;
    if (predicts() && narrow() && output.width() > most_units_apart)
      by_input_ = reserve_constants(input().width() * padded(output.width()));
  }

  [[nodiscard]] Tasks tasks() const override {
    Tasks tasks = DenseNode::tasks();
    tasks.forward[0].scope = Task::rows;
    if (by_input_ != absent) tasks.prepare = {task<&SparseDenseNode::prepare>(this)};
    if (learns && parameters[0].summation == ParameterUse::by_blocks) {
      tasks.backward.push_back(task<&SparseDenseNode::fill_buckets>(this, 0, Task::batch));
      tasks.backward.push_back(
          task<&SparseDenseNode::sort_buckets>(this, 0, Task::batch, bucket_count));
    }
    return tasks;
  }

  void forward(const Work& work) const override {
    const bool by_unit = narrow() && by_input_ == absent;
    const ConstBlock weights = by_input_ == absent ? matrix(work) : by_input(work);
    const Block outputs = work.output();
    copy({bias(work), work.rows, output.width(), 0}, outputs);
    for_each_entries(work, [&](Index r, std::span<const Entry> entries) {
      Real* const z = outputs.row(r);
      if (!by_unit) return add_sparse_product(entries, weights, z);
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
      const Bucket& bucket = buckets_[(first_row + r) >> bucket_bits_];
      const Index* const start = &bucket.starts[place_in_bucket(first_row + r)];
      if (start[1] > start[0]) {
        add_sparse_product(std::span(bucket.by_column).subspan(start[0], start[1] - start[0]),
                           deltas, to.row(r));
      }
    }
  }

 private:
  static constexpr Index bucket_count = 16;
  /// A narrow layer keeps W transposed, so that an entry finds each unit's weight in another cache
  /// line. With more units than this, a prediction gains from a copy in which they lie together.
  static constexpr Index most_units_apart = 2;

  [[nodiscard]] Block by_input(const Work& work) const {
    return {work.constants() + by_input_, input().width(), output.width(), padded(output.width())};
  }

  void prepare(const Work& work) const {
    fold(work);  // only in prediction, where one thread prepares
    const Block to = by_input(work);
    transpose(matrix(work), to.data, to.stride);
  }

  [[nodiscard]] Index place_in_bucket(Index column) const {
    return column & ((Index{1} << bucket_bits_) - 1);
  }

  // Sorted by column, the batch's entries make each row of a large gradient a sparse product. One
  // thread deals them into buckets of neighbouring columns, which threads then sort side by side.

  /// The caller's data is read once, since a second reading might find other indices.
  void fill_buckets(const Work& batch) const {
    for (Bucket& bucket : buckets_) bucket.by_row.clear();
    for_each_entries(batch, [&](Index r, std::span<const Entry> entries) {
      for (const auto [column, value] : entries)
        buckets_[column >> bucket_bits_].by_row.push_back({place_in_bucket(column), {r, value}});
    });
    for (Bucket& bucket : buckets_) {
      bucket.by_column.reserve(bucket.by_row.capacity());
      bucket.by_column.resize(bucket.by_row.size());
      bucket.starts.resize((Index{1} << bucket_bits_) + 2);
    }
  }

  void sort_buckets(const Work& batch) const {
    const auto [first, count] = batch.part.of(bucket_count, 1);
    for (auto& [by_row, by_column, starts] : std::span(buckets_).subspan(first, count)) {
      std::ranges::fill(starts, 0);
      // Counted two places on, so that filling moves each column's start into its own place.
      for (const ColumnEntry& entry : by_row) ++starts[entry.column + 2];
      std::partial_sum(starts.begin(), starts.end(), starts.begin());
      for (const auto& [column, entry] : by_row) by_column[starts[column + 1]++] = entry;
    }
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

  struct Bucket {
    std::vector<ColumnEntry> by_row;
    std::vector<Entry> by_column;
    std::vector<Index> starts;  // of each column's entries
  };

  Index source_;
  Index by_input_ = absent;  // the offset of that copy among the constants
  Index bucket_bits_ = 0;    // a bucket has 2 to this power of columns
  // Their sizes follow the data, so they cannot be planned. Only training uses them.
  mutable std::array<Bucket, bucket_count> buckets_;
};

}  // namespace

NodePointer make_sparse_dense(const Site& site) { return std::make_unique<SparseDenseNode>(site); }

}  // namespace brisknet::BRISKNET_VARIANT
