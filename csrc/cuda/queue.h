// Runs the tiles of a layer side by side. Each tile's walk only lists its jobs. Then the jobs of
// all tiles that are next in their lists, and of one kind, go in a single launch.
//
// A Launcher has allocate, fence, copy, launch, multiply and finish, all in the order of one
// stream.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <vector>

#include "cuda/backend.h"
#include "cuda/grid.h"
#include "walk/team.h"

namespace newise::cuda {

template <class Launcher>
class Queue {
 public:
  explicit Queue(Context context) : launcher_(std::move(context)) {}

  // Whatever is asked of it runs ahead of the jobs that are only listed.
  Launcher& launcher() { return launcher_; }

  // Calls list(index) for each. Their jobs must not depend on each other's. Once the lists hold
  // more than `spare_bytes`, they run, and the rest follow in further waves.
  template <class List>
  void together(int count, std::size_t spare_bytes, const List& list) {
    const Wave cleared_at_exit{*this};
    least_chunk_ = std::min(Launcher::kLeastChunk, spare_bytes / 4);
    for (int index = 0; index < count; ++index) {
      if (index > 0 && (held_ > spare_bytes / 2 || lists_.size() == kMostLists)) {
        catch_up();  // A pass that is this large must be able to stop.
        clear();
      }
      lists_.emplace_back();
      list(index);
    }
    run();
  }

  // Runs what is listed so far and waits for it. It may throw Stopped.
  void catch_up() {
    run();
    finish();
    Team::checkpoint();
  }

  void finish() {
    launcher_.finish();
    tables_.clear();
  }

  // Inside a list, the array lasts until its wave has run, whoever holds it.
  std::shared_ptr<void> allocate(std::size_t bytes) {
    if (lists_.empty()) return launcher_.allocate(bytes);
    if (separates_) {
      held_ += bytes;
      return chunks_.emplace_back(launcher_.allocate(bytes));
    }
    const std::size_t room = (bytes + kAlignment) / kAlignment * kAlignment;
    if (room > left_) {
      left_ = std::max({room, least_chunk_, held_ / 2});
      chunks_.push_back(launcher_.allocate(left_));
      next_ = static_cast<char*>(chunks_.back().get());
      held_ += left_;
    }
    Launcher::fence(next_, bytes, room);
    left_ -= room;
    return {std::shared_ptr<void>(), std::exchange(next_, next_ + room)};
  }

  template <class Body>
  void add(std::size_t threads, const Body& body) {
    if (threads > 0) append({&launch<Body>, {}, threads}, Task<Body>{body, threads});
  }

  template <class T>
  void add(const ProductShape& shape, Matrices<T> matrices) {
    append({&multiply<T>, shape}, matrices);
  }

 private:
  static constexpr std::size_t kAlignment = 256, kMostLists = 1 << 14;

  struct Batch;

  // Jobs with the same `start` and `shape` are of one kind.
  struct Job {
    void (*start)(Launcher&, const Batch&, const char* on_host, const char* on_device);
    ProductShape shape{};  // of a product
    std::size_t threads = 0;
    std::size_t offset = 0, size = 0;  // of its arguments
  };

  // Its `job` has the most threads of any, and the offset of all their arguments in the table.
  struct Batch {
    Job job;
    int count;
  };

  struct Wave {
    Queue& queue;
    ~Wave() { queue.clear(); }
  };

  template <class Body>
  static void launch(Launcher& launcher, const Batch& batch, const char*, const char* tasks) {
    launcher.launch(reinterpret_cast<const Task<Body>*>(tasks), batch.count, batch.job.threads);
  }

  template <class T>
  static void multiply(Launcher& launcher, const Batch& batch, const char* on_host,
                       const char* table) {
    std::vector<T*> all(3 * batch.count);
    std::memcpy(all.data(), on_host, all.size() * sizeof(T*));
    // cuBLAS cannot see a batch's pointers when it picks a kernel, which may load 16 bytes at once.
    const auto is_aligned = [](T* each) {
      return reinterpret_cast<std::uintptr_t>(each) % 16 == 0;
    };
    if (batch.count > 1 && std::ranges::all_of(all, is_aligned)) {
      return launcher.multiply(batch.job.shape, reinterpret_cast<T* const*>(table), batch.count);
    }
    for (int at = 0; at < batch.count; ++at) {
      launcher.multiply(batch.job.shape,
                        Matrices<T>{all[at], all[batch.count + at], all[2 * batch.count + at]});
    }
  }

  template <class Arguments>
  void append(Job job, const Arguments& arguments) {
    if (lists_.empty()) return together(1, SIZE_MAX, [&](int) { append(job, arguments); });
    job.offset = arguments_.size(), job.size = sizeof arguments;
    const char* bytes = reinterpret_cast<const char*>(&arguments);
    arguments_.insert(arguments_.end(), bytes, bytes + job.size);
    lists_.back().push_back(job);
  }

  // Takes the next job of the longest list, so that lists with more to do fall back into step.
  std::vector<Job> next_alike() {
    const std::vector<Job>& longest =
        *std::ranges::max_element(lists_, {}, &std::vector<Job>::size);
    if (longest.empty()) return {};
    const Job kind = longest.back();
    std::vector<Job> alike;
    for (std::vector<Job>& list : lists_) {
      if (list.empty() || list.back().start != kind.start || list.back().shape != kind.shape)
        continue;
      alike.push_back(list.back());
      list.pop_back();
    }
    return alike;
  }

  void run() {
    if (arguments_.empty()) return;
    for (std::vector<Job>& list : lists_) std::ranges::reverse(list);
    std::vector<Batch> batches;
    std::vector<char>& table = tables_.emplace_back();
    for (std::vector<Job> jobs; !(jobs = next_alike()).empty();) {
      batches.push_back({std::ranges::max(jobs, {}, &Job::threads), int(jobs.size())});
      batches.back().job.offset = table.size();
      // BLAS wants a list of all the As, one of the Bs and one of the Cs.
      const std::size_t size = jobs[0].size, piece = jobs[0].threads ? size : sizeof(void*);
      for (std::size_t at = 0; at < size; at += piece) {
        for (const Job& job : jobs) {
          const char* bytes = arguments_.data() + job.offset + at;
          table.insert(table.end(), bytes, bytes + piece);
        }
      }
    }
    char* on_device =
        static_cast<char*>(chunks_.emplace_back(launcher_.allocate(table.size())).get());
    launcher_.copy(on_device, table.size(), table.data(), table.size(), table.size(), 1);
    for (const Batch& batch : batches) {
      batch.job.start(launcher_, batch, &table[batch.job.offset], on_device + batch.job.offset);
    }
    arguments_.clear();
  }

  // The pool hands memory out again only to later work on the same stream.
  void clear() {
    lists_.clear();
    arguments_.clear();
    chunks_.clear();
    held_ = left_ = 0;
  }

  Launcher launcher_;
  std::vector<std::vector<Job>> lists_;
  std::vector<char> arguments_;
  std::vector<std::vector<char>> tables_;  // A copy may read its source until the stream is done.
  // So that compute-sanitizer can see where each array ends.
  const bool separates_ = std::getenv("NEWISE_SEPARATE_ARRAYS") != nullptr;
  std::vector<std::shared_ptr<void>> chunks_;
  char* next_ = nullptr;
  std::size_t least_chunk_ = 0, held_ = 0, left_ = 0;
};

}  // namespace newise::cuda
