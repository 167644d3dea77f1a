// The visitor for a domain's margins. Lines hold only inside each neuron's range, but the input's
// region knows nothing of a narrowed range. Lagrange multipliers make a row pay for leaving it.
#pragma once

#include "branch/narrowing.h"
#include "walk/notes.h"

namespace newise {

// multiplier * (offset - end) is not negative at a witness, if a positive multiplier takes the
// range's lower end and a negative one its upper end. So it may be added to any row.
template <class T>
struct AddMultipliers {
  static constexpr bool kVectorised = true;
  Layer<T> operand;
  Block<T> block;
  const T* multipliers;
  double sum_error;
  T* totals;

  template <class V>
  NEWISE_INLINE void run(Lanes lanes) const {
    Sum<V> sum;
    block.window.for_each(operand.shape, [&](int slot, int element, Place) NEWISE_LAMBDA {
      const V multiplier = load<V>(multipliers + lanes.at(slot));
      if (!any(multiplier != T(0))) return;
      const V merged = load<V>(block.data + lanes.at(slot)) + multiplier;
      store(block.data + lanes.at(slot), merged);
      const Interval<double> range = operand.template offsets<double>(element);
      const double charge = 2 * sum_error * range.magnitude();
      const V lower = splat<V>(below<T>(range.lower - charge));
      const V upper = splat<V>(above<T>(range.upper + charge));
      // The second term pays for the addition, as at a fork.
      sum.add(-multiplier * (multiplier > T(0) ? lower : upper) +
              absolute(merged) * T(above<T>(2.0 * kRoundoff<T> * range.magnitude())));
    });
    add_to(totals + lanes.column, sum.total());
  }
};

// Averages the operand's offsets at the worst inputs, and raises the multiplier of any end that
// they cross. Moving an offset by d costs a row about loss * (d / h)^2 / 2, where h is half its
// range over the whole region and `loss` is what the row gave up at the input. That scales the
// step.
template <class T>
struct MoveMultipliers {
  static constexpr bool kVectorised = true;
  Layer<T> operand;
  Block<T> values;
  const Interval<double>* root_ranges;
  const T* steps;
  T rate;
  T *multipliers, *means;

  template <class V>
  NEWISE_INLINE void run(Lanes lanes) const {
    const V step = 4 * load<V>(steps + lanes.column);
    values.window.for_each(operand.shape, [&](int slot, int element, Place) NEWISE_LAMBDA {
      const std::size_t own = lanes.at(slot);
      const V offset = load<V>(values.data + own), mean = load<V>(means + own);
      store(means + own, mean + rate * (offset - mean));
      const T span = T(width(root_ranges[element]));
      const V pace = step * (1 / (span * span + kTiny<T>)), old = load<V>(multipliers + own);
      const V at_lower = larger(old + pace * (T(operand.lower[element]) - offset), V{});
      const V at_upper = smaller(old + pace * (T(operand.upper[element]) - offset), V{});
      store(multipliers + own, at_lower + at_upper);
    });
  }
};

template <class Device, class T>
class MarginLines : public OwnLines<Device, T> {
  using Own = OwnLines<Device, T>;
  using Own::graph;
  using Own::state_;
  using Own::tile_;
  enum Kept { kPositions, kSlopes, kMultipliers = 3, kMeans, kCoefficients };

 public:
  using Held = typename Own::Held;

  MarginLines(Tile<Device, T>& tile, const Goal& goal, std::span<const LocalCut<T>> constraints)
      : Own(tile), goal_(goal), constraints_(constraints), before_input_(rows()), steps_(rows()) {
    for (const Site& site : graph().sites()) {
      for (Kept which : {kMultipliers, kMeans}) {
        tile.device().clear(kept(site, which), rows() * graph()[site.operand].shape.size());
      }
    }
  }

  void activation(int node, Block<T> block) {
    tile_.launch(CopyRows<T>{block.window, block, {tile_.kept(node, kCoefficients), block.window}});
    Own::activation(node, block);
    add_multipliers(node, 0, block);
  }

  void product(int node, Block<T> block, Sides<T> factors) {
    Own::product(node, block, factors);
    for (int side : {0, 1}) add_multipliers(node, side, factors[side]);
  }

  void input(Held block) {
    add_cuts<Device, T>(tile_, block, constraints_);
    std::copy_n(tile_.totals(), rows(), before_input_.begin());
    Own::input(std::move(block));
  }

  void activation_values(int node, Block<T> values) {
    move_multipliers(node, 0, values);
    Own::activation_values(node, values);
  }

  void product_values(int node, Sides<T> factors, Block<T> to) {
    for (int side : {0, 1}) move_multipliers(node, side, factors[side]);
    Own::product_values(node, factors, to);
  }

  // Each row has its own pace for the multipliers.
  void improve(int step, std::span<const T> paces) {
    for (std::size_t row = 0; row < rows(); ++row) {
      steps_[row] = goal_.splits_inputs ? 0 : paces[row] * loss(row);
    }
    Own::improve(Own::rate_of(step), *this);
  }

  // After a walk: the coefficients at the input, the total before them, and what they added.
  Held& at_input() { return this->at_input_; }
  T before_input(int row) const { return before_input_[row]; }
  T loss(int row) const { return absolute(tile_.totals()[row] - before_input_[row]); }

  // After a walk, as an entry with this one row.
  Entry choices(int row, int name) const {
    Entry entry{Entry::Kind::kCuts, -1, {name}};
    for_met_neurons(tile_, [&](int node, int neuron, int slot) {
      entry.neurons.push_back(neuron);
      entry.slopes.push_back(tile_.kept(node, kSlopes)[slot * rows() + row]);
      if (goal_.splits_inputs) return;
      entry.multipliers.push_back(tile_.kept(node, kMultipliers)[slot * rows() + row]);
    });
    return entry;
  }

  std::vector<Trace> traces(int row) {
    std::vector<Trace> traces(graph().site_elements());
    for (const Site& site : graph().sites()) {
      const bool is_curve = graph()[site.node].is_curve();
      for_elements(site, row, [&](int element, std::size_t own) {
        const auto at = [&](Kept which) { return float(kept(site, which)[own]); };
        traces[site.first + element] = {at(kPositions), at(kMultipliers),
                                        float(state_[site.operand].centre[element] + at(kMeans)),
                                        is_curve ? at(kCoefficients) : 0,
                                        is_curve ? at(kSlopes) : 0};
      });
      if (!is_curve) weigh_factor(site, row, traces.data() + site.first);
    }
    return traces;
  }

  // After a first walk, moves a row to where an earlier visit ended.
  void resume(int row, const std::vector<Trace>& traces) {
    for (const Site& site : graph().sites()) {
      const Node& node = graph()[site.node];
      const bool is_hinge = node.is_curve() && shape_of(node.function) == CurveShape::kHinge;
      const Layer<T>& operand = state_[site.operand];
      for_elements(site, row, [&](int element, std::size_t own) {
        const Trace& trace = traces[site.first + element];
        const Interval<double> range = operand.template offsets<double>(element);
        const double mean =
            clamped(trace.value - operand.centre[element], range.lower, range.upper);
        const double position = is_hinge ? trace.position : (mean - range.lower) / width(range);
        kept(site, kPositions)[own] = T(clamped(position, 0.0, 1.0));
        kept(site, kMultipliers)[own] = trace.multiplier;
        kept(site, kMeans)[own] = T(mean);
      });
    }
    this->has_positions_ = true;
  }

 private:
  std::size_t rows() const { return tile_.grid().columns(); }
  T* kept(const Site& site, Kept which) const { return tile_.kept(site.node, which, site.side); }

  void add_multipliers(int node, int side, Block<T> block) {
    if (goal_.splits_inputs) return;
    tile_.launch(AddMultipliers<T>{state_[graph()[node].operands[side]], block,
                                   tile_.kept(node, kMultipliers, side), tile_.model().sum_error(),
                                   tile_.totals()});
  }

  void move_multipliers(int node, int side, Block<T> values) {
    const int operand = graph()[node].operands[side];
    tile_.launch(MoveMultipliers<T>{
        state_[operand], values, (*goal_.root_ranges)[operand].data(), steps_.data(), this->rate_,
        tile_.kept(node, kMultipliers, side), tile_.kept(node, kMeans, side)});
  }

  // A term's planes are as far from it as the product of its factors' radii.
  void weigh_factor(const Site& site, int row, Trace* traces) const {
    const Factors<T> factors = state_.factors(site.node);
    const Window& window = tile_.window(site.node);
    const T* coefficients = this->coefficients(site.node);
    const int other = 1 - site.side;
    window.for_each(Shape{}, [&](int slot, int, Place place) {
      const T size = absolute(coefficients[slot * rows() + row]);
      factors.pairing.for_terms(window, place, [&](Term term) {
        traces[term.elements[site.side]].coefficient +=
            float(size * factors.sides[other].radius[term.elements[other]]);
      });
    });
  }

  // Calls visit(element, the row's place for it in a kept array).
  template <class Visit>
  void for_elements(const Site& site, int row, Visit visit) const {
    tile_.window(site).for_each(graph()[site.operand].shape, [&](int slot, int element, Place) {
      visit(element, slot * rows() + row);
    });
  }

  const Goal& goal_;
  std::span<const LocalCut<T>> constraints_;
  std::vector<T> before_input_, steps_;
};

}  // namespace newise
