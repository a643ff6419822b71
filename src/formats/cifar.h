#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>

#include "formats/record.h"

namespace cnnbench {

inline constexpr int64_t kCifarSide = 32;
inline constexpr int64_t kCifarImageBytes = 3 * kCifarSide * kCifarSide;
// A pickle is read whole. CIFAR-10's own take 30 MiB each.
inline constexpr int64_t kMaxPickleBytes = int64_t{256} << 20;

// One batch file of CIFAR-10: the binary version if its name ends in .bin, else a pickle. A record has a
// label and kCifarImageBytes of pixels: the red plane, the green one, then the blue one.
std::unique_ptr<RecordReader> open_cifar_batch(const std::filesystem::path& path);

// Throws what opening the file would.
int64_t count_cifar_images(const std::filesystem::path& path);

}  // namespace cnnbench
