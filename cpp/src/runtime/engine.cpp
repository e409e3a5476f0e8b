// The implementation of Network: it checks arguments, guards against overlapping calls, and hands
// the work to a Trainer or a Predictor.
#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <thread>
#include <utility>

#include "brisknet/threads.hpp"
#include "kernels/named.hpp"
#include "runtime/finite.hpp"
#include "runtime/predictor.hpp"
#include "runtime/trainer.hpp"
#include "runtime/variant.hpp"
#include "system/access.hpp"

namespace brisknet::BRISKNET_VARIANT {
namespace {

/// Predictors for callers to borrow, so that concurrent calls neither wait nor allocate.
class Predictors {
 public:
  template <typename Use>
  auto with(const Architecture& architecture, const GraphOptions& options, Use use) {
    Slot& slot = take();
    const auto give_back = [](Slot* taken) { taken->taken.clear(std::memory_order_release); };
    const std::unique_ptr<Slot, decltype(give_back)> loan(&slot, give_back);
    std::unique_ptr<Predictor>& predictor = options.tap == Tap{} ? slot.outputs : slot.other;
    if (!predictor || predictor->graph().options != options) {
      predictor = std::make_unique<Predictor>(architecture, options);
    }
    return use(*predictor);
  }

 private:
  struct Slot {
    std::atomic_flag taken;
    std::unique_ptr<Predictor> outputs;
    std::unique_ptr<Predictor> other;  // for the last tap that was not the outputs
  };

  Slot& take() {
    for (;; std::this_thread::yield()) {
      for (Slot& slot : slots_) {
        if (!slot.taken.test_and_set(std::memory_order_acquire)) return slot;
      }
    }
  }

  std::array<Slot, 64> slots_;
};

class Engine final : public Network {
 public:
  Engine(Shape input, std::vector<Layer> layers, std::uint64_t seed)
      : architecture_{input, std::move(layers)},
        seed_{seed},
        outline_(architecture_, {}),
        parameters_(architecture_, seed_) {
    set_objective({});
  }

  [[nodiscard]] Element element() const override { return Element::of<Real>(); }
  [[nodiscard]] Index work_per_row() const override { return outline_.work_per_row; }
  [[nodiscard]] Index output_size(Tap tap) const override {
    return outline_.layer_sizes[tapped_layer(architecture_, tap)];
  }

  std::vector<Tensor> tensors(Store store) override {
    if (store == Store::weights) {  // these exist already, so predictions need not stop
      const auto ticket = access_.read();
      return parameters_.tensors(store);
    }
    const auto ticket = access_.write_beside_readers();
    return parameters_.tensors(store);
  }

  void weights_changed() override { ++weights_version_; }

  void set_objective(Objective objective) override {
    const auto ticket = access_.write();
    criterion_ = std::make_unique<Criterion>(std::move(objective), architecture_.layers.back(),
                                             outline_.layout(outline_.size()).shape);
  }

  void set_optimizer(Optimizer optimizer) override {
    const auto ticket = access_.write_beside_readers();
    find_named(update_rules(), optimizer.rule, "optimizer");
    for (const double keep : {optimizer.momentum, optimizer.decay}) {
      require(keep >= 0 && keep < 1, "momentum and decay must be at least 0 and below 1");
    }
    for (const double amount :
         {optimizer.epsilon, optimizer.weight_decay, optimizer.clip_norm, optimizer.clip_value}) {
      require(amount >= 0, "epsilon, weight decay and clipping limits must be at least 0");
    }
    optimizer_ = std::move(optimizer);
  }

  void reset_optimizer() override {
    const auto ticket = access_.write_beside_readers();
    parameters_.clear_moments();
    counters.optimizer_steps = 0;
  }

  Cost train_epoch(const Dataset& data, const Epoch& epoch) override {
    const auto ticket = access_.write_after_readers(poll);
    const Subnormals mode(Subnormals::flush);
    check(data);
    require(epoch.batch_size >= 1, "the batch size must be at least 1");
    const Index batch_rows = std::min(epoch.batch_size, data.size());
    require(epoch.rates.empty() || std::ssize(epoch.rates) >= ceil_div(data.size(), batch_rows),
            "there must be one learning rate per step");
    ++weights_version_;
    return trainer(Purpose::train, data, batch_rows, true).train_epoch(trainee(), data, epoch);
  }

  Cost compute_gradients(const Dataset& data, bool training) override {
    const auto ticket = access_.write_after_readers(poll);
    const Subnormals mode(Subnormals::flush);
    check(data);
    return trainer(Purpose::gradients, data, data.size(), training)
        .compute_gradients(trainee(), data);
  }

  Trace trace(const Dataset& data, bool training) override {
    const auto ticket = access_.write_after_readers(poll);
    const Subnormals mode(Subnormals::flush);
    check(data);
    Trace result = trainer(Purpose::trace, data, data.size(), training)
                       .trace(trainee(), data, architecture_.layers.back());
    trainer_.reset();  // it holds every activation of every row
    return result;
  }

  void predict(const Inputs& inputs, Outputs outputs, Tap tap) const override {
    const auto ticket = access_.read();
    check(inputs);
    const Selection rows{nullptr, 0, row_count(inputs)};
    forward({inputs, rows, destination(outputs, rows.count, tap), threads(), poll}, tap);
  }

  [[nodiscard]] double evaluate(const Dataset& data, Outputs outputs) const override {
    const auto ticket = access_.read();
    check(data);
    const Tap tap = criterion_->tap();
    return forward({data.inputs, rows_of(data), destination(outputs, data.size(), tap), threads(),
                    poll, &data, criterion_->is_custom() ? nullptr : criterion_.get(),
                    tap.activated ? nullptr : &activation_of(architecture_.layers.back())},
                   tap);
  }

  [[nodiscard]] double penalty() const override {
    const auto ticket = access_.read();
    const double l2 = criterion_->objective.l2;
    return l2 == 0 ? 0 : l2 / 2 * parameters_.sum_of_squared_weights(false);
  }

  void check_finite(const Inputs& values) const override {
    require_finite(values, threads(), poll);
  }

 private:
  static bool is_sparse(const Inputs& inputs) {
    return std::holds_alternative<SparseMatrix>(inputs);
  }

  [[nodiscard]] int threads() const {
    const int own = max_threads;
    return own > 0 ? own : get_num_threads();
  }

  void check(const Inputs& inputs) const {
    require(column_count(inputs) == architecture_.input.size(),
            "the inputs' columns do not match the network's input shape");
  }
  void check(const Dataset& data) const {
    check(data.inputs);
    criterion_->check(data);
  }

  [[nodiscard]] Real* destination(Outputs outputs, Index rows, Tap tap) const {
    const auto* values = std::get_if<std::span<Real>>(&outputs);
    require(values != nullptr && std::ssize(*values) == rows * output_size(tap),
            "the outputs must be of the network's type, with room for exactly every row");
    return values->data();
  }

  double forward(const Predictor::Request& request, Tap tap) const {
    if (request.rows.count == 0) return 0;
    const Subnormals mode(Subnormals::flush);
    const bool sparse = is_sparse(request.inputs);
    if (sparse) check_finite(request.inputs);
    const Predictor::Result result =
        predictors_.with(architecture_, {.tap = tap, .sparse = sparse}, [&](Predictor& predictor) {
          predictor.follow(parameters_, weights_version_);
          return predictor.run(request);
        });
    if (!result.inputs_finite) {
      check_finite(request.inputs);  // it finds the place
      throw std::runtime_error("the inputs changed while they were being read");
    }
    return result.loss;
  }

  Trainer& trainer(Purpose purpose, const Dataset& data, Index batch_rows, bool training) {
    const GraphOptions options{purpose,    criterion_->tap(),
                               training,   is_sparse(data.inputs),
                               batch_rows, Backpropagation::count_slices(outline_, batch_rows)};
    if (!trainer_ || !trainer_->suits(options, criterion_->is_custom())) {
      trainer_.reset();
      trainer_ = std::make_unique<Trainer>(architecture_, options, criterion_->is_custom());
    }
    return *trainer_;
  }

  Trainee trainee() {
    return {parameters_, counters, *criterion_, optimizer_, seed_, threads(), poll};
  }

  const Architecture architecture_;
  const Key seed_;
  const Graph outline_;  // for shapes and amounts of work
  Parameters parameters_;
  std::atomic<std::uint64_t> weights_version_ = 1;
  std::unique_ptr<const Criterion> criterion_;
  Optimizer optimizer_;
  std::unique_ptr<Trainer> trainer_;  // for the last kind of batch
  mutable Predictors predictors_;
  Access access_;
};

std::unique_ptr<Network> create_engine(Shape input, std::vector<Layer> layers, std::uint64_t seed) {
  return std::make_unique<Engine>(input, std::move(layers), seed);
}

std::vector<std::string> distinct_losses() {
  std::vector<std::string> names = names_in(losses());
  names.erase(std::ranges::unique(names).begin(), names.end());
  return names;
}

}  // namespace
}  // namespace brisknet::BRISKNET_VARIANT

template <>
const brisknet::Variant& brisknet::variant<brisknet::Precision::BRISKNET_PRECISION>() {
  using namespace BRISKNET_VARIANT;
  static const Variant compiled{create_engine, names_in(activations()), distinct_losses(),
                                names_in(update_rules()), initializers()};
  return compiled;
}
