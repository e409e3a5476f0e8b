// Recurrent layers, with backpropagation through time.
//
// Rows are independent, so a thread takes a group of them through all their steps without meeting
// another. The group is sorted by length, so the rows that have not ended are always its first.
#include <algorithm>
#include <array>
#include <cmath>

#include "kernels/panels.hpp"
#include "kernels/recurrent_cells.hpp"
#include "ops/core/schema.hpp"

namespace brisknet::BRISKNET_VARIANT {
namespace {

/// Some rows of a Work, the longest first.
class Group {
 public:
  static constexpr Index most_rows = 48;

  struct Member {
    Index row;
    Range lines;
  };

  Group(const Work& work, const Layout& layout, Range rows, bool reversed)
      : size_(rows.count), reversed_(reversed) {
    for (Index i = 0; i < size_; ++i)
      members_[i] = {rows.first + i, work.lines(layout, rows.first + i)};
    if (layout.lengths == absent) return;
    std::sort(members_.begin(), members_.begin() + size_,
              [](const Member& a, const Member& b) { return a.lines.count > b.lines.count; });
  }

  [[nodiscard]] Index size() const { return size_; }
  [[nodiscard]] Index steps() const { return members_[0].lines.count; }
  [[nodiscard]] Index row(Index member) const { return members_[member].row; }
  /// How many members are longer than `step`.
  [[nodiscard]] Index active(Index step) const {
    Index count = size_;
    while (members_[count - 1].lines.count <= step) --count;
    return count;
  }
  /// The line that a member reads at a step.
  [[nodiscard]] Index line(Index member, Index step) const {
    const Range lines = members_[member].lines;
    return lines.first + (reversed_ ? lines.count - 1 - step : step);
  }

 private:
  std::array<Member, most_rows> members_;
  Index size_;
  bool reversed_;
};

/// Copies exactly `count` values, since what follows them is another direction's or another row's.
BRISKNET_INLINE void copy_units(const Real* from, Index count, Real* to) {
  Index c = 0;
  for (; c + lanes <= count; c += lanes) store(to + c, load(from + c));
  if (c < count) std::copy_n(from + c, count - c, to + c);
}

template <typename Cell>
class RecurrentNode final : public Node {
 public:
  explicit RecurrentNode(const Site& site)
      : Node(site, site.given().with_pixel_lines()),
        units_(site.arguments.integer("units")),
        pitch_(padded(units_)),
        width_(Cell::gates * pitch_),
        directions_(site.arguments.flag("bidirectional") ? 2 : 1),
        every_step_(site.arguments.flag("return_sequences")),
        has_backward_(site.batch_rows > 0),
        panels_(units_, width_),
        transposed_panels_(width_, units_) {
    require(!site.streams || directions_ == 1,
            "a bidirectional layer needs the end of a sequence, so it cannot stream");
    output = every_step_ ? input().with_channels(site.output.channels) : Layout{site.output};
    // Each step keeps the cell's blocks, and then the h that it started from.
    saved.assign(directions_, input().with_channels(stride_for((Cell::kept + 1) * pitch_)));
    needs = {.inputs = learns, .spends_saved = true};
    state_size = site.streams ? 2 * pitch_ : 0;
    const Index activations_work = 8 * lanes * (Cell::gates + 1) * pitch_ / 4;
    work_per_row =
        directions_ * input().lines() * ((input().width() + units_) * width_ + activations_work);

    // Weights that the caches cannot keep must each serve many lines when they come.
    const auto is_small = [this](Index depth) {
      return depth * width_ * Index{sizeof(Real)} <= tuning::small_matrix_bytes;
    };
    group_rows_ = is_small(units_) ? Group::most_rows / 2 : Group::most_rows;
    projected_lines_ = is_small(input().width()) ? group_rows_ : 4 * Group::most_rows;
    scratch_size = group_rows_ * (3 * stride_for(units_) + stride_for(width_)) +
                   projected_lines_ * (stride_for(width_) + stride_for(input().width()));
    reserve_constants(directions_ *
                      (panels_.size() + (has_backward_ ? transposed_panels_.size() : 0)));
  }

  [[nodiscard]] Tasks tasks() const override {
    Tasks tasks = Node::tasks();
    tasks.prepare = {task<&RecurrentNode::pack_weights>(this)};
    return tasks;
  }

  void forward(const Work& work) const override {
    for_each_group(
        work, [&](const Group& group, Index direction) { run_forward(work, group, direction); });
  }

  void backward(const Work& work) const override {
    for_each_group(
        work, [&](const Group& group, Index direction) { run_backward(work, group, direction); });
    work.for_each_slice([&](const SliceWork& slice) {
      // A few lines at a time, so that all the products find them in the cache.
      const Index lines = slice.saved().rows;
      const Index step = even_part(lines, tuning::depth_block, 2 * lanes);
      for (Index first = 0; first < lines; first += step) {
        for (Index direction = 0; direction < directions_; ++direction) {
          use_deltas(slice, {first, std::min(step, lines - first)}, direction);
        }
      }
    });
  }

 private:
  enum Role : std::uint8_t { input_weights, state_weights, input_bias, state_bias, roles };

  /// The scratch memory of one group.
  struct Memory {
    Block h, cell, incoming, recurrent, projected, inputs;
  };

  [[nodiscard]] const ParameterUse& parameter(Index direction, Role role) const {
    return parameters[direction * roles + role];
  }
  [[nodiscard]] Real* packed(const Work& work, Index direction) const {
    return work.constants() + direction * panels_.size();
  }
  [[nodiscard]] Real* packed_transpose(const Work& work, Index direction) const {
    return packed(work, directions_) + direction * transposed_panels_.size();
  }

  [[nodiscard]] Memory memory(const Work& work, Index rows) const {
    Real* next = work.scratch.values;
    const auto take = [&next](Index lines, Index columns) {
      return Block{std::exchange(next, next + lines * stride_for(columns)), lines, columns,
                   stride_for(columns)};
    };
    return {take(rows, units_),
            take(rows, units_),
            take(rows, units_),
            take(rows, width_),
            take(projected_lines_, width_),
            take(projected_lines_, input().width())};
  }

  template <typename Visit>
  void for_each_group(const Work& work, Visit visit) const {
    const Index rows = even_part(work.rows, group_rows_, 1);
    for (Index direction = 0; direction < directions_; ++direction) {
      for (Index first = 0; first < work.rows; first += rows) {
        visit(Group(work, input(), {first, std::min(rows, work.rows - first)}, direction == 1),
              direction);
      }
    }
  }

  void pack_weights(const Work& work) const {
    for (Index direction = 0; direction < directions_; ++direction) {
      const ConstBlock weights = work.weights(parameter(direction, state_weights));
      panels_.pack({weights}, packed(work, direction), work.part);
      if (has_backward_)
        transposed_panels_.pack({weights, true}, packed_transpose(work, direction), work.part);
    }
  }

  /// Multiplies the inputs of as many steps as there is room for, and returns the step after them.
  Index project(const Work& work, const Group& group, Index direction, Index step,
                const Memory& own) const {
    const ConstBlock x = work.input();
    Index lines = 0;
    for (; step < group.steps() && lines + group.active(step) <= projected_lines_; ++step) {
      for (Index i = 0, active = group.active(step); i < active; ++i, ++lines) {
        const Real* const from = x.row(group.line(i, step));
        for (Index c = 0; c < x.columns; c += lanes)
          store(own.inputs.row(lines) + c, load(from + c));
      }
    }
    product(Strided::rows_of(own.inputs), {work.weights(parameter(direction, input_weights))},
            own.projected.middle_rows(0, lines), work.scratch.packing,
            {.bias = work.weights(parameter(direction, input_bias)).data});
    return step;
  }

  /// Moves h and c between a stream's state and the scratch memory.
  void exchange_state(const Work& work, const Group& group, const Memory& own, bool is_done) const {
    for (Index i = 0; state_size > 0 && i < group.size(); ++i) {
      Real* const state = work.state(group.row(i));
      for (const auto& [kept, working] :
           {std::pair{state, own.h.row(i)}, std::pair{state + pitch_, own.cell.row(i)}}) {
        std::copy_n(is_done ? working : kept, pitch_, is_done ? kept : working);
      }
    }
  }

  void run_forward(const Work& work, const Group& group, Index direction) const {
    const Memory own = memory(work, group.size());

    const Epilogue with_bias{.bias = work.weights(parameter(direction, state_bias)).data};
    const Block kept = work.saved(direction);
    const Block outputs = work.output().middle_columns(direction * units_, units_);
    const Index pitch = pitch_;
    fill(own.h, 0);
    fill(own.cell, 0);
    exchange_state(work, group, own, false);

    for (Index step = 0, projected_until = 0, projected_line = 0; step < group.steps(); ++step) {
      if (step == projected_until) {
        projected_until = project(work, group, direction, step, own);
        projected_line = 0;
      }
      const Index active = group.active(step);
      panels_.multiply(own.h, packed(work, direction), own.recurrent.middle_rows(0, active),
                       work.scratch.packing, with_bias, step % 2 == 1);
      for (Index i = 0; i < active; ++i) {
        const Index line = group.line(i, step);
        const Real* const x = own.projected.row(projected_line++);
        const Real* const u = own.recurrent.row(i);
        Real* const h = own.h.row(i);
        Real* const cell = own.cell.row(i);
        Real* const keep = kept.data == nullptr ? nullptr : kept.row(line);
        for (Index c = 0; c < pitch; c += lanes) {
          const Vec earlier = load(h + c);
          if (keep != nullptr) store(keep + Cell::kept * pitch + c, earlier);
          store(h + c, Cell::forward({x + c, pitch}, {u + c, pitch}, earlier, cell + c,
                                     {keep == nullptr ? nullptr : keep + c, pitch}));
        }
        if (every_step_) copy_units(h, units_, outputs.row(line));
      }
    }
    for (Index i = 0; !every_step_ && i < group.size(); ++i)
      copy_units(own.h.row(i), units_, outputs.row(group.row(i)));
    exchange_state(work, group, own, true);
  }

  /// Leaves each step's deltas in its kept line. `h` and `cell` hold their deltas here.
  void run_backward(const Work& work, const Group& group, Index direction) const {
    const Memory own = memory(work, group.size());
    const ConstBlock deltas = work.delta().middle_columns(direction * units_, units_);
    const Block kept = work.saved(direction);
    const Index pitch = pitch_;
    // With zeros in the padding, that of the gradients is zero too.
    for (const Block& block : {own.h, own.cell, own.incoming}) fill(block, 0);
    for (Index i = 0; !every_step_ && i < group.size(); ++i)
      copy_units(deltas.row(group.row(i)), units_, own.h.row(i));

    for (Index step = group.steps() - 1; step >= 0; --step) {
      const Index active = group.active(step);
      for (Index i = 0; i < active; ++i) {
        Real* const line = kept.row(group.line(i, step));
        Real* const dh = own.h.row(i);
        Real* const d_cell = own.cell.row(i);
        Real* const du = own.recurrent.row(i);
        Real* const incoming = own.incoming.row(i);
        // A batch's lines outgrow the near caches, so each row's next is fetched during the
        // product.
        const Real* const next = kept.row(group.line(i, std::max<Index>(step - 1, 0)));
        if (every_step_) copy_units(deltas.row(group.line(i, step)), units_, incoming);
        for (Index c = 0; c < pitch; c += lanes) {
          for (Index block = 0; block <= Cell::kept; ++block) prefetch(next + block * pitch + c);
          store(dh + c, Cell::backward(load(dh + c) + load(incoming + c),
                                       load(line + Cell::kept * pitch + c), d_cell + c,
                                       {line + c, pitch}, {du + c, pitch}));
        }
      }
      if (step == 0) break;
      transposed_panels_.multiply(own.recurrent, packed_transpose(work, direction),
                                  own.h.middle_rows(0, active), work.scratch.packing,
                                  {.accumulate = true}, step % 2 == 1);
    }
  }

  /// Adds some lines of a slice to the gradients, and to the input's delta.
  void use_deltas(const SliceWork& slice, Range lines, Index direction) const {
    Packing& packing = slice.scratch.packing;
    const ConstBlock kept = slice.saved(direction).middle_rows(lines.first, lines.count);
    const ConstBlock deltas = kept.middle_columns(0, width_);
    if (const Block to = slice.input_delta(); to.data != nullptr) {
      product(Strided::rows_of(deltas), {slice.weights(parameter(direction, input_weights)), true},
              to.middle_rows(lines.first, lines.count), packing, {.accumulate = direction > 0});
    }
    if (!learns) return;
    const Epilogue sum{.accumulate = slice.accumulates() || lines.first > 0};
    const auto gradient = [&](Role role) { return slice.gradient(parameter(direction, role)); };
    product(Strided::columns_of(slice.input().middle_rows(lines.first, lines.count)), {deltas},
            gradient(input_weights), packing, sum);
    sum_rows(deltas, gradient(input_bias).data, sum.accumulate);

    // The state's deltas are the input's, except in the last gate of a GRU.
    const Strided earlier = Strided::columns_of(kept.middle_columns(Cell::kept * pitch_, units_));
    const Index alike = Cell::last_state_delta == Cell::gates - 1 ? width_ : width_ - pitch_;
    unrounded_product(earlier, {deltas.middle_columns(0, alike)},
                      gradient(state_weights).middle_columns(0, alike), packing, sum);
    copy(gradient(input_bias).middle_columns(0, alike), gradient(state_bias));
    if (alike == width_) return;
    const ConstBlock last = kept.middle_columns(Cell::last_state_delta * pitch_, pitch_);
    unrounded_product(earlier, {last}, gradient(state_weights).middle_columns(alike, pitch_),
                      packing, sum);
    sum_rows(last, gradient(state_bias).data + alike, sum.accumulate);
  }

  Index units_;
  Index pitch_;  // between gates
  Index width_;  // of all gates
  Index directions_;
  bool every_step_;
  bool has_backward_;
  Panels panels_;  // of U
  Panels transposed_panels_;
  Index group_rows_;
  Index projected_lines_;
};

template <Index GateCount>
Inferred infer_recurrent(Arguments& arguments, Shapes inputs) {
  require_sequence(inputs[0]);
  const Index units = arguments.integer("units", 1, Index{1} << 20);
  const Index directions = arguments.flag("bidirectional") ? 2 : 1;
  Inferred inferred{{directions * units}};
  if (arguments.flag("return_sequences")) inferred.output = {inputs[0][0], directions * units};
  for (const std::string prefix : {"", "reverse_"}) {
    const auto add = [&](const char* name, const Shape& shape, Parameter::Role role) {
      // PyTorch draws them all uniformly from -1 / sqrt(units) to 1 / sqrt(units).
      inferred.parameters.push_back({.name = prefix + name,
                                     .shape = shape,
                                     .role = role,
                                     .spread = 1 / std::sqrt(3.0 * static_cast<double>(units)),
                                     .column_groups = GateCount});
    };
    add("W", {inputs[0][1], GateCount * units}, Parameter::weights);
    add("U", {units, GateCount * units}, Parameter::weights);
    add("b", {GateCount * units}, Parameter::bias);
    add("c", {GateCount * units}, Parameter::bias);
    if (directions == 1) break;
  }
  return inferred;
}

NodePointer make_simple_recurrent(const Site& site) {
  const std::string nonlinearity = site.arguments.text("nonlinearity");
  require(nonlinearity == "tanh" || nonlinearity == "relu",
          "the nonlinearity must be 'tanh' or 'relu'");
  return nonlinearity == "relu" ? make<RecurrentNode<SimpleCell<true>>>(site)
                                : make<RecurrentNode<SimpleCell<false>>>(site);
}

}  // namespace

Schemas recurrent_schemas() {
  const std::vector<Schema::Declared> gated{
      {"units"}, {"return_sequences", false}, {"bidirectional", false}};
  std::vector<Schema::Declared> simple = gated;
  simple.push_back({"nonlinearity", "tanh"});
  return {
      any_length({"rnn", simple, infer_recurrent<1>, make_simple_recurrent}),
      any_length({"gru", gated, infer_recurrent<GruCell::gates>, make<RecurrentNode<GruCell>>}),
      any_length({"lstm", gated, infer_recurrent<LstmCell::gates>, make<RecurrentNode<LstmCell>>}),
  };
}

}  // namespace brisknet::BRISKNET_VARIANT
