// Uses cuts to narrow the input's box, and the bounds of hidden rows.
#pragma once

#include <span>

#include "branch/domain.h"
#include "kernels/ball.h"

namespace newise {

// A sum of products in float64, with a bound on its exact value.
class CheckedSum {
 public:
  explicit CheckedSum(double start) : total_(start), size_(absolute(start)) {}

  void add(double left, double right) {
    total_ += left * right;
    size_ += absolute(left * right);
    ++terms_;
  }

  double upper() const {
    const double error = 2 * accumulated_error<double>(terms_ + 1.0) * size_;
    return checked_upper(above(total_ + (error + 2.0 * terms_ * kTiny<double>)));
  }

 private:
  double total_, size_;
  int terms_ = 0;
};

// A row as it reaches the input, as a function of the input's values and not of their offsets.
template <class T>
Cut<T> form_of(const Layer<T>& input, Block<T> block, std::size_t pitch, int row,
               CheckedSum constant) {
  Cut<T> form{std::vector<T>(input.shape.size())};
  block.window.for_each(input.shape, [&](int slot, int element, Place) {
    form.coefficients[element] = block.data[slot * pitch + row];
    constant.add(-form.coefficients[element], input.centre[element]);
  });
  form.constant = constant.upper();
  return form;
}

// No single input can give up more than the cut has to spare at the box's best corner. Returns
// whether anything is left.
template <class T>
bool clip(Box& box, const Cut<T>& cut) {
  CheckedSum best(cut.constant);
  for (std::size_t at = 0; at < box.size(); ++at) {
    best.add(cut.coefficients[at], cut.coefficients[at] > 0 ? box[at].upper : box[at].lower);
  }
  const double spare = best.upper();
  if (spare < 0) return false;
  for (std::size_t at = 0; at < box.size(); ++at) {
    const double coefficient = cut.coefficients[at], room = above(spare / absolute(coefficient));
    if (coefficient > 0) narrow(box[at], {below(box[at].upper - room), box[at].upper});
    if (coefficient < 0) narrow(box[at], {box[at].lower, above(box[at].lower + room)});
  }
  return true;
}

// A cut in offsets from the input's centre, for rows that reach only a window of the input.
template <class T>
class LocalCut {
 public:
  LocalCut(const Cut<T>& cut, const Layer<T>& input, double sum_error)
      : coefficients(cut.coefficients.data()),
        input_(input),
        sum_error_(sum_error),
        best_(cut.constant) {
    for (int at = 0; at < input.shape.size(); ++at) {
      best_.add(coefficients[at], input.centre[at]);
      best_.add(coefficients[at], corner(at));
      // Pays for rounding a multiple of this coefficient.
      const double reach = larger(input.ceiling.intercept[at], -input.floor.intercept[at]);
      best_.add(2 * kRoundoff<T> * absolute(double(coefficients[at])), reach);
    }
  }

  // The constant, with the inputs outside the window at their best, and charged for a row's sum.
  T constant(const Window& window) const {
    CheckedSum sum = best_;
    window.for_each(input_.shape,
                    [&](int, int at, Place) { sum.add(-coefficients[at], corner(at)); });
    const double value = sum.upper();
    return T(above<T>(value + sum_error_ * absolute(value)));
  }

  const T* coefficients;

 private:
  double corner(int at) const {
    return coefficients[at] > 0 ? input_.ceiling.intercept[at] : input_.floor.intercept[at];
  }

  const Layer<T>& input_;
  double sum_error_;
  CheckedSum best_;
};

// Adds a multiple of a cut to each row. Any multiple that is not negative keeps a row an upper
// bound; the best is the one at which the row's worst input just meets the cut.
template <class T>
struct AddCut {
  static constexpr bool kVectorised = true;
  Layer<T> input;
  Block<T> block, scratch;
  Ball ball;
  const T* cut;
  T constant;
  T* totals;
  T* multiples;  // gets those that were chosen, unless it is null

  template <class V>
  NEWISE_INLINE void run(Lanes lanes) const {
    const V multiple = best_multiple<V>(lanes);
    if (multiples) store(multiples + lanes.column, multiple);
    Sum<V> sizes;
    for_each<V>(lanes, [&](std::size_t own, V coefficient, T slope, T low, T high) NEWISE_LAMBDA {
      const V sum = coefficient + multiple * slope;
      store(block.data + own, sum);
      sizes.add(absolute(sum) * larger(high, -low));
    });
    // One roundoff pays for the additions, and the others for forming and adding this payment.
    // The total is rounded upward, so that a row may take any number of cuts.
    const V paid = above(load<V>(totals + lanes.column) + sizes.total() * (3 * kRoundoff<T>));
    store(totals + lanes.column, above(paid + multiple * constant));
  }

 private:
  template <class V, class Visit>
  NEWISE_INLINE void for_each(Lanes lanes, Visit visit) const {
    block.window.for_each(input.shape, [&](int slot, int element, Place) NEWISE_LAMBDA {
      visit(lanes.at(slot), load<V>(block.data + lanes.at(slot)), cut[element],
            input.floor.intercept[element], input.ceiling.intercept[element]);
    });
  }

  // Bisects the logarithm, and stays on the side where the bound is still falling.
  template <class V>
  NEWISE_INLINE V best_multiple(Lanes lanes) const {
    V row_size{}, best{};
    T cut_size = 0;
    for_each<V>(lanes, [&](std::size_t, V coefficient, T slope, T low, T high) NEWISE_LAMBDA {
      row_size += absolute(coefficient) * (high - low);
      cut_size += absolute(slope) * (high - low);
    });
    if (!(cut_size > 0)) return best;
    V multiple = clamped(row_size / cut_size, V{}, splat<V>(1e15));
    T factor = 16;
    for (int step = 0, steps = block.window.size() > 64 ? 7 : 10; step < steps; ++step) {
      const auto falling = spare_at_worst_input(lanes, multiple) < T(0);
      best = falling ? multiple : best;
      multiple *= falling ? splat<V>(factor) : splat<V>(1 / factor);
      factor = std::sqrt(factor);
    }
    return best;
  }

  template <class V>
  NEWISE_INLINE V spare_at_worst_input(Lanes lanes, V multiple) const {
    V spare = splat<V>(constant);
    if (ball.norm == Norm::kInfinity) {
      for_each<V>(lanes, [&](std::size_t, V coefficient, T slope, T low, T high) NEWISE_LAMBDA {
        spare += slope * (coefficient + multiple * slope > T(0) ? splat<V>(high) : splat<V>(low));
      });
      return spare;
    }
    for_each<V>(lanes, [&](std::size_t own, V coefficient, T slope, T, T) NEWISE_LAMBDA {
      store(scratch.data + own, coefficient + multiple * slope);
    });
    BallRows<T, V>(input, scratch, lanes, ball.norm)
        .replace_by_worst_point(splat<V>(ball.radii[0]), ball.limited);
    for_each<V>(lanes, [&](std::size_t own, V, T slope, T, T)
                           NEWISE_LAMBDA { spare += slope * load<V>(scratch.data + own); });
    return spare;
  }
};

}  // namespace newise
