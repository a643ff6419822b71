#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace cnnbench {

// The classes of validation images that lie loose in `folder`, in the order of `images`, which are file
// names. They come from Tiny ImageNet's val_annotations.txt, or from LOC_val_solution.csv or Annotations/ of
// Kaggle's ImageNet. Empty if there is none of those. Throws a RunError if it gives an image no class, or
// two.
std::vector<std::string> classes_of_loose_images(const std::filesystem::path& folder,
                                                 const std::vector<std::string>& images);

}  // namespace cnnbench
