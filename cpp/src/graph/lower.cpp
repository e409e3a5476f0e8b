#include <algorithm>
#include <map>
#include <stdexcept>
#include <utility>

#include "graph/boundary.hpp"
#include "graph/loss.hpp"
#include "graph/program.hpp"
#include "ops/core/copy.hpp"
#include "ops/core/softmax.hpp"

namespace brisknet::BRISKNET_VARIANT {
namespace {

/// Which of a graph value's two stages something depends on.
struct Stages {
  bool z = false;
  bool a = false;
};

/// Marks all that the taps depend on.
std::vector<Stages> ancestors(const Architecture& architecture, std::span<const Tap> taps) {
  const Graph& graph = architecture.graph;
  std::vector<Stages> marked(graph.inputs.size() + graph.calls.size());
  for (const Tap& tap : taps) {
    static_cast<void>(architecture.shape(tap.value));
    marked[tap.value] = {true, marked[tap.value].a || tap.activated};
  }
  for (ValueId value = std::ssize(marked) - 1; value >= architecture.input_count(); --value) {
    if (!marked[value].z) continue;
    for (const ValueId input : graph.calls[architecture.producer(value)].inputs)
      marked[input] = {true, true};
  }
  return marked;
}

/// A sequence's summary changes with each new step, and so would all the steps that use it.
void refuse_spread_summaries(const Architecture& architecture) {
  const auto has_steps = [&](ValueId value) {
    return architecture.length_classes[value] != absent;
  };
  std::vector<bool> summaries(architecture.input_count());
  const auto is_summary = [&](ValueId value) -> bool { return summaries[value]; };
  for (const Call& call : architecture.graph.calls) {
    const bool reads_summary = std::ranges::any_of(call.inputs, is_summary);
    const bool makes_steps = has_steps(std::ssize(summaries));
    if (makes_steps && reads_summary) {
      throw std::invalid_argument(
          architecture.label(call.layer) +
          " gives each step a summary of a whole sequence, which needs its end");
    }
    summaries.push_back(!makes_steps &&
                        (reads_summary || std::ranges::any_of(call.inputs, has_steps)));
  }
}

class Lowering {
 public:
  Lowering(const Architecture& architecture, const Request& request, Program& program)
      : architecture_(architecture),
        request_(request),
        program_(program),
        tracing_(request.purpose == Purpose::trace),
        differentiates_(request.purpose == Purpose::derivatives) {}

  void run() {
    std::vector<Tap> taps;
    taps.reserve(request_.losses.size() + request_.results.size());
    for (Index i = 0; i < std::ssize(request_.losses); ++i)
      taps.push_back(loss_tap(architecture_, request_.losses, i));
    const std::vector<Stages> reach_loss =
        ancestors(architecture_, program_.has_backward() ? taps : std::span<const Tap>());
    taps.insert(taps.end(), request_.results.begin(), request_.results.end());
    std::vector<Stages> needed = ancestors(architecture_, taps);
    if (tracing_) std::ranges::fill(needed, Stages{true, true});

    program_.graph_values.resize(needed.size());
    for (ValueId value = 0; value < std::ssize(needed); ++value) {
      if (!needed[value].z) continue;
      const Index call = architecture_.producer(value);
      const Index z = call == absent ? add_input(value) : add_operation(call, reach_loss[value].z);
      const bool activates = call != absent && needed[value].a;
      program_.graph_values[value] = {z,
                                      activates ? add_activation(call, z, reach_loss[value].a) : z};
    }

    const Index losses = std::ssize(request_.losses);
    for (Index i = 0; i < std::ssize(taps); ++i) {
      const auto [z, a] = program_.graph_values[taps[i].value];
      const Index value = taps[i].activated ? a : z;
      const Layout layout = program_.values[value].layout;
      if (i < losses) {
        append(make_loss(architecture_, request_.losses, i, layout, program_.has_backward()),
               {value}, program_.has_backward(), false);
      } else {
        append(make_writer(layout, i - losses), {value}, false, false);
      }
    }
    if (!tracing_) drop_unused_readers();
  }

 private:
  [[nodiscard]] ImageShape image_of(ValueId value) const {
    return as_image(architecture_.shape(value), request_.capacity);
  }

  /// An input that only embeddings use is read by them.
  void drop_unused_readers() {
    std::vector<bool> used(program_.values.size());
    for (const Instruction& instruction : program_.instructions) {
      for (const Index input : instruction.inputs) used[input] = true;
    }
    std::erase_if(program_.instructions, [&](const Instruction& instruction) {
      return instruction.output != absent && !used[instruction.output];
    });
  }

  Index add_input(ValueId input) {
    const Index lengths = architecture_.length_classes[input];
    const Layout layout{image_of(input), lengths != absent, lengths};
    if (!request_.inputs.empty() && std::holds_alternative<SparseMatrix>(request_.inputs[input])) {
      require(!tracing_ && !differentiates_ && architecture_.shape(input).size() == 1,
              "sparse input must be flat, and has no gradient");
      program_.values.push_back({.layout = layout, .source = input, .sparse = true});
      return std::ssize(program_.values) - 1;
    }
    const Index value = append(
        make_reader(layout, input, !program_.has_backward() || differentiates_, differentiates_),
        {}, false);
    program_.values[value].source = input;
    program_.values[value].needs_delta = program_.instructions.back().runs_backward =
        tracing_ || differentiates_;
    return value;
  }

  Index add_operation(Index index, bool reaches_loss) {
    const Call& call = architecture_.graph.calls[index];
    const Layer& layer = architecture_.graph.layers[call.layer];
    const Architecture::ResolvedCall& resolved = architecture_.calls[index];
    std::vector<Index> inputs;
    std::vector<Site::Operand> operands;
    for (const ValueId input : call.inputs) {
      inputs.push_back(program_.graph_values[input].a);
      const Value& value = program_.values[inputs.back()];
      require(!value.sparse || resolved.schema->reads_sparse,
              "only dense layers can read sparse input");
      operands.push_back(
          {value.layout, value.needs_delta && reaches_loss, value.source, value.sparse});
    }
    const auto run_first = [&](NodePointer first) {
      inputs = {append(std::move(first), inputs, reaches_loss)};
      const Value& value = program_.values[inputs[0]];
      return Site::Operand{value.layout, value.needs_delta};
    };
    const ValueId output = architecture_.input_count() + index;
    NodePointer node = make_node(
        call.layer, *resolved.schema,
        {.arguments = resolved.arguments,
         .inputs = operands,
         .output = image_of(output),
         .parameters = architecture_.parameters_of(call.layer),
         .call = index,
         .training = request_.training || (request_.drops && layer.operation.ends_with("dropout")),
         .frozen = !layer.trainable,
         .learns = reaches_loss && !differentiates_ &&
                   (layer.trainable || request_.purpose != Purpose::train),
         .batch_rows = request_.batch_rows,
         .slices = request_.slices,
         .full_rows = request_.full_rows,
         .streams = request_.streams,
         .output_lengths = architecture_.length_classes[output],
         .run_first = run_first});
    if (!node && !tracing_) return inputs[0];
    if (!node) node = std::make_unique<CopyNode>(operands[0].layout, operands[0].layout);
    return append(std::move(node), std::move(inputs), reaches_loss);
  }

  [[nodiscard]] NodePointer make_node(Index layer, const Schema& schema, const Site& site) const {
    try {
      return schema.make(site);
    } catch (const std::invalid_argument& error) {
      throw std::invalid_argument(architecture_.label(layer) + ": " + error.what());
    }
  }

  Index add_activation(Index call, Index z, bool reaches_loss) {
    const Activation& activation = *architecture_.calls[call].activation;
    const Layout layout = program_.values[z].layout;
    if (activation.is_linear()) return z;
    if (!activation.is_element_wise())
      return append(std::make_unique<SoftmaxNode>(layout), {z}, reaches_loss);
    auto node = std::make_unique<CopyNode>(layout, layout);
    node->activation = &activation;
    node->activation_parameter =
        static_cast<Real>(architecture_.graph.layers[architecture_.graph.calls[call].layer].slope);
    // Besides a ReLU, an activation costs about an exponential and a division.
    node->work_per_row = node->has_relu() ? 0 : 24 * layout.example_size();
    const Index a = append(std::move(node), {z}, reaches_loss);
    program_.instructions.back().is_activation = true;
    return a;
  }

  /// Adds an instruction, after copies of the inputs that it wants in another layout.
  Index append(NodePointer node, std::vector<Index> inputs, bool reaches_loss,
               bool has_output = true) {
    inputs.resize(node->inputs.size());  // none, if it reads the caller's data itself
    for (std::size_t i = 0; i < inputs.size(); ++i)
      inputs[i] = in_layout(inputs[i], node->inputs[i], reaches_loss);
    return append_as_is(std::move(node), std::move(inputs), reaches_loss, has_output);
  }

  Index append_as_is(NodePointer node, std::vector<Index> inputs, bool reaches_loss,
                     bool has_output) {
    bool needs_delta = node->learns;
    for (const Index input : inputs)
      needs_delta |= reaches_loss && program_.values[input].needs_delta;
    Index output = absent;
    if (has_output) {
      const bool only_copies =
          dynamic_cast<CopyNode*>(node.get()) != nullptr && node->activation->is_linear();
      output = std::ssize(program_.values);
      program_.values.push_back(
          {node->output, needs_delta, only_copies ? program_.values[inputs[0]].source : absent});
    }
    program_.instructions.push_back(
        {std::move(node), std::move(inputs), output, has_output ? needs_delta : reaches_loss});
    return output;
  }

  Index in_layout(Index value, const Layout& wanted, bool reaches_loss) {
    const Layout given = program_.values[value].layout;
    if (given.per_pixel == wanted.per_pixel) return value;
    Index& converted = conversions_.try_emplace({value, reaches_loss}, absent).first->second;
    if (converted == absent)
      converted =
          append_as_is(std::make_unique<CopyNode>(given, wanted), {value}, reaches_loss, true);
    return converted;
  }

  const Architecture& architecture_;
  const Request& request_;
  Program& program_;
  bool tracing_;
  bool differentiates_;
  std::map<std::pair<Index, bool>, Index> conversions_;  // each value has only one other layout
};

}  // namespace

void lower(const Architecture& architecture, const Request& request, Program& program) {
  if (request.streams) refuse_spread_summaries(architecture);
  Lowering(architecture, request, program).run();
}

}  // namespace brisknet::BRISKNET_VARIANT
