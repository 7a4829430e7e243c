#include "driver/checkpoint.h"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <numbers>

#include "formats/gguf.h"
#include "formats/json_limits.h"
#include "support/error.h"
#include "support/mapped_file.h"
#include "support/text.h"

namespace tenon {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

constexpr std::string_view kConfigName = "config.json";
constexpr int64_t kMaxSize = INT32_MAX;
constexpr int64_t kMaxFeatures = 4096;

/// The settings in a JSON object whose keys start with `prefix`. One that is null is not there.
class Settings {
 public:
  explicit Settings(const Json& object, std::string prefix = "") : object_(object), prefix_(std::move(prefix)) {}

  bool has(const std::string& key) const { return !find(key).is_null(); }
  int64_t count(const std::string& key, const Json& fallback = {}) const {
    const auto is_count = [](const Json& value) { return value.is_number_integer() && value > 0 && value <= kMaxSize; };
    return get(key, fallback, is_count, fmt::format("a positive whole number of at most {}", kMaxSize));
  }
  double amount(const std::string& key, const Json& fallback = {}) const {
    return get(key, fallback, [](const Json& value) { return value.is_number() && value > 0; }, "a positive number");
  }
  bool flag(const std::string& key, bool fallback) const {
    return get(key, fallback, [](const Json& value) { return value.is_boolean(); }, "true or false");
  }
  std::string word(const std::string& key, const Json& fallback = {}) const {
    return get(key, fallback, [](const Json& value) { return value.is_string(); }, "a string");
  }
  Settings group(const std::string& key) const { return Settings(find(key)); }

  /// Throws an `Error` if the setting is there with another value than `usual`.
  void require(const std::string& key, const Json& usual) const {
    if (!has(key) || find(key) == usual) return;
    fail("'{}{}' is {:.80}, but only {} is supported", prefix_, key, find(key).dump(), usual.dump());
  }

 private:
  const Json& find(const std::string& key) const {
    static const Json kNothing;
    const auto found = object_.find(prefix_ + key);
    return found != object_.end() ? *found : kNothing;
  }
  Json get(const std::string& key, const Json& fallback, bool (*is_right)(const Json&), std::string_view kind) const {
    const Json& value = has(key) ? find(key) : fallback;
    if (!is_right(value)) fail("expected '{}{}' to be {}", prefix_, key, kind);
    return value;
  }

  const Json& object_;
  std::string prefix_;
};

/// The constants of a program, each a number, a bool or a list of numbers.
using Constants = Json;

void check_architecture(const std::string& name, std::initializer_list<std::string> known) {
  if (std::ranges::count(known, name) > 0) return;
  fail("the architecture '{:.80}' is not supported; those that are: {}", name, join(known, ", "));
}

/// By how much Llama 3 slows each rotation: long waves fully, short ones not at all, and those between in part.
std::vector<double> llama3_slowdown(const Settings& scaling, double base, int64_t features) {
  const double factor = scaling.amount("factor");
  const double low = scaling.amount("low_freq_factor");
  const double high = scaling.amount("high_freq_factor");
  if (high <= low) fail("the scaling of its rotations is not valid");
  if (features > kMaxFeatures) fail("its heads have {} features, and the limit is {}", features, kMaxFeatures);
  std::vector<double> slowdown;
  for (int64_t pair = 0; pair < features / 2; ++pair) {
    const double wavelength = 2 * std::numbers::pi * std::pow(base, 2.0 * pair / features);
    const double turns = scaling.amount("original_max_position_embeddings") / wavelength;
    const double kept = std::clamp((turns - low) / (high - low), 0.0, 1.0);
    slowdown.push_back(1 / (kept + (1 - kept) / factor));
  }
  return slowdown;
}

Constants rotary_from_config(const Settings& config) {
  config.require("hidden_act", "silu");
  for (const char* key : {"mlp_bias", "attention_bias", "use_sliding_window"}) config.require(key, false);
  const Settings rope = config.group(config.has("rope_scaling") ? "rope_scaling" : "rope_parameters");
  for (const Settings* place : {&config, &rope}) place->require("partial_rotary_factor", 1);
  const int64_t heads = config.count("num_attention_heads");
  const int64_t features = config.count("head_dim", config.count("hidden_size") / heads);
  const double base = rope.amount("rope_theta", config.amount("rope_theta", 10000));
  Constants constants = {
      {"vocabulary", config.count("vocab_size")},
      {"width", config.count("hidden_size")},
      {"hidden", config.count("intermediate_size")},
      {"layers", config.count("num_hidden_layers")},
      {"heads", heads},
      {"groups", config.count("num_key_value_heads", heads)},
      {"features", features},
      {"context", config.count("max_position_embeddings")},
      {"eps", config.amount("rms_norm_eps", 1e-6)},
      {"base", base},
      {"tied", config.flag("tie_word_embeddings", false)},
  };
  const std::string scaling = rope.word("rope_type", rope.word("type", "default"));
  if (scaling == "llama3") {
    constants["slowdown"] = llama3_slowdown(rope, base, features);
  } else if (scaling == "linear") {
    constants["slowdown"] = Json::array({rope.amount("factor")});
  } else if (scaling != "default") {
    fail("the rope scaling '{:.80}' is not supported; those that are: linear, llama3", scaling);
  }
  return constants;
}

Constants gpt2_from_config(const Settings& config) {
  config.require("activation_function", "gelu_new");
  config.require("scale_attn_weights", true);
  config.require("scale_attn_by_inverse_layer_idx", false);
  return {
      {"vocabulary", config.count("vocab_size")},
      {"width", config.count("n_embd")},
      {"hidden", config.count("n_inner", 4 * config.count("n_embd"))},
      {"layers", config.count("n_layer")},
      {"heads", config.count("n_head")},
      {"places", config.count("n_positions")},
      {"context", config.count("n_positions")},
      {"eps", config.amount("layer_norm_epsilon", 1e-5)},
      {"tied", config.flag("tie_word_embeddings", true)},
      {"transposed", true},
  };
}

Checkpoint checkpoint_of(const std::string& architecture, const Constants& constants, std::string weights) {
  Checkpoint checkpoint{"std/" + architecture + ".tn", {.weights = std::move(weights)}};
  for (const auto& item : constants.items()) checkpoint.options.constants[item.key()] = item.value().dump();
  return checkpoint;
}

Checkpoint from_config(const fs::path& path) {
  const auto file = MappedFile::open(path);
  check_json_limits(file->bytes(), "it");
  const Json object = Json::parse(file->bytes(), nullptr, /*allow_exceptions=*/false);
  if (!object.is_object()) fail("it is not a valid JSON object");
  const Settings config(object);
  const std::string architecture = config.word("model_type");
  check_architecture(architecture, {"gpt2", "llama", "qwen2"});
  const fs::path index = path.parent_path() / "model.safetensors.index.json";
  const fs::path whole = path.parent_path() / "model.safetensors";
  return checkpoint_of(architecture, architecture == "gpt2" ? gpt2_from_config(config) : rotary_from_config(config),
                       fs::exists(index) && !fs::exists(whole) ? index : whole);
}

const StoredTensor* find_tensor(const GgufFile& file, std::string_view name) {
  const auto found = std::ranges::find(file.tensors, name, &StoredTensor::name);
  return found != file.tensors.end() ? &*found : nullptr;
}

Constants rotary_from_gguf(const Settings& model, const GgufFile& file) {
  const int64_t heads = model.count("attention.head_count");
  const int64_t features = model.count("attention.key_length", model.count("embedding_length") / heads);
  model.require("rope.dimension_count", features);
  model.require("expert_count", 0);
  const bool is_scaled = model.word("rope.scaling.type", "linear") != "none";
  if (is_scaled) model.require("rope.scaling.type", "linear");
  const double factor = is_scaled ? model.amount("rope.scaling.factor", model.amount("rope.scale_linear", 1)) : 1;
  std::vector<double> slowdown = {factor};
  if (const StoredTensor* factors = find_tensor(file, "rope_freqs.weight")) {
    if (factors->extents != Extents{features / 2} || factors->blocks) fail("'rope_freqs.weight' is misshapen");
    slowdown.clear();
    for (int64_t pair = 0; pair < features / 2; ++pair) slowdown.push_back(factor * factors->data.at(pair).to_double());
  }
  return {
      {"groups", model.count("attention.head_count_kv", heads)},
      {"features", features},
      {"eps", model.amount("attention.layer_norm_rms_epsilon")},
      {"base", model.amount("rope.freq_base", 10000)},
      {"slowdown", slowdown},
  };
}

Checkpoint from_gguf(const std::string& path, const GgufFile& file) {
  const Json metadata = Json::parse(file.metadata);
  if (!metadata.contains("general.architecture")) fail("it is a GGUF file that names no architecture");
  const std::string architecture = Settings(metadata).word("general.architecture");
  check_architecture(architecture, {"gpt2", "llama", "qwen2"});
  const Settings model(metadata, architecture + ".");
  const StoredTensor* table = find_tensor(file, "token_embd.weight");
  if (table == nullptr || table->extents.size() != 2) fail("it lacks the matrix 'token_embd.weight'");
  Constants constants = {
      {"vocabulary", table->extents[0]},
      {"width", model.count("embedding_length")},
      {"hidden", model.count("feed_forward_length")},
      {"layers", model.count("block_count")},
      {"heads", model.count("attention.head_count")},
      {"context", model.count("context_length")},
      {"tied", find_tensor(file, "output.weight") == nullptr},
  };
  if (architecture == "gpt2") {
    constants.update({{"places", constants["context"]}, {"eps", model.amount("attention.layer_norm_epsilon")}});
  } else {
    constants.update(rotary_from_gguf(model, file));
  }
  if (architecture == "llama") {
    // Converters reorder the rows of Llama's queries and keys, so that neighbours rotate together.
    constants["interleaved"] = true;
    const auto is_bias = [](const StoredTensor& tensor) { return tensor.name.ends_with(".bias"); };
    if (std::ranges::any_of(file.tensors, is_bias)) fail("a Llama with biases is not supported");
  }
  Checkpoint checkpoint = checkpoint_of(architecture, constants, path);
  checkpoint.options.kv_cache = "f16";
  return checkpoint;
}

fs::path config_path(const fs::path& path) { return path.filename() == kConfigName ? path : path / kConfigName; }

bool has_config(const std::string& path) {
  std::error_code ignored;
  return fs::exists(config_path(path), ignored);
}

}  // namespace

bool is_checkpoint(const std::string& path) {
  return has_config(path) || path.ends_with(".gguf") || is_gguf_file(path);
}

Checkpoint read_checkpoint(const std::string& path, const lang::Options& chosen) {
  const std::optional<GgufFile> file = has_config(path) ? std::nullopt : std::optional(read_gguf(path));
  Checkpoint checkpoint;
  try {
    checkpoint = file ? from_gguf(path, *file) : from_config(config_path(path));
  } catch (const Error& error) {
    fail("{}: {}", file ? path : config_path(path).string(), error.what());
  }
  lang::Options options = chosen;
  options.constants.merge(checkpoint.options.constants);
  if (options.weights.empty()) options.weights = checkpoint.options.weights;
  if (options.kv_cache.empty()) options.kv_cache = checkpoint.options.kv_cache;
  return {checkpoint.program, options};
}

}  // namespace tenon
