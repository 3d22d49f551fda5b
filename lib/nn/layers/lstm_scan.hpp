// An LSTM's walk along a sequence, as one op.
#pragma once

#include "xtape/nn/layers.hpp"

namespace xtape::detail {

/// The state after each position, as [time, batch, units]. `from_inputs` is the inputs' part of the
/// gates, [time, batch, 4 units], and is not empty of time. Where `is_real`, which is undefined or
/// [time, batch, 1], is false, the state passes by. All the shapes have been checked.
nn::LSTM::State lstm_scan(const Tensor& from_inputs, const Tensor& recurrent_kernel,
                          const nn::LSTM::State& start, bool reversed, const Tensor& is_real);

}  // namespace xtape::detail
