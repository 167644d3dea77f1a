// A domain is a set of inputs that may still hold a witness: a point where every margin of one
// clause is at most zero. All that a domain knows is true of its witnesses, and need not be true of
// its other points. So a contradiction shows that there is none. A point where the network is
// undefined counts as a witness: no margin is bounded, so no cut is made, while there may be one.
#pragma once

#include <memory>
#include <vector>

#include "branch/pacing.h"
#include "graph/graph.h"
#include "journal.h"
#include "math/rounding.h"

namespace newise {

using Box = std::vector<Interval<double>>;

inline double width(Interval<double> range) { return range.upper - range.lower; }

// Whether anything is left. A NaN narrows nothing, and empties nothing.
inline bool narrow(Interval<double>& range, Interval<double> limits) {
  range = {larger(limits.lower, range.lower), smaller(limits.upper, range.upper)};
  return !(range.lower > range.upper);
}

// coefficients . input + constant >= 0: a margin's linear bound, which a witness cannot exceed.
template <class T>
struct Cut {
  std::vector<T> coefficients;
  double constant = 0;
};

// Where one margin's steps ended at one element of a site. It only guides later choices.
struct Trace {
  float position = 0.5, multiplier = 0;
  float value = 0;        // of the operand, averaged over the worst points
  float coefficient = 0;  // of a curve's result; for a factor, what a unit of its radius costs
  float slope = 0;        // of a curve's line
};

// What a visit leaves to the domains that follow from it.
template <class T>
struct Knowledge {
  std::vector<Box> ranges;  // by node: of the input, and of each node that feeds a relaxation
  std::vector<std::vector<float>> importance;  // like `ranges`: what an element's width costs
  std::vector<Cut<T>> cuts;
  std::vector<std::vector<Trace>> traces;  // [margin][element of a site], or empty
  double deficit = kInfinity<double>;      // how far the best margin is from being proved
  Pacing pacing;

  std::size_t bytes() const {
    std::size_t total = 256 + 96 * ranges.size();
    for (const Box& box : ranges) total += box.size() * (sizeof(box[0]) + sizeof(float));
    for (const Cut<T>& cut : cuts) total += 64 + cut.coefficients.size() * sizeof(T);
    for (const auto& each : traces) total += 64 + each.size() * sizeof(Trace);
    return total;
  }
};

// Narrows one element's range. The default narrows nothing.
struct Narrowing {
  int node = 0, element = 0;
  Interval<double> range{-kInfinity<double>, kInfinity<double>};

  bool narrows() const {
    return range.lower > -kInfinity<double> || range.upper < kInfinity<double>;
  }
};

// What all domains of one clause over one region share.
struct Goal {
  int region;
  std::vector<int> pairs;  // [margin][2]
  bool splits_inputs;
  std::shared_ptr<const std::vector<Box>> root_ranges;
  int first_margin;  // among the region's

  int margins() const { return static_cast<int>(pairs.size() / 2); }
};

template <class T>
struct Domain {
  std::shared_ptr<const Goal> goal;
  std::shared_ptr<const Knowledge<T>> known;
  Narrowing narrowing;
  double priority = 0;
  Page* page = nullptr;  // for its visit, if there is a journal

  Interval<double> range(int node, int element) const {
    Interval<double> range = known->ranges[node][element];
    if (node == narrowing.node && element == narrowing.element) narrow(range, narrowing.range);
    return range;
  }

  bool operator<(const Domain& other) const { return priority < other.priority; }
};

inline bool has_kept_ranges(const Graph& graph, int node) {
  return node == 0 || graph.facts(node).feeds_relaxation;
}

// The ranges that a pass has left in its state.
template <class T, class State>
Knowledge<T> ranges_in(const Graph& graph, const State& state) {
  Knowledge<T> known;
  known.ranges.resize(graph.size());
  for (int node = 0; node < graph.size(); ++node) {
    for (int at = 0; at < graph[node].shape.size() && has_kept_ranges(graph, node); ++at) {
      Interval<double> range{-kInfinity<double>, kInfinity<double>};
      if (std::isfinite(state[node].centre[at]))
        narrow(range, state[node].template values<double>(at));
      known.ranges[node].push_back(range);
    }
    known.ranges[node].shrink_to_fit();
  }
  return known;
}

}  // namespace newise
