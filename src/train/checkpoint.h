// The file from which training goes on. It is safetensors, and has each parameter under its own name.
#pragma once

#include <map>
#include <string>

#include "train/history.h"

namespace tenon::train {

/// The choices that decide what training gives, as text, by name.
using Recipe = std::map<std::string, std::string>;

struct Checkpoint {
  std::vector<NamedTensor> snapshot;  ///< Of the trainer.
  History history;
  Recipe recipe;
};

/// Replaces the file at `path` in one move.
void save_checkpoint(const std::string& path, const Checkpoint& checkpoint);
/// Anything wrong is an `Error` that names the file.
Checkpoint load_checkpoint(const std::string& path);
/// Those tensors without the ones that a checkpoint adds to a snapshot.
std::vector<NamedTensor> snapshot_in(std::vector<NamedTensor> tensors);

/// Throws an `Error` unless weights could be saved at `path`.
void check_weights_path(const std::string& path);
/// Writes a safetensors or npz file, as the path's ending says.
void save_weights(const std::string& path, std::span<const NamedTensor> weights);

}  // namespace tenon::train
