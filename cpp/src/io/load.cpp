// Joins a file's graph and its weights into a model, and words the reasons for a refusal.
#include <algorithm>
#include <cmath>
#include <deque>
#include <string>
#include <utility>
#include <vector>

#include "brisknet/model.hpp"
#include "io/container.hpp"
#include "io/lowered.hpp"
#include "io/refusal.hpp"

namespace brisknet {
namespace io {
namespace {

constexpr std::string_view weights_prefix = "networks/0/weights/";

/// Checks the tensors of a graph's parameters, and holds them as the core takes them.
class Weights {
 public:
  Weights(const Lowered& lowered, Tensors tensors) : unused_(std::move(tensors)) {
    std::erase_if(unused_, [](const auto& it) { return !it.first.starts_with(weights_prefix); });
    for (std::size_t layer = 0; layer < lowered.parameters.size(); ++layer) {
      for (const ParameterInfo& parameter : lowered.parameters[layer]) {
        const bool is_double =
            lowered.precision == Precision::float64 || parameter.element == Element::of<double>();
        take(std::string(weights_prefix) + std::to_string(layer) + "/" + parameter.name, parameter,
             is_double ? "float64" : "float32");
      }
    }
    if (!unused_.empty()) refuse(unused_.begin()->first, "belongs to no layer");
  }

  [[nodiscard]] std::span<const ValuesView> views() const { return views_; }

 private:
  [[noreturn]] static void refuse(const std::string& name, const std::string& cause) {
    throw std::invalid_argument("the array " + in_quotes(name) + " " + cause);
  }

  void take(const std::string& name, const ParameterInfo& parameter, const std::string& type) {
    auto found = unused_.extract(name);
    if (!found) refuse(name, "is missing");
    const Tensor& tensor = used_.emplace_back(std::move(found.mapped()));
    if (tensor.shape != parameter.shape || (tensor.type != type && tensor.type != "int8")) {
      refuse(name, "is " + tensor.type + " of shape (" + shortened(joined(tensor.shape), 80) +
                       "), but its layer takes " + type + " of shape (" + joined(parameter.shape) +
                       ")");
    }
    const ValuesView view = views_.emplace_back(view_of(tensor));
    const auto all = [view](auto holds) {
      return std::visit([&](auto values) { return std::ranges::all_of(values, holds); }, view);
    };
    if (!all([](auto value) { return std::isfinite(value); }))
      refuse(name, "holds NaN or infinity");
    if (parameter.name == "variance" && !all([](auto value) { return value >= 0; }))
      refuse(name, "must not be negative");
    if (parameter.name == "deviation" && !all([](auto value) { return value > 0; }))
      refuse(name, "must be positive");
  }

  ValuesView view_of(const Tensor& tensor) {
    if (tensor.type == "float64") return tensor.as<double>();
    if (tensor.type == "float32") return tensor.as<float>();
    const auto integers = tensor.as<std::int8_t>();
    return std::span<const float>(widened_.emplace_back(integers.begin(), integers.end()));
  }

  Tensors unused_;
  std::deque<Tensor> used_;
  std::deque<std::vector<float>> widened_;
  std::vector<ValuesView> views_;
};

const Json& lowered_graph_of(const Container& container) {
  const Json& record = container.record;
  const auto found = record.find("lowered");
  if (container.format == newest_format && found != record.end() && !found->is_null())
    return *found;
  if (const std::string& kind = as_text(record.at("kind")); kind != "network") {
    throw Refusal("holds a model of the kind " + in_quotes(kind) +
                  ", which needs Python to predict. C++ opens what Network.save wrote.");
  }
  throw Refusal("has format " + std::to_string(container.format) +
                " without the graph that C++ reads. Open and save it once in Python: "
                "brisknet.load(path).save(path)");
}

Model build_model(Container& container) {
  Lowered lowered = read_lowered(lowered_graph_of(container));
  // No network is built until the file has shown all the weights that it claims.
  const Weights weights(lowered, std::move(container.tensors));
  auto network = Network::create(std::move(lowered.graph), lowered.precision, lowered.seed);
  network->set_weights(weights.views());
  return {std::move(network), std::move(lowered.inputs), std::move(lowered.outputs)};
}

[[noreturn]] void refuse_invalid(const std::string& cause) {
  throw Refusal("describes no valid model: " + shortened(cause, 500) +
                (cause.ends_with('.') ? "" : "."));
}

Model load_or_refuse(const std::filesystem::path& path) {
  Container container = read_container(path);
  try {
    return build_model(container);
  } catch (const UnknownName& name) {
    const Json& release = container.record["release"];
    throw Refusal(std::string("holds ") + name.what() +
                  ", which this release does not know. It was written by brisknet " +
                  (release.is_string() ? shortened(as_text(release), 20) : "of unknown release") +
                  "; upgrade to that or a newer one.");
  } catch (const Json::exception& error) {
    refuse_invalid(cause_of(error));
  } catch (const std::invalid_argument& error) {
    refuse_invalid(error.what());
  }
}

}  // namespace
}  // namespace io

Model load(const std::filesystem::path& path) {
  try {
    return io::load_or_refuse(path);
  } catch (const io::Refusal& refusal) {
    const std::u8string name = path.u8string();  // on Windows, `string` may throw
    throw LoadError("load: " + std::string(name.begin(), name.end()) + " " + refusal.what());
  }
}

}  // namespace brisknet
