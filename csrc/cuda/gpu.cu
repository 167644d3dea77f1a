// The launcher for a real GPU: the only code of the back end that the host launcher does not run.
#include <cuda_runtime.h>

#include <optional>

#include "cuda/blas.h"
#include "cuda/stream_engine.h"

namespace newise::cuda {

// Asking for only one block on a multiprocessor lets a kernel have all the registers that it needs.
template <class Body>
__global__ void __launch_bounds__(kBlockThreads, 1) run_grid(const Body body, std::size_t count) {
  run_thread(body, count, blockIdx.x, threadIdx.x);
}

// A row of blocks for each task. Its numbers are read as they are needed, which spares registers.
template <class Body>
__global__ void __launch_bounds__(kBlockThreads, 1)
    run_tasks(const Task<Body>* __restrict__ tasks) {
  const Task<Body>& task = tasks[blockIdx.y];
  run_thread(task.body, task.count, blockIdx.x, threadIdx.x);
}

class GpuLauncher {
 public:
  // Asking for memory goes through Python, so it is done seldom.
  static constexpr std::size_t kLeastChunk = std::size_t{64} << 20;

  explicit GpuLauncher(Context context)
      : context_(std::move(context)), stream_(reinterpret_cast<cudaStream_t>(context_.stream)) {}

  template <class Call>
  void with_device(const Call& call) {
    int previous = 0;
    check(cudaGetDevice(&previous), "cudaGetDevice");
    check(cudaSetDevice(context_.device), "cudaSetDevice");
    try {
      call();
    } catch (...) {
      // The first error is the one to report. No copy may outlast the caller's arrays.
      cudaStreamSynchronize(stream_);
      cudaSetDevice(previous);
      throw;
    }
    check(cudaSetDevice(previous), "cudaSetDevice");
  }

  std::shared_ptr<void> allocate(std::size_t bytes) { return context_.allocate(bytes); }

  static void fence(void*, std::size_t, std::size_t) {}

  void copy(void* to, std::size_t to_pitch, const void* from, std::size_t from_pitch,
            std::size_t width, std::size_t lines) {
    if (to_pitch == width && from_pitch == width) {
      check(cudaMemcpyAsync(to, from, width * lines, cudaMemcpyDefault, stream_),
            "cudaMemcpyAsync");
    } else {
      check(cudaMemcpy2DAsync(to, to_pitch, from, from_pitch, width, lines, cudaMemcpyDefault,
                              stream_),
            "cudaMemcpy2DAsync");
    }
  }

  template <class Body>
  void launch(std::size_t count, const Body& body) {
    run_grid<<<unsigned(blocks_for(count)), kBlockThreads, 0, stream_>>>(body, count);
    check(cudaGetLastError(), "a kernel's launch");
  }

  template <class Body>
  void launch(const Task<Body>* tasks, int count, std::size_t most_threads) {
    const dim3 blocks(unsigned(blocks_for(most_threads)), unsigned(count));
    run_tasks<<<blocks, kBlockThreads, 0, stream_>>>(tasks);
    check(cudaGetLastError(), "a kernel's launch");
  }

  template <class... Operands>
  void multiply(const ProductShape& shape, Operands... operands) {
    if (!blas_) blas_.emplace("libcublas.so." + std::to_string(CUDART_VERSION / 1000), stream_);
    blas_->multiply(shape, operands...);
  }

  void finish() { check(cudaStreamSynchronize(stream_), "the stream"); }

 private:
  static void check(cudaError_t status, const char* call) {
    if (status != cudaSuccess) fail(std::string(cudaGetErrorString(status)) + ", in " + call);
  }

  Context context_;
  cudaStream_t stream_;
  std::optional<Blas> blas_;
};

std::string launcher_name() { return "gpu"; }

std::unique_ptr<Engine> make_engine(std::shared_ptr<const Graph> graph, Precision precision,
                                    Context context) {
  return std::make_unique<StreamEngine<GpuLauncher>>(std::move(graph), precision,
                                                     std::move(context));
}

}  // namespace newise::cuda
