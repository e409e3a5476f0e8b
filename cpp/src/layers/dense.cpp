#include "layers/dense.hpp"

#include <algorithm>

#include "kernels/product.hpp"

namespace brisknet::BRISKNET_VARIANT {
namespace {

bool is_narrow(Index inputs, Index units) {
  constexpr Index horizontal_sum = 6;  // in multiply-adds
  const Index as_dots = units * (ceil_div(inputs, lanes) + horizontal_sum);
  return units < 2 * lanes && 10 * as_dots < 9 * inputs * ceil_div(units, lanes);
}

Index count_input_parts(Index inputs, Index batch_rows) {
  // The parts' products cross between cores in place of the weights, so they must be far smaller.
  if (batch_rows < 2 || batch_rows > 128 || inputs < std::max<Index>(256, 4 * batch_rows)) return 1;
  return inputs < 1024 ? 2 : 4;
}

/// One row takes as long as reading W does, so skip the rows of W that meet a zero, such as half of
/// those behind a ReLU. The bits are those of `product`.
void multiply_one_row(const Real* row, ConstBlock weights, const Real* bias, Block z) {
  constexpr Index capacity = 512;
  Entry entries[capacity];
  copy({bias, 1, z.columns, 0}, z);
  for (Index first = 0; first < weights.rows; first += capacity) {
    Index count = 0;
    for (Index i = first; i < std::min(first + capacity, weights.rows); ++i) {
      const Index k = multiplies_pairs ? std::min(i ^ 1, weights.rows - 1) : i;  // as `fma_pairs`
      entries[count] = {k, row[k]};
      count += row[k] != 0 ? 1 : 0;
    }
    add_sparse_product({entries, static_cast<std::size_t>(count)}, weights, z.data);
  }
}

}  // namespace

DenseNode::DenseNode(const Dense& dense, const Site& site)
    : Node(site, site.given.with_one_line()) {
  const Index inputs = input.width();
  const Index units = dense.units;
  require(units >= 1 && units <= INT32_MAX, "a dense layer needs from 1 to 2^31 - 1 units");
  output = {Shape{1, 1, units}};

  const bool transposed = is_narrow(inputs, units);
  // Threads exchange either each slice's partial gradient or the whole batch's input and delta.
  const bool sliced = site.slices * inputs <= site.batch_rows * (inputs + units) / units;
  parameters = {{.role = Parameter::weights,
                 .rows = transposed ? units : inputs,
                 .columns = transposed ? inputs : units,
                 .fan_out = units,
                 .transposed = transposed,
                 .sliced = sliced},
                {Parameter::bias, 1, units}};
  work_per_row = parameters[0].rows * padded(parameters[0].columns);
  linear = fuses_gate = true;
  divisible = !transposed;
  if (divisible && learns && !sliced && !site.sparse) {
    input_parts = count_input_parts(inputs, site.batch_rows);
  }
  if (input_parts > 1) memo_size = stride_for(input_parts * padded(units));
  fuses_relu = divisible && input_parts == 1;
}

Block DenseNode::part_product(const Work& work, Index part) const {
  return {work.memo + part * padded(output.width()), work.rows, output.width(), memo_size};
}

void DenseNode::multiply_parts(const Work& work) const {
  // With more threads than parts, those on one part divide its units.
  const Index per_part = std::max<Index>(1, work.share.count / input_parts);
  const Share parts{work.share.index / per_part, std::min(work.share.count, input_parts)};
  const auto [first, count] = Share{work.share.index % per_part, per_part}.columns(output.width());
  if (parts.index >= parts.count || count == 0) return;
  const ConstBlock weights = parameters[0].in(work.step.weights).middle_columns(first, count);
  for (Index part = parts.begin(input_parts); part < parts.end(input_parts); ++part) {
    const Share::Columns inputs = Share{part, input_parts}.columns(input.width());
    product(Strided::rows_of(work.input).from(0, inputs.first),
            {weights.middle_rows(inputs.first, inputs.count)},
            part_product(work, part).middle_columns(first, count),
            {.bias = part == 0 ? row_of(1, work.step.weights) + first : nullptr});
  }
}

Block DenseNode::forward(const Work& work) const {
  const ConstBlock weights = parameters[0].in(work.step.weights);
  const Real* const bias = row_of(1, work.step.weights);
  if (input_parts > 1) {
    sum_blocks(part_product(work, 0), input_parts, padded(output.width()), work.output);
    return work.output;
  }
  if (narrow()) {
    narrow_product(work.input, weights, bias, work.output);
    return work.output;
  }
  const auto [first, count] = work.share.columns(weights.columns);
  const Block z = work.output.middle_columns(first, count);
  if (count == 0) return z;
  if (work.rows == 1) {
    multiply_one_row(work.input.data, weights.middle_columns(first, count), bias + first, z);
    if (has_relu()) activation->apply(z, nullptr, 0, nullptr);
  } else {
    product(Strided::rows_of(work.input), {weights.middle_columns(first, count)}, z,
            {.bias = bias + first, .relu = has_relu()});
  }
  return z;
}

void DenseNode::backward(const Work& work) {
  if (learns && work.share.index == 0) {
    work.for_each_segment([&](const Segment& segment) {
      const Block delta = segment.lines_of(work.delta, output);
      sum_rows(delta, work.partial(parameters[1], segment.slice).data, segment.accumulate());
      if (!parameters[0].sliced) return;
      weight_gradient(segment.lines_of(work.input, input), delta, 0,
                      work.partial(parameters[0], segment.slice), segment.accumulate());
    });
  }
  const auto [first, count] = work.share.columns(input.width());
  if (work.input_delta.data == nullptr || count == 0) return;
  const ConstBlock weights = parameters[0].in(work.step.weights);
  const Right transposed_weights = narrow() ? Right{weights.middle_columns(first, count)}
                                            : Right{weights.middle_rows(first, count), true};
  product(Strided::rows_of(work.delta), transposed_weights,
          work.input_delta.middle_columns(first, count), {.gate = work.input_gate.shifted(first)});
}

void DenseNode::batch_gradient(const Work& work, Index first_row, Block to) const {
  weight_gradient(work.input, work.delta, first_row, to, false);
}

void DenseNode::weight_gradient(ConstBlock in, ConstBlock delta, Index first_row, Block to,
                                bool accumulate) const {
  product(Strided::columns_of(narrow() ? delta : in).from(first_row, 0), {narrow() ? in : delta},
          to, {.accumulate = accumulate});
}

NodePointer make_node(const Dense& dense, const Site& site) {
  return site.sparse ? make_sparse_dense(dense, site) : std::make_unique<DenseNode>(dense, site);
}

}  // namespace brisknet::BRISKNET_VARIANT
