#include "graph/lengths.hpp"

#include <algorithm>
#include <bit>
#include <numeric>
#include <stdexcept>

namespace brisknet::BRISKNET_VARIANT {
namespace {

Index power_of_two_from(Index length) {
  constexpr Index least = 16;  // shorter sequences need no programs of their own
  return static_cast<Index>(std::bit_ceil(static_cast<std::size_t>(std::max(length, least))));
}

[[noreturn]] void refuse_row(Index row, Index length, const std::string& cause) {
  throw std::invalid_argument(std::string("row ").append(std::to_string(row)).append(" has ") +
                              std::to_string(length) + " steps" + cause);
}

}  // namespace

Index Lengths::add_input(Index input) {
  classes_.push_back({.input = input});
  return classes() - 1;
}

Index Lengths::add_call(std::span<const Index> input_classes, const Inferred& inferred,
                        const std::string& layer) {
  Index first = absent;
  for (const Index other : input_classes) {
    if (first == absent) first = other;
    if (other != absent && other != first)
      requirements_.push_back({first, INT32_MAX, other, layer});
  }
  if (first == absent) return absent;
  if (inferred.longest < INT32_MAX)
    requirements_.push_back({first, inferred.longest, first, layer});
  if (!has_free_length(inferred.output)) return absent;
  if (!inferred.length) return first;
  classes_.push_back({.parent = first, .rule = inferred.length, .layer = layer});
  return classes() - 1;
}

void Lengths::measure(std::span<const Input> inputs, Index row, Index* lengths,
                      Index stride) const {
  for (Index i = 0; i < classes(); ++i) {
    const Class& own = classes_[i];
    lengths[i * stride] = own.rule ? own.rule(lengths[own.parent * stride])
                                   : std::get<Sequences>(inputs[own.input]).length(row);
  }
}

void Lengths::check(std::span<const Index> lengths, Index row) const {
  for (Index i = 0; i < classes(); ++i) {
    const Class& own = classes_[i];
    if (lengths[i] > INT32_MAX) refuse_row(row, lengths[i], ", and the limit is 2,147,483,647.");
    if (lengths[i] > 0) continue;
    if (!own.rule)
      refuse_row(row, lengths[i], ". Leave it out, or give it one step that stands for nothing.");
    refuse_row(row, lengths[own.parent],
               " at " + own.layer +
                   ", too few for its window. Leave the row out, or use padding=\"same\".");
  }
  for (const auto& [subject, longest, other, layer] : requirements_) {
    if (lengths[subject] > longest) {
      refuse_row(row, lengths[subject],
                 " at " + layer + ", which takes at most " + std::to_string(longest) +
                     ". Cut the row short, or build the layer for longer ones.");
    }
    if (lengths[subject] != lengths[other]) {
      refuse_row(row, lengths[subject],
                 " in one input of " + layer + " and " + std::to_string(lengths[other]) +
                     " in another. They must be equal; to join sequences of different lengths, "
                     "pool them first.");
    }
  }
}

Lengths::Survey Lengths::survey(std::span<const Input> inputs, Selection rows) const {
  if (classes_.empty()) return {};
  Survey found{.capacity = 0,
               .totals = std::vector<Index>(classes()),
               .rows_by_size = std::vector<Index>(32)};
  std::vector<Index> lengths(classes());
  for (Index i = 0; i < rows.count; ++i) {
    measure(inputs, rows[i], lengths.data(), 1);
    check(lengths, rows[i]);
    const Index longest = std::ranges::max(lengths);
    found.capacity = std::max(found.capacity, longest);
    ++found.rows_by_size[std::bit_width(static_cast<std::size_t>(longest - 1))];
    std::ranges::transform(found.totals, lengths, found.totals.begin(), std::plus{});
  }
  found.capacity = power_of_two_from(found.capacity);
  found.typical =
      power_of_two_from(std::ranges::max(found.totals) / std::max<Index>(rows.count, 1));
  return found;
}

Index Lengths::Survey::full_rows(Index batch_rows) const {
  if (totals.empty()) return batch_rows;
  Index steps = 0;
  for (Index bits = std::ssize(rows_by_size) - 1, left = batch_rows; bits >= 0; --bits) {
    const Index taken = std::min(left, rows_by_size[bits]);
    steps += taken << bits;
    left -= taken;
  }
  // Rounded up, so that one program serves many sets of data.
  return std::min(
      batch_rows,
      static_cast<Index>(std::bit_ceil(static_cast<std::size_t>(ceil_div(steps, capacity)))));
}

void Lengths::write_starts(std::span<const Input> inputs, Selection rows, Index* starts) const {
  const Index stride = rows.count + 1;
  for (Index i = 0; i < rows.count && !classes_.empty(); ++i)
    measure(inputs, rows[i], starts + i + 1, stride);
  for (Index* own = starts; own < starts + classes() * stride; own += stride) {
    own[0] = 0;
    std::partial_sum(own, own + stride, own);
  }
}

std::vector<Index> Lengths::starts(std::span<const Input> inputs, Selection rows,
                                   Index lengths) const {
  const Index stride = rows.count + 1;
  std::vector<Index> all(classes() * stride);
  write_starts(inputs, rows, all.data());
  return {all.begin() + lengths * stride, all.begin() + (lengths + 1) * stride};
}

}  // namespace brisknet::BRISKNET_VARIANT
