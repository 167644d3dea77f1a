// Chooses what to split and what to bound again. No proof depends on these choices.
#pragma once

#include <algorithm>
#include <array>

#include "branch/confines.h"
#include "kernels/relax_neurons.h"

namespace newise {

struct Split {
  int node = -1, element = 0;
  double at = 0, score = 0;
};

// What a row gains from one neuron's chords, less the cost of moving the neuron's operand.
struct NeuronModel {
  std::array<double, 5> points, heights;
  double rest, stiffness;

  double best(int first, int last) const {
    double most = -kInfinity<double>;
    for (int left = first; left < last; ++left) {
      for (int right = left + 1; right <= last; ++right) {
        const double slope = (heights[right] - heights[left]) / (points[right] - points[left]);
        const double z = clamped(rest + slope / stiffness, points[left], points[right]);
        const double cost = stiffness * (z - rest) * (z - rest) / 2;
        most = larger(heights[left] + slope * (z - points[left]) - cost, most);
      }
    }
    return most;
  }
};

// Stands for a curve at an operand of a product.
struct OneFactor {};

// Calls visit(site, element, Curve{} or OneFactor{}).
template <class Visit>
void for_each_neuron(const Graph& graph, Visit visit) {
  for (const Site& site : graph.sites()) {
    const auto each = [&](auto curve) {
      for (int at = 0; at < graph[site.operand].shape.size(); ++at) visit(site, at, curve);
    };
    graph[site.node].is_curve() ? with_curve(graph[site.node].function, each) : each(OneFactor{});
  }
}

template <class Curve>
inline constexpr bool kHasCorner = std::same_as<Curve, Hinge>;

// What a row loses at z, apart from a constant, beyond what its line counts.
template <class Curve>
double beyond_line(Curve curve, double leak, const Trace& trace, Interval<double> range, double z) {
  if constexpr (std::same_as<Curve, OneFactor>) {
    // As under a parabola's chord, a factor's planes are furthest off in the middle of its range.
    // Halving that only halves the gap, so the parabola has half the depth.
    const double from_middle = z - (range.lower + range.upper) / 2;
    return trace.coefficient * from_middle * from_middle / width(range);
  } else if constexpr (kHasCorner<Curve>) {
    return trace.coefficient * (Hinge::at(z, leak) - trace.slope * z);
  } else {
    return trace.coefficient * (curve.at(z).value - trace.slope * z);
  }
}

// Marks an element as worth bounding again, without outranking any whose cost is known.
inline constexpr float kLeastImportance = 1e-30f;

// Sets what each element's width costs the margin whose traces these are: the gap between the lines
// that it feeds, times their coefficient. It is zero only where the lines are exact.
template <class T, class State>
void find_importance(const Graph& graph, const State& state, const std::vector<Trace>* traces,
                     Knowledge<T>& known) {
  known.importance.resize(graph.size());
  for (int node = 0; node < graph.size(); ++node)
    known.importance[node].assign(known.ranges[node].size(), 0);
  for_each_neuron(graph, [&]<class Curve>(const Site& site, int element, Curve) {
    const Interval<double> range = known.ranges[site.operand][element];
    if (kHasCorner<Curve> && (range.lower >= 0 || range.upper <= 0)) return;
    double gap = width(range);
    if constexpr (!std::same_as<Curve, OneFactor>) {
      const Layer<T>& layer = state[site.node];
      const double middle = (range.lower + range.upper) / 2 - state[site.operand].centre[element];
      gap = (layer.ceiling.slope[element] - layer.floor.slope[element]) * middle +
            (layer.ceiling.intercept[element] - layer.floor.intercept[element]);
    }
    const float weight = traces ? absolute((*traces)[site.first + element].coefficient) : 1;
    known.importance[site.operand][element] += larger(float(gap * weight), kLeastImportance);
  });
  for (int node = graph.output(); node > 0; --node) {
    std::vector<float>& theirs = known.importance[graph[node].operands[0]];
    const std::vector<float>& own = known.importance[node];
    switch (graph[node].operation) {
      case Operation::kMaxPool:
        for (float& each : theirs) each += kLeastImportance;
        break;
      case Operation::kActivation:  // A factor's range is only as narrow as its curve's operand's.
        if (graph.is_classic()) break;
        [[fallthrough]];
      case Operation::kScale:
        for (std::size_t at = 0; at < own.size(); ++at) theirs[at] += own[at];
        break;
      case Operation::kIndexMap:
        for (std::size_t at = 0; at < own.size(); ++at) {
          if (graph[node].source[at] >= 0) theirs[graph[node].source[at]] += own[at];
        }
        break;
      case Operation::kInput:
      case Operation::kDense:  // A sum is bounded by rows of its own, not from its operands'
                               // ranges.
      case Operation::kConvolution:
      case Operation::kMultiply:
      case Operation::kAdd:
        break;
    }
  }
}

inline bool divides(Interval<double> range, double at) {
  return range.lower < at && at < range.upper;
}

// The neuron whose two halves are estimated to gain the most. ReLU splits at zero, and a curve near
// the row's worst point, where that leaves no gap on either side.
template <class T>
Split choose_neuron(const Graph& graph, const Goal& goal, const Knowledge<T>& known,
                    const std::vector<Trace>& traces, double loss) {
  // The estimate is zero unless both halves gain, so a little of the importance decides then.
  constexpr double kTieBreak = 0.01;
  // Each half keeps this share of the range, so that a worst point at an end still shrinks both.
  constexpr double kLeastShare = 0.2;
  Split best;
  for_each_neuron(graph, [&]<class Curve>(const Site& site, int element, Curve curve) {
    const int from = site.operand;
    const Interval<double> range = known.ranges[from][element];
    const Trace& trace = traces[site.first + element];
    const double least = kLeastShare * width(range),
                 half = width((*goal.root_ranges)[from][element]) / 2;
    const double at = kHasCorner<Curve>
                          ? 0
                          : clamped<double>(trace.value, range.lower + least, range.upper - least);
    if (!divides(range, at) || trace.coefficient == 0) return;
    NeuronModel model{
        {range.lower, (range.lower + at) / 2, at, (at + range.upper) / 2, range.upper},
        {},
        clamped<double>(trace.value, range.lower, range.upper),
        loss / (half * half)};
    for (std::size_t point = 0; point < model.points.size(); ++point) {
      const double z = model.points[point];
      model.heights[point] =
          beyond_line(curve, graph[site.node].leak, trace, range, z) - trace.multiplier * z;
    }
    const double whole = model.best(0, 4);
    const auto gain = [&](double half_best) {
      return clamped(whole - half_best, 0.0, known.deficit);
    };
    const double score = std::sqrt(gain(model.best(0, 2)) * gain(model.best(2, 4))) +
                         kTieBreak * known.importance[from][element];
    if (score > best.score) best = {from, element, at, score};
  });
  return best;
}

// The width up to which a side is all but fixed: as short as 13 halvings would make the widest.
inline double fixed_width(const Box& box) { return 1e-4 * width(std::ranges::max(box, {}, width)); }

// Whether halving inputs is likely to finish.
template <class T>
bool few_vary(const Box& box, const Confines<T>& confines) {
  // Halving every side narrows every neuron at once, but takes 2^inputs domains.
  constexpr int kFew = 20;
  const double fixed = fixed_width(box);
  int varying = 0;
  for (std::size_t at = 0; at < box.size(); ++at) {
    varying += width(box[at]) > fixed && !confines.is_category(at, box[at]);
  }
  return varying <= kFew;
}

// The input that is most to blame for the widths of important elements, and then of the margin.
template <class T>
Split choose_input(const Box& box, const std::vector<double>& blame, const Cut<T>& cut,
                   const Confines<T>& confines) {
  // Narrower hidden ranges tighten every later row, so they outweigh the margin's own coefficient.
  constexpr double kOwnShare = 0.1;
  Split best;
  for (std::size_t at = 0; at < box.size(); ++at) {
    double middle = box[at].lower / 2 + box[at].upper / 2;
    if (confines.is_whole(at)) middle = std::floor(middle) + 0.5;
    const double own = cut.coefficients.empty() ? 0 : absolute(cut.coefficients[at]);
    // Where nothing is to blame, the last term picks the widest input.
    const double score =
        larger((blame[at] + kOwnShare * own) * width(box[at]), 0.0) + 1e-100 * width(box[at]);
    if (divides(box[at], middle) && score > best.score) best = {0, int(at), middle, score};
  }
  return best;
}

// No split of a neuron removes the gaps between whole numbers or between alternatives. Whether this
// split of an input removes enough of them to come first.
template <class T>
bool closes_gaps(const Box& box, Split split, const Cut<T>& cut, double loss,
                 const Confines<T>& confines) {
  constexpr double kLeastShare = 0.1;  // of what the margin's row gave up at the input
  if (split.node < 0 || cut.coefficients.empty()) return false;
  const double own = absolute(cut.coefficients[split.element]) * width(box[split.element]);
  return confines.separates(box, split.element, split.at) ||
         (confines.is_whole(split.element) && own > kLeastShare * loss);
}

// Loose ranges may reach a pole that the network does not, and halving the input that has been
// halved least shows that. Near a true pole it would never end, so the box keeps a share of its
// volume.
inline Split choose_near_pole(const Box& box, const Box& root) {
  constexpr double kLeastVolume = 0x1p-16;
  Split best;
  const double fixed = fixed_width(root);
  double volume = 1;
  for (std::size_t at = 0; at < box.size(); ++at) {
    const double middle = box[at].lower / 2 + box[at].upper / 2;
    if (width(root[at]) <= fixed || !divides(box[at], middle)) continue;
    const double share = width(box[at]) / width(root[at]);
    volume *= share;
    if (share > best.score) best = {0, int(at), middle, share};
  }
  return volume > kLeastVolume ? best : Split{};
}

}  // namespace newise
