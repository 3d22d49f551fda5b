/// \file
/// Logs for TensorBoard. Tags are qualified by the open NameScopes, which TensorBoard groups by.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "xtape/tape.hpp"
#include "xtape/tensor.hpp"
#include "xtape/variable.hpp"

namespace xtape::detail {
class EventFile;
}  // namespace xtape::detail

namespace xtape::summary {

class Summary;

/// Logs a real tensor of one element, for the next `merge_all` on this thread. Until then only a
/// tag's latest value is kept.
XTAPE_API void scalar(const std::string& tag, const Tensor& value);

/// Logs the distribution of a real tensor's elements likewise. NaN or infinity is a ValueError.
XTAPE_API void histogram(const std::string& tag, const Tensor& values);

/// Takes what this thread has logged since the last call.
XTAPE_API Summary merge_all();

/// Logged values that have no step yet.
class Summary {
 public:
  /// Whether nothing was logged.
  bool empty() const { return encoded_.empty(); }

 private:
  friend Summary merge_all();
  friend class Writer;
  std::string encoded_;
};

/// Writes one run. Each call hands its event to the operating system, so a crash of the program
/// loses nothing, and a write that fails is an IoError. Threads and forked processes may share a
/// Writer. Any use of one that was moved from is a ValueError.
class XTAPE_API Writer {
 public:
  /// Starts a new event file in `logdir`, which it makes if need be.
  explicit Writer(const std::string& logdir);
  Writer(Writer&& other) noexcept;
  Writer& operator=(Writer&& other) noexcept;
  ~Writer();

  /// Writes what `merge_all` gave.
  void add_summary(const Summary& summary, std::int64_t step);
  /// Writes a number, or a real tensor of one element.
  void add_scalar(const std::string& tag, const Operand& value, std::int64_t step);
  /// Writes the distribution of the elements. NaN or infinity is a ValueError.
  void add_histogram(const std::string& tag, const Operand& values, std::int64_t step);
  /// Writes a picture: [height, width] or [height, width, 1, 3 or 4], of uint8 or of floats, which
  /// are clipped to [0, 1].
  void add_image(const std::string& tag, const Operand& image, std::int64_t step);
  /// Writes text, which TensorBoard shows as it is, not as Markdown.
  void add_text(const std::string& tag, const std::string& text, std::int64_t step);
  /// Writes the ops that `tape` has recorded. TensorBoard shows a run's last graph.
  void add_graph(const GradientTape& tape);

  /// Waits until all that was written is on the disk.
  void flush();
  /// The event file's path.
  const std::string& path() const;

 private:
  std::unique_ptr<detail::EventFile> file_;
};

}  // namespace xtape::summary
