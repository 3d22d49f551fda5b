/// \file
/// All of xtape, but for the opt-in headers: interop, cling and MPI.
#pragma once

#include "xtape/array.hpp"
#include "xtape/creation.hpp"
#include "xtape/derivatives.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/graph.hpp"
#include "xtape/integrate.hpp"
#include "xtape/io.hpp"
#include "xtape/linalg.hpp"
#include "xtape/matmul.hpp"
#include "xtape/names.hpp"
#include "xtape/nn.hpp"
#include "xtape/optim.hpp"
#include "xtape/random.hpp"
#include "xtape/reduction.hpp"
#include "xtape/registry.hpp"
#include "xtape/runtime.hpp"
#include "xtape/summary.hpp"
#include "xtape/tape.hpp"
#include "xtape/tensor.hpp"
#include "xtape/variable.hpp"
