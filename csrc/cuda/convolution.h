// A convolution, or its transpose, between two windows.
#pragma once

#include "kernels/layer.h"

namespace newise::cuda {

// Numbers over a window for many columns: rows of a tile, or inputs of a group.
template <class T>
struct Strided {
  T* data;
  Window window;
  std::size_t slot_step, column_step;

  NEWISE_INLINE T& at(Place place, std::size_t column) const {
    return data[window.slot(place) * slot_step + column * column_step];
  }
};

// The coordinate that a tap connects with this one, or a negative number if there is none.
template <bool Backward>
NEWISE_INLINE int connected(const Slide& slide, int at, int tap) {
  if constexpr (Backward) {
    const int shifted = at - slide.input(0, tap);
    return shifted % slide.stride == 0 ? shifted / slide.stride : -1;
  } else {
    return slide.input(at, tap);
  }
}

// Each thread writes a run of channels at one position for one column, so that a number that it
// reads serves several sums.
template <class T, bool Backward>
struct Convolve {
  static constexpr int kRun = 8;

  const T* weights;  // [filter][channel of its group][tap]
  Stencil stencil;
  int filters, channels;  // in one group
  Strided<T> from, to;
  std::size_t columns;

  NEWISE_INLINE std::size_t threads() const {
    const Span written = to.window.channels;
    return (run_of(written.end - 1) - run_of(written.begin) + 1) * positions() * columns;
  }

  NEWISE_INLINE void operator()(std::size_t index) const {
    // Neighbouring threads take whichever axis is consecutive in memory.
    const bool by_column = to.column_step == 1;
    const std::size_t within = index % (positions() * columns);
    const std::size_t column = by_column ? within % columns : within / positions();
    const Place place = to.window.place(int(by_column ? within / columns : within % positions()));
    const int run = run_of(to.window.channels.begin) + int(index / (positions() * columns));
    const int group = run / runs(), first = group * own() + run % runs() * kRun;
    const Span written =
        Span{first, smaller(first + kRun, (group + 1) * own())}.within(to.window.channels);
    const int others = Backward ? filters : channels;
    const Span read = Span{group * others, (group + 1) * others}.within(from.window.channels);

    T sums[kRun] = {};
    for (int tap = 0; tap < stencil.taps(); ++tap) {
      const int y = connected<Backward>(stencil.y, place.y, tap / stencil.x.kernel);
      const int x = connected<Backward>(stencil.x, place.x, tap % stencil.x.kernel);
      if (!from.window.ys.holds(y) || !from.window.xs.holds(x)) continue;
      for (int other = read.begin; other < read.end; ++other) {
        const T value = from.at({other, y, x}, column);
        for (int at = 0; at < kRun; ++at) {
          if (!written.holds(first + at)) continue;
          const std::size_t filter = Backward ? other : first + at;
          const int channel = (Backward ? first + at : other) - group * channels;
          sums[at] += weights[(filter * channels + channel) * stencil.taps() + tap] * value;
        }
      }
    }
    for (int at = 0; at < kRun; ++at) {
      if (written.holds(first + at)) to.at({first + at, place.y, place.x}, column) = sums[at];
    }
  }

 private:
  NEWISE_INLINE int own() const { return Backward ? channels : filters; }
  NEWISE_INLINE int runs() const { return padded(own(), kRun) / kRun; }
  NEWISE_INLINE int run_of(int channel) const {
    return channel / own() * runs() + channel % own() / kRun;
  }
  NEWISE_INLINE std::size_t positions() const {
    return std::size_t(to.window.ys.size()) * to.window.xs.size();
  }
};

// A wide convolution is one matrix product with its taps, [channel][tap][position][column]: what
// each tap reads at each position of the result's window. Forward, this gathers those from the
// operand. Backward, it adds them up for each of the operand's elements.
template <class T, bool Backward>
struct Taps {
  Stencil stencil;
  Block<T> operand;
  Window result;
  T* taps;
  std::size_t columns;

  NEWISE_INLINE int positions() const { return result.ys.size() * result.xs.size(); }
  NEWISE_INLINE std::size_t size() const {
    return columns * positions() * stencil.taps() * operand.window.channels.size();
  }
  NEWISE_INLINE std::size_t threads() const {
    return Backward ? columns * operand.window.size() : size();
  }

  NEWISE_INLINE void operator()(std::size_t index) const {
    const std::size_t column = index % columns, slot = index / columns;
    if constexpr (Backward) {
      const Place place = operand.window.place(int(slot));
      T sum = 0;
      for (int tap = 0; tap < stencil.taps(); ++tap) {
        const Place at = across(place, tap, result.channels.begin);
        if (!result.holds(at)) continue;
        const std::size_t line = std::size_t(place.channel) * stencil.taps() + tap;
        sum += taps[(line * positions() + result.slot(at)) * columns + column];
      }
      operand.data[index] = sum;
    } else {
      const int line = int(slot / positions());
      const Place at = across(result.place(int(slot % positions())), line % stencil.taps(),
                              line / stencil.taps());
      taps[index] =
          operand.window.holds(at) ? operand.data[operand.window.slot(at) * columns + column] : 0;
    }
  }

 private:
  NEWISE_INLINE Place across(Place place, int tap, int channel) const {
    return {channel, connected<Backward>(stencil.y, place.y, tap / stencil.x.kernel),
            connected<Backward>(stencil.x, place.x, tap % stencil.x.kernel)};
  }
};

}  // namespace newise::cuda
