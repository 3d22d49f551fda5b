/// \file
/// Neural networks: the ops, the layers, mini-batches and checkpoints. Images are NHWC and filters
/// HWIO.
#pragma once

#include "xtape/nn/activations.hpp"
#include "xtape/nn/attention.hpp"
#include "xtape/nn/batches.hpp"
#include "xtape/nn/checkpoint.hpp"
#include "xtape/nn/clone.hpp"
#include "xtape/nn/containers.hpp"
#include "xtape/nn/convolution.hpp"
#include "xtape/nn/dense.hpp"
#include "xtape/nn/dropout.hpp"
#include "xtape/nn/encoding.hpp"
#include "xtape/nn/initializers.hpp"
#include "xtape/nn/layers.hpp"
#include "xtape/nn/losses.hpp"
#include "xtape/nn/module.hpp"
#include "xtape/nn/normalization.hpp"
#include "xtape/nn/pooling.hpp"
#include "xtape/nn/pytorch.hpp"
#include "xtape/nn/resize.hpp"
#include "xtape/nn/rotary.hpp"
#include "xtape/nn/softmax.hpp"
#include "xtape/nn/window.hpp"
