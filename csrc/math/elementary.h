// exp, log, arctan and erf on lanes. They are plain Taylor series after range reduction, so that
// the truncation error is known and every device computes the same function.
// docs/internals/curves.md derives the errors of exp_of_negative, log_of_one_plus and
// arctan_of_positive, one operation at a time.
#pragma once

#include "math/rounding.h"

namespace newise {

template <class V>
inline constexpr bool kSingle = sizeof(Scalar<V>) == 4;

template <class V>
inline constexpr int kMantissaBits = kSingle<V> ? 23 : 52;

// By Horner's scheme, the sum of Series::term(First + Step * n) * x^n, over the terms below Terms.
template <class Series, int Terms, int First = 0, int Step = 1, class V>
NEWISE_INLINE V polynomial(V x) {
  constexpr auto coefficient = static_cast<Scalar<V>>(Series::term(First));
  if constexpr (First + Step >= Terms) {
    return splat<V>(coefficient);
  } else {
    return polynomial<Series, Terms, First + Step, Step>(x) * x + coefficient;
  }
}

struct ExpSeries {
  NEWISE_SHARED static constexpr double term(int n) { return n == 0 ? 1 : term(n - 1) / n; }
};

// atanh(r) / r as a series in r^2, and arctan(r) / r as one in -r^2.
struct OddReciprocals {
  NEWISE_SHARED static constexpr double term(int n) { return 1.0 / (2 * n + 1); }
};

// cos(r), or with Odd = 1 sin(r) / r, as a series in -r^2.
template <int Odd>
struct FactorialSeries {
  NEWISE_SHARED static constexpr double term(int n) { return ExpSeries::term(2 * n + Odd); }
};

// erf(x) exp(x^2) / (x erf'(0)) as a series in x^2 / 16, a unit in which no coefficient underflows.
struct ErfSeries {
  NEWISE_SHARED static constexpr double term(int n) {
    return n == 0 ? 1 : term(n - 1) * 32 / (2 * n + 1);
  }
};

inline constexpr double kPi = 3.14159265358979323846, kErfSlope = 1.128379167095512574;

template <class V>
inline constexpr Scalar<V> kExpCutOff = kSingle<V> ? 80 : 700;

// Adding this to a number of under a third of its size leaves no bits for a fraction.
template <class V>
inline constexpr Scalar<V> kRounder = Scalar<V>(1.5) * Scalar<V>(Word<V>{1} << kMantissaBits<V>);

template <class V>
NEWISE_INLINE V nearest_whole(V x) {
  return (x + kRounder<V>)-kRounder<V>;
}

// exp(-x) for x >= 0, with relative error under 6 roundoffs up to the cut-off. Beyond it the result
// stays at exp(-cut-off), which is below 2^13 kTiny.
template <class V>
NEWISE_INLINE V exp_of_negative(V x) {
  using T = Scalar<V>;
  // ln 2 in two parts; the first has so few bits that its product with `power` is exact.
  constexpr T kLn2High = 0.693359375;
  constexpr T kLn2Low = T(-2.1219444005469058277e-4);

  x = smaller(x, splat<V>(kExpCutOff<V>));
  const V biased =
      kRounder<V> - x * T(1.4426950408889634);  // The low bits now hold the power of 2.
  const V power = biased - kRounder<V>;
  const V rest = (-x - power * kLn2High) - power * kLn2Low;
  // |rest| < 0.35, so the first omitted term is below a tenth of a roundoff.
  const V fraction = polynomial<ExpSeries, (kSingle<V> ? 8 : 14)>(rest);
  return reinterpret<V>(reinterpret<Bits<V>>(fraction) +
                        (reinterpret<Bits<V>>(biased) << kMantissaBits<V>));
}

// ln(x) for a positive, normal x. The ratio is under 0.172, so with 11 terms the result is within
// 16 roundoffs of itself in float64. With 7 it is within about 1e-11.
template <int Terms = 7, class V>
NEWISE_INLINE V logarithm(V x) {
  using T = Scalar<V>;
  constexpr T kUnit = T(Word<V>{1} << kMantissaBits<V>), kBias = kSingle<V> ? 127 : 1023;
  const Bits<V> bits = reinterpret<Bits<V>>(x) + reinterpret<Word<V>>(T(1));
  const Bits<V> biased = (bits - reinterpret<Word<V>>(T(0.7071067811865476))) >> kMantissaBits<V>;
  const V fraction = reinterpret<V>(bits - (biased << kMantissaBits<V>));
  const V power = reinterpret<V>(biased | reinterpret<Word<V>>(kUnit)) - (kUnit + kBias);
  const V ratio = (fraction - T(1)) / (fraction + T(1));
  return power * T(0.6931471805599453) +
         T(2) * ratio * polynomial<OddReciprocals, Terms>(ratio * ratio);
}

// ln(1 + x) = 2 atanh(x / (2 + x)) for 0 <= x <= 1, with absolute error under 6 roundoffs.
template <class V>
NEWISE_INLINE V log_of_one_plus(V x) {
  using T = Scalar<V>;
  const V ratio = x / (T(2) + x);
  // ratio <= 1/3, so the omitted terms are below a twentieth of a roundoff.
  return T(2) * ratio * polynomial<OddReciprocals, (kSingle<V> ? 8 : 17)>(ratio * ratio);
}

// arctan(x) for x >= 0, with absolute error under 6 roundoffs.
template <class V>
NEWISE_INLINE V arctan_of_positive(V x) {
  using T = Scalar<V>;
  const auto steep = x > T(2.414213562373095);
  const auto middling = x > T(0.414213562373095);
  const V one = splat<V>(1);
  const V rest =
      (steep ? -one : (middling ? x - one : x)) / (steep ? x : (middling ? x + one : one));
  const V base =
      steep ? splat<V>(1.5707963267948966) : (middling ? splat<V>(0.7853981633974483) : V{});
  // The series alternates and |rest| < 0.415: the first omitted term is under 0.05 roundoffs.
  return base + rest * polynomial<OddReciprocals, (kSingle<V> ? 9 : 20)>(-rest * rest);
}

// erf(x) for x >= 0, within 600 roundoffs: no term is negative, and each is rounded at most five
// times for each power. Beyond the cut-off erf is within a roundoff of 1, and so is the series'
// tail there.
template <class V>
NEWISE_INLINE V erf_of_positive(V x) {
  using T = Scalar<V>;
  x = smaller(x, splat<V>(kSingle<V> ? 4 : 6));
  // Four short chains of operations overlap, where one long one would wait on itself.
  constexpr int kTerms = kSingle<V> ? 46 : 104;
  const V y = x * x * T(0.0625), square = y * y, fourth = square * square;
  const V series = (polynomial<ErfSeries, kTerms, 0, 4>(fourth) +
                    y * polynomial<ErfSeries, kTerms, 1, 4>(fourth)) +
                   square * (polynomial<ErfSeries, kTerms, 2, 4>(fourth) +
                             y * polynomial<ErfSeries, kTerms, 3, 4>(fourth));
  return T(kErfSlope) * x * exp_of_negative(x * x) * series;
}

}  // namespace newise
