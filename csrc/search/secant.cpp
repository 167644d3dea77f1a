#include "search/secant.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace newise {
namespace {

constexpr double kGuideTolerance = 0.03;  // A guess is no better, so a finer search is wasted.
constexpr double kSmallest = 1e-12;       // of the start; below it, rounding alone loses the margin
constexpr double kLongestStep = 3.4;      // Far from the root, saturation bends the power law.
constexpr int kMostPasses = 80;           // only for an erratic margin; the usual is under ten
constexpr double kLargestLog = 700;       // whose exponential is still a double

// Exponents of the loss. A linear network has 1, and curvature only adds to that.
constexpr double kUsualSlope = 1.3;
constexpr double kLeastSlope = 1e-3;           // A flat stretch still gives a step the right way.
constexpr double kShallow = 0.5, kSteep = 20;  // Outside, two probes straddle a plateau or a cliff.
constexpr double kClose = 0.05;                // in ln e: this near, the secant is the tangent

constexpr double kAimInside =
    0.3;  // of the tolerance below the root, so that the last probe passes
constexpr double kShortestStep = 1.25e-4;  // Six digits resolve far less, so each probe is new.
constexpr int kPatience = 6;  // probes on one side of the root, after which the least step doubles
constexpr int kStall = 3;     // probes that do not halve the bracket, after which it is bisected

}  // namespace

double printable(double radius) {
  if (!std::isfinite(radius)) return radius;
  char text[48];
  double near = radius;
  for (int attempt = 0; attempt < 8; ++attempt) {  // About half of all six-digit numbers will do.
    std::snprintf(text, sizeof text, "%.5e", radius);
    near = std::strtod(text, nullptr);
    std::snprintf(text, sizeof text, "%.24e", near);
    const char* exponent = std::strrchr(text, 'e');
    // The seventh digit. Otherwise the expansion runs on in nines.
    if (exponent && exponent[-19] == '0') break;
    radius = near * (1 - 1e-5);
  }
  return near;
}

RadiusSearch::RadiusSearch(double start, double cap, double tolerance,
                           std::optional<double> to_beat)
    : radius(std::min(printable(start), cap)),
      cap(cap),
      done(to_beat == cap),
      tolerance_(tolerance),
      least_slope_(kLeastSlope),
      floor_(std::max(radius * kSmallest, to_beat.value_or(0))) {}

RadiusSearch RadiusSearch::above(double proved, double start, double cap, double tolerance) {
  RadiusSearch search(start, cap, tolerance, proved);
  search.proved = proved;
  search.least_slope_ = kShallow;
  return search;
}

RadiusSearch RadiusSearch::guide() const {
  RadiusSearch rough(radius, cap, kGuideTolerance, std::nullopt);
  rough.done = done || proved;  // One that goes on from a proof has its start.
  rough.slope = slope;
  return rough;
}

void RadiusSearch::follow(const RadiusSearch& guide) {
  if (!(guide.proved > 0)) return;
  radius = *guide.proved;
  if (radius == cap) return;
  slope = guide.tamed_exponent();
  if ((guess = guide.root())) radius = std::min(printable(aim * *guess), cap);
}

std::optional<double> RadiusSearch::root() const {
  if (probes_.empty()) return {};
  const Probe nearest =
      std::ranges::min(probes_, {}, [](Probe probe) { return std::abs(probe.log_loss); });
  const double step = -nearest.log_loss / tamed_exponent();
  if (!(std::abs(step) < std::max(tolerance_, kGuideTolerance))) return {};
  return std::exp(nearest.log_radius + step);
}

void RadiusSearch::record(bool passed, double loss) {
  passed ? void(proved = std::max(radius, proved.value_or(0))) : void(failed = radius);
  if (proved == cap || failed <= floor_) {
    done = true;
    return;
  }
  const double log_loss = loss > 0 ? std::log(loss) : passed ? -INFINITY : INFINITY;
  probes_.push_back({std::log(radius), log_loss});
  const double low = std::log(proved.value_or(0)), high = std::log(failed);
  widths_.push_back(high - low);

  const int count = static_cast<int>(probes_.size());
  const auto [power, is_local] = exponent();
  // A slope from distant probes may be too steep, and would end the search early. A guide's is
  // not steeper by half.
  const double distant = std::min(power, std::max(1.0, guess && count == 1 ? power / 1.5 : 0));
  const double near = tolerance_ * (is_local ? power : distant);
  done = high - low <= tolerance_ || (passed && log_loss >= -near && (count > 1 || slope)) ||
         count >= kMostPasses;
  if (done) return;
  slope = power;
  double step = std::clamp((-kAimInside * near - log_loss) / power, -kLongestStep, kLongestStep);
  step = passed ? std::max(step, kShortestStep) : std::min(step, -kShortestStep);
  if (count > kPatience && std::isinf(high - low)) {
    const double least = std::ldexp(8 * kShortestStep, count - kPatience);
    step = std::copysign(std::max(std::abs(step), least), step);
  }
  double next = probes_.back().log_radius + step;
  const bool stalled = count > kStall && widths_.back() > widths_[count - 1 - kStall] / 2;
  if (std::isfinite(high - low) && (stalled || !(low < next && next < high))) {
    next = (low + high) / 2;
  }
  radius = std::min(printable(std::exp(std::min(next, kLargestLog))), cap);
}

// Between the last probe and the best other.
RadiusSearch::Exponent RadiusSearch::exponent() const {
  const Probe& last = probes_.back();
  const Probe* other = nullptr;
  for (const Probe& probe : probes_) {
    if (probe.log_radius == last.log_radius) continue;
    if (!other || std::abs(probe.log_loss) < std::abs(other->log_loss)) other = &probe;
  }
  if (!other) return {slope.value_or(kUsualSlope), false};
  const double run = last.log_radius - other->log_radius;
  const double power = (last.log_loss - other->log_loss) / run;
  if (!std::isfinite(power)) return {1, false};
  return {std::max(power, least_slope_), std::abs(run) < kClose && power < kSteep};
}

double RadiusSearch::tamed_exponent() const {
  return std::clamp(exponent().value, kShallow, kSteep);
}

}  // namespace newise
