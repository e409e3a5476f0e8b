// A program is a graph compiled for one purpose: a list of instructions over values, the place of
// each array in a workspace, and the tasks in the order in which they run.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "graph/architecture.hpp"

namespace brisknet::BRISKNET_VARIANT {

enum class Purpose : std::uint8_t {
  predict,
  derivatives,  ///< with respect to the inputs alone, for any number of rows
  train,        ///< gradients of the trainable layers
  gradients,    ///< of every layer
  trace,        ///< of every layer and input, with nothing fused and every array kept
};

/// What a program is compiled for.
struct Request {
  Purpose purpose = Purpose::predict;
  std::span<const Input> inputs{};  ///< only which are sparse matters; none means all dense
  std::span<const Tap> results{};   ///< the values to write to the caller's outputs
  std::span<const Loss> losses{};
  bool training = false;  ///< dropout and batch statistics are in force
  Index batch_rows = 0;   ///< 0 for prediction, which takes any number
  Index slices = 0;
  // Where lengths are free, as in `Lengths::Survey`:
  Index capacity = Lengths::usual_length;
  Index typical_length = Lengths::usual_length;
  Index full_rows = 0;
  bool streams = false;
  bool drops = false;  ///< dropout is in force, even outside training
  /// For a Jacobian with fewer inputs than outputs: take a pass for each input, if the nodes can.
  bool prefers_tangents = false;
};

struct Value {
  Layout layout;
  bool needs_delta = false;  ///< it depends on something whose gradient is wanted
  Index source = absent;     ///< as in Site::Operand
  bool sparse = false;       ///< then it is never stored
  Array values{};
  Array delta{};  ///< dL/dz of the node that makes it
};

/// How one input's tangent becomes a term of the output's.
struct TangentPass {
  Index input = 0;
  Array from{};
  Array to{};
  Derivative::Kind derivative =
      Derivative::identity;  ///< of the activation, if the node applies it
  Array factors{};
  Binding binding{};  ///< the instruction's, with these in the places of the deltas
};

struct Instruction {
  NodePointer node;
  std::vector<Index> inputs;
  Index output = absent;
  bool runs_backward = false;
  bool is_activation = false;  ///< its node only copies, and applies the activation
  Binding binding{};
  /// The terms of the output's delta, if they have to be summed or multiplied by `derivative`.
  std::vector<Array> delta_terms{};
  Derivative::Kind derivative = Derivative::identity;
  /// In a program of tangents, these replace the backward pass, and "delta" means the tangent.
  std::vector<TangentPass> tangents{};
};

struct BoundTask : Task {
  const Binding* binding;
};

/// It does not change once it is made, so threads may share it.
struct Program {
  Program(const Architecture& architecture, const Request& request);
  Program(const Program&) = delete;  // its tasks point into it
  Program& operator=(const Program&) = delete;

  [[nodiscard]] bool suits(const Request& request) const;
  [[nodiscard]] bool has_backward() const { return purpose != Purpose::predict; }

  Purpose purpose;
  Index batch_rows;
  Index slices;
  Index full_rows;  ///< the room that a batch's ragged arrays take

  struct Traced {
    Index z = absent;
    Index a = absent;
  };
  std::vector<Value> values;
  std::vector<Instruction> instructions;
  std::vector<Traced> graph_values;  ///< where the graph's values lie, unless they were fused

  std::vector<BoundTask> prepare;
  std::vector<BoundTask> passes;  ///< forward, then backward
  std::vector<BoundTask> commit;
  std::size_t shared_passes =
      0;  ///< how many of the passes need not be run again for another backward pass

  /// The size of the input, if tangents run forwards in place of the backward pass. Otherwise 0.
  Index tangents = 0;
  bool writes_all_gradients = false;  ///< no input is without a path to a loss

  Index work_per_row = 0;     ///< of the forward pass
  Index microbatch_rows = 0;  ///< the most that a thread carries through the tasks at once
  /// Whether the arrays hold the whole batch. Otherwise each thread has its own for a microbatch,
  /// which it reuses and so keeps in its cache.
  bool holds_batch = false;
  Index arrays_size = 0;
  Index scratch_size = 0;
  Index constants_size = 0;
  Index partials_per_slice = 0;
  Index state_per_row = 0;  ///< of a stream

 private:
  bool training_;
  bool streams_;
  bool drops_;
  bool prefers_tangents_;
  Index capacity_;
  Index typical_length_;
  std::vector<bool> sparse_;
  std::vector<Tap> results_;
  std::vector<Loss> losses_;
};

// The passes that make a program, in their order.

/// Makes an instruction for each call and activation that the results or the losses depend on.
void lower(const Architecture& architecture, const Request& request, Program& program);
/// Merges an instruction into the one before, where nothing else reads the value between them.
void fuse(Program& program);
/// Routes the deltas, and places the arrays so that those whose lives do not overlap share memory.
void plan_memory(Program& program);

}  // namespace brisknet::BRISKNET_VARIANT
