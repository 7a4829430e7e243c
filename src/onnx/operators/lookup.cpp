// The operators that map labels and n-grams through a table.
#include "onnx/operators/lookup.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "ir/strings.h"
#include "onnx/operators.h"
#include "onnx/operators/text.h"
#include "ops/elementwise.h"
#include "ops/indexing.h"
#include "ops/movement.h"
#include "ops/reduction.h"
#include "support/error.h"
#include "support/hash.h"

namespace tenon::onnx {
namespace {

Value table_of(Graph& graph, const Integers& values) {
  return constant(graph, Tensor::of(DType::i64, {std::ssize(values)}, values));
}

/// A hash that is the sum of a string's bytes times their weights, and what it gives for each key.
struct Hashing {
  std::vector<uint64_t> weights;
  Integers hashes;
};

/// Nothing if two keys collide.
std::optional<Hashing> hashing_of(std::span<const std::string_view> keys, uint64_t seed) {
  Hashing hashing;
  std::unordered_map<uint64_t, std::string_view> seen;
  for (const std::string_view key : keys) {
    while (hashing.weights.size() < key.size()) hashing.weights.push_back(hash_combine(seed, hashing.weights.size()));
    uint64_t hash = 0;
    for (size_t at = 0; at < key.size(); ++at) hash += hashing.weights[at] * static_cast<uint8_t>(key[at]);
    if (seen.emplace(hash, key).first->second != key) return std::nullopt;
    hashing.hashes.push_back(static_cast<int64_t>(hash));
  }
  return hashing;
}

/// The keys, values or default of a mapping.
struct Column {
  Tensor tensor;
  bool is_text = false;

  int64_t length() const { return is_text ? std::ssize(strings_in(tensor)) : tensor.count(); }
};

Column column_of(const std::vector<std::string_view>& strings) {
  return {pack_strings(strings, {std::ssize(strings)}), true};
}

template <typename Number>
Column column_of(DType dtype, const std::vector<Number>& numbers) {
  return {Tensor::of(dtype, {std::ssize(numbers)}, numbers)};
}

/// Whichever of the attributes that start with `role` is given.
Column read_column(Call& call, const std::string& role) {
  if (call.has(role + "_strings")) return column_of(call.texts(role + "_strings"));
  if (call.has(role + "_int64s")) return column_of(DType::i64, call.integers(role + "_int64s"));
  if (call.has(role + "_floats")) return column_of(DType::f32, call.reals(role + "_floats"));
  return {call.tensor(role + "_tensor"), call.holds_strings(role + "_tensor")};
}

Column default_for(Call& call, const Column& values) {
  call.ignore({"default_float", "default_int64", "default_string"});
  if (call.has("default_tensor")) return read_column(call, "default");
  if (values.is_text) return column_of({call.text("default_string", "_Unused")});
  const DType dtype = values.tensor.dtype();
  if (is_complex(dtype)) fail("its values cannot be {}", name_of(dtype));
  return {Tensor::filled(is_float(dtype) ? Scalar::of(dtype, call.real("default_float", -0.0))
                                         : Scalar::of_integer(dtype, call.integer("default_int64", -1)))};
}

/// Floats are found by their bits, once every NaN has become this and -0 has become 0.
constexpr int64_t kNanKey = -1;

Value find_input(Call& call, const Column& keys) {
  if (keys.is_text) return find_strings(strings_in(keys.tensor), call.strings());
  const Value x = call.input();
  const DType dtype = keys.tensor.dtype();
  if (x.dtype() != dtype || is_complex(dtype))
    fail("its keys are {}, but its input is {}", name_of(dtype), describe(x));
  Integers codes;
  for (int64_t position = 0; position < keys.length(); ++position) {
    const Scalar key = keys.tensor.at(position);
    const double number = key.to_double() + 0.0;
    codes.push_back(!is_float(dtype)     ? key.to_integer()
                    : std::isnan(number) ? kNanKey
                                         : std::bit_cast<int64_t>(number));
  }
  if (!is_float(dtype)) return find_integers(codes, cast(x, DType::i64));
  const Value bits = where(is_equal(x, 0), 0, bitcast(cast(x, DType::f64), DType::i64));
  return find_integers(codes, where(is_nan(x), kNanKey, bits));
}

Results translate(Call& call, const Column& keys, const Column& values) {
  Graph& graph = call.graph();
  const Column fallback = default_for(call, values);
  const DType dtype = values.tensor.dtype();
  if (keys.length() != values.length()) fail("it has {} keys, but {} values", keys.length(), values.length());
  if (fallback.length() != 1 || fallback.is_text != values.is_text || fallback.tensor.dtype() != dtype)
    fail("its default must be one element of the type of its values");
  const Value positions = find_input(call, keys);
  if (values.is_text) {
    std::vector<std::string_view> strings = strings_in(values.tensor);
    strings.push_back(strings_in(fallback.tensor)[0]);
    return {Text{take(constant(graph, column_of(strings).tensor), positions, 0)}};
  }
  const auto listed = [&](const Column& column) { return constant(graph, column.tensor.reshaped({column.length()})); };
  return {take(concat({listed(values), listed(fallback)}, 0), positions, 0)};
}

/// From strings to numbers or back, whichever the input asks for.
Results translate_either_way(Call& call, const Column& strings, const Column& numbers) {
  return call.has_strings(0) ? translate(call, strings, numbers) : translate(call, numbers, strings);
}

Results encode_labels(Call& call) {
  if (call.opset() >= 2) return translate(call, read_column(call, "keys"), read_column(call, "values"));
  const Column classes = column_of(call.texts("classes_strings"));
  Integers numbers;
  while (std::ssize(numbers) < classes.length()) numbers.push_back(std::ssize(numbers));
  return translate_either_way(call, classes, column_of(DType::i64, numbers));
}

Results map_categories(Call& call) {
  return translate_either_way(call, column_of(call.texts("cats_strings")),
                              column_of(DType::i64, call.integers("cats_int64s")));
}

/// The input and the pool of TfIdfVectorizer, with each word replaced by a number that is at most the pool's size.
struct Words {
  Value input;
  Integers pool;
};

template <typename Word>
Integers last_positions(const std::vector<Word>& words) {
  std::unordered_map<Word, int64_t> last;
  for (size_t position = 0; position < words.size(); ++position) last[words[position]] = position;
  Integers positions;
  for (const Word& word : words) positions.push_back(last[word]);
  return positions;
}

Words read_words(Call& call) {
  if (call.has_strings(0)) {
    const std::vector<std::string_view> pool = call.texts("pool_strings");
    return {find_strings(pool, call.strings()), last_positions(pool)};
  }
  if (!is_integer(call.input().dtype()))
    fail("its input must hold integers or strings, but is {}", describe(call.input()));
  const Integers pool = call.integers("pool_int64s");
  return {find_integers(pool, cast(call.input(), DType::i64)), last_positions(pool)};
}

/// The nodes at one depth of the trie of n-grams. A key is the parent's position times the alphabet, plus a word.
struct Level {
  std::unordered_map<int64_t, int64_t> positions;
  Integers keys;
  Integers columns;  ///< The number of the n-gram that ends there, or `kNoColumn`.
};
/// One more column, the last, counts whatever is not wanted.
constexpr int64_t kNoColumn = -1;

std::vector<Level> trie_of(Call& call, const Integers& pool, int64_t total) {
  const int64_t shortest = call.integer("min_gram_length");
  const int64_t longest = call.integer("max_gram_length");
  if (shortest < 1 || longest < shortest) fail("its n-grams cannot have lengths from {} to {}", shortest, longest);
  Integers starts = call.integers("ngram_counts");
  starts.push_back(std::ssize(pool));
  if (starts[0] < 0 || !std::ranges::is_sorted(starts))
    fail("its ngram_counts must be ascending positions in its pool");
  std::vector<Level> levels;
  int64_t gram = 0;
  for (int64_t length = 1; length < std::ssize(starts); ++length) {
    if ((starts[length] - starts[length - 1]) % length != 0)
      fail("its pool ends within an n-gram of length {}", length);
    for (int64_t start = starts[length - 1]; start < starts[length]; start += length, ++gram) {
      if (gram >= total) fail("its pool has more n-grams than its {} ngram_indexes", total);
      if (length < shortest || length > longest) continue;
      levels.resize(length);
      int64_t node = 0;
      for (int64_t depth = 0; depth < length; ++depth) {
        Level& level = levels[depth];
        const int64_t key = node * (std::ssize(pool) + 1) + pool[start + depth];
        node = level.positions.emplace(key, level.keys.size()).first->second;
        if (node == level.keys.size()) level.keys.push_back(key);
        level.columns.resize(level.keys.size() + 1, kNoColumn);
      }
      levels.back().columns[node] = gram;
    }
  }
  return levels;
}

/// How often each n-gram occurs in each row of `words`.
Value count_grams(Call& call, const Words& words, int64_t total) {
  Graph& graph = call.graph();
  const int64_t skips = call.integer("max_skip_count");
  if (skips < 0) fail("its max_skip_count cannot be {}", skips);
  const Value rows = words.input.rank() == 1 ? unsqueeze(words.input, 0) : words.input;
  const Size& length = rows.size(1);
  const Value ended = pad(rows, {0, 0}, {0, 1}, Scalar::of_integer(DType::i64, std::ssize(words.pool)));
  Value counts = fill(graph, Scalar::of(DType::f32, 0), {rows.size(0), total + 1});
  Value nodes = size_value(graph, 0);
  int64_t depth = 0;
  for (const Level& level : trie_of(call, words.pool, total)) {
    // The axes are the distance between the words and the first one's position. A single word counts only once.
    const Shape grams = {depth == 0 ? 1 : min(length, skips) + 1, length};
    const Value places = iota(graph, grams, 1) + (iota(graph, grams, 0) + 1) * size_value(graph, depth++);
    const Value next = take(ended, minimum(places, size_value(graph, length)), 1);
    nodes = find_integers(level.keys, nodes * size_value(graph, std::ssize(words.pool) + 1) + next);
    const Value found = merge_axes(take(table_of(graph, level.columns), nodes, 0), 1, 3);
    counts = put_along(counts, found, fill(graph, Scalar::of(DType::f32, 1), found.shape()), 1, Function::add);
  }
  return slice(counts, 1, {0, total});
}

Value weigh_terms(Call& call) {
  Graph& graph = call.graph();
  const Words words = read_words(call);
  if (words.input.rank() < 1 || words.input.rank() > 2) fail("its input must have 1 or 2 axes");
  const Integers columns = call.integers("ngram_indexes");
  if (columns.empty() || std::ranges::min(columns) < 0) fail("it needs ngram_indexes, of which none is negative");
  const Size width = Size(std::ranges::max(columns)) + 1;
  Value counts = count_grams(call, words, std::ssize(columns));
  const std::string_view mode = call.choice("mode", {"TF", "IDF", "TFIDF"});
  if (mode == "IDF") counts = minimum(counts, 1);
  const std::vector<float> weights = call.has("weights") ? call.reals("weights") : std::vector<float>();
  if (!weights.empty() && weights.size() != columns.size())
    fail("it has {} weights for {} n-grams", weights.size(), columns.size());
  const auto in_columns = [&](Value x) {
    const Value zeros = fill(graph, Scalar::of(DType::f32, 0), {x.size(0), width});
    return put_along(zeros, broadcast_to(table_of(graph, columns), x.shape()), x, 1, Function::add);
  };
  const bool is_weighted = mode != "TF" && !weights.empty();
  Value y = in_columns(is_weighted ? counts * constant(graph, column_of(DType::f32, weights).tensor) : counts);
  // A column that several n-grams share counts once.
  if (mode == "IDF") y = y / maximum(in_columns(counts), 1);
  return words.input.rank() == 1 ? squeeze(y, 0) : y;
}

constexpr Operator kOperators[] = {
    {"TfIdfVectorizer", weigh_terms},
    {"ai.onnx.ml.CategoryMapper", map_categories},
    {"ai.onnx.ml.LabelEncoder", encode_labels},
};

}  // namespace

Value find_integers(std::span<const int64_t> keys, Value x) {
  Graph& graph = *x.graph;
  Value place = fill(graph, Scalar::of(DType::i64, 0), x.shape());
  if (keys.empty()) return place;
  std::map<int64_t, int64_t> last;
  for (size_t position = 0; position < keys.size(); ++position) last[keys[position]] = position;
  Integers ascending;
  Integers positions;
  for (const auto& [key, position] : last) {
    ascending.push_back(key);
    positions.push_back(position);
  }
  const Value table = table_of(graph, ascending);
  for (int64_t step = std::bit_floor(last.size() - 1); step > 0; step /= 2) {
    const Value further = minimum(place + size_value(graph, step), size_value(graph, std::ssize(last) - 1));
    place = where(take(table, further, 0) <= x, further, place);
  }
  return where(is_equal(take(table, place, 0), x), take(table_of(graph, positions), place, 0),
               size_value(graph, std::ssize(keys)));
}

Value find_strings(std::span<const std::string_view> keys, const Text& x) {
  Graph& graph = *x.bytes.graph;
  std::optional<Hashing> hashing;
  for (uint64_t seed = 1; !hashing; ++seed) hashing = hashing_of(keys, seed);
  const int64_t width = std::ssize(hashing->weights);
  const Value weights = constant(graph, Tensor::of(DType::u64, {width}, hashing->weights));
  const Value hashes = sum(cast(with_width(x, width), DType::u64) * weights, {});
  const Value positions = find_integers(hashing->hashes, bitcast(hashes, DType::i64));
  std::vector<std::string_view> candidates(keys.begin(), keys.end());
  candidates.emplace_back();
  const Text found{take(constant(graph, column_of(candidates).tensor), positions, 0)};
  return where(same_strings(x, found), positions, size_value(graph, std::ssize(keys)));
}

std::span<const Operator> lookup_operators() { return kOperators; }

}  // namespace tenon::onnx
