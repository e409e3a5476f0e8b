// test_fuzz_load FOLDER [RUNS [SEED]]: changes the model files in a folder at random, and loads
// them. Each must be refused, or give a model that can be run. It is meant for the sanitizers.
//
// Most changed files get a valid checksum, and many get the weights that their new graph asks for,
// so that the changes reach the core. After a crash, the file that caused it is left behind.
#include <cstring>
#include <fstream>

#include "io/container.hpp"
#include "io/lowered.hpp"
#include "support.hpp"

namespace {

using namespace brisknet;
using io::Json;
namespace fs = std::filesystem;

// Larger networks are loaded but not run, which would take too long.
constexpr Index most_work = 2'000'000;
constexpr double most_values = 100'000;

double count_of(const Shape& shape) {
  double count = 1;
  for (const Index extent : shape) count *= std::abs(static_cast<double>(extent));
  return count;
}

/// Every part of some JSON, itself included.
std::vector<Json*> parts_of(Json& whole) {
  std::vector<Json*> parts{&whole};
  for (std::size_t i = 0; i < parts.size(); ++i) {
    if (!parts[i]->is_structured()) continue;
    for (Json& part : *parts[i]) parts.push_back(&part);
  }
  return parts;
}

class Mutator {
 public:
  Mutator(std::uint64_t seed, Json layers) : generator_(seed), layers_(std::move(layers)) {}

  std::size_t below(std::size_t count) { return generator_() % count; }

  void mutate(Json& whole) {
    const std::vector<Json*> parts = parts_of(whole);
    Json& part = *pick(parts);
    if (below(6) == 0) {
      part = Json(below(2) == 0 ? *pick(parts) : pick(oddities_));
    } else if (part.is_number()) {
      part = below(3) == 0 ? pick(oddities_) : Json(below(9));
    } else if (part.is_boolean()) {
      part = !part.get<bool>();
    } else if (part.contains("operation")) {
      part = pick(layers_);
    } else if (part.is_structured() && !part.empty()) {
      const auto item = std::next(part.begin(), static_cast<Index>(below(part.size())));
      if (part.is_array() && below(2) == 0) {
        part.push_back(Json(*item));
      } else {
        part.erase(item);
      }
    } else {
      part = pick(below(2) == 0 ? activations_ : operations_);
    }
  }

  /// Changes what decides the shapes, on which the kernels rely most.
  void mutate_shapes(Json& lowered) {
    Json& layers = lowered["layers"];
    Json& layer = layers[below(layers.size())];
    if (below(5) == 0) layer = pick(layers_);
    mutate(below(4) == 0 ? lowered["inputs"][0]["shape"] : layer["attributes"]);
  }

  void mutate(std::string& bytes) {
    const std::size_t place = below(below(4) == 0 ? 40 : bytes.size()) % bytes.size();
    const std::size_t kind = below(4);
    if (kind == 0) bytes[place] = static_cast<char>(below(256));
    if (kind == 1) bytes.erase(place, below(2) == 0 ? below(20) : std::string::npos);
    if (kind == 2) bytes.insert(place, bytes.substr(below(bytes.size()), below(20)));
    if (kind == 3) bytes.insert(place, below(3000), pick(std::string("[{\"\\9")));
  }

 private:
  template <typename List>
  List::value_type pick(const List& list) {
    return list[below(list.size())];
  }

  std::mt19937_64 generator_;
  Json layers_;  // of all the files
  std::vector<std::string> operations_ = operation_names();
  std::vector<std::string> activations_ = activation_names();
  Json oddities_ = Json::parse(R"([
      -1, 0, 1, 15, 16, 17, 33, 65, 1000, 65536, 67108864, 2147483647, 2147483648, -2147483649,
      4611686018427387904, 9223372036854775807, -9223372036854775808, 18446744073709551615,
      0.5, -0.5, 1.0, 1e-300, 1e300, -1e300, null, true, [], {}, [null], [1, 1], [0, 9, 9, 0], "",
      "same", "valid", "causal", "float64", "bfloat16", "I8", "F64", "\u0000"])");
};

/// Replaces the tensors by those that the graph takes, if it is valid and they are small.
void fit_weights(const Json& graph, io::Tensors& tensors) {
  io::Lowered lowered;
  try {
    lowered = io::read_lowered(graph);
  } catch (const std::exception&) {
    return;
  }
  tensors.clear();
  for (std::size_t layer = 0; layer < lowered.parameters.size(); ++layer) {
    for (const ParameterInfo& parameter : lowered.parameters[layer]) {
      if (count_of(parameter.shape) > most_values) return;
      const Index count = testing::size_of(parameter.shape);
      io::Tensor tensor{"int8", parameter.shape, Buffer<std::byte>(count)};
      std::memset(tensor.bytes.data(), 1, count);
      tensors["networks/0/weights/" + std::to_string(layer) + "/" + parameter.name] =
          std::move(tensor);
    }
  }
}

/// A file with a valid checksum, in two parts.
struct Packed {
  Packed(const std::string& record, const io::Tensors& tensors) {
    header["__metadata__"]["brisknet"] = record;
    for (const auto& [name, tensor] : tensors)
      add(name, tensor.type, tensor.shape, tensor.as<unsigned char>());
    add("sha256", "uint8", {32}, io::checksum(record, tensors));
  }

  void add(const std::string& name, const std::string& type, const Shape& shape,
           std::span<const unsigned char> bytes) {
    static const std::map<std::string, std::string> types{
        {"uint8", "U8"}, {"int8", "I8"}, {"float32", "F32"}, {"float64", "F64"}};
    header[name] = {{"dtype", types.at(type)},
                    {"shape", shape},
                    {"data_offsets", {data.size(), data.size() + bytes.size()}}};
    data.append(bytes.begin(), bytes.end());
  }

  [[nodiscard]] std::string bytes() const {
    const std::string text = header.dump();
    const std::uint64_t length = text.size();
    return std::string(reinterpret_cast<const char*>(&length), sizeof length) + text + data;
  }

  Json header;
  std::string data;
};

enum class Change : std::uint8_t { file, header, record_text, weight, graph, shapes };

std::string changed_file(io::Container file, Change change, Mutator& mutator) {
  Json& lowered = file.record["lowered"];
  if (change == Change::shapes) {
    lowered["precision"] = std::array{"float32", "float64", "bfloat16"}[mutator.below(3)];
    mutator.mutate_shapes(lowered);
  }
  if (change == Change::graph) {
    for (std::size_t left = 1 + mutator.below(3); left > 0; --left) mutator.mutate(lowered);
  }
  if (change == Change::shapes || (change == Change::graph && mutator.below(2) == 0))
    fit_weights(lowered, file.tensors);
  if (change == Change::weight) {
    for (auto& [name, tensor] : file.tensors) {
      if (mutator.below(8) == 0)
        tensor.bytes.data()[mutator.below(tensor.bytes.size())] = std::byte{0xFF};
    }
  }
  std::string record = file.record.dump();
  if (change == Change::record_text) {
    mutator.mutate(record);
    for (char& c : record) c &= 0x7F;  // the header around it must be UTF-8
  }
  Packed packed(record, file.tensors);
  if (change == Change::header) mutator.mutate(packed.header);
  std::string bytes = packed.bytes();
  if (change == Change::file) mutator.mutate(bytes);
  return bytes;
}

/// Predicts for rows of zeros, which are tokens and codes too. Returns whether it did.
bool run(const Model& model) {
  static const std::vector<float> zeros(9 * static_cast<Index>(most_values));
  static constexpr std::int64_t starts[] = {0, 5, 9};
  if (model.network().work_per_row() > most_work) return false;
  std::map<std::string, Input> inputs;
  for (const Port& port : model.inputs()) {
    if (count_of(port.shape) > most_values) return false;
    const auto columns = static_cast<Index>(count_of(port.shape));
    const bool is_free = has_free_length(port.shape);
    const Matrix rows =
        Matrix::row_major(std::span(zeros).first((is_free ? 9 : 2) * columns), columns);
    inputs[port.name] = is_free ? Input(Sequences{rows, starts}) : rows;
  }
  try {
    return model.predict_named(inputs).size() == model.outputs().size();
  } catch (const std::invalid_argument&) {  // such as sequences that are too short for a window
    return false;
  }
}

}  // namespace

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): that is a failure
  if (argc < 2) return 1;
  const int runs = argc > 2 ? std::stoi(argv[2]) : 4000;
  set_num_threads(1);
  testing::Checks checks;

  std::vector<fs::path> originals;
  for (const auto& entry : fs::directory_iterator(argv[1])) {
    if (entry.path().extension() == ".safetensors") originals.push_back(entry.path());
  }
  std::ranges::sort(originals);
  Json layers;
  for (const fs::path& original : originals) {
    checks.expect(run(load(original)), original.string() + " runs as it is");
    const io::Container file = io::read_container(original);
    for (const Json& layer : file.record["lowered"]["layers"]) layers.push_back(layer);
  }

  const fs::path path =
      fs::temp_directory_path() / ("brisknet-fuzz-" + std::to_string(std::random_device()()));
  std::cout << "Each file is written to " << path << std::endl;  // NOLINT(performance-avoid-endl)
  Mutator mutator(argc > 3 ? std::stoull(argv[3]) : 0, layers);
  int broken = 0, invalid = 0, loaded = 0, predicted = 0;
  for (int i = 0; i < runs; ++i) {
    const auto change = static_cast<Change>(std::min<std::size_t>(mutator.below(10), 5));
    const fs::path& original = originals[mutator.below(originals.size())];
    fs::remove(path);  // some file systems flush a file that is written over
    std::ofstream(path, std::ios::binary)
        << changed_file(io::read_container(original), change, mutator);
    try {
      const Model model = load(path);
      ++loaded;
      predicted += run(model) ? 1 : 0;
    } catch (const LoadError& error) {
      const std::string message = error.what();
      const bool is_broken = message.find("restore a backup") != std::string::npos;
      ++(is_broken ? broken : invalid);
      checks.expect(message.starts_with("load: ") && message.size() < 1000 &&
                        (!is_broken || change <= Change::record_text),
                    message);
    } catch (const std::bad_alloc&) {
      ++invalid;
    }
  }
  fs::remove(path);
  std::cout << broken << " were broken, " << invalid << " invalid and " << loaded
            << " loaded, of which " << predicted << " predicted\n";
  checks.expect(std::min({broken, invalid, predicted}) > runs / 10, "each outcome is common");
  return checks.exit_code();
}
