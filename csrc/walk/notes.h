// Copies a walk's choices to a page of the journal. This reads a device's memory, so only a pass on
// the CPU is given a page.
#pragma once

#include <span>

#include "journal.h"
#include "walk/tile.h"

namespace newise {

template <class T>
Entry shared_lines(int node, const Layer<T>& layer) {
  Entry entry{Entry::Kind::kLines, node};
  const int size = layer.shape.size();
  for (bool is_over : {false, true}) {
    const LineArrays<T>& line = is_over ? layer.ceiling : layer.floor;
    entry.slopes.insert(entry.slopes.end(), line.slope, line.slope + size);
    if (line.source) entry.rows.insert(entry.rows.end(), line.source, line.source + size);
  }
  return entry;
}

// Calls visit(node, neuron, slot) for each element of an activation that the last walk met.
template <class Device, class T, class Visit>
void for_met_neurons(const Tile<Device, T>& tile, Visit visit) {
  const Graph& graph = tile.model().graph();
  for (int node = 0, first = 0; node < graph.size(); first += graph[node++].shape.size()) {
    if (!graph[node].is_curve()) continue;
    tile.window(node).for_each(graph[node].shape, [&](int slot, int element, Place) {
      visit(node, first + element, slot);
    });
  }
}

// Keeps, for each row of a tile, the choices of its best walk. Without a page it does nothing.
template <class Device, class T>
class BestWalks {
 public:
  BestWalks(Page* page, Tile<Device, T>& tile, int rows)
      : page_(page), tile_(tile), totals_(page ? rows : 0, kInfinity<T>) {}

  // After a walk. `multiples` is [cut][column].
  template <class Lines>
  void consider(const Lines&, std::span<const T> multiples = {}) {
    if constexpr (Device::kHostMemory) {
      if (page_) keep_better<Lines>(multiples);
    }
  }

  // name(row) gives a row's entry of Entry::rows.
  template <class Name>
  void write(int node, Name name) {
    if (!page_) return;
    entry_.node = node;
    for (std::size_t row = 0; row < totals_.size(); ++row) entry_.rows.push_back(name(row));
    page_->add(std::move(entry_));
  }

 private:
  template <class Lines>
  void keep_better(std::span<const T> multiples) {
    const std::size_t rows = totals_.size(), pitch = tile_.grid().columns();
    const std::size_t cuts = multiples.size() / pitch;
    if (Lines::kOwn && entry_.neurons.empty()) {
      for_met_neurons(tile_, [&](int, int neuron, int) { entry_.neurons.push_back(neuron); });
    }
    entry_.slopes.resize(rows * entry_.neurons.size());
    entry_.multiples.resize(rows * cuts);
    for (std::size_t row = 0; row < rows; ++row) {
      if (!(tile_.totals()[row] < totals_[row])) continue;
      totals_[row] = tile_.totals()[row];
      for (std::size_t cut = 0; cut < cuts; ++cut) {
        entry_.multiples[row * cuts + cut] = multiples[cut * pitch + row];
      }
      if (!Lines::kOwn) continue;
      float* slope = entry_.slopes.data() + row * entry_.neurons.size();
      for_met_neurons(tile_, [&](int node, int, int slot) {
        *slope++ = tile_.kept(node, 1)[slot * pitch + row];
      });
    }
  }

  Page* page_;
  Tile<Device, T>& tile_;
  std::vector<T> totals_;
  Entry entry_;
};

}  // namespace newise
