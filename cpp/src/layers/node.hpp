// A node is a layer as it runs: shapes, memory needs and the kernels to call. It owns neither
// weights nor activations, and knows nothing of threads beyond which rows it is handed.
#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "brisknet/layers.hpp"
#include "kernels/activations.hpp"
#include "kernels/gather.hpp"
#include "kernels/random.hpp"
#include "layers/layout.hpp"
#include "layers/parameter.hpp"

namespace brisknet::BRISKNET_VARIANT {

/// One of `count` equal parts of a job.
struct Share {
  Index index = 0;
  Index count = 1;

  [[nodiscard]] Index begin(Index total) const { return index == 0 ? 0 : total * index / count; }
  [[nodiscard]] Index end(Index total) const {
    return count == 1 ? total : total * (index + 1) / count;
  }

  struct Columns {
    Index first;
    Index count;
  };
  /// Shares of a row end on cache lines, so that no two threads write to one.
  [[nodiscard]] Columns columns(Index total) const {
    if (count == 1) return {0, total};
    const Index lines = ceil_div(total, per_cache_line);
    const Index first = begin(lines) * per_cache_line;
    return {first, std::max<Index>(0, std::min(end(lines) * per_cache_line, total) - first)};
  }
};

/// What every node sees of one batch.
///
/// A batch is cut into slices by its shape alone. Sums over rows are made within each slice, and
/// the slices' sums are added in order, so it does not matter which thread takes which slice.
struct Step {
  Real* weights = nullptr;
  const Inputs* inputs = nullptr;
  Selection rows{};
  Index slice_rows = 1;
  Real* partials = nullptr;
  Index partials_per_slice = 0;
  Key noise{};
  bool learning = false;  ///< whether running statistics follow this batch

  [[nodiscard]] Index slices() const { return ceil_div(rows.count, slice_rows); }
};

/// Consecutive rows within one slice.
struct Segment {
  Index first;  ///< among the rows of its Work
  Index rows;
  Index slice;
  Index earlier_rows;  ///< of the slice, which are in its sums already

  [[nodiscard]] bool accumulate() const { return earlier_rows > 0; }
  [[nodiscard]] Block lines_of(Block block, const Layout& layout) const {
    return block.middle_rows(first * layout.lines(), rows * layout.lines());
  }
};

template <typename Visit>
void for_each_segment(const Step& step, Index position, Index rows, Visit visit) {
  for (Index first = 0; first < rows;) {
    const Index slice = (position + first) / step.slice_rows;
    const Index earlier = position + first - slice * step.slice_rows;
    const Index count = std::min(rows - first, step.slice_rows - earlier);
    visit(Segment{first, count, slice, earlier});
    first += count;
  }
}

/// Consecutive rows of a batch at one node, with their memory.
struct Work {
  const Step& step;
  Index position;  ///< of the first row in the batch
  Index rows;
  Block input;
  Block output;
  Block input_delta;  ///< null if no earlier node needs it
  Block delta;        ///< dL/dz, laid out as `output`
  Gate input_gate;
  Real* memo;  ///< `memo_size` values a row, kept for the backward pass; null if there is none
  Real* scratch;
  Share share;  ///< of the columns, for a divisible node

  template <typename Visit>
  void for_each_segment(Visit visit) const {
    BRISKNET_VARIANT::for_each_segment(step, position, rows, visit);
  }
  [[nodiscard]] Block partial(const Parameter& parameter, Index slice) const {
    return parameter.at(step.partials + slice * step.partials_per_slice + parameter.partial_offset);
  }
};

/// The circumstances that a node is built for.
struct Site {
  Layout given;  ///< what the node before produces; a node may ask for another layout
  bool sparse = false;
  bool training = false;  ///< dropout and batch statistics are in force
  bool frozen = false;
  bool learns = false;  ///< its gradients are wanted, as a frozen layer's are in a trace
  bool needs_input_delta = false;
  Index batch_rows = 0;  ///< 0 if there is no backward pass
  Index slices = 0;
};

class Node {
 public:
  virtual ~Node() = default;

  /// If `input_parts` is above 1, comes before `forward` and does the work of some of the parts.
  virtual void multiply_parts(const Work& /*work*/) const {}
  /// Writes z, and returns the part of the output that it wrote.
  virtual Block forward(const Work& work) const = 0;
  /// Adds to the partial gradients if `learns`, and writes dL/d(input) if there is a place for it.
  virtual void backward(const Work& work) = 0;

  /// If `derives`: recomputes whatever the node caches of the weights.
  virtual void derive(Real* /*weights*/, Share /*share*/) {}

  // If `spans_batch`: every row is surveyed and the surveys are summed before any row goes on.
  virtual void survey_input(const Work& /*work*/) {}
  virtual void sum_input_surveys(const Step& /*step*/) {}
  virtual void survey_delta(const Work& /*work*/) {}
  virtual void sum_delta_surveys(const Step& /*step*/) {}

  // For a parameter that is not sliced. `work` covers the whole batch.
  virtual void begin_batch_gradient(const Step& /*step*/) {}
  virtual void batch_gradient(const Work& /*work*/, Index /*first_row*/, Block /*to*/) const {}

  /// Takes over the max-pool that follows, if it can.
  virtual bool absorb(const MaxPool& /*pool*/) { return false; }
  /// Whether, outside training, `fold_into` can do this node's work in an earlier node's weights.
  [[nodiscard]] virtual bool folds() const { return false; }
  virtual void fold_into(const Node& /*linear*/, Real* /*weights*/) {}

  Layout input;
  Layout output;
  std::vector<Parameter> parameters;
  Index memo_size = 0;
  Index scratch_size = 0;
  Index work_per_row = 0;  ///< multiplications, or their worth, in the forward pass
  /// With few rows, a thread should keep to the weights that it updates. So the input's columns are
  /// cut into parts, by shape alone, whose products are summed in order.
  Index input_parts = 1;
  bool learns = false;
  bool derives = false;
  bool spans_batch = false;
  bool linear = false;      ///< z = f(input) * parameters[0] + parameters[1]
  bool divisible = false;   ///< threads can share the same rows, by `Work::share`
  bool fuses_relu = false;  ///< `forward` applies a ReLU itself
  bool fuses_gate = false;  ///< `backward` applies an element-wise `input_gate` itself

  const Activation* activation = activations().data();
  Real activation_parameter = 0;
  Index source = -1;  ///< the layer that it came from

  [[nodiscard]] bool has_relu() const { return activation->gate == Gate::positive; }

 protected:
  /// By default a node keeps its shape and costs a pass over its input.
  Node(const Site& site, Layout wanted)
      : input(wanted),
        output(wanted),
        work_per_row(4 * wanted.example_size()),
        learns(site.learns) {}

  [[nodiscard]] Real* row_of(Index parameter, Real* store) const {
    return store + parameters[parameter].offset;
  }
};

/// Throws std::invalid_argument with `message` unless the condition holds.
void require(bool condition, const char* message);

/// The shape of the places of a window in an image, after checking that there are any.
Shape slide_over(const Shape& image, const Window& window, Index channels);

using NodePointer = std::unique_ptr<Node>;

// Each returns null if the operation has nothing to do at this site.
NodePointer make_node(const Dense& dense, const Site& site);
NodePointer make_node(const Convolution& convolution, const Site& site);
NodePointer make_node(const MaxPool& pool, const Site& site);
NodePointer make_node(const AveragePool& pool, const Site& site);
NodePointer make_node(const Flatten& flatten, const Site& site);
NodePointer make_node(const Rescale& rescale, const Site& site);
NodePointer make_node(const Standardize& standardize, const Site& site);
NodePointer make_node(const BatchNorm& norm, const Site& site);
NodePointer make_node(const LayerNorm& norm, const Site& site);
NodePointer make_node(const Dropout& dropout, const Site& site);
NodePointer make_node(const RandomFlip& flip, const Site& site);
NodePointer make_node(const RandomShift& shift, const Site& site);
NodePointer make_node(const CategoryEmbedding& embedding, const Site& site);
NodePointer make_node(const PiecewiseEmbedding& embedding, const Site& site);
NodePointer make_node(const PeriodicEmbedding& embedding, const Site& site);
NodePointer make_node(const Scale& scale, const Site& site);
NodePointer make_node(const Blend& blend, const Site& site);
NodePointer make_node(const Identity& identity, const Site& site);

/// A node that copies its input into another layout, or the same one.
NodePointer make_copy(const Layout& from, const Layout& to);

}  // namespace brisknet::BRISKNET_VARIANT
