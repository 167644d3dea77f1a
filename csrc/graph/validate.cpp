#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <string>

#include "graph/graph.h"

namespace newise {
namespace {

// Keeps every element index, and every padded one, within an int.
constexpr double kMostElements = 1 << 28;

// The extent that the window sweeps, padding included; infinite if it is malformed.
double swept(const Slide& slide, int outputs) {
  if (slide.kernel < 1 || slide.stride < 1 || slide.dilation < 1 || slide.padding < 0) {
    return INFINITY;
  }
  return 1.0 * outputs * slide.stride + 1.0 * slide.kernel * slide.dilation + slide.padding;
}

bool every_window_meets_the_image(const Slide& slide, int outputs, int inputs) {
  for (int output = 0; output < outputs; ++output) {
    bool meets = false;
    for (int tap = 0; tap < slide.kernel && !meets; ++tap) {
      meets = Span{0, inputs}.holds(slide.input(output, tap));
    }
    if (!meets) return false;
  }
  return true;
}

}  // namespace

void validate(const std::vector<Node>& nodes, int index) {
  const Node& node = nodes[index];
  const auto require = [index](bool holds, const char* rule) {
    if (!holds) throw std::invalid_argument("layer " + std::to_string(index) + ": " + rule);
  };
  const Shape shape = node.shape;
  require(shape.channels > 0 && shape.height > 0 && shape.width > 0 &&
              1.0 * shape.channels * shape.height * shape.width <= kMostElements,
          "a tensor must have between 1 and 2^28 elements");
  require((index == 0) == (node.operation == Operation::kInput), "the input must come first, once");
  require(std::ssize(node.operands) == node.traits().operands, "wrong number of operands");
  require(node.least <= node.most, "a known range must not be empty");
  require(node.limit >= 0, "a limit must not be negative");
  if (index == 0) return;

  for (int operand : node.operands) {
    require(Span{0, index}.holds(operand), "an operand must be an earlier layer");
  }
  const std::size_t size = shape.size();
  const Shape from = nodes[node.operands[0]].shape;
  const auto require_constants = [&](double weights) {
    require(static_cast<double>(node.weight.size()) == weights, "wrong number of weights");
    require(node.bias.size() == size && node.bias_error.size() == size, "wrong number of biases");
    require(node.weight_error >= 0 && node.weight_error < 0.01 &&
                std::ranges::all_of(
                    node.bias_error, [](double error) { return error >= 0; }),
            "the error of a constant must be small and not negative");
  };
  const auto require_same_shapes = [&] {
    for (int operand : node.operands) {
      require(nodes[operand].shape == shape, "the operands must have the result's shape");
    }
  };
  const auto require_stencil = [&] {
    require(swept(node.stencil.y, shape.height) * swept(node.stencil.x, shape.width) *
                    std::max(from.channels, shape.channels) <=
                4 * kMostElements,
            "a sliding window is malformed or sweeps too large an area");
  };

  switch (node.operation) {
    case Operation::kInput:
      return;
    case Operation::kDense:
      return require_constants(1.0 * shape.size() * from.size());
    case Operation::kConvolution:
      require_stencil();
      require(
          node.groups > 0 && from.channels % node.groups == 0 && shape.channels % node.groups == 0,
          "the groups must divide the channels");
      return require_constants(1.0 * shape.channels * (from.channels / node.groups) *
                               node.stencil.taps());
    case Operation::kScale:
      require_same_shapes();
      return require_constants(shape.size());
    case Operation::kIndexMap:
      return require(node.source.size() == size &&
                         std::ranges::all_of(
                             node.source, [&](int at) { return Span{-1, from.size()}.holds(at); }),
                     "an index map needs one source in range for each element");
    case Operation::kMaxPool:
      require_stencil();
      require(from.channels == shape.channels, "pooling keeps the channels");
      return require(every_window_meets_the_image(node.stencil.y, shape.height, from.height) &&
                         every_window_meets_the_image(node.stencil.x, shape.width, from.width),
                     "a pooling window lies wholly in the padding");
    case Operation::kActivation:
      require(shape_of(node.function) == CurveShape::kHinge || node.leak == 0,
              "only ReLU has a leak");
      // Above 1 the hinge would be concave.
      require(
          node.leak <= 1 && node.leak >= -1e6 && (node.leak == 0 || std::abs(node.leak) > 1e-30),
          "a leaky ReLU's slope must be at most 1, and of ordinary size");
      return require_same_shapes();
    case Operation::kMultiply:
      if (!node.summed) return require_same_shapes();
      return require(
          from == Shape{shape.channels, shape.height, from.width} &&
              nodes[node.operands[1]].shape == Shape{shape.channels, from.width, shape.width},
          "the shapes do not fit a product of matrices");
    case Operation::kAdd:
      return require_same_shapes();
  }
}

}  // namespace newise
