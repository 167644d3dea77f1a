// For tests only: runs the GPU's kernels, grids and products on the CPU, where sanitizers see them.
// It refuses what CUDA and cuBLAS would refuse.
#include <cstdlib>
#include <cstring>
#include <numeric>
#include <random>
#include <string_view>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, bytes) (void)(start), (void)(bytes)
#endif

#include "cuda/stream_engine.h"

namespace newise::cuda {

class HostLauncher {
 public:
  static constexpr std::size_t kLeastChunk = 1 << 14;  // so that tests cross many chunks

  explicit HostLauncher(Context context) : context_(std::move(context)) {}

  template <class Call>
  void with_device(const Call& call) {
    call();
  }

  std::shared_ptr<void> allocate(std::size_t bytes) { return context_.allocate(bytes); }

  // Of the room that an array was given in a chunk, it may use only the first bytes.
  static void fence(void* array, std::size_t bytes, std::size_t room) {
    ASAN_POISON_MEMORY_REGION(static_cast<char*>(array) + bytes, room - bytes);
  }

  void copy(void* to, std::size_t to_pitch, const void* from, std::size_t from_pitch,
            std::size_t width, std::size_t lines) {
    require(to_pitch >= width && from_pitch >= width, "a copy's pitch is below its width");
    ++counts.copies;
    for (std::size_t line = 0; line < lines; ++line) {
      std::memcpy(static_cast<char*>(to) + line * to_pitch,
                  static_cast<const char*>(from) + line * from_pitch, width);
    }
  }

  template <class Body>
  void launch(std::size_t count, const Body& body) {
    static_assert(sizeof(Body) < 4096);
    const Task<Body> task{body, count};
    launch(&task, 1, count);
  }

  template <class Body>
  void launch(const Task<Body>* tasks, int count, std::size_t most_threads) {
    static_assert(std::is_trivially_copyable_v<Body>);
    const std::size_t blocks = blocks_for(most_threads);
    require(blocks > 0 && blocks < 1u << 31 && count < 1 << 16, "a grid is empty or too large");
    const Order order = next_order();
    const std::vector<unsigned> threads = in_order(order, kBlockThreads);
    for (unsigned block : in_order(order, blocks * count)) {
      const Task<Body>& task = tasks[block / blocks];
      if (block % blocks >= blocks_for(task.count)) continue;
      for (unsigned thread : threads) run_thread(task.body, task.count, block % blocks, thread);
    }
  }

  template <class T>
  void multiply(const ProductShape& shape, Matrices<T> matrices) {
    ++counts.launches;
    multiply_one(shape, matrices);
  }

  template <class T>
  void multiply(const ProductShape& shape, T* const* table, int count) {
    for (unsigned at : in_order(next_order(), count)) {
      multiply_one(shape, Matrices<T>{table[at], table[count + at], table[2 * count + at]});
    }
  }

  void finish() { ++counts.synchronisations; }

 private:
  enum Order { kForward, kBackward, kShuffled };

  // No kernel may rely on the order of its threads, so launches take the three in turn, unless
  // NEWISE_THREAD_ORDER names one.
  static Order next_order() {
    const char* set = std::getenv("NEWISE_THREAD_ORDER");
    const std::string_view name = set ? set : "";
    const std::size_t turn = counts.launches++ % 3;
    return name == "forward"    ? kForward
           : name == "backward" ? kBackward
           : name == "shuffled" ? kShuffled
                                : Order(turn);
  }

  std::vector<unsigned> in_order(Order order, std::size_t count) {
    std::vector<unsigned> indices(count);
    std::iota(indices.begin(), indices.end(), 0);
    if (order == kBackward) std::ranges::reverse(indices);
    if (order == kShuffled) std::ranges::shuffle(indices, random_);
    return indices;
  }

  template <class T>
  static void multiply_one(const ProductShape& p, Matrices<T> matrices) {
    require(p.a.pitch >= (p.a.transposed ? p.k : p.m) &&
                p.b.pitch >= (p.b.transposed ? p.n : p.k) && p.c_pitch >= p.m,
            "a matrix's pitch is below its rows");
    const auto entry = [](const T* data, auto factor, std::size_t row, std::size_t column) {
      return data[factor.transposed ? row * factor.pitch + column : column * factor.pitch + row];
    };
    for (std::size_t j = 0; j < std::size_t(p.n); ++j) {
      T* column = matrices.c + j * p.c_pitch;
      std::fill_n(column, p.m, T{});
      for (int at = 0; at < p.k; ++at) {
        const T factor = entry(matrices.b, p.b, at, j);
        for (int i = 0; i < p.m; ++i) column[i] += entry(matrices.a, p.a, i, at) * factor;
      }
    }
  }

  static void require(bool holds, const char* fault) {
    if (!holds) fail(fault);
  }

  std::minstd_rand random_;
  Context context_;
};

std::string launcher_name() { return "host"; }

std::unique_ptr<Engine> make_engine(std::shared_ptr<const Graph> graph, Precision precision,
                                    Context context) {
  return std::make_unique<StreamEngine<HostLauncher>>(std::move(graph), precision,
                                                      std::move(context));
}

}  // namespace newise::cuda
