// Time runs through the instructions, back through them, and ends with the update of the weights.
#include <algorithm>
#include <functional>
#include <map>
#include <numeric>
#include <queue>
#include <utility>

#include "graph/program.hpp"
#include "platform/memory.hpp"

namespace brisknet::BRISKNET_VARIANT {
namespace {

/// Hands out arrays, learns when each is used, and then gives them their places.
class Allocator {
 public:
  using Id = Index;

  /// Arrays must be asked for in the order of time.
  Id allocate(const Layout& layout, Index time) {
    lives_.push_back({layout, time, time});
    return std::ssize(lives_) - 1;
  }

  /// Keeps an array until `time`, and makes `reference` point at it in the end.
  void use(Id id, Index time, Array& reference) {
    if (id == absent) return;
    lives_[id].last = std::max(lives_[id].last, time);
    references_.emplace_back(id, &reference);
  }

  [[nodiscard]] Index last_use(Id id) const { return lives_[id].last; }
  void keep_all(Index time) {
    for (Life& life : lives_) life.last = time;
  }

  /// Returns the size of it all. Where threads share the arrays, each at its own pace, only arrays
  /// with rows of equal sizes may follow each other in a slot: then each row keeps to its own
  /// memory.
  Index place(Index rows, Index ragged_rows, bool equal_sizes_only,
              Index Array::* offset = &Array::offset) {
    std::vector<Index> slot_sizes;
    std::vector<Index> slot_of;
    std::map<Index, std::multimap<Index, Index>> pools;  // free slots by class of lengths and size
    std::vector<Index> slot_pools;
    std::priority_queue<Ending, std::vector<Ending>, std::greater<>> taken;  // by last use
    for (const Life& life : lives_) {
      for (; !taken.empty() && taken.top().first < life.first; taken.pop()) {
        const Index slot = taken.top().second;
        pools[slot_pools[slot]].emplace(slot_sizes[slot], slot);
      }
      const Index size = life.layout.example_size();
      const Index pool = equal_sizes_only ? life.layout.lengths : absent;
      auto& free_slots = pools[pool];
      auto found = free_slots.lower_bound(size);
      if (equal_sizes_only && found != free_slots.end() && found->first != size)
        found = free_slots.end();
      if (!equal_sizes_only && found == free_slots.end() && !free_slots.empty())
        --found;  // it grows
      const Index slot = found == free_slots.end() ? std::ssize(slot_sizes) : found->second;
      if (found == free_slots.end()) {
        slot_sizes.push_back(size);
        slot_pools.push_back(pool);
      } else {
        slot_sizes[slot] = std::max(slot_sizes[slot], size);
        free_slots.erase(found);
      }
      slot_of.push_back(slot);
      taken.emplace(life.last, slot);
    }

    std::vector<Index> offsets{0};
    for (std::size_t slot = 0; slot < slot_sizes.size(); ++slot) {
      const Index size = slot_sizes[slot];
      const Index count = slot_pools[slot] == absent ? rows : ragged_rows;
      Memory::check_fits(static_cast<double>(count) * static_cast<double>(size) * sizeof(Real));
      // One line more, so that equal-sized arrays do not start in the same cache set.
      offsets.push_back(offsets.back() + round_up(count * size, per_cache_line) + per_cache_line);
    }
    for (const auto& [id, reference] : references_) {
      const Layout& layout = lives_[id].layout;
      *reference = {reference->offset, layout.lines(), layout.width(),
                    layout.stride(),   layout.lengths, reference->divided_offset};
      reference->*offset = offsets[slot_of[id]];
    }
    return offsets.back();
  }

 private:
  struct Life {
    Layout layout;
    Index first;
    Index last;
  };
  using Ending = std::pair<Index, Index>;  // a time and a slot

  std::vector<Life> lives_;
  std::vector<std::pair<Id, Array*>> references_;
};

class Planner {
 public:
  explicit Planner(Program& program)
      : program_(program),
        end_(2 * std::ssize(program.instructions)),
        flows_(program.values.size()) {}

  void run() {
    const Index count = std::ssize(program_.instructions);
    for (Index i = 0; i < count; ++i) plan_forward(program_.instructions[i], i);
    // Several backward passes may read what one forward pass has left.
    if (program_.purpose == Purpose::derivatives) arrays_.keep_all(end_);
    for (Index i = 0; program_.tangents > 0 && i < count; ++i)
      plan_tangents(program_.instructions[i], count + i);
    for (Index i = count - 1; program_.tangents == 0 && i >= 0; --i) {
      if (program_.instructions[i].runs_backward)
        plan_backward(program_.instructions[i], end_ - 1 - i);
    }
    for (std::size_t i = 0; program_.purpose == Purpose::trace && i < flows_.size(); ++i) {
      arrays_.use(flows_[i].values, end_, program_.values[i].values);
      arrays_.use(flows_[i].delta, end_, program_.values[i].delta);
    }
    program_.arrays_size = program_.holds_batch
                               ? arrays_.place(program_.batch_rows, program_.full_rows, true)
                               : arrays_.place(program_.microbatch_rows, 0, false);
    if (program_.purpose != Purpose::predict) return;
    program_.arrays_size =
        std::max(program_.arrays_size, arrays_.place(1, 1, true, &Array::divided_offset));
  }

 private:
  /// What one reader of a value adds to its delta.
  struct Term {
    Allocator::Id array;
    bool exclusive;  ///< no other value's delta is made of it, so it may be overwritten
  };

  /// What is known so far of one value.
  struct Flow {
    Allocator::Id values = absent;
    Allocator::Id slopes = absent;
    Allocator::Id delta = absent;
    Derivative::Kind derivative = Derivative::identity;  ///< that is still to be applied
    Index backward_readers = 0;
    std::vector<Term> terms;

    [[nodiscard]] Allocator::Id factors() const {
      return derivative == Derivative::relu ? values : slopes;
    }
  };

  static bool passes_delta(const Node& node, std::size_t input) {
    return input < 8 && ((node.needs.passes_delta >> input) & 1) != 0;
  }

  /// When the backward pass, or the update after it, last looks at a node's arrays.
  [[nodiscard]] Index last_use(const Node& node, Index backward_time) const {
    const auto sliced = [](const ParameterUse& use) {
      return use.summation == ParameterUse::by_slices;
    };
    return node.learns && !std::ranges::all_of(node.parameters, sliced) ? end_ : backward_time;
  }

  void plan_forward(Instruction& instruction, Index time) {
    const Node& node = *instruction.node;
    Binding& binding = instruction.binding;
    const bool backward = instruction.runs_backward;
    const Index later = last_use(node, end_ - 1 - time);
    binding.inputs.resize(instruction.inputs.size());
    binding.saved.resize(node.saved.size());
    for (std::size_t i = 0; i < binding.inputs.size(); ++i) {
      Flow& input = flows_[instruction.inputs[i]];
      arrays_.use(input.values, backward && node.needs.inputs ? later : time,
                  binding.inputs[i].values);
      input.backward_readers += backward ? 1 : 0;
    }
    for (std::size_t i = 0; backward && i < node.saved.size(); ++i) {
      arrays_.use(arrays_.allocate(node.saved[i], time), later, binding.saved[i]);
    }
    if (instruction.output == absent) return;
    Flow& output = flows_[instruction.output];
    output.values = arrays_.allocate(node.output, time);
    arrays_.use(output.values, backward && node.needs.output ? later : time, binding.output.values);
    if (!backward) return;
    output.derivative = node.activation->derivative;
    if (output.derivative == Derivative::slopes)
      output.slopes = arrays_.allocate(node.output, time);
    arrays_.use(output.slopes, time, binding.slopes);
  }

  void plan_backward(Instruction& instruction, Index time) {
    const Node& node = *instruction.node;
    Binding& binding = instruction.binding;
    const Allocator::Id delta =
        instruction.output == absent ? absent : plan_delta(instruction, time);
    if (instruction.output != absent && delta == absent)
      instruction.runs_backward = false;  // an input that no loss depends on
    arrays_.use(delta, last_use(node, time), binding.output.delta);

    for (std::size_t i = 0; i < instruction.inputs.size(); ++i) {
      const Value& value = program_.values[instruction.inputs[i]];
      Flow& input = flows_[instruction.inputs[i]];
      if (!value.needs_delta) continue;
      if (passes_delta(node, i)) {
        input.terms.push_back({delta, false});
        continue;
      }
      const bool in_place = i == 0 && node.needs.overwrites_input && is_spent(input, time);
      input.terms.push_back({in_place ? input.values : arrays_.allocate(value.layout, time), true});
      arrays_.use(input.terms.back().array, time, binding.inputs[i].delta);
      if (i == 0 && node.needs.applies_input_derivative && input.backward_readers == 1) {
        arrays_.use(input.factors(), time, binding.input_derivative_values);
        binding.input_derivative = std::exchange(input.derivative, Derivative::identity);
      }
    }
  }

  /// The mirror image of `plan_backward`: each input adds a term to the output's tangent.
  void plan_tangents(Instruction& instruction, Index time) {
    const Node& node = *instruction.node;
    const std::size_t count =
        std::max<std::size_t>(instruction.inputs.size(), 1);  // a reader has none
    instruction.tangents.reserve(count);  // so that the references below stay valid
    for (std::size_t i = 0; i < count; ++i) {
      const Allocator::Id from =
          instruction.inputs.empty() ? absent : flows_[instruction.inputs[i]].delta;
      if (passes_delta(node, i)) {
        flows_[instruction.output].terms.push_back({from, false});
        continue;
      }
      TangentPass& pass = instruction.tangents.emplace_back(TangentPass{static_cast<Index>(i)});
      arrays_.use(from, time, pass.from);
      if (instruction.output == absent) return;
      Flow& output = flows_[instruction.output];
      output.terms.push_back({arrays_.allocate(node.output, time), true});
      arrays_.use(output.terms.back().array, time, pass.to);
      if (count == 1 && node.needs.applies_input_derivative) {
        arrays_.use(output.factors(), time, pass.factors);
        pass.derivative = std::exchange(output.derivative, Derivative::identity);
      }
    }
    arrays_.use(plan_delta(instruction, time), time, instruction.binding.output.delta);
  }

  /// Whether the backward pass reads a value at this time, and nothing does afterwards.
  [[nodiscard]] bool is_spent(const Flow& flow, Index time) const {
    return program_.purpose != Purpose::trace && flow.derivative != Derivative::relu &&
           arrays_.last_use(flow.values) == time;
  }

  /// Decides how the output's delta comes from its terms, and returns its array.
  Allocator::Id plan_delta(Instruction& instruction, Index time) {
    Flow& flow = flows_[instruction.output];
    std::vector<Term>& terms = flow.terms;
    if (terms.empty()) return absent;
    if (terms.size() == 1 && flow.derivative == Derivative::identity)
      return flow.delta = terms[0].array;

    // The sum may overwrite its first term, so an exclusive one goes first.
    if (const auto own = std::ranges::find_if(terms, &Term::exclusive); own != terms.end())
      std::rotate(terms.begin(), own, own + 1);
    flow.delta =
        terms[0].exclusive ? terms[0].array : arrays_.allocate(instruction.node->output, time);
    instruction.delta_terms.resize(terms.size());
    for (std::size_t i = 0; i < terms.size(); ++i)
      arrays_.use(terms[i].array, time, instruction.delta_terms[i]);
    instruction.derivative = flow.derivative;
    Binding& binding = instruction.binding;
    arrays_.use(flow.factors(), time,
                flow.derivative == Derivative::relu ? binding.output.values : binding.slopes);
    return flow.delta;
  }

  Program& program_;
  Index end_;
  std::vector<Flow> flows_;
  Allocator arrays_;
};

Binding mirrored(Binding binding, const TangentPass& pass) {
  binding.inputs.resize(std::max<std::size_t>(binding.inputs.size(), 1));
  binding.output.delta = pass.from;
  binding.inputs[pass.input].delta = pass.to;
  binding.input_derivative = pass.derivative;
  binding.input_derivative_values = pass.factors;
  return binding;
}

}  // namespace

void plan_memory(Program& program) {
  Planner(program).run();
  for (Instruction& instruction : program.instructions) {
    Node& node = *instruction.node;
    program.scratch_size = std::max(program.scratch_size, node.scratch_size);
    instruction.binding.constants = program.constants_size;
    program.constants_size += node.constants_size;
    instruction.binding.state = program.state_per_row;
    program.state_per_row += node.state_size;
    for (TangentPass& pass : instruction.tangents)
      pass.binding = mirrored(instruction.binding, pass);
    for (ParameterUse& use : node.parameters) {
      if (!node.learns || !use.parameter->learns() || use.summation != ParameterUse::by_slices)
        continue;
      use.partial_offset = program.partials_per_slice;
      program.partials_per_slice += use.parameter->size();
    }
  }
}

}  // namespace brisknet::BRISKNET_VARIANT
