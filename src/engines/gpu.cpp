#include "engines/gpu.h"

#include <array>
#include <cstdlib>

#include "base/module.h"
#include "base/text.h"

namespace cnnbench::engines::gpu {
namespace {

// From cuda.h.
constexpr int kStubLibrary = 34;
constexpr int kNoDevice = 100;
constexpr int kMajorCapability = 75;
constexpr int kMinorCapability = 76;

Card card_of(const SharedLibrary& driver, int index) {
  int device = 0;
  std::array<char, 256> name = {};
  std::array<char, 32> bus_id = {};
  int major = 0;
  int minor = 0;
  size_t bytes = 0;
  driver.call("cuDeviceGet", &device, index);
  driver.call("cuDeviceGetName", name.data(), static_cast<int>(name.size()) - 1, device);
  driver.call("cuDeviceGetPCIBusId", bus_id.data(), static_cast<int>(bus_id.size()) - 1, device);
  driver.call("cuDeviceGetAttribute", &major, kMajorCapability, device);
  driver.call("cuDeviceGetAttribute", &minor, kMinorCapability, device);
  driver.call("cuDeviceTotalMem_v2", &bytes, device);
  return {.name = name.data(),
          .bus_id = bus_id.data(),
          .generation = 10 * major + minor,
          .memory_bytes = static_cast<int64_t>(bytes)};
}

std::string why_no_cards(const SharedLibrary& driver, int status) {
  if (status == SharedLibrary::kAbsent || status == kStubLibrary) {
    return "no GPU was found: NVIDIA's driver (libcuda.so.1) is not installed";
  }
  if (status == 0 || status == kNoDevice) {
    const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
    return "no GPU was found: NVIDIA's driver shows no device" +
           (visible != nullptr ? formatted(" with CUDA_VISIBLE_DEVICES='{}'", visible) : "");
  }
  const char* text = "an unknown error";
  driver.call("cuGetErrorString", status, &text);
  return formatted("NVIDIA's driver does not start: {} (error {}; see nvidia-smi)",
                   text != nullptr ? text : "", status);
}

Inventory take_inventory() {
  const SharedLibrary driver("libcuda.so.1");
  Inventory found;
  int count = 0;
  int status = driver.call("cuInit", 0U);
  if (status == 0) {
    status = driver.call("cuDeviceGetCount", &count);
    driver.call("cuDriverGetVersion", &found.cuda_version);
  }
  for (int index = 0; index < count; ++index) {
    found.cards.push_back(card_of(driver, index));
  }
  if (found.cards.empty()) {
    found.trouble = why_no_cards(driver, status);
  }
  return found;
}

}  // namespace

const Inventory& inventory() {
  static const Inventory kFound = take_inventory();
  return kFound;
}

}  // namespace cnnbench::engines::gpu
