#include "driver/image_oracle.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace tenon::test {
namespace {

int64_t count_of(const Extents& extents) {
  return std::accumulate(extents.begin(), extents.end(), int64_t{1}, std::multiplies());
}

/// A tap of a window that falls on the image, as row-major offsets in their planes.
struct Touch {
  int64_t window;
  int64_t tap;
  int64_t pixel;
};

std::vector<Touch> touches(const Extents& windows, const Extents& image, const Window& sliding) {
  std::vector<Touch> all = {{0, 0, 0}};
  for (size_t axis = 0; axis < image.size(); ++axis) {
    std::vector<Touch> longer;
    for (const Touch& outer : all) {
      for (int64_t window = 0; window < windows[axis]; ++window) {
        for (int64_t tap = 0; tap < sliding.taps[axis]; ++tap) {
          const int64_t pixel = window * sliding.strides[axis] + tap * sliding.dilations[axis] - sliding.before[axis];
          if (pixel < 0 || pixel >= image[axis]) continue;
          longer.push_back({outer.window * windows[axis] + window, outer.tap * sliding.taps[axis] + tap,
                            outer.pixel * image[axis] + pixel});
        }
      }
    }
    all = std::move(longer);
  }
  return all;
}

Extents window_counts(const Image& x, int64_t channels, const Window& window, bool ceil_mode = false) {
  Extents extents = {x.extents[0], channels};
  for (size_t axis = 0; axis < window.taps.size(); ++axis) {
    const int64_t end = window.before[axis] + x.extents[2 + axis];
    const int64_t slack = end + window.after[axis] - window.span(axis);
    const int64_t stride = window.strides[axis];
    const int64_t whole = slack / stride + 1;
    extents.push_back(whole + (ceil_mode && slack % stride != 0 && whole * stride < end ? 1 : 0));
  }
  return extents;
}

/// Visits the planes that each filter of weights[m, c / groups, taps...] links: of the image, the windows and the taps.
void for_each_link(const Image& image, const Image& windows, const Image& weights, int64_t groups,
                   const std::function<void(int64_t image, int64_t windows, int64_t taps)>& visit) {
  const int64_t filters = weights.extents[0];
  const int64_t members = weights.extents[1];
  for (int64_t sample = 0; sample < image.extents[0]; ++sample) {
    for (int64_t filter = 0; filter < filters; ++filter) {
      for (int64_t member = 0; member < members; ++member) {
        const int64_t channel = filter / (filters / groups) * members + member;
        visit((sample * image.extents[1] + channel) * image.plane(), (sample * filters + filter) * windows.plane(),
              (filter * members + member) * weights.plane());
      }
    }
  }
}

}  // namespace

Image::Image(Extents extents, double value) : extents(std::move(extents)), data(count_of(this->extents), value) {}

int64_t Image::plane() const { return count_of(space()); }

Tensor Image::tensor() const { return Tensor::of(DType::f32, extents, std::vector<float>(data.begin(), data.end())); }

Image convolved(const Image& x, const Image& weights, const Window& window, int64_t groups) {
  Image y(window_counts(x, weights.extents[0], window));
  const std::vector<Touch> all = touches(y.space(), x.space(), window);
  for_each_link(x, y, weights, groups, [&](int64_t from, int64_t to, int64_t taps) {
    for (const Touch& touch : all)
      y.data[to + touch.window] += x.data[from + touch.pixel] * weights.data[taps + touch.tap];
  });
  return y;
}

Image convolved_transposed(const Image& x, const Image& weights, const Window& window, int64_t groups) {
  Extents extents = {x.extents[0], weights.extents[1] * groups};
  for (size_t axis = 0; axis < window.taps.size(); ++axis) {
    extents.push_back((x.extents[2 + axis] - 1) * window.strides[axis] + window.span(axis) - window.before[axis] -
                      window.after[axis]);
  }
  Image y(extents);
  const std::vector<Touch> all = touches(x.space(), y.space(), window);
  for_each_link(y, x, weights, groups, [&](int64_t to, int64_t from, int64_t taps) {
    for (const Touch& touch : all)
      y.data[to + touch.pixel] += x.data[from + touch.window] * weights.data[taps + touch.tap];
  });
  return y;
}

Image pooled(const Image& x, const Window& window, Pool pool, bool ceil_mode) {
  Image y(window_counts(x, x.extents[1], window, ceil_mode), pool == Pool::greatest ? -INFINITY : 0);
  Window sliding = window;
  Image source = x;
  if (pool == Pool::mean_with_padding) {
    source = padded(x, window.before, window.after, 0);
    std::ranges::fill(sliding.before, 0);
  }
  const std::vector<Touch> all = touches(y.space(), source.space(), sliding);
  std::vector<double> counts(y.plane());
  for (const Touch& touch : all) ++counts[touch.window];
  for (int64_t plane = 0; plane < x.extents[0] * x.extents[1]; ++plane) {
    const double* from = &source.data[plane * source.plane()];
    double* to = &y.data[plane * y.plane()];
    for (const auto& [position, tap, pixel] : all) {
      to[position] =
          pool == Pool::greatest ? std::max(to[position], from[pixel]) : to[position] + from[pixel] / counts[position];
    }
  }
  return y;
}

Image padded(const Image& x, const Extents& before, const Extents& after, double value) {
  const Extents ones(before.size(), 1);
  const Window window{ones, ones, ones, before, after};
  Image y(window_counts(x, x.extents[1], window), value);
  const std::vector<Touch> all = touches(y.space(), x.space(), window);
  for (int64_t plane = 0; plane < x.extents[0] * x.extents[1]; ++plane) {
    const double* from = &x.data[plane * x.plane()];
    double* to = &y.data[plane * y.plane()];
    for (const Touch& touch : all) to[touch.window] = from[touch.pixel];
  }
  return y;
}

Image joined(const Image& first, const Image& second) {
  Extents extents = first.extents;
  extents[1] += second.extents[1];
  Image y(extents);
  auto next = y.data.begin();
  for (int64_t sample = 0; sample < extents[0]; ++sample) {
    for (const Image* part : {&first, &second}) {
      const int64_t length = part->extents[1] * part->plane();
      next = std::copy_n(part->data.begin() + sample * length, length, next);
    }
  }
  return y;
}

Image group_means(const Image& x, int64_t groups) {
  Image y = x;
  const int64_t length = x.extents[1] / groups * x.plane();
  for (auto group = y.data.begin(); group != y.data.end(); group += length) {
    std::fill_n(group, length, std::accumulate(group, group + length, 0.0) / static_cast<double>(length));
  }
  return y;
}

Image mapped(Image x, const std::function<double(double, int64_t, int64_t)>& function) {
  const int64_t plane = x.plane();
  for (int64_t position = 0; position < std::ssize(x.data); ++position) {
    x.data[position] = function(x.data[position], position / plane % x.extents[1], position);
  }
  return x;
}

}  // namespace tenon::test
