// Chooses between splitting a domain and bounding its hidden ranges again, by what each has gained
// on the way to it. No proof depends on this.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>

namespace newise {

// A *light* visit bounds only the margins, and a *full* one the hidden ranges too.
class Pacing {
 public:
  // Of the deficit, by a light visit to one half of a split.
  void record_split(double gain) {
    by_split_ = mean(by_split_, gain);
    ++splits_since_full_;
  }

  // Ranges narrow because of the splits since the last full visit, so those share the credit.
  void record_full(double gain) {
    if (splits_since_full_ > 0) by_ranges_ = mean(by_ranges_, gain / splits_since_full_);
    splits_since_full_ = 0;
  }

  // Each level of splits doubles the work. So full visits, at `cost` times a light one's, must save
  // log2(cost) of the levels that are left. Until one is measured, it is hoped to save them all.
  bool wants_full(double deficit, double cost) const {
    const double levels = deficit / by_split_;
    const double with_full = std::isnan(by_ranges_) ? 0 : deficit / (by_split_ + by_ranges_);
    return !(levels - with_full < std::log2(cost));
  }

 private:
  static constexpr double kUnknown = std::numeric_limits<double>::quiet_NaN();

  static double mean(double earlier, double gain) {
    gain = std::max(0.0, gain);
    return std::isnan(earlier) ? gain : (earlier + gain) / 2;
  }

  double by_split_ = kUnknown, by_ranges_ = kUnknown;
  int splits_since_full_ = 0;
};

}  // namespace newise
