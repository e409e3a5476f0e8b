// test_model FOLDER: what a loaded model makes of good and bad arguments. FOLDER is tests/format_2.
#include <limits>

#include "support.hpp"

namespace {

using namespace brisknet;
using testing::Checks;
namespace fs = std::filesystem;

template <typename Error = std::invalid_argument, typename Function>
void expect_error(Checks& checks, const std::string& words, Function function) {
  std::string message = "no error";
  try {
    static_cast<void>(function());
  } catch (const Error& error) {
    message = error.what();
  }
  checks.expect(message.find(words) != std::string::npos, words + ", but got: " + message);
}

void check_rows(Checks& checks, const Model& model) {
  std::vector<double> values = testing::random_values(15, 1);
  const Matrix rows = Matrix::row_major(values, 5);
  const Prediction prediction = model.predict(rows);
  checks.expect(prediction.values == testing::predictions(model.network(), rows),
                "the model predicts as its network does");
  checks.expect(model.predict_named({{"input", rows}}).at("output").values == prediction.values,
                "a name changes nothing");
  checks.expect(model.predict(Matrix::row_major(std::vector<float>(), 5)).values.empty(),
                "no rows give no values");
  expect_error(checks, "'input' takes 5 values in each row, but got 3",
               [&] { return model.predict(Matrix::row_major(values, 3)); });
  for (const Index columns : {0, 4})
    expect_error(checks, "whole rows",
                 [&] { return Matrix::row_major(std::vector<float>(7), columns); });
  expect_error(checks, "Pass a Matrix", [&] { return model.predict(Sequences{rows, {}, 1}); });
  values[7] = std::numeric_limits<double>::quiet_NaN();
  expect_error<NonFiniteInput>(checks, "row 1, column 2", [&] { return model.predict(rows); });
}

void check_names(Checks& checks, const Model& model) {
  const std::vector<float> values(60);
  const Matrix images = Matrix::row_major(values, 30), extra = Matrix::row_major(values, 4);
  expect_error(checks, "maps 'image', 'extra' to 'kind', 'price'. Use predict_named",
               [&] { return model.predict(images); });
  expect_error(checks, "exactly the inputs 'image', 'extra'",
               [&] { return model.predict_named({{"image", images}, {"other", extra}}); });
  expect_error(checks, "'extra' has 15 rows, but the first has 2",
               [&] { return model.predict_named({{"image", images}, {"extra", extra}}); });
}

void check_tokens(Checks& checks, const Model& model) {
  std::vector<int> tokens{1, 2, 3, 4, 5};
  std::vector<std::int64_t> starts{0, 2, 5};
  const Sequences rows{Matrix::row_major(tokens, 1), starts};
  const Prediction prediction = model.predict(rows);
  checks.expect(prediction.starts == starts && prediction.classes().size() == 5,
                "each step has a class");
  expect_error(checks, "Pass Sequences", [&] { return model.predict(rows.steps); });
  tokens[3] = 11;
  expect_error<BadToken>(checks, "token", [&] { return model.predict(rows); });
  starts.back() = 500;
  expect_error(checks, "must rise from 0", [&] { return model.predict(rows); });
}

void check_classes(Checks& checks) {
  const auto classes = [](Index channels, std::vector<double> values,
                          std::optional<double> threshold = {}) {
    return Prediction{{channels}, std::move(values), {}, threshold}.classes();
  };
  const double infinity = std::numeric_limits<double>::infinity();
  checks.expect(classes(2, {1, 2, 3, 3, 0, -infinity}) == Shape{1, 0, 0}, "the first largest");
  checks.expect(classes(1, {0.4, 0.5}, 0.5) == Shape{0, 1}, "a threshold is reached");
  expect_error<std::domain_error>(checks, "names no class", [&] { return classes(1, {1}); });
  for (const double bad : {infinity, std::numeric_limits<double>::quiet_NaN()})
    expect_error<std::domain_error>(checks, "not finite", [&] { return classes(2, {1, bad}); });
}

}  // namespace

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): that is a failure
  if (argc != 2) return 1;
  const fs::path folder = argv[1];
  Checks checks;
  check_rows(checks, load(folder / "table.safetensors"));
  check_names(checks, load(folder / "two_inputs_and_outputs.safetensors"));
  check_tokens(checks, load(folder / "text_of_any_length.safetensors"));
  check_classes(checks);
  expect_error<LoadError>(checks, "absent cannot be opened",
                          [&] { return load(folder / "absent"); });
  expect_error<LoadError>(checks, "it is not a file", [&] { return load(folder); });
  expect_error(checks, "a port of the same shape", [] {
    return Model(Network::create(Graph::stack({2}, {testing::dense(3)})), {{"x", {2}}},
                 {{"y", {4}}});
  });
  return checks.exit_code();
}
