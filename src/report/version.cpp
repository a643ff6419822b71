#include "report/version.h"

#include <oneapi/dnnl/dnnl_common.h>
#include <png.h>
#include <zlib.h>

#include <cstdio>
// After <cstdio>, which it needs, and which says whether this is glibc.
#include <jpeglib.h>
#ifdef __GLIBC__
#include <gnu/libc-version.h>
#endif

#include "base/text.h"

namespace cnnbench::report {

std::string_view version() { return CNNBENCH_VERSION; }

std::string_view compiler_version() { return CNNBENCH_COMPILER; }

std::vector<std::pair<std::string, std::string>> library_versions() {
  const dnnl_version_t& onednn = *dnnl_version();
  return {
      {"onednn", formatted("{}.{}.{}", onednn.major, onednn.minor, onednn.patch)},
      {"highway", CNNBENCH_HIGHWAY},
#ifdef LIBJPEG_TURBO_VERSION_NUMBER
      {"libjpeg-turbo",
       formatted("{}.{}.{}", LIBJPEG_TURBO_VERSION_NUMBER / 1'000'000,
                 LIBJPEG_TURBO_VERSION_NUMBER / 1000 % 1000, LIBJPEG_TURBO_VERSION_NUMBER % 1000)},
#endif
      {"libpng", png_get_libpng_ver(nullptr)},
      {"zlib", zlibVersion()},
#ifdef __GLIBC__
      {"glibc", gnu_get_libc_version()},
#endif
  };
}

std::string_view major_and_minor(std::string_view version) {
  return version.substr(0, version.find('.', version.find('.') + 1));
}

}  // namespace cnnbench::report
