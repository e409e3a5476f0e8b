#include "ops/core/steps.hpp"

#include <algorithm>
#include <cstring>
#include <optional>

#include "kernels/pooling.hpp"
#include "ops/core/dense.hpp"
#include "simd/vec.hpp"

namespace brisknet::BRISKNET_VARIANT {
namespace {

class StepWindow {
 public:
  StepWindow(const Arguments& arguments, std::string_view size_name)
      : size(arguments.integers(size_name, 1)[0]),
        stride(arguments.integers("stride", 1)[0]),
        dilation(arguments.values.contains("dilation") ? arguments.integers("dilation", 1)[0] : 1),
        padding_(arguments.text("padding") == "same" ? Shape{}
                                                     : arguments.integers("padding", 2, 0)) {}

  [[nodiscard]] Index span() const { return (size - 1) * dilation + 1; }
  [[nodiscard]] Padding padding(Index length) const {
    if (!padding_.empty()) return {.left = padding_[0], .right = padding_[1]};
    const Index total =
        std::max<Index>((ceil_div(length, stride) - 1) * stride + span() - length, 0);
    return {.left = total / 2, .right = total - total / 2};
  }
  /// The length of the output, or 0 if the window does not fit.
  [[nodiscard]] Index places(Index length) const {
    const Padding added = padding(length);
    const Index room = added.left + length + added.right - span();
    return room < 0 ? 0 : room / stride + 1;
  }
  [[nodiscard]] bool keeps_length() const {
    return stride == 1 && padding_[0] + padding_[1] == span() - 1;
  }
  [[nodiscard]] bool is_causal() const { return keeps_length() && padding_[1] == 0; }

  Index size;
  Index stride;
  Index dilation;

 private:
  Shape padding_;  // before and after, or none for "same"
};

/// Lays each window's steps side by side in one line, so that a convolution is a dense layer.
class UnfoldNode final : public Node {
 public:
  explicit UnfoldNode(const Site& site)
      : Node(site.given()), window_(site.arguments, "kernel_size") {
    require(!site.streams || window_.is_causal(),
            "only a convolution with padding=\"causal\" and no stride can stream");
    output = site.output_layout().with_channels(window_.size * input().width());
    needs.inputs = false;
    work_per_row = 4 * output.example_size();
    state_size = site.streams ? (window_.span() - 1) * input().stride() : 0;
  }

  void forward(const Work& work) const override {
    const ConstBlock x = work.input();
    const Block to = work.output();
    const Index earlier = window_.span() - 1;  // the steps that a stream keeps
    for (Index row = 0; row < work.rows; ++row) {
      const Range steps = work.lines(input(), row);
      Real* const history = state_size > 0 ? work.state(row) : nullptr;
      for_each_tap(work, row, [&](Index line, Index column, Index step) {
        Real* const place = to.row(line) + column;
        if (step >= 0 && step < steps.count) {
          std::copy_n(x.row(steps.first + step), x.columns, place);
        } else if (history != nullptr) {
          std::copy_n(history + (earlier + step) * x.stride, x.columns, place);
        } else {
          std::fill_n(place, x.columns, Real{0});
        }
      });
      if (history == nullptr) continue;
      const Index fresh = std::min(steps.count, earlier);
      Real* const end = std::copy(history + fresh * x.stride, history + state_size, history);
      std::copy_n(x.row(steps.end() - fresh), fresh * x.stride, end);
    }
  }

  void backward(const Work& work) const override {
    const ConstBlock delta = work.delta();
    const Block to = work.input_delta();
    fill(to, 0);
    for (Index row = 0; row < work.rows; ++row) {
      const Range steps = work.lines(input(), row);
      for_each_tap(work, row, [&](Index line, Index column, Index step) {
        if (step < 0 || step >= steps.count) return;
        const Real* BRISKNET_RESTRICT const from = delta.row(line) + column;
        Real* BRISKNET_RESTRICT const sum = to.row(steps.first + step);
        for (Index c = 0; c < to.columns; ++c) sum[c] += from[c];
      });
    }
  }

 private:
  /// Calls `visit(line of the output, its first column, the step that goes there)`.
  template <typename Visit>
  void for_each_tap(const Work& work, Index row, Visit visit) const {
    const Range places = work.lines(output, row);
    const Index before = window_.padding(work.lines(input(), row).count).left;
    for (Index place = 0; place < places.count; ++place) {
      for (Index tap = 0; tap < window_.size; ++tap) {
        visit(places.first + place, tap * input().width(),
              place * window_.stride + tap * window_.dilation - before);
      }
    }
  }

  StepWindow window_;
};

/// Pools one row at a time. With no window, it takes each row as a whole.
class StepPoolNode final : public Node {
 public:
  StepPoolNode(const Site& site, Pooling pooling, std::optional<StepWindow> window)
      : Node(site.given()), pooling_(pooling), window_(std::move(window)) {
    require(!site.streams || !window_,
            "a pooling window waits for later steps, so it cannot stream");
    output = site.output_layout();
    needs.inputs = false;
    if (pooling == Pooling::maximum) saved = {output};
    // The steps so far, and each channel's result. They are doubles, as a stream may never end.
    state_size =
        site.streams ? padded((output.width() + 1) * Index{sizeof(double) / sizeof(Real)}) : 0;
  }

  void forward(const Work& work) const override {
    for (Index row = 0; row < work.rows; ++row) {
      const Work one = work.middle_rows(row, 1);
      const Image from = signal(one.input());
      if (pooling_ == Pooling::maximum) {
        max_pool_forward(from, 1, window(from.width), signal(one.output()), one.saved().data);
      } else {
        sum_over_windows(from, 1, window(from.width), inverse_area(window(from.width)),
                         signal(one.output()));
      }
      if (state_size > 0) carry_on(one);
    }
  }

  void backward(const Work& work) const override {
    for (Index row = 0; row < work.rows; ++row) {
      const Work one = work.middle_rows(row, 1);
      const Image to = signal(one.input_delta());
      if (pooling_ == Pooling::maximum) {
        max_pool_backward(signal(one.delta()), one.saved().data, 1, window(to.width), to);
      } else {
        spread_over_windows(signal(one.delta()), 1, window(to.width),
                            inverse_area(window(to.width)), to);
      }
    }
  }

 private:
  template <typename Value>
  static ImageOf<Value> signal(BlockOf<Value> lines) {
    return ImageOf<Value>::dense(lines.data, {1, lines.rows}, lines.columns, lines.stride);
  }

  [[nodiscard]] Window window(Index length) const {
    if (!window_) return {{1, length}};
    return {{1, window_->size}, {1, window_->stride}, window_->padding(length)};
  }

  /// Merges the result of a row's new steps with that of the earlier ones.
  void carry_on(const Work& row) const {
    auto* const state = reinterpret_cast<std::byte*>(row.state(0));
    const auto update = [state](Index index, auto rule) {
      double value = 0;
      std::memcpy(&value, state + index * sizeof value, sizeof value);
      value = rule(value);
      std::memcpy(state + index * sizeof value, &value, sizeof value);
      return value;
    };
    const auto fresh = static_cast<double>(row.input().rows);
    const double share = fresh / update(0, [=](double steps) { return steps + fresh; });
    Real* const result = row.output().data;
    for (Index c = 0; c < output.width(); ++c) {
      result[c] = static_cast<Real>(update(c + 1, [&](double kept) {
        if (pooling_ == Pooling::average || share == 1) return kept + share * (result[c] - kept);
        return std::max<double>(kept, result[c]);
      }));
    }
  }

  Pooling pooling_;
  std::optional<StepWindow> window_;
};

}  // namespace

Inferred infer_over_steps(Inferred (*fixed_rule)(Arguments&, Shapes), std::string_view size_name,
                          Arguments& arguments, Shapes inputs) {
  if (!has_free_length(inputs[0])) return fixed_rule(arguments, inputs);
  const bool same = arguments.text("padding") == "same";
  const Shape long_signal{Index{1} << 24, inputs[0][1]};
  Inferred inferred = fixed_rule(arguments, {&long_signal, 1});
  inferred.output[0] = free_length;
  if (same && arguments.integers("stride", 1)[0] > 1) arguments.values["padding"] = "same";
  const StepWindow window(arguments, size_name);
  if (!window.keeps_length())
    inferred.length = [window](Index length) { return window.places(length); };
  if (arguments.values.contains("groups") && arguments.integer("groups") > 1) {
    throw ShapeError("groups need a fixed length. Give the input one, or use groups=1.");
  }
  return inferred;
}

NodePointer make_step_convolution(const Site& site) {
  const Site::Operand unfolded = site.run_first(make<UnfoldNode>(site));
  Site dense = site;
  dense.inputs = {&unfolded, 1};
  return make<DenseNode>(dense);
}

NodePointer make_step_pool(const Site& site, Pooling pooling) {
  return std::make_unique<StepPoolNode>(site, pooling, StepWindow(site.arguments, "size"));
}

NodePointer make_global_step_pool(const Site& site, Pooling pooling) {
  return std::make_unique<StepPoolNode>(site, pooling, std::nullopt);
}

}  // namespace brisknet::BRISKNET_VARIANT
