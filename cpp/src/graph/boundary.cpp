#include "graph/boundary.hpp"

#include "base/summation.hpp"

namespace brisknet::BRISKNET_VARIANT {
namespace {

class ReaderNode final : public Node {
 public:
  ReaderNode(const Layout& layout, Index index, bool checks) : index_(index), checks_(checks) {
    output = layout;
  }

  [[nodiscard]] Tasks tasks() const override {
    // A dense layer that divides its depth should find each part in the cache of its own thread.
    const bool wide = output.width() >= summation::least_inputs_to_split;
    return {.forward = {
                task<&ReaderNode::forward>(this, 0, wide ? Task::columns_with_next : Task::rows)}};
  }

  void forward(const Work& work) const override {
    const auto [first, count] = work.columns(output.width());
    if (count == 0) return;
    const Block to = work.output().middle_columns(first, count);
    const Input& data = work.batch.inputs[index_];
    const Selection rows = work.selection();
    if (const auto* sequences = std::get_if<Sequences>(&data)) {
      for (Index row = 0; row < rows.count; ++row) {
        const Range steps = work.lines(output, row);
        gather((*sequences)[rows[row]], {nullptr, 0, steps.count}, first,
               to.middle_rows(steps.first, steps.count));
      }
    } else {
      gather(std::get<Matrix>(data), rows, first, to);
    }
    if (checks_ && !all_finite(to)) work.batch.fault = Fault::non_finite_input;
    activate(work);
  }

  void backward(const Work& /*work*/) const override {}

 private:
  Index index_;
  bool checks_;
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

NodePointer make_reader(const Layout& layout, Index input, bool checks) {
  return std::make_unique<ReaderNode>(layout, input, checks);
}

NodePointer make_writer(const Layout& layout, Index output) {
  return std::make_unique<WriterNode>(layout, output);
}

}  // namespace brisknet::BRISKNET_VARIANT
