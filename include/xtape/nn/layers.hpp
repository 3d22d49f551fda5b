/// \file
/// The layers. Each comment names the layer's variables and gives their shapes.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "xtape/nn/convolution.hpp"
#include "xtape/nn/initializers.hpp"
#include "xtape/nn/module.hpp"
#include "xtape/nn/window.hpp"

namespace xtape::nn {

/// How a Dense layer is made.
struct DenseOptions {
  DType dtype = float32;                     ///< Of the variables.
  bool use_bias = true;                      ///< Whether it has a bias, which starts at 0.
  Initializer initializer = glorot_uniform;  ///< For the kernel.
};

/// `x @ kernel + bias` along the last axis. "kernel" is [inputs, outputs] and "bias" [outputs].
class XTAPE_API Dense : public Module {
 public:
  /// Makes the variables.
  Dense(std::int64_t inputs, std::int64_t outputs, const DenseOptions& options = {});
  /// From [..., inputs] to [..., outputs]. Weights that are halves take float32 too, and give it.
  Tensor operator()(const Tensor& x) const;

 private:
  Variable kernel_;
  std::optional<Variable> bias_;
};

/// How a Conv2D layer is made.
struct Conv2DOptions {
  Size2D strides = 1;                        ///< As in `conv2d`.
  Padding padding = Padding::valid;          ///< As in `conv2d`.
  Size2D dilations = 1;                      ///< As in `conv2d`.
  int groups = 1;                            ///< As in `conv2d`.
  DType dtype = float32;                     ///< Of the variables.
  bool use_bias = true;                      ///< Whether it has a bias, which starts at 0.
  Initializer initializer = glorot_uniform;  ///< For the kernel.
  Margins margins = {};                      ///< As in `conv2d`.
};

/// `conv2d` and a bias. "kernel" is [height, width, channels / groups, filters], "bias" [filters].
class XTAPE_API Conv2D : public Module {
 public:
  /// Makes the variables.
  Conv2D(std::int64_t channels, std::int64_t filters, Size2D window, Conv2DOptions options = {});
  /// From [batch, height, width, channels] to [batch, new height, new width, filters].
  Tensor operator()(const Tensor& x) const;

 private:
  Conv2DOptions options_;
  Variable kernel_;
  std::optional<Variable> bias_;
};

/// `conv1d` and a bias. "kernel" is [window, channels / groups, filters], "bias" [filters].
class XTAPE_API Conv1D : public Module {
 public:
  /// Makes the variables, as a Dense layer's `options` say.
  Conv1D(std::int64_t channels, std::int64_t filters, int window, Conv1DSteps steps = {},
         const DenseOptions& options = {});
  /// From [batch, time, channels] to [batch, new time, filters].
  Tensor operator()(const Tensor& x) const;

 private:
  Conv1DSteps steps_;
  Variable kernel_;
  std::optional<Variable> bias_;
};

/// `conv2d_transpose` and a bias. "kernel" is [height, width, filters / groups, channels], "bias"
/// [filters].
class XTAPE_API Conv2DTranspose : public Module {
 public:
  /// Makes the variables, as a Dense layer's `options` say.
  Conv2DTranspose(std::int64_t channels, std::int64_t filters, Size2D window,
                  ConvTransposeOptions steps = {}, const DenseOptions& options = {});
  /// From [batch, height, width, channels] to [batch, new height, new width, filters].
  Tensor operator()(const Tensor& x) const;

 private:
  ConvTransposeOptions steps_;
  Variable kernel_;
  std::optional<Variable> bias_;
};

/// `max_pool`, as a layer.
class XTAPE_API MaxPool2D : public Module {
 public:
  /// Without `strides`, the windows touch and do not overlap.
  explicit MaxPool2D(Size2D window, std::optional<Size2D> strides = none,
                     Padding padding = Padding::valid, Margins margins = {});
  /// From [batch, height, width, channels] to [batch, new height, new width, channels].
  Tensor operator()(const Tensor& x) const;

 private:
  Size2D window_, strides_;
  Padding padding_;
  Margins margins_;
};

/// Merges every axis but the first.
XTAPE_API Tensor flatten(const Tensor& x);

/// How an Embedding is made.
struct EmbeddingOptions {
  DType dtype = float32;                    ///< Of the table.
  Initializer initializer = glorot_normal;  ///< For the table.
};

/// Looks up a learned vector for each id. "embeddings" is [count, width].
class XTAPE_API Embedding : public Module {
 public:
  /// Makes the table.
  Embedding(std::int64_t count, std::int64_t width, const EmbeddingOptions& options = {});
  /// From integers of any shape to [..., width]. An id out of range is a ValueError.
  Tensor operator()(const Tensor& ids) const;
  /// From [..., width] to [..., count]: each vector's product with each row, as a tied head gives.
  /// A table of halves takes float32 too, and gives it.
  Tensor logits(const Tensor& x) const;

 private:
  Variable embeddings_;
};

/// How a LayerNorm is made.
struct LayerNormOptions {
  DType dtype = float32;  ///< Of the variables.
  double epsilon = 1e-5;  ///< Added to the variance.
};

/// `layer_norm` over the last axis. "scale" and "offset" are [width].
class XTAPE_API LayerNorm : public Module {
 public:
  /// Starts with scale 1 and offset 0.
  explicit LayerNorm(std::int64_t width, LayerNormOptions options = {});
  /// Keeps the shape [..., width].
  Tensor operator()(const Tensor& x) const;

 private:
  double epsilon_;
  Variable scale_, offset_;
};

/// How an RMSNorm is made.
struct RMSNormOptions {
  DType dtype = float32;  ///< Of the scale.
  double epsilon = 1e-6;  ///< Added to the mean square.
};

/// `rms_norm` over the last axis. "scale" is [width].
class XTAPE_API RMSNorm : public Module {
 public:
  /// Starts with scale 1.
  explicit RMSNorm(std::int64_t width, RMSNormOptions options = {});
  /// Keeps the shape [..., width].
  Tensor operator()(const Tensor& x) const;

 private:
  double epsilon_;
  Variable scale_;
};

/// `group_norm`. "scale" and "offset" are [channels].
class XTAPE_API GroupNorm : public Module {
 public:
  /// Starts with scale 1 and offset 0. `groups` must divide `channels`.
  GroupNorm(std::int64_t groups, std::int64_t channels, LayerNormOptions options = {});
  /// Keeps the shape [batch, ..., channels].
  Tensor operator()(const Tensor& x) const;

 private:
  std::int64_t groups_;
  double epsilon_;
  Variable scale_, offset_;
};

/// How a BatchNorm is made.
struct BatchNormOptions {
  DType dtype = float32;  ///< Of the parameters. The running statistics of a half are float32.
  double epsilon = 1e-5;  ///< Added to the variance.
  double momentum = 0.1;  ///< A batch's share in the running statistics, as in PyTorch.
};

/// Normalizes each channel, the last axis, over all the other axes. Training uses the batch's
/// statistics and updates the running ones, which inference uses. The parameters "scale" and
/// "offset" and the buffers "running_mean" and "running_variance" are [channels].
class XTAPE_API BatchNorm : public Module {
 public:
  /// Starts with scale 1, offset 0, mean 0 and variance 1.
  explicit BatchNorm(std::int64_t channels, BatchNormOptions options = {});
  /// Keeps the shape [..., channels]. Training needs at least two values of each channel.
  Tensor operator()(const Tensor& x) const;

 private:
  BatchNormOptions options_;
  Variable scale_, offset_;
  mutable Variable running_mean_, running_variance_;
};

/// `dropout` in training mode, and nothing in inference mode.
class XTAPE_API Dropout : public Module {
 public:
  /// `rate`, the share that is dropped, is in [0, 1).
  explicit Dropout(double rate);
  /// Keeps the shape.
  Tensor operator()(const Tensor& x) const;

 private:
  double rate_;
};

/// How a MultiHeadAttention is made.
struct MultiHeadAttentionOptions {
  bool causal = false;    ///< Whether a position is kept from seeing later ones.
  DType dtype = float32;  ///< Of the variables.
  /// With `causal`, whether `x` is the end of a longer `memory`, as in decoding, or else its start.
  bool align_ends = false;
};

/// `attention` in several heads, between the Dense layers "query", "key", "value" and "output",
/// each [width, width].
class XTAPE_API MultiHeadAttention : public Module {
 public:
  /// `heads` must divide `width`.
  MultiHeadAttention(std::int64_t width, std::int64_t heads,
                     MultiHeadAttentionOptions options = {});
  /// Self-attention. It keeps the shape [..., time, width].
  Tensor operator()(const Tensor& x) const;
  /// Attends from `x` to `memory`, which is [..., memory time, width]. A boolean `mask` broadcasts
  /// to [..., heads, time, memory time], and true means attend.
  Tensor operator()(const Tensor& x, const Tensor& memory, const Tensor& mask = {}) const;

 private:
  std::int64_t heads_;
  bool causal_, align_ends_;
  Dense query_, key_, value_, output_;
};

/// How an LSTM or a GRU is made.
struct LSTMOptions {
  DType dtype = float32;                     ///< Of the variables.
  Initializer initializer = glorot_uniform;  ///< For both kernels.
};

/// Long short-term memory. "kernel" is [inputs, 4 units], "recurrent_kernel" [units, 4 units] and
/// "bias" [4 units], with the gates in the order input, forget, cell, output.
class XTAPE_API LSTM : public Module {
 public:
  /// What one position hands to the next.
  struct State {
    Tensor hidden;  ///< [batch, units]: the position's output.
    Tensor cell;    ///< [batch, units].
  };
  /// What a run gives.
  struct Result {
    Tensor outputs;  ///< [batch, time, units].
    State state;     ///< After the last position.
  };

  /// Makes the variables. The forget gate's bias starts at 1.
  LSTM(std::int64_t inputs, std::int64_t units, const LSTMOptions& options = {});
  /// From [batch, time, inputs] to [batch, time, units], starting from zeros.
  Tensor operator()(const Tensor& x) const;
  /// The same from a given state, whose undefined members are zeros, and with the last state too.
  Result run(const Tensor& x, State state = {}) const;
};

/// A gated recurrent unit, as in PyTorch. "kernel" is [inputs, 3 units], "recurrent_kernel"
/// [units, 3 units], and "bias" and "recurrent_bias" [3 units], in the order reset, update, new.
class XTAPE_API GRU : public Module {
 public:
  /// What a run gives.
  struct Result {
    Tensor outputs;  ///< [batch, time, units].
    Tensor state;    ///< [batch, units], after the last position.
  };

  /// Makes the variables.
  GRU(std::int64_t inputs, std::int64_t units, const LSTMOptions& options = {});
  /// From [batch, time, inputs] to [batch, time, units], starting from zeros.
  Tensor operator()(const Tensor& x) const;
  /// The same from a given state, or zeros if it is undefined, and with the last state too.
  Result run(const Tensor& x, const Tensor& state = {}) const;
};

/// What a Recurrent is made of.
enum class Cell {
  lstm,  ///< LSTM layers.
  gru    ///< GRU layers.
};

/// How a Recurrent is made.
struct RecurrentOptions {
  int layers = 1;                            ///< Each reads the outputs of the one before.
  bool bidirectional = false;                ///< Whether each has a twin that reads from the end.
  double dropout = 0;                        ///< The rate between layers, in training mode.
  DType dtype = float32;                     ///< Of the variables.
  Initializer initializer = glorot_uniform;  ///< For the kernels.
};

/// Stacked LSTM or GRU layers, in one direction or both: "l0", "l0_reverse", "l1" and so on.
class XTAPE_API Recurrent : public Module {
 public:
  /// Makes the layers.
  Recurrent(Cell cell, std::int64_t inputs, std::int64_t units,
            const RecurrentOptions& options = {});
  /// From [batch, time, inputs] to [batch, time, directions * units], the forward one's first.
  /// `lengths`, an integer for each example, keeps padding out: the outputs there are 0.
  Tensor operator()(const Tensor& x, const Tensor& lengths = {}) const;
  /// The same with states, which are [layers * directions, batch, units]. A GRU has no `cell`.
  LSTM::Result run(const Tensor& x, const LSTM::State& state = {},
                   const Tensor& lengths = {}) const;

 private:
  Cell cell_;
  std::size_t directions_;
  double dropout_;
  std::vector<Module> layers_;
};

}  // namespace xtape::nn
