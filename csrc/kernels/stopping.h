// Tests of whether a row is worth further steps. No bound depends on them.
#pragma once

#include "kernels/layer.h"

namespace newise {

template <class T>
struct NoteTotals {
  static constexpr bool kVectorised = false;
  const T* totals;
  T* noted;

  template <class V>
  NEWISE_INLINE void run(Lanes lanes) const {
    noted[lanes.column] = T(lanes.sum(totals));
  }
};

// The row owes more than a share of its bound to its lines.
template <class T>
struct IsLoose {
  const T *lost_to_lines, *totals;
  double share;

  NEWISE_INLINE bool operator()(Lanes lanes) const {
    const T bound = T(lanes.sum(totals));
    return lost_to_lines[lanes.column] > share * bound && bound > 0;
  }
};

// The margin does not yet keep enough of its value at the centre.
struct FallsShort {
  const double* shares;
  double enough;

  NEWISE_INLINE bool operator()(Lanes lanes) const { return !(shares[lanes.column] > enough); }
};

// Marks each input that has a row that passes the test. Threads that write at once write the same.
template <class Test>
struct Vote {
  static constexpr bool kVectorised = false;
  Test test;
  int* votes;

  template <class V>
  NEWISE_INLINE void run(Lanes lanes) const {
    if (test(lanes)) votes[lanes.input] = 1;
  }
};

}  // namespace newise
