// Making the weights that a build left out: uniform noise, as large as the weights that it stands in for.
#pragma once

#include "driver/library/c/weights_file.h"

/// A number from -1 to 1: the one at `position` in the SplitMix64 stream that starts from `key`.
static float seeded_noise(uint64_t key, uint64_t position) {
  uint64_t mixed = key + (position + 1) * 0x9e3779b97f4a7c15;
  mixed = (mixed ^ (mixed >> 30)) * 0xbf58476d1ce4e5b9;
  mixed = (mixed ^ (mixed >> 27)) * 0x94d049bb133111eb;
  return (float)(mixed >> 40) * 0x1p-23f - 1;
}

static void fill_seeded(const SeededWeight* weight, char* data) {
  for (int64_t position = 0; position < weight->count; ++position) {
    const float value = weight->mean + weight->reach * seeded_noise(weight->key, position);
    // Scaled so, an f32 has the exponent and the leading bits of the same number as an f16.
    const float scaled = weight->type == TENON_F16 ? value * 0x1p-112f : value;
    uint32_t bits = 0;
    memcpy(&bits, &scaled, sizeof bits);
    const uint16_t half = weight->type == TENON_F16 ? (bits >> 16 & 0x8000) | (bits >> 13 & 0x7fff) : bits >> 16;
    if (weight->type == TENON_F32) {
      memcpy(data + position * sizeof bits, &bits, sizeof bits);
    } else {
      memcpy(data + position * sizeof half, &half, sizeof half);
    }
  }
}

/// Replaces `*weights`, the stored ones, by a copy in `pages` that has the seeded ones before it.
static tenon_status add_seeded_weights(const char** weights, Pages* pages, tenon_error* error) {
  *pages = tenon_map_pages(kBuilt.seeded_bytes + kBuilt.weight_bytes);
  if (pages->data == NULL) return failure(error, TENON_OUT_OF_MEMORY, "out of memory");
  char* stored = memcpy(pages->data + kBuilt.seeded_bytes, *weights, kBuilt.weight_bytes);
  for (const SeededWeight* weight = kBuilt.seeded; weight != kBuilt.seeded + kBuilt.seeded_count; ++weight)
    fill_seeded(weight, stored + weight->offset);
  *weights = stored;
  return TENON_OK;
}
