#include "cuda/blas.h"

#include <dlfcn.h>

#include "cuda/backend.h"

namespace newise::cuda {
namespace {

// CUBLAS_PEDANTIC_MATH: arithmetic of the stated precision in every phase, with no TF32, emulation
// or reduced-precision reductions. The rounding argument needs exactly that.
constexpr int kPedanticMath = 2;

template <class Function>
Function* symbol(void* library, const char* name) {
  void* address = library ? dlsym(library, name) : nullptr;
  if (!address) throw std::invalid_argument(std::string("cannot load cuBLAS: ") + dlerror());
  return reinterpret_cast<Function*>(address);
}

void check(int status, const char* call) {
  if (status != 0) fail(std::string(call) + " gave the status " + std::to_string(status));
}

}  // namespace

Blas::Blas(const std::string& name, void* stream) {
  void* library = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL);  // It stays loaded.
  destroy_ = symbol<int(void*)>(library, "cublasDestroy_v2");
  gemms_ = {symbol<Gemm<float>>(library, "cublasSgemm_v2"),
            symbol<Gemm<double>>(library, "cublasDgemm_v2"),
            symbol<BatchedGemm<float>>(library, "cublasSgemmBatched"),
            symbol<BatchedGemm<double>>(library, "cublasDgemmBatched")};
  const auto set_stream = symbol<int(void*, void*)>(library, "cublasSetStream_v2");
  const auto set_math = symbol<int(void*, int)>(library, "cublasSetMathMode");
  check(symbol<int(void**)>(library, "cublasCreate_v2")(&handle_), "cublasCreate");
  try {
    check(set_stream(handle_, stream), "cublasSetStream");
    check(set_math(handle_, kPedanticMath), "cublasSetMathMode");
  } catch (...) {
    destroy_(handle_);
    throw;
  }
}

Blas::~Blas() { destroy_(handle_); }

// With a zero beta, C is not read.
template <class T>
void Blas::multiply(const ProductShape& p, Matrices<T> matrices) const {
  const T one = 1, zero = 0;
  check(std::get<Gemm<T>*>(gemms_)(handle_, p.a.transposed, p.b.transposed, p.m, p.n, p.k, &one,
                                   matrices.a, p.a.pitch, matrices.b, p.b.pitch, &zero, matrices.c,
                                   p.c_pitch),
        "cuBLAS's gemm");
}

template <class T>
void Blas::multiply(const ProductShape& p, T* const* table, int count) const {
  const T one = 1, zero = 0;
  check(std::get<BatchedGemm<T>*>(gemms_)(handle_, p.a.transposed, p.b.transposed, p.m, p.n, p.k,
                                          &one, table, p.a.pitch, table + count, p.b.pitch, &zero,
                                          table + 2 * count, p.c_pitch, count),
        "cuBLAS's batched gemm");
}

template void Blas::multiply(const ProductShape&, Matrices<float>) const;
template void Blas::multiply(const ProductShape&, Matrices<double>) const;
template void Blas::multiply(const ProductShape&, float* const*, int) const;
template void Blas::multiply(const ProductShape&, double* const*, int) const;

}  // namespace newise::cuda
