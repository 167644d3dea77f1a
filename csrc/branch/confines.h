// Keeps a search to the inputs that meet its Restrictions.
#pragma once

#include <algorithm>
#include <cmath>

#include "branch/cuts.h"
#include "engine.h"

namespace newise {

template <class T>
class Confines {
 public:
  Confines(Restrictions restrictions, int inputs)
      : whole_(inputs),
        choices_(std::move(restrictions.choices)),
        roles_(inputs),
        ranges_(std::move(restrictions.ranges)) {
    for (const Constraint& each : restrictions.constraints) {
      cuts_.push_back({{each.coefficients.begin(), each.coefficients.end()}, each.constant});
    }
    for (int at : restrictions.whole) whole_[at] = true;
    for (const Choice& choice : choices_) {
      for (std::size_t member = 0; member < choice.inputs.size(); ++member) {
        const bool is_category = std::ranges::all_of(choice.alternatives, [&](const auto& ranges) {
          return !(ranges[member].second - ranges[member].first >
                   kSlack * absolute(ranges[member].first));
        });
        roles_[choice.inputs[member]] = is_category ? Role::kCategory : Role::kChosen;
      }
    }
    is_free_ = cuts_.empty() && choices_.empty() && restrictions.whole.empty();
  }

  bool is_free() const { return is_free_; }

  // Starts a region's knowledge from the ranges that the caller has proved.
  void add_proved(const Graph& graph, Knowledge<T>& known) const {
    auto next = ranges_.begin();
    for (int node = 0; next != ranges_.end(); next += graph[node++].shape.size()) {
      for (int at = 0; Interval<double>& range : known.ranges[node]) {
        narrow(range, {next[at].first, next[at].second});
        ++at;
      }
    }
  }

  // Narrows a box without losing any input that meets the restrictions. Returns whether any is
  // left.
  bool tighten(Box& box) const {
    for (int round = 0; round < kRounds && !is_free_; ++round) {
      for (const Cut<T>& cut : cuts_) {
        if (!clip(box, cut)) return false;
      }
      for (std::size_t at = 0; at < box.size(); ++at) {
        if (whole_[at] && !narrow(box[at], {std::ceil(box[at].lower), std::floor(box[at].upper)}))
          return false;
      }
      for (const Choice& choice : choices_) {
        if (!cut_to_hull(box, choice)) return false;
      }
    }
    return true;
  }

  // Some of the constraints that the box alone does not meet.
  std::vector<LocalCut<T>> cuts_in(const Layer<T>& input, double sum_error) const {
    std::vector<LocalCut<T>> open;
    for (const Cut<T>& cut : cuts_) {
      double least = cut.constant, size = 0;
      for (std::size_t at = 0; at < cut.coefficients.size(); ++at) {
        const double weight = cut.coefficients[at];
        const double term =
            weight * (input.centre[at] + (weight > 0 ? input.lower : input.upper)[at]);
        least += term, size += absolute(term);
      }
      if (least < -1e-12 * size) open.emplace_back(cut, input, sum_error);
      if (open.size() == kMostOpenCuts) break;
    }
    return open;
  }

  // Whether a point is about right. The caller checks a witness exactly.
  bool admits(const std::vector<double>& point, const Box& root) const {
    if (is_free_) return true;
    Box near(point.size());
    for (std::size_t at = 0; at < point.size(); ++at) {
      near[at] = {point[at] - kSlack * width(root[at]), point[at] + kSlack * width(root[at])};
    }
    return tighten(near);
  }

  // Whether an input only tells a few cases apart, as those of a one-hot group do.
  bool is_category(int at, Interval<double> range) const {
    return roles_[at] == Role::kCategory ||
           (whole_[at] && width(range) < 2 &&
            std::ranges::any_of(cuts_, [&](const auto& cut) { return cut.coefficients[at] != 0; }));
  }

  bool is_whole(int at) const { return whole_[at]; }

  // Whether a split of this input would leave one half with fewer alternatives.
  bool separates(const Box& box, int input, double at) const {
    for (const Choice& choice : choices_) {
      const std::size_t member = std::ranges::find(choice.inputs, input) - choice.inputs.begin();
      if (member == choice.inputs.size()) continue;
      for (const auto& ranges : choice.alternatives) {
        const bool is_aside = ranges[member].second < at || ranges[member].first > at;
        if (is_aside && meets(box, choice, ranges)) return true;
      }
    }
    return false;
  }

 private:
  enum class Role { kPlain, kChosen, kCategory };

  // Each kind of restriction can narrow what the others see, and later visits go on from there.
  static constexpr int kRounds = 2;
  // Each costs every row a search for its multiple.
  static constexpr std::size_t kMostOpenCuts = 32;
  static constexpr double kSlack = 1e-4;

  static bool meets(const Box& box, const Choice& choice, const Choice::Ranges& ranges) {
    for (std::size_t member = 0; member < ranges.size(); ++member) {
      const Interval<double> range = box[choice.inputs[member]];
      if (ranges[member].first > range.upper || ranges[member].second < range.lower) return false;
    }
    return true;
  }

  static bool cut_to_hull(Box& box, const Choice& choice) {
    Box hull(choice.inputs.size(), {kInfinity<double>, -kInfinity<double>});
    bool any = false;
    for (const auto& ranges : choice.alternatives) {
      if (!meets(box, choice, ranges)) continue;
      any = true;
      for (std::size_t member = 0; member < hull.size(); ++member) {
        hull[member] = {std::min(hull[member].lower, ranges[member].first),
                        std::max(hull[member].upper, ranges[member].second)};
      }
    }
    for (std::size_t member = 0; member < hull.size() && any; ++member) {
      any = narrow(box[choice.inputs[member]], hull[member]);
    }
    return any;
  }

  std::vector<Cut<T>> cuts_;
  std::vector<bool> whole_;
  std::vector<Choice> choices_;
  std::vector<Role> roles_;
  Choice::Ranges ranges_;
  bool is_free_;
};

}  // namespace newise
