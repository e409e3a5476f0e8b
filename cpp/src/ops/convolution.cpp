#include "kernels/convolution/convolution.hpp"

#include <algorithm>
#include <numeric>
#include <optional>
#include <string>
#include <utility>

#include "kernels/convolution/pooled_gradient.hpp"
#include "kernels/pooling.hpp"
#include "ops/core/fusion.hpp"
#include "ops/core/steps.hpp"
#include "ops/core/window.hpp"
#include "platform/buffer.hpp"

namespace brisknet::BRISKNET_VARIANT {
namespace {

/// With a max-pool absorbed, the full-size images exist only a few at a time, in scratch.
class ConvolutionNode final : public LinearNode {
 public:
  explicit ConvolutionNode(const Site& site)
      : LinearNode(site, input_layout(site)),
        shape_{input().shape,
               input().pixel_stride(),
               site.output,
               window_of(site.arguments, "kernel_size"),
               site.inputs[0].needs_delta,
               site.arguments.integer("groups")},
        convolved_{site.output, true} {
    output = convolved_;
    Buffer<Real>::check_fits(output.example_size());
    choose_kernel();
    needs = {.inputs = learns, .overwrites_input = true};
  }

  bool absorb(NodePointer& next) override {
    if (pool_) return false;
    const auto* pooling = dynamic_cast<const MaxPooling*>(next.get());
    if (pooling == nullptr) return LinearNode::absorb(next);
    if (!has_relu() && !activation->is_linear()) return false;  // only these commute with it
    pool_ = pooling->window();
    leave_out_unpooled(next->output.shape);
    output = next->output;
    saved = {output};
    scratch_size += kernel_->most_images() * convolved_.example_size();
    if (learns && direct_ && PooledGradient::pays(shape_, pooling->window(), output.shape)) {
      pooled_gradient_.emplace(shape_, pooling->window(), output.shape);
      scratch_size = std::max(scratch_size, pooled_gradient_->scratch_size());
    }
    return true;
  }

  [[nodiscard]] Tasks tasks() const override {
    const Index strips = divides_rows() ? bands() : filter_strips();
    const Task::Scope scope = predicts() && strips > 1 ? Task::columns_of_one_row : Task::rows;
    Tasks tasks{.forward = {task<&ConvolutionNode::forward>(this, work_per_row, scope, strips)},
                .backward = {task<&ConvolutionNode::backward>(this, work_per_row)}};
    if (has_folded() || kernel_->derived_size() > 0)
      tasks.prepare = {task<&ConvolutionNode::prepare>(this)};
    return tasks;
  }

  void forward(const Work& work) const override {
    if (work.part.count > 1 && divides_rows()) return forward_band(work);
    const bool fused_relu = has_relu() && !pool_;  // after the pool it has fewer values to visit
    const auto [filter, filter_count] = work.columns(output.width());
    const Filters own{matrix(work).middle_columns(filter, filter_count), bias(work) + filter,
                      work.constants() + derived_, filter};
    for (Index first = 0; first < work.rows; first += kernel_->most_images()) {
      const Work some =
          work.middle_rows(first, std::min(kernel_->most_images(), work.rows - first));
      const Image out = output.image(some.output().data).middle_channels(filter, filter_count);
      const Image z = pool_ ? unpooled(work).middle_channels(filter, filter_count) : out;
      kernel_->forward(input().image(some.input().data), some.rows, own, fused_relu, z,
                       work.scratch);
      if (pool_) max_pool_forward(z, some.rows, *pool_, out, some.saved().data);
      if (!fused_relu) activate(some);
    }
  }

  void backward(const Work& work) const override {
    work.for_each_slice([&](const SliceWork& slice) {
      GradientSum sum{{}, slice.accumulates(), true, false};
      if (learns) {
        sum.weights = slice.gradient(parameters[0]);
        add_bias_gradient(slice);
      }
      if (pooled_gradient_) {
        pooled_gradient_->compute(input().image(slice.input().data), delta_of(slice),
                                  slice.saved().data, slice.rows, std::exchange(sum.weights, {}),
                                  sum.accumulate, work.scratch.values);
        if (!shape_.needs_input_delta) return;
        if (pooled_gradient_->propagates()) {
          return pooled_gradient_->compute_input_delta(
              matrix(work), delta_of(slice), slice.saved().data, slice.rows,
              input().image(slice.input_delta().data), work.scratch.values);
        }
      }
      for (Index first = 0; first < slice.rows;
           first += kernel_->most_images(), sum.first = false) {
        const Work some =
            slice.middle_rows(first, std::min(kernel_->most_images(), slice.rows - first));
        sum.last = first + some.rows == slice.rows;
        if (pool_)
          max_pool_backward(delta_of(some), some.saved().data, some.rows, *pool_, unpooled(work));
        kernel_->backward(input().image(some.input().data), pool_ ? unpooled(work) : delta_of(some),
                          some.rows, filters(work), sum, input().image(some.input_delta().data),
                          work.scratch);
      }
    });
  }

 private:
  void choose_kernel() {
    const ConvolutionMethod& method = choose_convolution(shape_);
    kernel_ = method.make(shape_);
    direct_ = &method == &direct_convolution;
    derived_ = reserve_constants(kernel_->derived_size());
    scratch_size = kernel_scratch_ = round_up(kernel_->scratch_size(), per_cache_line);
    work_per_row = std::min<Index>(convolved_.example_size(), INT32_MAX) * shape_.taps();
  }

  /// A pool never reads the last row and column of an odd image, which may cost Winograd's method a
  /// whole row of tiles. With less padding they are not made.
  void leave_out_unpooled(const ImageShape& pooled) {
    if (!pool_ || pool_->padding != Padding{} || shape_.window.stride != Extent{1, 1}) return;
    const auto shorten = [](Index& made, Index& padding, Index read) {
      const Index unread = std::min(made - read, padding);
      made -= unread;
      padding -= unread;
    };
    shorten(shape_.output.height, shape_.window.padding.bottom,
            (pooled.height - 1) * pool_->stride.height + pool_->span().height);
    shorten(shape_.output.width, shape_.window.padding.right,
            (pooled.width - 1) * pool_->stride.width + pool_->span().width);
    if (std::exchange(convolved_.shape, shape_.output) != shape_.output) choose_kernel();
  }

  /// The graph's input is best read as it comes, since it has few channels.
  static Layout input_layout(const Site& site) {
    const bool as_given = !site.inputs[0].needs_delta && site.arguments.integer("groups") == 1;
    return as_given ? site.given() : site.given().with_pixel_lines();
  }

  // Threads divide one image by its rows or by its filters. Then each reads all the weights, or all
  // the input, so the rows are the better choice where there are many pixels.

  [[nodiscard]] Index filter_strips() const {
    return shape_.groups > 1 ? 1 : ceil_div(output.width(), per_cache_line);
  }
  [[nodiscard]] Index pooled_rows() const { return pool_ ? pool_->stride.height : 1; }
  /// In rows of the output.
  [[nodiscard]] Index band_unit() const {
    return std::lcm(kernel_->band_unit(), pooled_rows()) / pooled_rows();
  }
  [[nodiscard]] Index bands() const {
    const Padding& padding = shape_.window.padding;
    const bool has_empty_rows =
        std::max(padding.top, padding.bottom) >= shape_.window.span().height;
    const bool pools_across =
        pool_ && (pool_->padding != Padding{} || pool_->size.height > pool_->stride.height);
    if (band_unit() == 0 || has_empty_rows || pools_across) return 1;
    return ceil_div(output.shape.height, band_unit());
  }
  [[nodiscard]] bool divides_rows() const {
    return predicts() && bands() > 1 &&
           (filter_strips() == 1 || shape_.output.pixels() >= 2 * output.width());
  }

  /// This part's rows of one image.
  void forward_band(const Work& work) const {
    const Range own = work.part.of(output.shape.height, band_unit());
    const Index first = own.first * pooled_rows();
    // Rows that the pool leaves over are made too, since they share Winograd's last tiles.
    const Index height =
        own.end() == output.shape.height ? shape_.output.height - first : own.count * pooled_rows();
    const Window& window = shape_.window;
    const Index top = first * window.stride.height - window.padding.top;
    const Index end = top + (height - 1) * window.stride.height + window.span().height;
    const Index begin = std::max<Index>(top, 0);
    const Image out = output.image(work.output().data).middle_rows(own.first, own.count);
    const Image z = pool_ ? unpooled(work).middle_rows(0, height) : out;
    const ConstImage x = input()
                             .image(work.input().data)
                             .middle_rows(begin, std::min(end, shape_.input.height) - begin);
    const bool fused_relu = has_relu() && !pool_;
    kernel_->forward_band({x, begin - top, z}, filters(work), fused_relu, work.scratch);
    if (pool_) max_pool_forward(z, 1, *pool_, out, nullptr);
    if (!fused_relu && !activation->is_linear())
      activation->apply(out.pixels(1), nullptr, activation_parameter);
  }

  void prepare(const Work& work) const {
    fold(work);  // only in prediction, where one thread prepares
    kernel_->derive(filters(work), work.constants() + derived_, work.part.index, work.part.count);
  }

  [[nodiscard]] Filters filters(const Work& work) const {
    return {matrix(work), bias(work), work.constants() + derived_};
  }
  [[nodiscard]] ConstImage delta_of(const Work& work) const {
    return output.image(work.delta().data);
  }
  [[nodiscard]] Image unpooled(const Work& work) const {
    return convolved_.image(work.scratch.values + kernel_scratch_);
  }

  ConvolutionShape shape_;
  Layout convolved_;
  std::unique_ptr<ConvolutionKernel> kernel_;
  bool direct_;
  Index kernel_scratch_ = 0;
  Index derived_;  // the offset of the kernel's constants
  std::optional<Window> pool_;
  std::optional<PooledGradient> pooled_gradient_;
};

template <Index Axes>
Inferred infer_convolution(Arguments& arguments, Shapes inputs) {
  const Index filters = arguments.integer("filters");
  const Shape output = slide_window(arguments, "kernel_size", inputs[0], Axes, filters);
  const Index groups = arguments.integer("groups");
  if (inputs[0].back() % groups != 0 || filters % groups != 0) {
    throw ShapeError("its " + std::to_string(groups) +
                     " groups must divide both its channels and the filters of its output " +
                     describe(output) + ". Use a number of groups that does.");
  }
  const Index channels = inputs[0].back() / groups;
  Shape shape = arguments.integers("kernel_size", Axes);
  const Index cells = as_image(shape).size();
  if (cells * channels > (Index{1} << 26)) {
    throw ShapeError(
        "a filter may have at most 2^26 weights. Use a smaller window or fewer channels.");
  }
  shape.insert(shape.end(), {channels, filters});
  return {output, linear_parameters({.name = "W",
                                     .shape = shape,
                                     .role = Parameter::weights,
                                     .fan_out = cells * filters / groups},
                                    arguments)};
}

Inferred infer_signal(Arguments& arguments, Shapes inputs) {
  return infer_over_steps(infer_convolution<1>, "kernel_size", arguments, inputs);
}

NodePointer make_convolution(const Site& site) {
  return site.given().ragged() ? make_step_convolution(site) : make<ConvolutionNode>(site);
}

}  // namespace

Schemas convolution_schemas() {
  const std::vector<Schema::Declared> attributes{
      {"filters"},    {"kernel_size"}, {"stride", 1},  {"padding", "valid"},
      {"bias", true}, {"groups", 1},   {"dilation", 1}};
  return {any_length({"conv_1d", attributes, infer_signal, make_convolution}),
          {"conv_2d", attributes, infer_convolution<2>, make<ConvolutionNode>}};
}

}  // namespace brisknet::BRISKNET_VARIANT
