// What the bindings see of the CUDA back end.
#pragma once

#include <cstdint>
#include <functional>

#include "engine.h"

namespace newise::cuda {

// A device and a stream that the caller has set up, and memory that may be used on that stream.
struct Context {
  int device = 0;
  std::uintptr_t stream = 0;
  std::function<std::shared_ptr<void>(std::size_t bytes)> allocate;
};

// "gpu"; "host" for the launcher that only tests use; or "none" in a build without nvcc.
std::string launcher_name();

// What the host launcher has been asked for so far. A product counts as a launch.
struct Counts {
  std::size_t launches = 0, copies = 0, synchronisations = 0;
};

inline Counts counts;

// The caller can do something about it, if only choose the CPU, so it is reported as bad input.
[[noreturn]] inline void fail(const std::string& cause) {
  throw std::invalid_argument("the GPU failed: " + cause + "; --device cpu does not need it");
}

std::unique_ptr<Engine> make_engine(std::shared_ptr<const Graph> graph, Precision precision,
                                    Context context);

}  // namespace newise::cuda
