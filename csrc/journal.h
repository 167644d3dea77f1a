// The choices that a proof made, from which newise/certificates/ writes one that can be checked.
// No bound depends on anything here.
#pragma once

#include <memory>
#include <mutex>
#include <vector>

namespace newise {

// The lines that all rows share at a node, or what some rows chose for themselves.
struct Entry {
  enum class Kind { kLines, kRows, kCuts };
  Kind kind = Kind::kRows;
  int node = -1;  // where the rows start; -1 for margins
  // 2 * element + is_upper, or which of the query's margins. For the lines of a max-pool, their
  // sources.
  std::vector<int> rows{};
  std::vector<int> neurons{};   // with lines of each row's own, counting the elements of all nodes
  std::vector<float> slopes{};  // [row][neuron]; for shared lines [below, above][element]
  std::vector<float> multipliers{};  // [row][neuron], or none
  std::vector<float> multiples{};    // [row][cut]
};

// One pass or one visit, for one region. Branch and bound adds a page for each domain that follows.
class Page {
 public:
  std::vector<Entry> entries;
  std::vector<std::shared_ptr<Page>> children;
  int clause = -1;  // that this page begins on
  // Its two children are the halves below and above this value of this element.
  int split_node = -1, split_element = 0;
  double split_at = 0;

  // The tiles of a node may be on several threads.
  void add(Entry entry) {
    const std::lock_guard lock(mutex_);
    entries.push_back(std::move(entry));
  }

  Page* add_child(int first_clause = -1) {
    children.push_back(std::make_shared<Page>());
    children.back()->clause = first_clause;
    return children.back().get();
  }

  // With all the pages that follow.
  std::size_t bytes() const {
    std::size_t total = sizeof(Page);
    for (const Entry& each : entries) {
      total += sizeof(Entry) + 4 * (each.rows.size() + each.neurons.size() + each.slopes.size() +
                                    each.multipliers.size() + each.multiples.size());
    }
    for (const auto& child : children) total += child->bytes();
    return total;
  }

 private:
  std::mutex mutex_;
};

}  // namespace newise
