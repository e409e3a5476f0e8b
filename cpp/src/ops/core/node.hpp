// A node is one call of a layer as it runs: its layouts, its needs of memory and its tasks. It owns
// neither weights nor activations, and running does not change it.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "kernels/activations.hpp"
#include "ops/core/arguments.hpp"
#include "ops/core/layout.hpp"
#include "ops/core/work.hpp"

namespace brisknet::BRISKNET_VARIANT {

/// A unit of a node's work, which says how threads may divide it. It must not throw, unless its
/// scope is the batch and it has one strip.
struct Task {
  enum Scope : std::uint8_t {
    rows,                ///< any rows may go without the others
    columns,             ///< as `rows`, or threads may each take `Work::part` of the same rows
    columns_with_next,   ///< as `columns`, but worth it only if the next task is divided so
    columns_of_one_row,  ///< as `columns`, but worth it only if there are no rows to divide
    batch,               ///< threads meet, and it runs on all the rows once all have come this far
  };
  std::function<void(const Work&)> run;
  Index work_per_row = 0;
  Scope scope = rows;
  /// Into how many parts its columns divide without loss. Further threads divide the rows as well,
  /// unless its scope is the batch.
  Index strips = 1;
};

struct Tasks {
  /// Derives the node's constants whenever the weights have changed. It is given no rows, and
  /// threads each take `Work::part` of it.
  std::vector<Task> prepare{};
  std::vector<Task> forward{};
  std::vector<Task> backward{};
  /// Changes statistics, when a step is certain to be taken.
  std::vector<Task> commit{};
};

class Node;
using NodePointer = std::unique_ptr<Node>;

/// The circumstances that a node is made for.
struct Site {
  struct Operand {
    Layout layout;  ///< as it comes; a node may ask for another
    bool needs_delta = false;
    Index source = absent;  ///< the graph's input, if this value is that one as it was given
    bool sparse = false;
  };
  const Arguments& arguments;
  std::span<const Operand> inputs;
  ImageShape output{};
  std::span<const Parameter> parameters{};
  Index call = absent;    ///< its index, which keys the node's random numbers
  bool training = false;  ///< dropout and batch statistics are in force
  bool frozen = false;
  bool learns = false;   ///< its gradients are wanted, as even a frozen layer's are in a trace
  Index batch_rows = 0;  ///< 0 if there is no backward pass
  Index slices = 0;

  Index full_rows = 0;   ///< a batch of free lengths has at most the steps of so many full rows
  bool streams = false;  ///< each row carries on from the state that the last call left
  Index output_lengths = absent;  ///< as in Layout
  /// Lets an operation be a chain of nodes: the next node that it makes reads this one's result.
  std::function<Operand(NodePointer)> run_first{};

  [[nodiscard]] const Layout& given() const { return inputs[0].layout; }
  [[nodiscard]] Layout output_layout() const {
    return {output, output.pixels() > 1, output_lengths};
  }
};

class Node {
 public:
  virtual ~Node() = default;

  /// Writes z.
  virtual void forward(const Work& work) const = 0;
  /// Adds to the slices' gradients if `learns`, and writes each input's delta that has a place.
  virtual void backward(const Work& work) const = 0;
  /// By default `forward`, the activation and `backward`, on any rows.
  [[nodiscard]] virtual Tasks tasks() const;

  /// If it `has_tangent`: multiplies an input's tangent by dz/d(input), for a Jacobian that is
  /// worked out forwards. Where that matrix is symmetric, the backward pass does the same.
  virtual void tangent(const Work& work) const { backward(work); }

  /// For a parameter that is not summed by slices: writes rows of its gradient over the batch.
  virtual void batch_gradient(const Work& /*batch*/, Index /*parameter*/, Index /*first_row*/,
                              Block /*to*/) const {}
  /// Takes over the work of the only node that reads its output, if it can. It may keep that node.
  virtual bool absorb(NodePointer& /*next*/) { return false; }

  /// What the backward pass needs, which decides how long arrays live.
  struct BackwardNeeds {
    bool inputs = true;
    bool output = false;
    /// Bit i: input i's delta is the node's own, so `backward` gets no place for it.
    std::uint8_t passes_delta = 0;
    /// `backward` multiplies its first input's delta by `Work::input_derivative`.
    bool applies_input_derivative = false;
    /// `backward` is done with each value of its first input before it writes that value's delta.
    /// So the delta may take the input's place, which is in the cache by then.
    bool overwrites_input = false;
    /// `backward` overwrites what was saved, so a second call needs another forward pass.
    bool spends_saved = false;
  };

  std::vector<Layout> inputs;
  Layout output;
  std::vector<ParameterUse> parameters;
  std::vector<Layout> saved;  ///< what the forward pass keeps for the backward pass
  BackwardNeeds needs;
  Index scratch_size = 0;
  Index constants_size = 0;
  Index state_size = 0;    ///< for each row of a stream
  Index work_per_row = 0;  ///< multiplications, or their worth, in the forward pass
  bool learns = false;
  bool has_tangent = false;

  /// An element-wise activation that has been fused into this node.
  const Activation* activation = activations().data();
  Real activation_parameter = 0;

  [[nodiscard]] bool has_relu() const { return activation->derivative == Derivative::relu; }

 protected:
  Node() = default;
  /// By default a node has one input, keeps its layout and costs a pass over it.
  explicit Node(const Layout& layout);
  Node(const Site& site, const Layout& layout);

  [[nodiscard]] const Layout& input() const { return inputs[0]; }
  /// Turns z into a, in the columns of `Work::part`.
  void activate(const Work& work) const;
  void activate(const Work& work, Range columns) const;
  /// Makes room for more constants, which start as zeros. Returns their offset.
  Index reserve_constants(Index size);
};

/// A task that calls a method of a node.
template <auto Method, typename Owner>
Task task(const Owner* node, Index work_per_row = 0, Task::Scope scope = Task::rows,
          Index strips = 1) {
  return {[node](const Work& work) { (node->*Method)(work); }, work_per_row, scope, strips};
}

}  // namespace brisknet::BRISKNET_VARIANT
