// Bounds a domain's margins, and keeps the best row of each.
#pragma once

#include "branch/confines.h"
#include "branch/multipliers.h"
#include "walk/plain_network.h"

namespace newise {

template <class T>
struct BoundedMargin {
  double bound = -kInfinity<double>;
  double loss = 0;  // the part that its row gave up at the input
  Cut<T> cut;       // without coefficients if no finite bound was found
  std::vector<Trace> traces;
  Entry choices;  // of the best row, if they are wanted
};

// A point of the region, and how far the clause's largest margin is below zero there.
struct Candidate {
  double lead = -kInfinity<double>;
  std::vector<double> point{};  // kept only if it seems to be a witness

  template <class T, class Input, class Output>
  void consider(const Goal& goal, const Confines<T>& confines, Input input, Output output) {
    double least = kInfinity<double>;
    for (int at = 0; at < goal.margins(); ++at) {
      least = smaller(least, output(goal.pairs[2 * at + 1]) - output(goal.pairs[2 * at]));
    }
    if (!(least > lead)) return;
    const Box& root = (*goal.root_ranges)[0];
    Candidate other{least};
    for (std::size_t at = 0; least >= 0 && at < root.size(); ++at) other.point.push_back(input(at));
    if (least >= 0 && !confines.admits(other.point, root)) other = {-kTiny<double>};
    if (other.lead > lead) *this = std::move(other);
  }
};

// A tile has room to spare, so each margin gets several rows, with different paces.
template <class Device, class T>
class MarginTile {
 public:
  MarginTile(Tile<Device, T>& tile, const Goal& goal, Span margins,
             std::span<const LocalCut<T>> constraints, bool keeps_choices)
      : tile_(tile),
        graph_(tile.model().graph()),
        goal_(goal),
        margins_(margins),
        keeps_choices_(keeps_choices),
        rows_(tile.grid().rows),
        lines_(tile, goal, constraints),
        bounds_(rows_),
        shares_(rows_) {
    for (int row = 0; row < rows_; ++row) {
      pairs_.insert(pairs_.end(), {goal.pairs[2 * margin(row)], goal.pairs[2 * margin(row) + 1]});
      // The best pace is unknown, so the copies try the powers of two from 1/8 to 16.
      const int copy = row / margins.size() % 8;
      paces_.push_back(T(std::ldexp(1, copy % 2 ? (copy + 1) / 2 : -copy / 2)));
    }
  }

  // `found` and `earlier` are indexed by the clause's margins.
  void bound(int steps, const std::vector<std::vector<Trace>>& earlier,
             std::vector<BoundedMargin<T>>& found) {
    if (walk(found)) return;
    const bool resumes = !earlier.empty() && !goal_.splits_inputs && lines_.can_improve();
    if (resumes) {
      for (int row = 0; row < rows_; ++row) {
        if (!earlier[margin(row)].empty()) lines_.resume(row, earlier[margin(row)]);
      }
      if (walk(found)) return;
    }
    for (int step = 0; step < steps && lines_.can_improve(); ++step) {
      lines_.improve(resumes ? step + kResumedStep : step, paces_);
      if (walk(found)) return;
      for (T& pace : paces_) pace *= kDecay;
    }
    for (int first = 0; first < margins_.size(); ++first) {
      found[margin(first)].traces = lines_.traces(best_copy(first));
    }
  }

  // Runs the network on each row's worst input. This uses up the lines.
  void try_worst_inputs(Candidate& best, const Confines<T>& confines) {
    if (!lines_.at_input()) return;
    const auto& state = tile_.state();
    const Window all = Window::whole(graph_[0].shape);
    tile_.launch(FindWorstInput<T>{state[0], lines_.at_input(), state.ball});
    const auto points = tile_.widened(all, lines_.at_input());
    auto values = tile_.take(all);
    tile_.launch(CopyRows<T>{all, points, values});
    PlainNetwork network(tile_);
    tile_.open_all_windows();
    values = tile_.push_forward(std::move(values), graph_.output(), network);
    for (int row = 0; row < rows_; ++row) {
      const auto at = [&](int node, const auto& block, int element) {
        return state[node].centre[element] + block.buffer.get()[std::size_t(element) * rows_ + row];
      };
      best.consider(
          goal_, confines, [&](int element) { return at(0, points, element); },
          [&](int element) { return at(graph_.output(), values, element); });
    }
  }

 private:
  // A parent's positions are nearly right, so they start with shorter steps. Shorter still would
  // keep more of them, and follow the split more slowly.
  static constexpr int kResumedStep = 6;
  // Subgradient steps must shrink to settle. Faster decay stops a multiplier short of its best.
  static constexpr T kDecay = 0.9;

  int margin(int row) const { return margins_.begin + row % margins_.size(); }

  int best_copy(int first) const {
    int best = first;
    for (int row = first; row < rows_; row += margins_.size()) {
      if (bounds_[row] > bounds_[best]) best = row;
    }
    return best;
  }

  // Whether it proved a margin.
  bool walk(std::vector<BoundedMargin<T>>& found) {
    const int output = graph_.output();
    const Margins margins{pairs_.data(), rows_, {0, rows_}};
    auto seed = tile_.zeros(Window::whole(graph_[output].shape));
    tile_.launch(SeedMargins<T>{seed, margins});
    tile_.substitute(output, std::move(seed), lines_);
    tile_.launch(RecordMargins<T>{tile_.state()[output], tile_.state().undefined, margins,
                                  tile_.totals(), tile_.model().row_underflow(), false,
                                  bounds_.data(), shares_.data()});
    for (int first = 0; first < margins_.size(); ++first) {
      const int chosen = best_copy(first);
      BoundedMargin<T>& best = found[margin(chosen)];
      if (!(bounds_[chosen] > best.bound && std::isfinite(bounds_[chosen]))) continue;
      best.bound = bounds_[chosen];
      if (keeps_choices_)
        best.choices = lines_.choices(chosen, goal_.first_margin + margin(chosen));
      if (best.bound > 0) return true;
      if (!lines_.at_input()) continue;
      best.loss = lines_.loss(chosen);
      best.cut = cut_of(chosen);
    }
    return false;
  }

  // At a witness 0 <= second - first <= their centres' difference + total + coefficients . offsets.
  Cut<T> cut_of(int row) {
    const Layer<T>& output = tile_.state()[graph_.output()];
    CheckedSum constant(finished(lines_.before_input(row), tile_.model().row_underflow()));
    constant.add(-1, output.centre[pairs_[2 * row]]);
    constant.add(1, output.centre[pairs_[2 * row + 1]]);
    return form_of<T>(tile_.state()[0], lines_.at_input(), rows_, row, constant);
  }

  Tile<Device, T>& tile_;
  const Graph& graph_;
  const Goal& goal_;
  Span margins_;
  bool keeps_choices_;
  int rows_;
  MarginLines<Device, T> lines_;
  std::vector<int> pairs_;
  std::vector<T> paces_;
  std::vector<double> bounds_, shares_;
};

}  // namespace newise
