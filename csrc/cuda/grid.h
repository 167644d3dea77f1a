// How threads map to a kernel's work. The GPU and the tests' host launcher both run exactly this.
#pragma once

#include "kernels/layer.h"

namespace newise::cuda {

// Row kernels hold many registers, and a small batch has few rows to spread over the device.
inline constexpr unsigned kBlockThreads = 128;

inline std::size_t blocks_for(std::size_t count) {
  return (count + kBlockThreads - 1) / kBlockThreads;
}

template <class Body>
NEWISE_INLINE void run_thread(const Body& body, std::size_t count, unsigned block,
                              unsigned thread) {
  const std::size_t index = std::size_t(block) * kBlockThreads + thread;
  if (index < count) body(index);
}

// A thread for each element of each input.
template <class Kernel>
struct EachNeuron {
  Kernel kernel;
  int size;

  NEWISE_INLINE void operator()(std::size_t index) const {
    kernel.template run<double>(int(index / size), int(index % size));
  }
};

// One tile's part of a launch that serves many.
template <class Body>
struct Task {
  Body body;
  std::size_t count;
};

template <class Kernel>
inline constexpr bool kSpreads = requires { requires Kernel::kSpreads; };

// Threads for each row of each input. Neighbouring threads have neighbouring rows, so they read
// neighbouring coefficients and mostly the same neuron's line. No thread waits for another.
template <class T, class Kernel>
struct EachRow {
  Kernel kernel;
  Grid grid;

  NEWISE_INLINE int parts() const { return kSpreads<Kernel> ? grid.parts : 1; }
  NEWISE_INLINE std::size_t threads() const { return grid.columns() * parts(); }

  NEWISE_INLINE void operator()(std::size_t index) const {
    const std::size_t column = index % grid.columns();
    const int input = int(column / grid.rows);
    if (grid.active && !grid.active[input]) return;
    kernel.template run<T>(Lanes{input, int(column % grid.rows), column, grid.columns(),
                                 int(index / grid.columns()), parts(), grid.parts});
  }
};

// Two row kernels as one.
template <class First, class Second>
struct Both {
  static constexpr bool kSpreads = cuda::kSpreads<First> && cuda::kSpreads<Second>;
  First first;
  Second second;

  template <class V>
  NEWISE_INLINE void run(Lanes lanes) const {
    first.template run<V>(lanes);
    second.template run<V>(lanes);
  }
};

template <class U>
struct Clear {
  U* data;

  NEWISE_INLINE void operator()(std::size_t index) const { data[index] = 0; }
};

// C = op(A) op(B) with C of m x n, all column-major, in the terms of BLAS.
struct ProductShape {
  struct Factor {
    int pitch;
    bool transposed;

    bool operator==(const Factor&) const = default;
  };

  int m, n, k;
  Factor a, b;
  int c_pitch;

  bool operator==(const ProductShape&) const = default;
};

template <class T>
struct Matrices {
  const T *a, *b;
  T* c;
};

}  // namespace newise::cuda
