// Prints what a saved model predicts for the rows of numbers on the standard input, a row a line.
// The model must have one input and one output, both of fixed shapes.
#include <brisknet/brisknet.hpp>
#include <functional>
#include <iostream>
#include <limits>
#include <numeric>
#include <vector>

namespace bk = brisknet;

namespace {

bk::Index size_of(const bk::Shape& shape) {
  return std::reduce(shape.begin(), shape.end(), bk::Index{1}, std::multiplies{});
}

void predict(const char* path) {
  const bk::Model model = bk::load(path);

  std::vector<double> numbers;
  for (double number = 0; std::cin >> number;) numbers.push_back(number);
  const bk::Index columns = size_of(model.inputs()[0].shape);
  if (!std::cin.eof() || std::ssize(numbers) % columns != 0)
    throw std::invalid_argument("each row needs " + std::to_string(columns) + " numbers");

  const bk::Prediction prediction = model.predict(bk::Matrix::row_major(numbers, columns));

  std::cout.precision(std::numeric_limits<double>::max_digits10);
  bk::Index written = 0;
  for (const double value : prediction.values)
    std::cout << value << (++written % size_of(prediction.shape) == 0 ? '\n' : ' ');
}

}  // namespace

int main(int argc, char** argv) {
  try {
    if (argc != 2) throw std::invalid_argument("usage: predict MODEL < ROWS");
    predict(argv[1]);
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
