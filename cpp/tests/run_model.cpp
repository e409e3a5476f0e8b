// run_model MODEL [FOLDER]: loads a model, for the Python tests that compare the two languages.
//
// It reads the n-th input from the folder's files input<n>.values and input<n>.starts, and writes
// the outputs likewise, with their classes. A refusal gives its message and the exit code 2.
#include <fstream>
#include <iostream>

#include "support.hpp"

namespace {

using namespace brisknet;
namespace fs = std::filesystem;

template <typename Value>
std::vector<Value> read(const fs::path& path) {
  std::vector<Value> values(fs::file_size(path) / sizeof(Value));
  std::ifstream(path, std::ios::binary)
      .read(reinterpret_cast<char*>(values.data()), std::ssize(values) * Index{sizeof(Value)});
  return values;
}

template <typename Value>
void write(const fs::path& path, const std::vector<Value>& values) {
  std::ofstream(path, std::ios::binary)
      .write(reinterpret_cast<const char*>(values.data()),
             std::ssize(values) * Index{sizeof(Value)});
}

void print(const std::vector<Port>& ports) {
  for (const Port& port : ports) {
    std::cout << port.name;
    for (const std::string& column : port.columns) std::cout << '\t' << column;
    std::cout << '\n';
  }
}

void predict(const Model& model, const fs::path& folder) {
  std::vector<std::vector<double>> values(model.inputs().size());
  std::vector<std::vector<std::int64_t>> starts(model.inputs().size());
  std::map<std::string, Input> inputs;
  for (std::size_t i = 0; i < model.inputs().size(); ++i) {
    const Port& port = model.inputs()[i];
    const std::string stem = "input" + std::to_string(i);
    values[i] = read<double>(folder / (stem + ".values"));
    const Matrix matrix = Matrix::row_major(values[i], std::abs(testing::size_of(port.shape)));
    inputs[port.name] = matrix;
    if (!has_free_length(port.shape)) continue;
    starts[i] = read<std::int64_t>(folder / (stem + ".starts"));
    inputs[port.name] = Sequences{matrix, starts[i]};
  }
  const std::map<std::string, Prediction> predictions = model.predict_named(inputs);
  for (std::size_t i = 0; i < model.outputs().size(); ++i) {
    const Prediction& prediction = predictions.at(model.outputs()[i].name);
    const std::string stem = "output" + std::to_string(i);
    write(folder / (stem + ".shape"), prediction.shape);
    write(folder / (stem + ".values"), prediction.values);
    write(folder / (stem + ".starts"), prediction.starts);
    if (prediction.threshold || prediction.shape.back() > 1)
      write(folder / (stem + ".classes"), prediction.classes());
  }
}

}  // namespace

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): any other is a failure
  if (argc < 2) return 1;
  try {
    const Model model = load(argv[1]);
    std::cout << build_info().isa << '\n';
    print(model.inputs());
    print(model.outputs());
    if (argc > 2) predict(model, argv[2]);
  } catch (const LoadError& error) {
    std::cerr << error.what();
    return 2;
  }
}
