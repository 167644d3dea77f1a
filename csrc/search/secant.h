// Finds the largest radius that passes, in few passes.
//
// The share of a margin that is lost at radius e is nearly a power of e, so the search is a
// bracketed secant on its logarithm against ln e. It only chooses what to try: the answer is a
// radius that itself passed.
#pragma once

#include <cmath>
#include <optional>
#include <vector>

namespace newise {

// A double near `radius` that is not below its six digits, so that those are proved too.
double printable(double radius);

// Call `record` with the outcome at `radius` until `done`; `proved` is then the answer.
class RadiusSearch {
 public:
  // It ends within the share `tolerance` of the radius at which proofs stop, or as soon as its
  // answer cannot exceed `to_beat`.
  RadiusSearch(double start, double cap, double tolerance, std::optional<double> to_beat);

  // A search that goes on from a radius that another method has proved, on noisy losses.
  static RadiusSearch above(double proved, double start, double cap, double tolerance);

  // A rough search from the same start, to be run on guesses and then followed.
  RadiusSearch guide() const;

  // Starts at `aim` times the guide's root. Its outcomes, being guesses, are not kept.
  void follow(const RadiusSearch& guide);

  // `loss` is the largest share of any margin that the bound at `radius` gave up.
  void record(bool passed, double loss);

  // Where the probes say that a margin is just used up, if they have come near that.
  std::optional<double> root() const;

  // Whether a little of the loss matters to the answer: the tolerance is fine, or curves saturate
  // so that the loss barely grows with the radius.
  bool is_delicate() const { return tolerance_ < 2e-3 || slope.value_or(1) < 0.8; }

  double radius, cap;
  bool done;
  std::optional<double> proved;
  double failed = INFINITY;
  std::optional<double> slope;  // the loss's exponent, as guessed or last measured
  std::optional<double> guess;  // the guide's root
  double aim = 1;

 private:
  struct Probe {
    double log_radius;
    double log_loss;  // zero where the margin is just used up; may be infinite
  };

  struct Exponent {
    double value;
    bool is_local;
  };

  Exponent exponent() const;
  double tamed_exponent() const;

  double tolerance_, least_slope_, floor_;
  std::vector<Probe> probes_;
  std::vector<double> widths_;
};

}  // namespace newise
