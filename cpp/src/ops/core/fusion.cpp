#include "ops/core/fusion.hpp"

#include <utility>

namespace brisknet::BRISKNET_VARIANT {

ConstBlock InPlaceInput::callers_rows(const Work& work) const {
  const auto* const data = std::get_if<Matrix>(&work.batch.inputs[input_]);
  // Rows at a stride of this many bytes would all fall in a few cache sets.
  constexpr Index crowded = 2048;
  if (data == nullptr || work.rows < tuning::few_product_rows || data->row_stride % crowded == 0)
    return {};
  return view_in_place(*data, work.selection());
}

LinearNode::LinearNode(const Site& site, const Layout& layout)
    : Node(site, layout), predicts_(site.batch_rows == 0) {
  reserve_constants(site.output.channels);  // for a bias that is folded or absent
}

bool LinearNode::absorb(NodePointer& next) {
  if (!predicts_ || !activation->is_linear() ||
      dynamic_cast<ChannelAffine*>(next.get()) == nullptr) {
    return false;
  }
  if (folded_.empty()) folded_matrix_ = reserve_constants(parameters[0].parameter->size());
  folded_.push_back(std::move(next));
  return true;
}

void LinearNode::fold(const Work& work) const {
  if (folded_.empty()) return;
  const Block own_matrix = parameters[0].at(work.constants() + folded_matrix_);
  const Block own_bias{work.constants(), 1, output.shape.channels, 0};
  copy(work.weights(parameters[0]), own_matrix);
  if (has_bias()) {
    copy(work.weights(parameters[1]), own_bias);
  } else {
    fill(own_bias, 0);
  }
  for (const NodePointer& node : folded_) {
    dynamic_cast<const ChannelAffine&>(*node).fold(
        work.batch.weights, own_matrix, parameters[0].parameter->transposed, own_bias.data);
  }
}

void LinearNode::add_bias_gradient(const SliceWork& slice) const {
  if (has_bias()) sum_rows(slice.delta(), slice.gradient(parameters[1]).data, slice.accumulates());
}

std::vector<Parameter> linear_parameters(Parameter matrix, const Arguments& arguments) {
  const Index outputs = matrix.shape.back();
  std::vector<Parameter> parameters{std::move(matrix)};
  if (arguments.flag("bias")) parameters.push_back({"b", {outputs}, Parameter::bias});
  return parameters;
}

}  // namespace brisknet::BRISKNET_VARIANT
