// Device memory that a tile reuses.
#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "kernels/layer.h"

namespace newise {

// An array that only grows, and loses its contents when it does.
template <class Device, class T>
class Scratch {
 public:
  void reserve(std::size_t count) {
    if (count <= count_) return;
    array_ = Device::template uninitialised<T>(count);
    count_ = count;
  }

  T* get() const { return array_.get(); }

 private:
  typename Device::template Array<T> array_;
  std::size_t count_ = 0;
};

// A caller's array, where the device can read and write it.
template <class Device, class T>
class Staged {
 public:
  Staged(Device& device, T* host, std::size_t count) : device_(device), host_(host), count_(count) {
    if constexpr (!Device::kHostMemory) {
      copy_ = Device::template uninitialised<T>(count);
      device.upload(copy_.get(), 0, host, 0, count, 1);
    }
  }

  T* get() const { return Device::kHostMemory ? host_ : copy_.get(); }

  void fetch() const {
    if constexpr (!Device::kHostMemory) device_.download(host_, 0, copy_.get(), 0, count_, 1);
  }

 private:
  Device& device_;
  T* host_;
  std::size_t count_;
  typename Device::template Array<T> copy_;
};

// Hands out buffers for blocks, the last freed first, so that they stay in cache. On the CPU all
// have room for any window. A GPU holds many tiles at once, so there each is halved until it fits.
template <class Device, class T>
class BlockPool {
  using Buffer = typename Device::template Array<T>;

  struct GiveBack {
    std::vector<T*>* free;
    void operator()(T* data) const { free->push_back(data); }
  };

 public:
  // A block that returns its buffer when it goes.
  struct Held {
    std::unique_ptr<T, GiveBack> buffer;
    Window window;

    explicit operator bool() const { return buffer != nullptr; }
    operator Block<T>() const { return {buffer.get(), window}; }
  };

  // No block may be held.
  void reserve(std::size_t columns, int most_slots) {
    columns_ = columns;
    if (Device::kHostMemory && columns * most_slots <= numbers_each_) return;
    for (std::vector<T*>& free : free_) free.clear();
    buffers_.clear();
    numbers_each_ = columns * most_slots;
  }

  Held take(const Window& window) {
    int halvings = 0;
    if constexpr (!Device::kHostMemory) {
      const std::size_t wanted = columns_ * std::max(window.size(), 1);
      while (halvings + 1 < kSizes && numbers_each_ >> (halvings + 1) >= wanted) ++halvings;
    }
    std::vector<T*>& free = free_[halvings];
    if (free.empty()) {
      buffers_.push_back(Device::template uninitialised<T>(numbers_each_ >> halvings));
      free.reserve(buffers_.size());
      free.push_back(buffers_.back().get());
    }
    Held held{{free.back(), GiveBack{&free}}, window};
    free.pop_back();
    return held;
  }

 private:
  static constexpr int kSizes = Device::kHostMemory ? 1 : 12;

  std::size_t columns_ = 0, numbers_each_ = 0;
  std::vector<Buffer> buffers_;
  std::vector<T*> free_[kSizes];
};

}  // namespace newise
