// cuBLAS, loaded on first use, so that a CUDA build starts on a machine without it.
#pragma once

#include <string>
#include <tuple>

#include "cuda/grid.h"

namespace newise::cuda {

class Blas {
 public:
  // For the current device. `library` is a name or a path for dlopen.
  Blas(const std::string& library, void* stream);
  Blas(const Blas&) = delete;
  ~Blas();

  template <class T>
  void multiply(const ProductShape& shape, Matrices<T> matrices) const;

  // `table` is on the device, and lists all the As, then the Bs and then the Cs.
  template <class T>
  void multiply(const ProductShape& shape, T* const* table, int count) const;

 private:
  template <class T>
  using Gemm = int(void*, int, int, int, int, int, const T*, const T*, int, const T*, int, const T*,
                   T*, int);

  template <class T>
  using BatchedGemm = int(void*, int, int, int, int, int, const T*, const T* const*, int,
                          const T* const*, int, const T*, T* const*, int, int);

  void* handle_ = nullptr;
  int (*destroy_)(void*);
  std::tuple<Gemm<float>*, Gemm<double>*, BatchedGemm<float>*, BatchedGemm<double>*> gemms_;
};

}  // namespace newise::cuda
