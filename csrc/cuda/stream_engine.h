// A DeviceEngine bound to one stream. Each call has finished on the device when it returns.
#pragma once

#include "cuda/backend.h"
#include "cuda/device.h"
#include "walk/device_engine.h"

namespace newise::cuda {

template <class Launcher>
class StreamEngine final : public Engine {
  using Device = GridDevice<Launcher>;

 public:
  StreamEngine(std::shared_ptr<const Graph> graph, Precision precision, Context context)
      : queue_(std::move(context)) {
    on_stream([&] {
      with_precision(precision, [&]<class T>(T) {
        engine_ = std::make_unique<DeviceEngine<Device, T>>(std::move(graph));
      });
    });
  }

  const Graph& graph() const override { return engine_->graph(); }
  Precision precision() const override { return engine_->precision(); }
  bool reads_device_memory() const override { return true; }
  double pass_products() const override { return engine_->pass_products(); }

  void bound(const Query& query, const Resources& resources, const Answer& answer) override {
    on_stream([&] { engine_->bound(query, resources, answer); });
  }

  void search(const Query& query, const Resources& resources,
              std::span<RadiusSearch* const> searches) override {
    on_stream([&] { engine_->search(query, resources, searches); });
  }

  void attack(const Query& query, const Resources& resources, Pursuit pursuit, Reals offsets,
              Reals norms) override {
    on_stream([&] { engine_->attack(query, resources, pursuit, offsets, norms); });
  }

  void first_lines(const Query& query, double* lines) override {
    on_stream([&] { engine_->first_lines(query, lines); });
  }

 private:
  template <class Call>
  void on_stream(const Call& call) {
    const std::lock_guard lock(mutex_);
    const typename Device::Use use(queue_);
    queue_.launcher().with_device([&] {
      call();
      queue_.finish();
    });
  }

  Queue<Launcher> queue_;
  std::unique_ptr<Engine> engine_;
  std::mutex mutex_;
};

}  // namespace newise::cuda
