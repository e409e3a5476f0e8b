#include "graph/program.hpp"

#include <algorithm>
#include <ranges>
#include <utility>

#include "base/summation.hpp"

namespace brisknet::BRISKNET_VARIANT {
namespace {

bool is_sparse(const Input& input) { return std::holds_alternative<SparseMatrix>(input); }

/// A loss's weight and function are read as it runs, so they may change.
bool compiles_alike(const Loss& a, const Loss& b) {
  return a.name == b.name && a.parameters == b.parameters && a.value == b.value;
}

Index choose_microbatch_rows(const Program& program, const Request& request, Index weights_size) {
  // Room that a short row leaves empty takes no cache. It does take addresses, hence the limit.
  const Index emptiness = std::min<Index>(request.capacity / request.typical_length, 16);
  Index total = 0;
  Index largest = 1;
  for (const Instruction& instruction : program.instructions) {
    if (instruction.output == absent) continue;
    const Layout& layout = instruction.node->output;
    const Index size = layout.example_size() / (layout.ragged() ? emptiness : 1);
    total += size;
    largest = std::max(largest, size);
  }
  // Training keeps each value and its delta. Prediction mostly needs one value and the next.
  const Index row_bytes = 2 * (program.has_backward() ? total : largest) * Index{sizeof(Real)};
  const Index small = program.has_backward() ? summation::small_network_in_training
                                             : summation::small_network_in_prediction;
  const Index wanted =
      weights_size <= small ? summation::small_microbatch : summation::large_microbatch;
  const Index bytes = program.holds_batch ? summation::microbatch_bytes_in_whole_batch
                                          : summation::microbatch_bytes;
  const Index rows = std::clamp<Index>(bytes / row_bytes, 1, wanted);
  return program.has_backward() ? std::min(rows, program.batch_rows) : rows;
}

/// dL/dz = derivative * the sum of the terms that the value's readers have written, in order.
Task collect_delta(const Instruction& instruction) {
  const auto collect = [&instruction](const Work& work) {
    const std::vector<Array>& terms = instruction.delta_terms;
    const Block to = work.block(work.binding.output.delta);
    ConstBlock total = work.block(terms[0]);
    for (std::size_t i = 1; i + 1 < terms.size(); ++i, total = to)
      add(total, work.block(terms[i]), to);
    const Array& factors = instruction.derivative == Derivative::relu ? work.binding.output.values
                                                                      : work.binding.slopes;
    apply_derivative({instruction.derivative, work.block(factors).data}, total,
                     terms.size() > 1 ? work.block(terms.back()) : Block{}, to);
  };
  return {collect, 4 * instruction.node->output.example_size()};
}

/// Whether anything reads rows that another thread or an earlier microbatch has written.
bool needs_whole_batch(const Program& program) {
  const auto is_meeting = [](const Task& task) { return task.scope == Task::batch; };
  const auto is_unsliced = [](const ParameterUse& use) {
    return use.summation != ParameterUse::by_slices;
  };
  return program.purpose == Purpose::trace ||
         std::ranges::any_of(program.instructions, [&](const Instruction& instruction) {
           const Node& node = *instruction.node;
           const Tasks tasks = node.tasks();
           return std::ranges::any_of(tasks.forward, is_meeting) ||
                  (instruction.runs_backward && std::ranges::any_of(tasks.backward, is_meeting)) ||
                  (node.learns && std::ranges::any_of(node.parameters, is_unsliced));
         });
}

/// Derivatives need the slopes on the way, but often not the last values, such as a linear
/// output's.
std::vector<bool> needed_forwards(const Program& program) {
  std::vector<bool> needed(program.instructions.size(), true);
  if (program.purpose != Purpose::derivatives) return needed;
  std::vector<bool> is_read(program.values.size());
  for (Index i = std::ssize(needed) - 1; i >= 0; --i) {
    const Instruction& instruction = program.instructions[i];
    const Node& node = *instruction.node;
    const bool leaves_more =
        node.needs.output || !node.saved.empty() || !node.activation->is_linear();
    const bool checks_data = instruction.inputs.empty();
    needed[i] =
        instruction.output != absent && (is_read[instruction.output] || leaves_more || checks_data);
    if (!needed[i] && !node.needs.inputs) continue;
    for (const Index input : instruction.inputs) is_read[input] = true;
  }
  return needed;
}

void schedule_tangents(Program& program) {
  for (const Instruction& instruction : program.instructions) {
    const Node* const node = instruction.node.get();
    for (const TangentPass& pass : instruction.tangents)
      program.passes.push_back({task<&Node::tangent>(node, node->work_per_row), &pass.binding});
    if (!instruction.delta_terms.empty())
      program.passes.push_back({collect_delta(instruction), &instruction.binding});
  }
}

void schedule(Program& program) {
  const std::vector<bool> needed = needed_forwards(program);
  std::vector<BoundTask> reversed_backward;
  for (const Instruction& instruction : program.instructions) {
    const auto append = [&](std::vector<BoundTask>& list, const auto& tasks) {
      for (const Task& task : tasks) list.push_back({task, &instruction.binding});
    };
    Tasks tasks = instruction.node->tasks();
    append(program.prepare, tasks.prepare);
    if (needed[&instruction - program.instructions.data()]) append(program.passes, tasks.forward);
    append(program.commit, tasks.commit);
    if (!instruction.runs_backward) continue;
    std::ranges::reverse(tasks.backward);
    if (!instruction.delta_terms.empty()) tasks.backward.push_back(collect_delta(instruction));
    append(reversed_backward, tasks.backward);
  }
  const auto spends = [](const Instruction& instruction) {
    return instruction.node->needs.spends_saved;
  };
  program.shared_passes =
      std::ranges::any_of(program.instructions, spends) ? 0 : program.passes.size();
  if (program.tangents > 0) return schedule_tangents(program);
  program.passes.insert(program.passes.end(), reversed_backward.rbegin(), reversed_backward.rend());
}

}  // namespace

Program::Program(const Architecture& architecture, const Request& request)
    : purpose(request.purpose),
      batch_rows(request.batch_rows),
      slices(request.slices),
      full_rows(request.full_rows),
      training_(request.training),
      streams_(request.streams),
      drops_(request.drops),
      prefers_tangents_(request.prefers_tangents),
      capacity_(request.capacity),
      typical_length_(request.typical_length),
      sparse_(architecture.input_count()),
      results_(request.results.begin(), request.results.end()) {
  for (std::size_t i = 0; i < request.inputs.size(); ++i) sparse_[i] = is_sparse(request.inputs[i]);
  for (const Loss& loss : request.losses)
    losses_.push_back({.name = loss.name, .parameters = loss.parameters, .value = loss.value});

  lower(architecture, request, *this);
  if (purpose != Purpose::trace) fuse(*this);
  for (const Instruction& instruction : instructions)
    work_per_row += instruction.node->work_per_row;
  holds_batch = needs_whole_batch(*this);
  microbatch_rows = choose_microbatch_rows(*this, request, architecture.weights_size);
  const auto has_tangent = [](const Instruction& each) { return each.node->has_tangent; };
  if (prefers_tangents_ && std::ranges::all_of(instructions, has_tangent))
    tangents = as_image(architecture.shape(0)).size();
  plan_memory(*this);
  const auto writes_gradient = [](const Instruction& each) {
    return each.inputs.empty() && each.runs_backward;
  };
  writes_all_gradients =
      std::ranges::count_if(instructions, writes_gradient) == architecture.input_count();
  schedule(*this);
}

bool Program::suits(const Request& request) const {
  return purpose == request.purpose && training_ == request.training &&
         batch_rows == request.batch_rows && full_rows == request.full_rows &&
         streams_ == request.streams && drops_ == request.drops && capacity_ == request.capacity &&
         typical_length_ == request.typical_length &&
         prefers_tangents_ == request.prefers_tangents &&
         std::ranges::equal(results_, request.results) &&
         std::ranges::equal(losses_, request.losses, compiles_alike) &&
         std::equal(request.inputs.begin(), request.inputs.end(), sparse_.begin(),
                    [](const Input& input, bool sparse) { return is_sparse(input) == sparse; });
}

}  // namespace brisknet::BRISKNET_VARIANT
