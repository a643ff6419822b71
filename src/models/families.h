#pragma once

#include <vector>

#include "models/model.h"

namespace cnnbench::models {

// Each is defined in the file of its name, and listed in model.cpp.
std::vector<Model> cifar_resnet_models();
std::vector<Model> classic_models();
std::vector<Model> convnext_models();
std::vector<Model> densenet_models();
std::vector<Model> efficientnet_models();
std::vector<Model> googlenet_models();
std::vector<Model> inception_models();
std::vector<Model> mobilenet_models();
std::vector<Model> nasnet_models();
std::vector<Model> official_resnet_models();
std::vector<Model> resnet_models();
std::vector<Model> resnext_models();
std::vector<Model> script_models();
std::vector<Model> unet_models();
std::vector<Model> vision_transformer_models();

}  // namespace cnnbench::models
