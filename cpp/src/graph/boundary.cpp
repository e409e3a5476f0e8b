#include "graph/boundary.hpp"

#include "base/summation.hpp"
#include "ops/core/fusion.hpp"

namespace brisknet::BRISKNET_VARIANT {
namespace {

class ReaderNode final : public Node {
 public:
  ReaderNode(const Layout& layout, Index index, bool checks, bool writes_delta)
      : index_(index), checks_(checks), writes_delta_(writes_delta) {
    output = layout;
    has_tangent = !layout.ragged();
  }

  [[nodiscard]] Tasks tasks() const override {
    // A dense layer that divides its depth should find each part in the cache of its own thread.
    const bool wide = output.width() >= summation::least_inputs_to_split;
    Tasks tasks{.forward = {task<&ReaderNode::forward>(
                    this, 0, wide ? Task::columns_with_next : Task::rows)}};
    // So should a convolution that divides one large image.
    if (checks_ && output.shape.height > 1 && output.lines() == 1) {
      tasks.forward = {task<&ReaderNode::forward>(this, 4 * output.width(),
                                                  Task::columns_of_one_row, output.shape.height)};
    }
    if (writes_delta_) tasks.backward = {task<&ReaderNode::backward>(this)};
    return tasks;
  }

  bool absorb(NodePointer& next) override {
    const bool is_wide_row = output.shape.size() == output.width() && !output.ragged() &&
                             output.width() >= summation::least_inputs_to_split;
    if (!checks_ || writes_delta_ || !activation->is_linear() || !is_wide_row ||
        next->inputs[0].shape.pixels() > 1)
      return false;
    if (auto* const reader = dynamic_cast<InPlaceReading*>(next.get())) {
      reader->in_place_input().offer(index_);
      offered_to_ = &reader->in_place_input();
    }
    return false;  // it stays, for data that must be converted
  }

  void forward(const Work& work) const override {
    if (offered_to_ != nullptr && offered_to_->callers_rows(work).data != nullptr) return;
    const auto [first, count] = work.columns(output.width());
    if (count == 0) return;
    const Block to = work.output().middle_columns(first, count);
    read_rows(work.batch.inputs[index_], work, output, first, to);
    if (checks_ && !all_finite(to)) work.batch.fault = Fault::non_finite_input;
    activate(work);
  }

  /// Each row's gradients lie together, one for each direction.
  void backward(const Work& work) const override {
    Real* const to = std::get<std::span<Real>>(work.batch.outputs[index_]).data();
    const ConstBlock delta = work.delta();
    const Index earlier_lines = -work.lines(output, -work.position).first;
    if (work.batch.directions == 1)
      return copy_to_packed(delta, to + earlier_lines * delta.columns);
    if (!output.ragged()) {
      const Index stride = work.batch.directions * delta.columns;
      return copy_to_strided(delta, to + work.position * stride + work.direction * delta.columns,
                             stride);
    }
    for (Index row = 0; row < work.rows; ++row) {
      const auto [first, count] = work.lines(output, row);
      const Index line = (earlier_lines + first) * work.batch.directions + work.direction * count;
      copy_to_packed(delta.middle_rows(first, count), to + line * delta.columns);
    }
  }

  void tangent(const Work& work) const override {
    fill_with_unit_vector(work.outgoing_tangent(), work.direction);
  }

 private:
  Index index_;
  bool checks_;
  bool writes_delta_;
  const InPlaceInput* offered_to_ = nullptr;
};

class WriterNode final : public Node {
 public:
  WriterNode(const Layout& layout, Index index) : Node(layout), index_(index) { work_per_row = 0; }

  [[nodiscard]] Tasks tasks() const override {
    return {.forward = {task<&WriterNode::forward>(this)}};
  }

  void forward(const Work& work) const override {
    Real* const to = std::get<std::span<Real>>(work.batch.outputs[index_]).data();
    const Index earlier_lines = -work.lines(input(), -work.position).first;
    copy_to_packed(work.input(), to + earlier_lines * input().width());
  }

  void backward(const Work& /*work*/) const override {}

 private:
  Index index_;
};

}  // namespace

void read_rows(const Input& data, const Work& work, const Layout& layout, Index first_column,
               Block to) {
  const Selection rows = work.selection();
  const auto* const sequences = std::get_if<Sequences>(&data);
  if (sequences == nullptr) return gather(std::get<Matrix>(data), rows, first_column, to);
  for (Index row = 0; row < rows.count; ++row) {
    const auto [first, count] = work.lines(layout, row);
    gather((*sequences)[rows[row]], {nullptr, 0, count}, first_column,
           to.middle_rows(first, count));
  }
}

void fill_with_unit_vector(Block block, Index direction) {
  fill(block, 0);
  for (Index row = 0; row < block.rows; ++row) block.row(row)[direction] = 1;
}

NodePointer make_reader(const Layout& layout, Index input, bool checks, bool writes_delta) {
  return std::make_unique<ReaderNode>(layout, input, checks, writes_delta);
}

NodePointer make_writer(const Layout& layout, Index output) {
  return std::make_unique<WriterNode>(layout, output);
}

}  // namespace brisknet::BRISKNET_VARIANT
