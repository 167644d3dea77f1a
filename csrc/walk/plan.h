// How a device divides a call.
#pragma once

#include <cstddef>
#include <stdexcept>
#include <string>

namespace newise {

struct Demand {
  int inputs;
  double work_per_input;        // roughly, in multiplications
  std::size_t shared_bytes;     // the model
  std::size_t bytes_per_input;  // for each input in progress

  // How many inputs can be in progress at once.
  std::size_t inputs_within(std::size_t memory) const {
    const std::size_t least = shared_bytes + bytes_per_input;
    if (memory < least) {
      throw std::invalid_argument("this network needs a memory limit of at least " +
                                  std::to_string((least >> 20) + 1) + "M");
    }
    return (memory - shared_bytes) / bytes_per_input;
  }
};

struct Plan {
  int threads;
  int group;                    // inputs that go through a pass together
  std::size_t spare_bytes = 0;  // in which a GPU may hold further tiles
};

}  // namespace newise
