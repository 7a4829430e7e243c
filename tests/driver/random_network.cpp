#include "driver/random_network.h"

#include <algorithm>
#include <cmath>

#include "common/random.h"
#include "ops/conv_transpose.h"
#include "ops/elementwise.h"
#include "ops/layers.h"
#include "ops/movement.h"
#include "ops/neural.h"
#include "ops/pooling.h"
#include "ops/reduction.h"

namespace tenon::test {
namespace {

/// Layers that enlarge an image leave alone one with more pixels than this.
constexpr int64_t kMostPixels = 600;

/// A value, and what it is in each run.
struct Signal {
  Value value;
  std::vector<Image> images;

  int64_t channels() const { return images[0].extents[1]; }
  size_t axes() const { return images[0].extents.size() - 2; }
  int64_t least(size_t axis) const { return std::min(images[0].extents[2 + axis], images[1].extents[2 + axis]); }
  bool is_large() const { return std::max(images[0].plane(), images[1].plane()) > kMostPixels; }

  /// The signal of a layer, which gives `result` in the graph and is `oracle` on an image.
  Signal then(Value result, const std::function<Image(const Image&)>& oracle) const {
    return {result, {oracle(images[0]), oracle(images[1])}};
  }
  /// The same for a layer with a second operand.
  Signal with(const Signal& other, Value result, const std::function<Image(const Image&, const Image&)>& oracle) const {
    return {result, {oracle(images[0], other.images[0]), oracle(images[1], other.images[1])}};
  }
};

Convolution attributes(const Window& window, int64_t groups = 1) {
  return {window.strides, window.dilations, shape_of(window.before), shape_of(window.after), groups};
}

class NetworkMaker {
 public:
  NetworkMaker(uint64_t seed, Graph& graph) : random_(seed), graph_(graph) {}

  Signal start() {
    const int axes = random_.pick({1, 2, 2, 2, 2, 3});
    const int64_t longest = axes == 1 ? 70 : axes == 2 ? 22 : 6;
    const int64_t count = channels();
    const bool symbolic = random_.one_in(2);
    Shape shape = {Size::symbol("n"), count};
    Extents first = {2, count};
    Extents second = {random_.pick({1, 1, 3}), count};
    for (int axis = 0; axis < axes; ++axis) {
      const bool free = symbolic && !random_.one_in(5);
      first.push_back(random_.between(1, longest));
      second.push_back(free ? random_.between(1, longest) : first.back());
      shape.push_back(free ? Size::symbol("side" + std::to_string(axis)) : Size(first.back()));
    }
    return {input(graph_, "x", {DType::f32, shape}), {drawn(first), drawn(second)}};
  }

  Signal layers(Signal x) {
    using Maker = NetworkMaker;
    for (int64_t count = random_.between(1, 3); count > 0; --count) {
      if (random_.one_in(2)) {
        x = (this->*random_.pick({&Maker::padding, &Maker::pool, &Maker::pool, &Maker::normalised, &Maker::gated}))(x);
      }
      x = (this->*random_.pick({&Maker::any_conv, &Maker::any_conv, &Maker::usual_conv, &Maker::transposed,
                                &Maker::residual, &Maker::dense}))(x);
    }
    return random_.one_in(4) ? pool(x) : x;
  }

 private:
  int64_t channels() { return random_.pick({1, 2, 3, 5, 8, 16, 16, 19, 24, 32, 32, 48, 64, 70}); }

  Image drawn(const Extents& extents, double limit = 1) {
    Image image(extents);
    for (double& element : image.data) element = static_cast<float>(random_.within(limit));
    return image;
  }

  int64_t divisor_of(int64_t count) {
    Extents divisors;
    for (int64_t divisor = 1; divisor <= count; ++divisor) {
      if (count % divisor == 0) divisors.push_back(divisor);
    }
    return random_.pick(divisors);
  }

  /// No groups, a group for each channel, or any other number.
  int64_t groups_of(const Signal& x) {
    return random_.pick<int64_t>({1, 1, 1, x.channels(), divisor_of(x.channels())});
  }
  int64_t filters_for(int64_t groups) {
    return groups * (groups > 4 ? random_.pick({1, 1, 1, 2, 3}) : std::max<int64_t>(channels() / groups, 1));
  }

  Window any_window(const Signal& x) {
    Window window;
    for (size_t axis = 0; axis < x.axes(); ++axis) {
      window.taps.push_back(random_.between(1, x.axes() == 3 ? 3 : 5));
      window.strides.push_back(random_.pick({1, 1, 2, 2, 3}));
      window.dilations.push_back(random_.pick({1, 1, 1, 2, 3}));
      window.before.push_back(random_.pick({0, 0, 1, 2, 3}));
      window.after.push_back(random_.pick({0, 0, 1, 2, 3}));
    }
    return window;
  }

  /// The window that keeps the size at a stride of 1.
  static Window centred(const Signal& x, int64_t taps, int64_t stride) {
    const auto all = [&](int64_t value) { return Extents(x.axes(), value); };
    return {all(taps), all(stride), all(1), all(taps / 2), all(taps / 2)};
  }

  Image filters(Extents extents, const Window& window, int64_t inputs) {
    extents.insert(extents.end(), window.taps.begin(), window.taps.end());
    return drawn(extents, std::sqrt(3 / static_cast<double>(inputs * Image(extents).plane())));
  }

  Signal convolve(const Signal& x, Window window, int64_t groups, int64_t count) {
    for (size_t axis = 0; axis < x.axes(); ++axis) {
      window.after[axis] = std::max(window.after[axis], window.span(axis) - window.before[axis] - x.least(axis));
    }
    const Image weights = filters({count, x.channels() / groups}, window, x.channels() / groups);
    return finished(x.then(conv(x.value, constant(graph_, weights.tensor()), attributes(window, groups)),
                           [&](const Image& image) { return convolved(image, weights, window, groups); }));
  }

  /// Perhaps a bias, perhaps batch norm, and perhaps ReLU.
  Signal finished(Signal x) {
    const Image bias = drawn({x.channels()});
    const auto vector = [&](const Image& image) { return constant(graph_, image.tensor()); };
    if (!random_.one_in(3)) {
      x = elementwise(x, x.value + per_channel(vector(bias), x.value),
                      [&](double element, int64_t channel, int64_t) { return element + bias.data[channel]; });
    }
    if (random_.one_in(2)) {
      const Image centre = drawn({x.channels()});
      const Image variance = drawn({x.channels()}, 0.5);
      const Image gain = drawn({x.channels()}, 1.5);
      const Value result = batch_norm(x.value, {vector(centre), vector(variance), vector(gain), vector(bias)}, 1);
      x = elementwise(x, result, [&](double element, int64_t c, int64_t) {
        return (element - centre.data[c]) / std::sqrt(variance.data[c] + 1) * gain.data[c] + bias.data[c];
      });
    }
    if (random_.one_in(2)) return x;
    return elementwise(x, relu(x.value), [](double element, int64_t, int64_t) { return std::max(element, 0.0); });
  }

  static Signal elementwise(const Signal& x, Value result,
                            const std::function<double(double, int64_t, int64_t)>& function) {
    return x.then(result, [&](const Image& image) { return mapped(image, function); });
  }

  Signal any_conv(const Signal& x) {
    const int64_t groups = groups_of(x);
    const int64_t count = filters_for(groups);
    return convolve(x, any_window(x), groups, count);
  }

  Signal usual_conv(const Signal& x) {
    const int64_t groups = groups_of(x);
    const int64_t taps = random_.pick({1, 3, 3, 3, x.axes() == 3 ? 2 : 7});
    Window window = centred(x, taps, random_.pick({1, 1, 1, 2}));
    if (random_.one_in(4)) window.before = window.after = Extents(x.axes(), 0);
    return convolve(x, window, groups, filters_for(groups));
  }

  Signal same_size_conv(const Signal& x, int64_t count) {
    const int64_t groups = count == x.channels() ? groups_of(x) : 1;
    return convolve(x, centred(x, random_.pick({1, 3, 3}), 1), groups, count);
  }

  Signal residual(const Signal& x) {
    const Signal branch = same_size_conv(random_.one_in(2) ? x : same_size_conv(x, channels()), x.channels());
    return x.with(branch, x.value + branch.value, [](const Image& left, const Image& right) {
      return mapped(left, [&](double element, int64_t, int64_t position) { return element + right.data[position]; });
    });
  }

  Signal dense(const Signal& x) {
    const Signal branch = same_size_conv(x, channels());
    return x.with(branch, concat({x.value, branch.value}, 1), joined);
  }

  Signal transposed(const Signal& x) {
    if (x.is_large()) return any_conv(x);
    Window window = any_window(x);
    for (size_t axis = 0; axis < x.axes(); ++axis) {
      if (x.axes() == 3) window.strides[axis] = std::min<int64_t>(window.strides[axis], 2);
      if (random_.one_in(8)) window.before[axis] = -window.before[axis];
      if (random_.one_in(4)) window.after[axis] = -window.after[axis];
      const int64_t whole = (x.least(axis) - 1) * window.strides[axis] + window.span(axis);
      window.after[axis] = std::min(window.after[axis], whole - window.before[axis] - 1);
    }
    const int64_t groups = groups_of(x);
    const Image weights = filters({x.channels(), filters_for(groups) / groups}, window, x.channels() / groups);
    return finished(x.then(conv_transpose(x.value, constant(graph_, weights.tensor()), attributes(window, groups)),
                           [&](const Image& image) { return convolved_transposed(image, weights, window, groups); }));
  }

  Signal padding(const Signal& x) {
    Window window = any_window(x);
    for (size_t axis = 0; axis < x.axes(); ++axis) {
      if (x.least(axis) > 1 && random_.one_in(6)) random_.pick({&window.before, &window.after})->at(axis) = -1;
    }
    const auto all_axes = [](Extents amounts) {
      amounts.insert(amounts.begin(), {0, 0});
      return shape_of(amounts);
    };
    const double value = random_.pick({0.0, 0.0, 0.5});
    return x.then(pad(x.value, all_axes(window.before), all_axes(window.after), Scalar::of(DType::f32, value)),
                  [&](const Image& image) { return padded(image, window.before, window.after, value); });
  }

  Signal pool(const Signal& x) {
    Window window = any_window(x);
    // Every window must touch the image, or it has no greatest element and no mean.
    for (size_t axis = 0; axis < x.axes(); ++axis) {
      window.dilations[axis] = std::min(window.dilations[axis], x.least(axis));
      for (;; --window.taps[axis]) {
        window.before[axis] = std::min(window.before[axis], window.span(axis) - 1);
        window.after[axis] = std::min(window.after[axis], window.span(axis) - 1);
        if (window.span(axis) <= window.before[axis] + x.least(axis) + window.after[axis]) break;
      }
    }
    const Pooling pooling{shape_of(window.taps), attributes(window), random_.one_in(3)};
    const Pool kind = random_.pick({Pool::greatest, Pool::greatest, Pool::mean_of_image, Pool::mean_with_padding});
    const Padding counting = kind == Pool::mean_of_image ? Padding::excluded : Padding::counted;
    return x.then(kind == Pool::greatest ? max_pool(x.value, pooling) : average_pool(x.value, pooling, counting),
                  [&](const Image& image) { return pooled(image, window, kind, pooling.ceil_mode); });
  }

  Signal normalised(const Signal& x) {
    constexpr double kEpsilon = 0.125;
    const int64_t groups = divisor_of(x.channels());
    return x.then(group_norm(x.value, groups, kEpsilon), [&](const Image& image) {
      const Image means = group_means(image, groups);
      const Image centred =
          mapped(image, [&](double element, int64_t, int64_t at) { return element - means.data[at]; });
      const Image variances =
          group_means(mapped(centred, [](double element, int64_t, int64_t) { return element * element; }), groups);
      return mapped(centred, [&](double element, int64_t, int64_t at) {
        return element / std::sqrt(variances.data[at] + kEpsilon);
      });
    });
  }

  /// Each channel times a function of its mean, as in squeeze-and-excite.
  Signal gated(const Signal& x) {
    Along space{all_axes(x.value), true};
    space.axes.erase(space.axes.begin(), space.axes.begin() + 2);
    return x.then(x.value * sigmoid(mean(x.value, space)), [&](const Image& image) {
      const Image means = group_means(image, x.channels());
      return mapped(image,
                    [&](double element, int64_t, int64_t at) { return element / (1 + std::exp(-means.data[at])); });
    });
  }

  Random random_;
  Graph& graph_;
};

}  // namespace

RandomNetwork random_network(uint64_t seed) {
  RandomNetwork network;
  NetworkMaker maker(seed, network.graph);
  const Signal x = maker.start();
  Signal y = maker.layers(x);
  network.graph.add_output("y", y.value.id);
  network.inputs = x.images;
  network.expected = std::move(y.images);
  return network;
}

}  // namespace tenon::test
