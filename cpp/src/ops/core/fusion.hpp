// What a node can offer the one before it, so that `Node::absorb` can take over its work.
#pragma once

#include "ops/core/node.hpp"

namespace brisknet::BRISKNET_VARIANT {

/// A node that keeps the largest value of each window.
class MaxPooling {
 public:
  virtual ~MaxPooling() = default;
  [[nodiscard]] virtual const Window& window() const = 0;
};

/// A node that, outside training, scales and shifts each channel.
class ChannelAffine {
 public:
  virtual ~ChannelAffine() = default;
  /// Changes a copy of a linear layer's matrix and bias, so that they give this node's result. The
  /// channels are the matrix's columns, or its rows if `transposed`.
  virtual void fold(const Real* weights, Block matrix, bool transposed, Real* bias) const = 0;
};

/// A node that can do more to its result while that is in registers. Each method returns whether
/// the node has taken the work over, in both passes.
class Finishing {
 public:
  virtual ~Finishing() = default;
  virtual bool take_activation(const Activation& activation) = 0;
  /// The sum with another value of the output's layout, which becomes the node's second input.
  virtual bool take_residual() = 0;
};

/// A node's input that, in prediction, may be read where the caller has it. Wide rows then arrive
/// from memory while the node computes, and not in a copy before.
class InPlaceInput {
 public:
  /// Offers it an input of the graph that nothing else reads.
  void offer(Index input) { input_ = input; }
  /// The caller's own rows, if it reads these in place. Otherwise the data is null.
  [[nodiscard]] ConstBlock callers_rows(const Work& work) const;

  /// Calls `visit(its input)`, and then checks what no copy has checked.
  template <typename Visit>
  void read(const Work& work, Visit visit) const {
    const ConstBlock in_place = input_ == absent ? ConstBlock{} : callers_rows(work);
    visit(in_place.data == nullptr ? ConstBlock(work.input()) : in_place);
    if (in_place.data != nullptr && work.part.index == 0 && !all_finite(in_place))
      work.batch.fault = Fault::non_finite_input;
  }

 private:
  Index input_ = absent;
};

class InPlaceReading {
 public:
  virtual ~InPlaceReading() = default;
  virtual InPlaceInput& in_place_input() = 0;
};

/// z = f(input) * matrix + bias, where f only rearranges. The bias is optional.
class LinearNode : public Node {
 public:
  /// In prediction, folds a ChannelAffine into a copy of the weights.
  bool absorb(NodePointer& next) override;

 protected:
  LinearNode(const Site& site, const Layout& layout);

  [[nodiscard]] ConstBlock matrix(const Work& work) const {
    return folded_.empty() ? work.weights(parameters[0])
                           : parameters[0].at(work.constants() + folded_matrix_);
  }
  /// Zeros if the layer has none.
  [[nodiscard]] const Real* bias(const Work& work) const {
    return folded_.empty() && has_bias() ? work.weights(parameters[1]).data : work.constants();
  }
  [[nodiscard]] bool predicts() const { return predicts_; }
  [[nodiscard]] bool has_folded() const { return !folded_.empty(); }
  /// The part of `Tasks::prepare` that `matrix` and `bias` need.
  void fold(const Work& work) const;
  void add_bias_gradient(const SliceWork& slice) const;

 private:
  [[nodiscard]] bool has_bias() const { return parameters.size() > 1; }

  bool predicts_;
  std::vector<NodePointer> folded_;
  Index folded_matrix_ = absent;
};

/// The parameters of a linear layer: `matrix`, and a bias if the argument "bias" asks for one.
std::vector<Parameter> linear_parameters(Parameter matrix, const Arguments& arguments);

}  // namespace brisknet::BRISKNET_VARIANT
