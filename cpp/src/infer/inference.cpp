#include "infer/inference.hpp"

#include <algorithm>
#include <utility>

#include "graph/weights.hpp"

namespace brisknet::BRISKNET_VARIANT {

Inference::Inference(const Architecture& architecture, std::shared_ptr<const Program> usual,
                     Weights weights)
    : architecture_(architecture), weights_(std::move(weights)) {
  entries_.push_back({std::move(usual)});
}

void Inference::publish(Weights weights) noexcept {
  const std::scoped_lock locked(mutex_);
  if (weights == weights_) return;
  weights_.swap(weights);
  drop_plans();
}

bool Inference::overwrite(const std::function<void()>& write) {
  const std::scoped_lock locked(mutex_);
  drop_plans();
  if (weights_.use_count() != 2) return false;
  Weights(weights_).reset();  // unlike `use_count`, this is ordered after others' reads
  write();
  return true;
}

void Inference::drop_plans() noexcept {
  for (Entry& entry : entries_) {
    entry.plan.reset();
    for (const auto& predictor : entry.idle) predictor->plan.reset();
  }
}

Inference::Weights Inference::weights() {
  const std::scoped_lock locked(mutex_);
  return weights_;
}

bool Inference::run(const Request& request, const Prediction& prediction, Threading& threading) {
  std::unique_ptr<Predictor> predictor = borrow(request);
  const bool finite = predictor->run(prediction, threading);
  if (prediction.objective != nullptr) {
    prediction.costs.back() =
        penalty(architecture_, predictor->plan->weights->data(), prediction.objective->l2);
  }
  give_back(request, std::move(predictor));
  return finite;
}

Inference::Entry* Inference::find(const Request& request) {
  const auto found = std::ranges::find_if(
      entries_, [&](const Entry& entry) { return entry.program->suits(request); });
  return found == entries_.end() ? nullptr : &*found;
}

std::unique_ptr<Predictor> Inference::borrow(const Request& request) {
  std::unique_lock locked(mutex_);
  Entry* const entry = find(request);
  std::unique_ptr<Predictor> predictor;
  if (entry != nullptr && !entry->idle.empty()) {
    predictor = std::move(entry->idle.back());
    entry->idle.pop_back();
    if (predictor->plan) return predictor;
  }
  std::shared_ptr<const Program> program = entry != nullptr ? entry->program : nullptr;
  std::shared_ptr<const Plan> plan = entry != nullptr ? entry->plan : nullptr;
  Weights weights = weights_;
  locked.unlock();

  if (!program) program = std::make_shared<const Program>(architecture_, request);
  if (!predictor) predictor = std::make_unique<Predictor>(program);
  predictor->plan =
      plan ? std::move(plan)
           : std::make_shared<const Plan>(*program, std::move(weights), predictor->scratch());
  return predictor;
}

void Inference::give_back(const Request& request, std::unique_ptr<Predictor> predictor) {
  constexpr std::size_t most_programs = 12;  // each keeps workspaces; the first is never dropped
  const std::scoped_lock locked(mutex_);
  Entry* entry = entries_[0].program == predictor->program ? entries_.data() : find(request);
  if (entry == nullptr) {
    if (entries_.size() == most_programs) entries_.erase(entries_.begin() + 1);
    entry = &entries_.emplace_back(Entry{predictor->program});
  }
  if (entry->program != predictor->program) return;  // another caller has compiled the same
  if (!entry->plan && predictor->plan->weights == weights_) entry->plan = predictor->plan;
  if (predictor->plan != entry->plan) predictor->plan = entry->plan;
  entry->idle.push_back(std::move(predictor));
}

}  // namespace brisknet::BRISKNET_VARIANT
