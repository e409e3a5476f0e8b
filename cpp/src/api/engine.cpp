// The implementation of Network. It checks arguments, takes ownership for the calls that need it,
// and hands the work to a Trainer or to Inference.
#include <algorithm>
#include <chrono>
#include <thread>
#include <utility>

#include "api/finite.hpp"
#include "api/variant.hpp"
#include "base/named.hpp"
#include "base/summation.hpp"
#include "brisknet/threads.hpp"
#include "graph/loss.hpp"
#include "infer/inference.hpp"
#include "kernels/losses.hpp"
#include "parallel/ownership.hpp"
#include "train/trainer.hpp"

namespace brisknet::BRISKNET_VARIANT {
namespace {

void check_optimizer(const Optimizer& optimizer) {
  for (const double keep : {optimizer.momentum, optimizer.decay, optimizer.ema_decay.value_or(0)}) {
    require(keep >= 0 && keep < 1, "momentum and decay must be at least 0 and below 1");
  }
  for (const double amount :
       {optimizer.epsilon, optimizer.weight_decay, optimizer.clip_norm, optimizer.clip_value}) {
    require(amount >= 0, "epsilon, weight decay and clipping limits must be at least 0");
  }
}

std::vector<Tap> output_taps(const Graph& graph) {
  std::vector<Tap> taps(graph.outputs.size());
  std::ranges::transform(graph.outputs, taps.begin(), [](ValueId value) { return Tap{value}; });
  return taps;
}

class Engine final : public Network {
 public:
  Engine(Graph described, std::uint64_t seed)
      : architecture_(std::move(described)),
        seed_{seed},
        outputs_(output_taps(architecture_.graph)),
        prediction_(std::make_shared<const Program>(architecture_, Request{.results = outputs_})),
        state_(architecture_, seed_),
        inference_(architecture_, prediction_, state_.share_weights()),
        ownership_([this] { recover_after_fork(); }) {
    for (const Parameter& parameter : architecture_.parameters)
      parameters_.push_back(describe(parameter));
  }

  [[nodiscard]] const Graph& graph() const override { return architecture_.graph; }
  [[nodiscard]] const Shape& shape(ValueId value) const override {
    return architecture_.shape(value);
  }
  [[nodiscard]] const std::vector<ParameterInfo>& parameters() const override {
    return parameters_;
  }
  [[nodiscard]] Element element() const override { return Element::of<Real>(); }
  [[nodiscard]] Index work_per_row() const override {
    return prediction_->work_per_row + tuning::work_to_move_a_row;
  }

  void predict(std::span<const Input> inputs, std::span<const Output> outputs,
               std::span<const Tap> taps) const override {
    check(inputs);
    forward({inputs, outputs, {nullptr, 0, row_count(inputs[0])}}, {.results = taps});
  }

  void predict_with_dropout(std::span<const Input> inputs, std::span<const Output> outputs,
                            std::uint64_t seed) const override {
    check(inputs);
    forward({.inputs = inputs,
             .outputs = outputs,
             .rows = {nullptr, 0, row_count(inputs[0])},
             .noise = Key{seed}[Stream::noise]},
            {.drops = true});
  }

  void input_gradients(const Dataset& data, std::span<const ValueId> values,
                       std::span<const Output> gradients) const override {
    Objective objective{.losses = {}};
    for (const ValueId value : values)
      objective.losses.push_back({.name = "gradient", .value = value});
    check(data, objective);
    require(std::ranges::none_of(data.targets, &Target::class_indices),
            "a gradient has a value for each output");
    differentiate({data.inputs, gradients, rows_of(data), &data}, objective.losses);
  }

  void jacobians(std::span<const Input> inputs, ValueId value,
                 std::span<const Output> results) const override {
    check(inputs);
    require(!has_free_length(shape(value)), "a Jacobian needs an output of a fixed shape");
    const Loss loss{.name = "gradient", .value = value};
    differentiate({.inputs = inputs,
                   .outputs = results,
                   .rows = {nullptr, 0, row_count(inputs[0])},
                   .directions = as_image(shape(value)).size()},
                  {&loss, 1});
  }

  [[nodiscard]] std::vector<std::int64_t> step_starts(const Dataset& data,
                                                      ValueId value) const override {
    require(has_free_length(shape(value)), "only a value with a free length has starts");
    check(data);
    static_cast<void>(architecture_.lengths.survey(data.inputs, rows_of(data)));  // it checks them
    const std::vector<Index> starts = architecture_.lengths.starts(
        data.inputs, rows_of(data), architecture_.length_classes[value]);
    return {starts.begin(), starts.end()};
  }

  void stream(std::span<const Input> inputs, std::span<const Output> outputs,
              const Output& state) const override {
    check(inputs);
    const Index rows = row_count(inputs[0]);
    const auto* const kept = std::get_if<std::span<Real>>(&state);
    require(kept != nullptr && std::ssize(*kept) == rows * state_size(),
            "the state must be of the network's type, with room for exactly every row");
    // A copy, so that bad input leaves the state as it was. It is never empty, so never null.
    std::vector<Real> next(kept->size() + 1);
    std::ranges::copy(*kept, next.begin());
    forward(
        {.inputs = inputs, .outputs = outputs, .rows = {nullptr, 0, rows}, .state = next.data()},
        {.streams = true});
    std::copy_n(next.begin(), kept->size(), kept->begin());
  }

  [[nodiscard]] Index state_size() const override {
    if (state_size_ == absent)
      state_size_ = Program(architecture_, {.results = outputs_, .streams = true}).state_per_row;
    return state_size_;
  }

  [[nodiscard]] std::vector<double> evaluate(const Dataset& data, const Objective& objective,
                                             std::span<const Output> outputs,
                                             std::span<const Tap> taps) const override {
    check(data, objective);
    std::vector<double> costs(objective.losses.size() + 1);
    forward({data.inputs, outputs, rows_of(data), &data, &objective, costs},
            {.results = taps, .losses = objective.losses});
    return costs;
  }

  void check_finite(const Input& values) const override { require_finite(values, 0, threading()); }

  [[nodiscard]] State state(bool with_moments) const override { return state_.read(with_moments); }
  [[nodiscard]] Values parameter(Index index) const override {
    return state_.read_parameter(index);
  }
  [[nodiscard]] Counters counters() const override { return state_.read_counters(); }

  void set_weights(std::span<const ValuesView> weights) override {
    change([&](Threading&) { state_.set_weights(weights); });
  }

  void blend_weights(const Network& other, double share) override {
    const auto* const source = dynamic_cast<const Engine*>(&other);
    const auto lie_alike = [](const Parameter& a, const Parameter& b) {
      return a.name == b.name && a.shape == b.shape && a.transposed == b.transposed &&
             a.column_groups == b.column_groups;
    };
    require(source != nullptr && std::ranges::equal(architecture_.parameters,
                                                    source->architecture_.parameters, lie_alike),
            "the networks must have the same layers and precision");
    require(share >= 0 && share <= 1, "the share must be from 0 to 1");
    const Inference::Weights theirs = source->inference_.weights();
    change([&](Threading& threads) {
      state_.blend(*theirs, share, threads.max_threads,
                   [this](const auto& write) { return inference_.overwrite(write); });
    });
  }

  void set_state(const StateView& state) override {
    change([&](Threading&) { state_.set_state(state); });
  }

  Cost train_epoch(const Dataset& data, const Objective& objective, const Optimizer& optimizer,
                   const Epoch& epoch) override {
    check(data, objective);
    check_optimizer(optimizer);
    require(epoch.batch_size >= 1, "the batch size must be at least 1");
    return change([&](Threading& threads) {
      return trainer(Purpose::train, data, objective, std::min(epoch.batch_size, data.size()), true)
          .train_epoch(data, objective, optimizer, epoch, threads);
    });
  }

  Gradients gradients(const Dataset& data, const Objective& objective, bool training) override {
    check(data, objective);
    return change([&](Threading& threads) {
      return trainer(Purpose::gradients, data, objective, data.size(), training)
          .gradients(data, objective, threads);
    });
  }

  Trace trace(const Dataset& data, const Objective& objective, bool training) override {
    check(data, objective);
    return change([&](Threading& threads) {
      // Not kept, since it holds every value of every row.
      return Trainer(architecture_, request(Purpose::trace, data, objective, data.size(), training),
                     state_, seed_)
          .trace(data, objective, threads);
    });
  }

  void reserve(const std::function<void()>& function, const std::function<void()>& pause) override {
    const Ownership::Claim claim = ownership_.claim(Ownership::reservation, pause ? pause : pause_);
    const std::uint64_t enough_steps = state_.counters.steps + tuning::least_steps_to_free;
    function();
    if (state_.counters.steps >= enough_steps) state_.drop_previous();
  }

 private:
  [[nodiscard]] Threading threading() const {
    const int own = max_threads;
    return {own > 0 ? own : get_num_threads(), division, poll};
  }

  void report(const Threading& threads) const {
    if (threads.forced()) parts_used = threads.parts_used;
  }

  /// Runs `function` as the owner. However it ends, predictions then use the weights that it left.
  template <typename Function>
  std::invoke_result_t<Function, Threading&> change(Function function) {
    const Ownership::Claim claim = ownership_.claim(Ownership::change, pause_);
    Threading threads = threading();
    const auto finish = [&threads](Engine* engine) {
      engine->inference_.publish(engine->state_.share_weights());
      engine->report(threads);
    };
    const std::unique_ptr<Engine, decltype(finish)> at_exit(this, finish);
    const Subnormals mode(Subnormals::flush);
    return function(threads);
  }

  /// The state is a whole step, since a fork waits for its lock. The trainer may be in any state.
  void recover_after_fork() {
    static_cast<void>(trainer_.release());  // NOLINT(bugprone-unused-return-value)
    inference_.publish(state_.share_weights());
  }

  void check(std::span<const Input> inputs) const {
    require(std::ssize(inputs) == architecture_.input_count(),
            "there must be data for each input of the graph");
    for (Index i = 0; i < std::ssize(inputs); ++i) {
      require(column_count(inputs[i]) == as_image(shape(i)).size(),
              "an input's columns do not match its shape");
      require(row_count(inputs[i]) == row_count(inputs[0]),
              "all inputs must have the same number of rows");
      require(std::holds_alternative<Sequences>(inputs[i]) == has_free_length(shape(i)),
              "an input must be sequences exactly if its length is free");
    }
  }

  void check(const Dataset& data) const {
    check(data.inputs);
    const auto exists = [rows = row_count(data.inputs[0])](Index row) {
      return row >= 0 && row < rows;
    };
    require(!data.rows || std::ranges::all_of(*data.rows, exists),
            "a selected row is out of range");
  }

  void check(const Dataset& data, const Objective& objective) const {
    check(data);
    static_cast<void>(architecture_.lengths.survey(data.inputs, rows_of(data)));  // as above
    check_targets(architecture_, objective, data);
  }

  void differentiate(Prediction prediction, std::span<const Loss> losses) const {
    std::vector<Tap> inputs(architecture_.input_count());
    for (ValueId input = 0; input < std::ssize(inputs); ++input) inputs[input].value = input;
    Request request{.purpose = Purpose::derivatives,
                    .losses = losses,
                    .batch_rows = summation::large_microbatch,
                    .slices = 1,
                    .prefers_tangents =
                        inputs.size() == 1 && as_image(shape(0)).size() < prediction.directions};
    run(prediction, request, inputs);
  }

  void forward(Prediction prediction, Request request) const {
    // An evaluation may do without the outputs.
    if (request.results.empty() && (request.losses.empty() || !prediction.outputs.empty()))
      request.results = outputs_;
    run(prediction, request, request.results);
  }

  /// `written` are the values whose shapes the outputs have.
  void run(Prediction& prediction, Request& request, std::span<const Tap> written) const {
    const Lengths::Survey found = architecture_.lengths.survey(prediction.inputs, prediction.rows);
    if (!found.totals.empty()) prediction.lengths = &architecture_.lengths;
    const auto fits = [&](const Output& output, const Tap& tap) {
      const Index size = as_image(shape(tap.value)).size() * prediction.directions;
      const Index lengths = architecture_.length_classes[tap.value];
      const auto* values = std::get_if<std::span<Real>>(&output);
      return values != nullptr &&
             std::ssize(*values) ==
                 size * (lengths == absent ? prediction.rows.count : found.totals[lengths]);
    };
    require(std::ranges::equal(prediction.outputs, written, fits),
            "each output must be of the network's type, with room for exactly every row");
    if (prediction.rows.count == 0) return;

    const Subnormals mode(Subnormals::flush);
    Threading threads = threading();
    const auto check_inputs = [&](bool sparse) {
      for (Index i = 0; i < std::ssize(prediction.inputs); ++i) {
        if (std::holds_alternative<SparseMatrix>(prediction.inputs[i]) == sparse)
          require_finite(prediction.inputs[i], i, threads);
      }
    };
    check_inputs(true);  // dense ones are checked as they are read
    request.inputs = prediction.inputs;
    request.capacity = found.capacity;
    request.typical_length = found.typical;
    const bool finite = inference_.run(request, prediction, threads);
    report(threads);
    if (finite) return;
    check_inputs(false);  // it finds the place
    throw std::runtime_error("the inputs changed while they were being read");
  }

  [[nodiscard]] Request request(Purpose purpose, const Dataset& data, const Objective& objective,
                                Index batch_rows, bool training) const {
    const Lengths::Survey found = architecture_.lengths.survey(data.inputs, rows_of(data));
    return {purpose,
            data.inputs,
            {},
            objective.losses,
            training,
            batch_rows,
            count_slices(*prediction_, batch_rows),
            found.capacity,
            found.typical,
            found.full_rows(batch_rows)};
  }

  Trainer& trainer(Purpose purpose, const Dataset& data, const Objective& objective,
                   Index batch_rows, bool training) {
    const Request wanted = request(purpose, data, objective, batch_rows, training);
    if (!trainer_ || !trainer_->suits(wanted)) {
      trainer_.reset();  // first, so that the two never take memory at once
      trainer_ = std::make_unique<Trainer>(architecture_, wanted, state_, seed_);
    }
    return *trainer_;
  }

  const Architecture architecture_;
  const Key seed_;
  const std::vector<Tap> outputs_;
  const std::shared_ptr<const Program> prediction_;
  std::vector<ParameterInfo> parameters_;
  TrainingState state_;
  mutable Inference inference_;
  mutable std::atomic<Index> state_size_ = absent;
  std::unique_ptr<Trainer> trainer_;  // for the last kind of batch
  const std::function<void()> pause_ = [this] {
    if (poll) poll();
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  };
  Ownership ownership_;
};

std::unique_ptr<Network> create_engine(Graph graph, std::uint64_t seed) {
  return std::make_unique<Engine>(std::move(graph), seed);
}

Signature infer_signature(const std::string& operation, const Attributes& attributes,
                          Shapes inputs) {
  Arguments arguments{attributes};
  const Inferred inferred =
      apply_shape_rule(find_named(schemas(), operation, "operation"), arguments, inputs);
  Signature signature{inferred.output, {}, std::move(arguments.values)};
  for (const Parameter& parameter : inferred.parameters)
    signature.parameters.push_back(describe(parameter));
  return signature;
}

std::vector<std::string> distinct_losses() {
  std::vector<std::string> names = names_in(loss_functions());
  names.erase(std::ranges::unique(names).begin(), names.end());
  return names;
}

}  // namespace
}  // namespace brisknet::BRISKNET_VARIANT

template <>
const brisknet::Variant& brisknet::variant<brisknet::Precision::BRISKNET_PRECISION>() {
  using namespace BRISKNET_VARIANT;
  static const Variant* const compiled =  // never destroyed, since threads may outlive `main`
      new Variant{create_engine,           infer_signature,   names_in(schemas()),
                  names_in(activations()), distinct_losses(), names_in(update_rules()),
                  initializers()};
  return *compiled;
}
