/// \file
/// Learning rates that change as training goes.
#pragma once

#include <cstdint>
#include <functional>

#include "xtape/export.hpp"

namespace xtape::optim {

/// The learning rate for a step. The first step is 0.
using Schedule = std::function<double(std::int64_t step)>;

/// `rate`, multiplied by `factor` after every `period` steps.
XTAPE_API Schedule step_decay(double rate, std::int64_t period, double factor = 0.1);

/// Half a cosine, from `rate` at step 0 to `final_rate` at step `steps`, where it stays.
XTAPE_API Schedule cosine_decay(double rate, std::int64_t steps, double final_rate = 0);

/// Climbs to `then(0)` in `steps` equal parts, and follows `then` from its start.
XTAPE_API Schedule warm_up(std::int64_t steps, Schedule then);

/// Climbs to `rate` in `steps` equal parts, and stays there.
XTAPE_API Schedule warm_up(std::int64_t steps, double rate);

}  // namespace xtape::optim
