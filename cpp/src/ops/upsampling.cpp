// Operations that make images larger.
#include <algorithm>
#include <string>
#include <vector>

#include "kernels/convolution/convolution.hpp"
#include "kernels/pooling.hpp"
#include "ops/core/window.hpp"
#include "platform/buffer.hpp"
#include "simd/vec.hpp"

namespace brisknet::BRISKNET_VARIANT {
namespace {

/// The transpose of the convolution that would map this node's output to its input. So its forward
/// pass is that one's input gradient, and its input gradient is that one's forward pass.
class TransposedConvolutionNode final : public Node {
 public:
  explicit TransposedConvolutionNode(const Site& site)
      : Node(site, site.given().with_pixel_lines()) {
    output = {site.output, true};
    Buffer<Real>::check_fits(output.example_size());
    const ConvolutionShape shape{output.shape, output.stride(), input().shape,
                                 window_of(site.arguments, "kernel_size"), true};
    kernel_ = choose_convolution(shape).make(shape);
    reserve_constants(input().width());  // zeros, as that convolution's bias
    derived_ = reserve_constants(kernel_->derived_size());
    scratch_size = kernel_->scratch_size();
    work_per_row = std::min<Index>(input().example_size(), INT32_MAX) * shape.taps();
    needs.inputs = learns;
  }

  [[nodiscard]] Tasks tasks() const override {
    Tasks tasks = Node::tasks();
    tasks.prepare = {task<&TransposedConvolutionNode::prepare>(this)};
    return tasks;
  }

  void forward(const Work& work) const override {
    for_each_call(work, [&](const Work& some) {
      const Image z = output.image(some.output().data);
      kernel_->backward(z, input().image(some.input().data), some.rows, filters(work), {}, z,
                        work.scratch);
      if (!has_bias()) return;
      const Real* const bias = work.weights(parameters[1]).data;
      for_each_vector(some.output(), [bias, to = some.output()](Index r, Index c) {
        store(to.row(r) + c, load(to.row(r) + c) + load(bias + c));
      });
    });
  }

  void backward(const Work& work) const override {
    if (learns) work.for_each_slice([&](const SliceWork& slice) { add_gradients(slice); });
    if (work.input_delta().data == nullptr) return;
    for_each_call(work, [&](const Work& some) {
      kernel_->forward(output.image(some.delta().data), some.rows, filters(work), false,
                       input().image(some.input_delta().data), work.scratch);
    });
  }

 private:
  [[nodiscard]] bool has_bias() const { return parameters.size() > 1; }
  [[nodiscard]] Filters filters(const Work& work) const {
    return {work.weights(parameters[0]), work.constants(), work.constants() + derived_};
  }

  void prepare(const Work& work) const {
    kernel_->derive(filters(work), work.constants() + derived_, work.part.index, work.part.count);
  }

  template <typename Visit>
  void for_each_call(const Work& work, Visit visit) const {
    const Index most = kernel_->most_images();
    for (Index first = 0; first < work.rows; first += most)
      visit(work.middle_rows(first, std::min(most, work.rows - first)));
  }

  void add_gradients(const SliceWork& slice) const {
    if (has_bias())
      sum_rows(slice.delta(), slice.gradient(parameters[1]).data, slice.accumulates());
    for_each_call(slice, [&](const Work& some) {
      const GradientSum sum{slice.gradient(parameters[0]), slice.accumulates(),
                            some.position == slice.position,
                            some.position + some.rows == slice.position + slice.rows};
      kernel_->backward(output.image(some.delta().data), input().image(some.input().data),
                        some.rows, filters(slice), sum, {}, slice.scratch);
    });
  }

  std::unique_ptr<ConvolutionKernel> kernel_;
  Index derived_;  // the offset of the kernel's constants
};

Inferred infer_transposed_convolution(Arguments& arguments, Shapes inputs) {
  const Shape& input = inputs[0];
  require_spatial_axes(input, 2);
  const Index filters = arguments.integer("filters");
  const Shape size = arguments.integers("kernel_size", 2);
  const Shape stride = arguments.integers("stride", 2);
  Shape extra = arguments.integers("output_padding", 2, 0);
  const std::string word = arguments.text("padding");
  const Shape cropped = word.empty() ? arguments.integers("padding", 4, 0) : Shape(4, 0);
  require(extra[0] < stride[0] && extra[1] < stride[1],
          "output_padding must be smaller than the stride");
  require(word != "same" || extra == Shape{0, 0},
          "padding='same' decides the output's size, so leave out output_padding");

  Shape output{0, 0, filters};
  for (const Index axis : {0, 1}) {
    const Index covered = (input[axis] - 1) * stride[axis] + size[axis];
    if (word == "same") extra[axis] = std::max<Index>(stride[axis] - size[axis], 0);
    output[axis] = word == "same"
                       ? input[axis] * stride[axis]
                       : covered + extra[axis] - cropped[2 * axis] - cropped[2 * axis + 1];
    if (output[axis] < 1) throw ShapeError("its padding crops the whole output. Pad by less.");
  }
  require_size(output);
  slide_window(arguments, "kernel_size", output, 2, input.back());
  arguments.values["output_padding"] = extra;

  const Index cells = size[0] * size[1];
  if (cells * filters > (Index{1} << 26))
    throw ShapeError(
        "each channel may have at most 2^26 weights. Use a smaller window or fewer filters.");
  const Index cells_met = ceil_div(size[0], stride[0]) * ceil_div(size[1], stride[1]);
  Inferred inferred{output,
                    {{.name = "W",
                      .shape = {size[0], size[1], filters, input.back()},
                      .role = Parameter::weights,
                      .fan_out = cells * filters,
                      .fan_in = cells_met * input.back()}}};
  if (arguments.flag("bias")) inferred.parameters.push_back({"b", {filters}, Parameter::bias});
  return inferred;
}

/// Repeats each pixel, which is the transpose of summing over windows.
class UpSamplingNode final : public Node {
 public:
  explicit UpSamplingNode(const Site& site) : Node(site.given().with_pixel_lines()) {
    output = {site.output, true};
    const Shape size = site.arguments.integers("size", 2);
    window_.size = window_.stride = {size[0], size[1]};
    work_per_row = 4 * output.example_size();
    needs.inputs = false;
  }

  void forward(const Work& work) const override {
    spread_over_windows(input().image(work.input().data), work.rows, window_, 1,
                        output.image(work.output().data));
  }

  void backward(const Work& work) const override {
    sum_over_windows(output.image(work.delta().data), work.rows, window_, 1,
                     input().image(work.input_delta().data));
  }

 private:
  Window window_;
};

Inferred infer_up_sampling(Arguments& arguments, Shapes inputs) {
  require_spatial_axes(inputs[0], 2);
  const Shape size = arguments.integers("size", 2);
  arguments.values["size"] = size;
  return {{inputs[0][0] * size[0], inputs[0][1] * size[1], inputs[0][2]}};
}

}  // namespace

Schemas upsampling_schemas() {
  return {{"conv_2d_transpose",
           {{"filters"},
            {"kernel_size"},
            {"stride", 1},
            {"padding", "valid"},
            {"bias", true},
            {"output_padding", 0}},
           infer_transposed_convolution,
           make<TransposedConvolutionNode>},
          {"up_sampling_2d", {{"size", 2}}, infer_up_sampling, make<UpSamplingNode>}};
}

}  // namespace brisknet::BRISKNET_VARIANT
