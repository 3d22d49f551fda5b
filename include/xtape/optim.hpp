/// \file
/// Optimizers that step on mini-batches, their schedules, and solvers that run to convergence.
#pragma once

#include "xtape/optim/find_root.hpp"
#include "xtape/optim/lbfgs.hpp"
#include "xtape/optim/least_squares.hpp"
#include "xtape/optim/optimizers.hpp"
#include "xtape/optim/schedules.hpp"
